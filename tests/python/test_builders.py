"""Lists, strings, dictionaries and validity from tensors."""

import itertools
import random

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from random_arrays import draw_array, draw_type
from samples import ARRAYS, on_each_device, rows


def put(values, dtype, device):
    return colxchg.from_dlpack(np.array(values, dtype), device=device)


def masked(values, mask):
    return [value if kept else None for value, kept in zip(values, mask, strict=True)]


@on_each_device
@pytest.mark.parametrize("seed", range(3))
def test_random_columns_as_items_categories_and_masked_rows(seed, device):
    draw = random.Random(seed)
    for _ in range(50):
        kind = draw_type(draw, 2)
        chunks = [draw_array(draw, kind, draw.choice([1, 21])) for _ in range(draw.randint(1, 2))]
        column = colxchg.from_chunks(chunks, device=device)[1:]
        items = [row for chunk in chunks for row in chunk.to_pylist()][1:]
        ends = sorted(draw.randint(0, len(items)) for _ in range(draw.randint(1, 12)))
        dtype, where = draw.choice(["i1", "i4", "u4", "i8", "u8"]), draw.choice(["cpu", device])
        mask = [draw.random() < 0.7 for _ in ends[1:]]
        lists = colxchg.from_jagged(column, put(ends, dtype, where), mask=put(mask, "?", where))
        assert rows(lists) == masked([items[a:b] for a, b in itertools.pairwise(ends)], mask)
        ends = [0, *ends, len(items)]
        lists = colxchg.from_jagged(column, lengths=put(np.diff(ends), dtype, where))
        assert rows(lists) == [items[a:b] for a, b in itertools.pairwise(ends)]

        if not pa.types.is_dictionary(kind):
            codes = [draw.randrange(-2, len(items)) for _ in range(draw.randrange(20))]
            coded = colxchg.from_codes(put(codes, draw.choice(["i1", "i8"]), device), column)
            assert rows(coded) == [items[code] if code >= 0 else None for code in codes]
        if not (pa.types.is_union(kind) or pa.types.is_run_end_encoded(kind)):
            mask = [draw.random() < 0.7 for _ in items]
            kept = column.with_validity(put(mask, draw.choice(["?", "i8"]), where))
            kept.validate()
            assert rows(kept) == masked(items, mask)


@on_each_device
def test_builders_share_their_tensors(device):
    values, offsets = put(np.arange(12).reshape(6, 2), "f4", device), put([1, 3, 6], "i4", device)
    lists = colxchg.from_jagged(values, offsets, copy=False)
    assert lists.format == "+l"
    assert lists.values().to_tensor().address == values.address
    assert lists.offsets().to_tensor().address == offsets.address
    coded = colxchg.from_codes(offsets, put(range(7), "f8", device), ordered=True, copy=False)
    assert coded.codes().to_tensor().address == offsets.address
    assert pa.array(coded).type == pa.dictionary(pa.int32(), pa.float64(), ordered=True)
    kept = offsets.with_validity([True, False, True])
    assert (rows(kept), kept[2:].to_tensor().address) == ([1, None, 6], offsets.address + 8)
    with pytest.raises(BufferError, match="int32"):
        colxchg.from_jagged(values, put([0, 6], "i2", device), copy=False)
    assert (
        colxchg.from_jagged(values, offsets, copy=True).offsets().to_tensor().address
        != offsets.address
    )


@on_each_device
def test_strings_from_bytes(device):
    data = put(list("aébc".encode() + b"\xff"), "u1", device)
    text = colxchg.from_jagged(
        data, put([0, 3, 3, 5, 6], "i4", device), mask=[1, 1, 1, 0], type="string"
    )
    assert (text.format, rows(text)) == ("u", ["aé", "", "bc", None])
    assert text.values().to_tensor().address == data.address
    assert rows(colxchg.from_jagged(data, lengths=[2, 4], type="binary")) == [
        b"a\xc3",
        b"\xa9bc\xff",
    ]
    assert rows(colxchg.from_jagged(b"", [0, 0], type="string", device=device)) == [""]
    with pytest.raises(ValueError, match="row 0 .*UTF-8"):
        colxchg.from_jagged(data, [0, 2], type="string")


@on_each_device
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"offsets": [0, 3, 2]}, "row 1 .*less than its start"),
        ({"offsets": [0, 5]}, "row 0 .*past the end"),
        ({"offsets": [-1, 2]}, "negative"),
        ({"offsets": [9]}, "outside"),
        ({"offsets": []}, "one more"),
        ({"offsets": np.ones(2)}, "float64"),
        ({"offsets": [True, True]}, "bools"),
        ({"lengths": [5, -1]}, "lengths\\[0\\]"),
        ({"lengths": [1, 2]}, "add up to 3"),
        ({"offsets": [0, 3], "lengths": [1, 2]}, "row 1 .*past the end"),
        ({"offsets": [0, 4], "mask": [True, True]}, "2 entries"),
        ({"offsets": [0, 4], "type": "string"}, "bytes"),
        ({"offsets": [0, 4], "type": "text"}, "string"),
    ],
)
def test_bad_rows_are_refused(arguments, words, device):
    with pytest.raises(ValueError, match=words):
        colxchg.from_jagged(put(range(4), "i4", device), **arguments)


@on_each_device
def test_codes(device):
    codes = colxchg.from_arrow(pa.chunked_array([[1, None], [-1, 0]]), device=device)
    assert rows(colxchg.from_codes(codes, ["a", "b"])) == ["b", None, None, "a"]
    assert rows(colxchg.from_codes(put([200], "u1", device), np.arange(201))) == [200]
    with pytest.raises(ValueError, match="position 3 .*2 categories"):
        colxchg.from_codes(
            colxchg.from_chunks([np.zeros(2, int), np.array([1, 2])], device=device), ["a", "b"]
        )
    with pytest.raises(ValueError, match="integers"):
        colxchg.from_codes(put([0], "f4", device), ["a"])


def test_a_union_has_no_validity():
    with pytest.raises(BufferError, match="no validity bitmap"):
        colxchg.from_arrow(ARRAYS["dense_union"]).with_validity([True] * 10)


def test_pytorch_s_jagged_tensors():
    torch = pytest.importorskip("torch")
    parts = [torch.arange(6.0).reshape(3, 2), torch.ones(0, 2), torch.ones(1, 2)]
    nested = torch.nested.nested_tensor(parts, layout=torch.jagged)
    lists = colxchg.from_jagged(nested)
    assert rows(lists) == [part.tolist() for part in parts]
    assert lists.values().to_tensor().address == nested.values().data_ptr()
    starts, lengths = torch.tensor([1, 0]), torch.tensor([2, 1])
    holes = torch.nested.narrow(
        torch.arange(8).reshape(2, 4), 1, starts, lengths, layout=torch.jagged
    )
    assert rows(colxchg.from_jagged(holes)) == [[1, 2], [4]]
    with pytest.raises(BufferError, match="second axis"):
        colxchg.from_jagged(nested.transpose(1, 2))


@pytest.mark.skipif(not colxchg.device_count("oneapi"), reason="there is no oneAPI device")
def test_builders_on_oneapi():
    values = put([97, 98, 99], "u1", "oneapi")
    built = [
        colxchg.from_jagged(values, [0, 1, 3], type="string"),
        colxchg.from_codes(put([1, -1], "i4", "oneapi"), values),
        values.with_validity([0, 1, 1]),
    ]
    assert {column.device for column in built} == {"oneapi:0"}
    assert list(map(rows, built)) == [["a", "bc"], [98, None], [None, 98, 99]]


def test_categories_may_be_a_matrix_or_a_range():
    assert list(colxchg.from_codes([1], np.eye(2)).values()) == [[1, 0], [0, 1]]
    assert list(colxchg.from_codes([1], range(5, 8))) == [6]


def test_rows_need_offsets_or_lengths():
    with pytest.raises(TypeError, match="offsets or lengths"):
        colxchg.from_jagged(np.ones(3))
