"""Every operation gives on a oneAPI column what it gives on the CPU, and leaves it on oneAPI."""

import pickle

import colxchg
import numpy as np
import pyarrow as pa
import pytest

pytestmark = pytest.mark.skipif(not colxchg.device_count("oneapi"), reason="no oneAPI device")

NUMBERS = pa.array([1, None, 3, 4, None, 6, 7, 8, 9, None, 11], pa.int32())
LISTS = pa.array([[1.5], [], None, [2, None, 4], [5, 6], [7], [], [8], None, [9], [10]])
WORDS = pa.array(["a", None, "ccc", "a", "", "a longer word than twelve", "b", "a", None, "b", "c"])
PAIRS = pa.array([[i, -i] for i in range(11)], pa.list_(pa.int64()))
CODED = WORDS.dictionary_encode()
TABLE = pa.StructArray.from_arrays(
    [NUMBERS, CODED, pa.array([i % 3 == 0 for i in range(11)])],
    ["number", "word", "flag"],
    mask=pa.array([i == 5 for i in range(11)]),
)
MATRIX = np.array([[1, np.nan, 3], [4, 5, np.nan]], np.float32)
MASK = np.array([[True, True, False], [False, True, True]])


@pytest.fixture(params=["device", "shared", "host"])
def usm(request):
    return f"oneapi_{request.param}:0"


def place(data, device):
    """Arrow data is sliced where it lies, so that it has offsets and unknown null counts."""
    if isinstance(data, np.ndarray):
        return colxchg.from_dlpack(data, device=device)
    return colxchg.from_arrow(data, device=device)[1:10]


def chunked(column):
    return colxchg.from_chunks([column, column[2:5]])


def through_arrow(column, **options):
    return colxchg.from_arrow(column.with_options(**options).__arrow_c_device_stream__())


def rows(column):
    return repr(list(column.to("cpu")))


OPERATIONS = {
    "deep_copy": (TABLE, lambda c: c.to(None, copy=True)),
    "join": (TABLE, lambda c: chunked(c).combine_chunks()),
    "join_views": (WORDS.cast(pa.string_view()), lambda c: chunked(c).combine_chunks()),
    "fill": (NUMBERS, lambda c: c.to_tensor(fill=-1)),
    "fill_chunks": (NUMBERS, lambda c: chunked(c).to_tensor(fill=-1)),
    "even_lists": (PAIRS, lambda c: c.to_tensor()),
    "unpack_bools": (TABLE.field("flag"), lambda c: c.to_tensor()),
    "pack_bools": (MASK, colxchg.from_arrow),
    "validity": (CODED, lambda c: c.validity()),
    "tensor_validity": (MATRIX, lambda c: c.validity()),
    "mask": (NUMBERS, lambda c: c.mask()),
    "child": (TABLE, lambda c: c.child("number")),
    "offsets": (LISTS, lambda c: c.offsets()),
    "chunked_offsets": (LISTS, lambda c: chunked(c).offsets()),
    "sizes": (pa.array(LISTS.to_pylist(), pa.list_view(pa.float64())), lambda c: c.sizes()),
    "bytes": (WORDS, lambda c: c.values()),
    "codes": (CODED, lambda c: c.codes()),
    "counted_export": (TABLE, lambda c: through_arrow(c, count_nulls=True)),
    "padded_export": (NUMBERS, lambda c: through_arrow(c, cudf=True)),
    "pickle": (TABLE, lambda c: pickle.loads(pickle.dumps(c, 5))),
    "pickle_tensor": (MATRIX, lambda c: pickle.loads(pickle.dumps(c, 5))),
    "stream": (TABLE, lambda c: colxchg.Stream(chunked(c), copy=True).collect()),
    "prefetch": (TABLE, lambda c: colxchg.Stream(chunked(c), copy=True, prefetch=2).collect()),
    "to_matrix": (TABLE, lambda c: colxchg.to_matrix(chunked(c), fill=-1)),
    "matrix_mask": (TABLE, colxchg.to_matrix_mask),
    "from_matrix": (MATRIX, lambda c: colxchg.from_matrix(c, nan_is_null=True)),
    "masked_matrix": (MATRIX, lambda c: colxchg.from_matrix(c, mask=place(MASK, c.device))),
    "padded_values": (LISTS, lambda c: colxchg.to_padded(c, fill=-1)[0]),
    "padded_mask": (LISTS, lambda c: colxchg.to_padded(c)[1]),
    "from_padded": (MATRIX, lambda c: colxchg.from_padded(c, place(MASK, c.device))),
    "jagged_values": (LISTS, lambda c: colxchg.to_jagged(c, fill=0)[0]),
    "jagged_offsets": (PAIRS, lambda c: colxchg.to_jagged(c)[1]),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_gives_what_it_gives_on_the_host(name, usm):
    data, operation = OPERATIONS[name]
    before = colxchg.counters()["live_bytes"]
    result = operation(place(data, usm))
    assert result.device == "oneapi:0" and result.usm_type
    result.validate()
    assert rows(result) == rows(operation(place(data, "cpu")))
    del result
    assert colxchg.counters()["live_bytes"] <= before


CROSSINGS = {
    "move": (TABLE, lambda c, device: c.to(device)),
    "tensor": (MATRIX, lambda c, device: c.to(device)),
    "join": (TABLE, lambda c, device: chunked(c).combine_chunks(device=device)),
    "dense": (PAIRS, lambda c, device: c.to_tensor(device=device)),
    "fill": (NUMBERS, lambda c, device: c.to_tensor(fill=0, device=device)),
    "bools": (MASK, lambda c, device: colxchg.from_arrow(c, device=device)),
    "prefetch": (TABLE, lambda c, to: colxchg.Stream(chunked(c), device=to, prefetch=1).collect()),
    "to_matrix": (TABLE, lambda c, to: colxchg.to_matrix(c, order="F", fill=0, device=to)),
    "from_matrix": (MATRIX, lambda c, to: colxchg.from_matrix(c, nan_is_null=True, device=to)),
    "to_padded": (LISTS, lambda c, device: colxchg.to_padded(c, device=device)[0]),
    "to_jagged": (PAIRS, lambda c, device: colxchg.to_jagged(c, device=device)[0]),
}


@pytest.mark.parametrize("other", ["cpu", "cuda:0", "oneapi_device:0", "oneapi:1"])
@pytest.mark.parametrize("name", CROSSINGS)
def test_a_result_goes_to_and_from_any_device(name, usm, other):
    kind, _, index = other.partition(":")
    if colxchg.device_count(kind) <= int(index or 0):
        pytest.skip(f"no {other}")
    data, operation = CROSSINGS[name]
    expected = operation(place(data, "cpu"), "cpu")
    there, back = operation(place(data, usm), other), operation(place(data, other), usm)
    assert there.device == other.replace("_device", "")
    assert f"oneapi_{back.usm_type}:0" == usm and back.device == "oneapi:0"
    assert rows(there) == rows(back) == rows(expected)
    assert there.strides == back.strides == expected.strides


def test_answers_are_those_of_the_host(usm):
    column = place(TABLE, usm)
    assert (column.null_count, column["number"].null_count) == (1, 4)
    assert repr(column) == repr(place(TABLE, "cpu")).replace("'cpu'", "'oneapi:0'")
    assert repr(place(MATRIX, usm)) == repr(place(MATRIX, "cpu")).replace("'cpu'", "'oneapi:0'")
    assert pa.array(column).equals(TABLE[1:10])
    np.testing.assert_array_equal(np.asarray(place(MATRIX, usm)), MATRIX)
    assert list(colxchg.categories(column)["word"]) == CODED.dictionary.to_pylist()
    assert pickle.loads(pickle.dumps(column)).usm_type == column.usm_type
    with pytest.raises(BufferError, match="has nulls"):
        place(NUMBERS, usm).to_tensor()
    with pytest.raises(ValueError, match="row 1 is bad.*UTF-8"):
        place(pa.array([b"", b"a", b"\xff"]).view(pa.string()), usm).validate()


def test_reading_to_decide_is_no_copy(usm):
    lists = place(PAIRS, usm)
    items = lists.values().to_tensor(copy=False).address
    assert lists.to_tensor(copy=False).address == items + 2 * 8
    assert colxchg.to_jagged(lists)[0].address == items + 2 * 8
    numbers = colxchg.from_arrow(NUMBERS, device=usm)
    assert numbers[5:9].to_tensor(copy=False).address == numbers[:1].to_tensor().address + 5 * 4
    matrix = colxchg.to_matrix({"a": MATRIX[0], "b": MATRIX[1]}, order="F", device=usm)
    mask = place(MASK.T, usm)
    table = colxchg.from_matrix(matrix, ["a", "b"], nan_is_null=True, mask=mask, copy=False)
    assert table["a"][:1].to_tensor(copy=False).address == matrix.address
    assert list(table["a"]) == [1, None, None]


def test_only_device_usm_is_copied_to_the_host(usm):
    column = place(MATRIX, usm)
    if column.usm_type == "device":
        with pytest.raises(BufferError, match="is on oneapi:0, and is wanted on cpu"):
            column.to("cpu", copy=False)
        assert np.from_dlpack(place(PAIRS, usm), device="cpu").flags.writeable
    else:
        assert np.from_dlpack(column, device="cpu", copy=False).ctypes.data == column.address


def test_a_slice_fetches_only_its_rows():
    column = colxchg.from_arrow(pa.array([["x" * 100] * 10] * 20_000), device="oneapi")
    with open("/proc/self/stat") as file:
        faults = int(file.read().rpartition(")")[2].split()[7])
    assert list(column[10_000:10_001].to("cpu")) == [["x" * 100] * 10]
    with open("/proc/self/stat") as file:
        assert int(file.read().rpartition(")")[2].split()[7]) - faults < 1000


def test_a_destination_on_oneapi_is_written(usm):
    matrix = place(np.zeros((9, 3), np.float32), usm)
    colxchg.to_matrix(place(TABLE, usm), fill=-1, out=matrix)
    assert rows(matrix) == rows(colxchg.to_matrix(place(TABLE, "cpu"), fill=-1))
    with pytest.raises(ValueError, match="make them equal"):
        colxchg.to_matrix(place(TABLE, usm), fill=-1, out=matrix[1:])
    pairs = place(np.zeros((9, 2), np.int64), usm)
    colxchg.copy(pairs, place(PAIRS, usm))
    colxchg.copy(pairs[:2], np.ones((2, 2), np.int64))
    read = np.zeros((2, 9), np.int64).T
    colxchg.copy(read, pairs)
    assert read.tolist() == [[1, 1], [1, 1], *PAIRS[3:10].to_pylist()]


def length(row):
    return None if row is None else len(row)


def test_numba_reads_a_column_on_the_host():
    numba = pytest.importorskip("numba")
    from colxchg.numba import map_rows

    column = place(LISTS, "oneapi")
    result = map_rows(length, column, "int32")
    assert result.device == "oneapi:0"
    assert list(result) == [length(row) for row in LISTS[1:10].to_pylist()]
    assert numba.njit(lambda pairs: pairs[2][1])(place(PAIRS, "oneapi")) == -3


def test_a_cuda_stream_cannot_order_an_import():
    capsule = place(MATRIX, "oneapi").__dlpack__(max_version=(1, 0))
    with pytest.raises(ValueError, match="pass a SYCL queue"):
        colxchg.from_dlpack(capsule, stream=2)


def test_slices_fetch_a_child_that_they_share_once():
    runs = pa.RunEndEncodedArray.from_arrays(np.arange(1, 101, dtype=np.int32), np.arange(100))
    column = colxchg.from_arrow(runs, device="oneapi_device:0")
    slices = colxchg.from_chunks([column[row : row + 2] for row in range(0, 100, 2)])
    before = colxchg.counters()["transfers"]
    moved = slices.to("cpu")
    assert colxchg.counters()["transfers"] - before == 2
    assert list(moved) == list(range(100))


def test_slices_in_any_order_share_the_image_of_their_buffer():
    words = pa.array([str(i) * (i % 5) if i % 7 else None for i in range(3000)])
    starts = [*range(0, 3000, 100), 2900, 50, 1500, 0]
    column = colxchg.from_arrow(words, device="oneapi_device:0")
    slices = colxchg.from_chunks([column[start : start + 100] for start in starts])
    assert list(slices.to("cpu")) == [w for at in starts for w in words[at : at + 100].to_pylist()]


def test_a_refusal_names_the_same_cause_as_on_the_cpu(usm):
    known = colxchg.from_arrow(NUMBERS, device=usm)
    for column in (
        colxchg.from_arrow(pa.array([[1], None]), device=usm),
        colxchg.from_chunks([known[1:], known]),
    ):
        with pytest.raises(BufferError, match="has nulls"):
            column.to_tensor()
    with pytest.raises(BufferError, match="on cpu, and is wanted on oneapi"):
        colxchg.from_matrix(place(MATRIX[0], usm), mask=MASK[0], copy=False)


def test_an_explanation_or_a_refused_copy_transfers_nothing():
    column = chunked(colxchg.from_arrow(pa.array([True, False] * 5), device="oneapi_device:0"))
    before = colxchg.counters()["transfers"]
    assert column.explain().reason == "chunks" and column[:2].explain().reason == "bits"
    with pytest.raises(BufferError, match="a copy is needed"):
        colxchg.to_matrix(column.with_options(copy=False))
    assert colxchg.counters()["transfers"] == before
    column.to_tensor()
    assert colxchg.counters()["transfers"] > before
