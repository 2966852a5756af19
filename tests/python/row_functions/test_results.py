"""Row functions that give lists, structs and strings, against the same in plain Python."""

import collections

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from row_samples import agrees, nested_file, on_both
from samples import rows

numba = pytest.importorskip("numba")
map_rows = pytest.importorskip("colxchg.numba").map_rows

INTS, WORDS = pa.list_(pa.int64()), pa.list_(pa.string())
POINT = pa.struct({"x": pa.int16(), "name": pa.string()})
TABLE = pa.table(
    {
        "n": [3, None, 0, 7, 1] * 15,
        "v": [[1, 2, 3], [], None, [5, None, 4, 9, 8, 7], [2]] * 15,
        "w": [["the", "é", None], None, [], ["a", "more than twelve bytes"], ["cat"]] * 15,
        "p": pa.array(
            [[(1, "a"), None], [], [(None, "b")], None, [(4, None)]] * 15, pa.list_(POINT)
        ),
    }
)[2:]
STOP = {"the", "a"}
Pair = collections.namedtuple("Pair", "name x")


def appended(row):
    found = []
    for count in range(row.n if row.n is not None else 0):
        inner = [count, -count]
        inner.extend(range_of(count))
        inner.append(None)
        found.append(inner[::-1] if count % 2 else inner[1:] + inner[:1])
    return found


def range_of(count):
    return [2 * each for each in range(count)]


def branches(row):
    if row.n is None:
        return None
    if row.n == 0:
        return []
    return row.v[1::2] if row.n > 1 else [0.5, 1, None]


def record(row):
    if row.n == 0 if row.n is not None else False:
        return None
    name = row.w[-1] if row.w else "nōne 😀"
    return row.n, row.n is None or row.n > 2, name, row.v, (row.n, "é"), None


def cleaned(row):
    return [word for word in row.w if word is not None and word not in STOP] if row.w else ["?"]


def points(row):
    return (
        None if row.p is None else [(Pair("ü" if at else "u", at), p) for at, p in enumerate(row.p)]
    )


RECORD = {"n": pa.float32(), "b": pa.bool_(), "s": pa.large_string(), "v": pa.large_list(pa.int8())}


@on_both
@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (appended, pa.list_(INTS)),
        (branches, pa.list_(pa.float64())),
        (record, pa.struct({**RECORD, "p": POINT, "z": pa.null()})),
        (cleaned, WORDS),
        (points, pa.list_(pa.struct({"a": POINT, "b": POINT}))),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_results_are_those_of_plain_python(device, function, kind):
    chunked = pa.concat_tables([TABLE, TABLE[:0], TABLE[:3]])
    result = agrees(function, chunked, kind, device)
    assert pa.chunked_array(result).type == kind
    assert [len(chunk) for chunk in result.chunks if len(chunk)] == [73, 3]
    assert rows(map_rows(function, TABLE[:0], kind, device=device)) == []


@on_both
@pytest.mark.parametrize(
    "name",
    [
        "generated_recursive_nested.arrow_file",
        "generated_nested_large_offsets.arrow_file",
        "nested_maps.snappy.parquet",
        "nullable.impala.parquet",
    ],
)
def test_the_rows_of_nested_files_are_given_back(device, name):
    table = nested_file(name)
    found = map_rows(lambda row: row, table, pa.struct(table.schema), device=device)
    assert rows(found) == table.to_pylist()


def counted(count):
    return [each for each in range(count)]  # noqa: C416


@on_both
def test_rows_of_very_different_lengths_find_room(device):
    """The host's sample misses the long rows, or sees only those. They outgrow scratch memory."""
    for long_rows in slice(5, 7), slice(0, None, 31):
        counts = np.zeros(6000, np.int64)
        counts[long_rows] = 20_000 if long_rows.step is None else 300
        before = colxchg.counters()["live_bytes"]
        result = map_rows(counted, counts, INTS, device=device)
        assert colxchg.counters()["live_bytes"] - before < 3 * 8 * counts.sum() + 2**20
        found = pa.array(result)
        found.validate(full=True)
        assert found.value_lengths().to_numpy().tolist() == counts.tolist()
        assert found.values.to_pylist() == [n for count in counts for n in range(count)]


@on_both
@pytest.mark.parametrize(
    ("function", "value", "kind", "error", "message"),
    [
        (counted, 200, pa.list_(pa.int8()), ValueError, "cannot hold"),
        (
            lambda row: (None,),
            1,
            pa.struct([pa.field("x", pa.int8(), False)]),
            ValueError,
            "not nullable",
        ),
        (lambda row: row[:1], "é", pa.string(), ValueError, "UTF-8"),
        (counted, 1, WORDS, numba.TypingError, "gives int64 for the field 'item'.* needs text"),
        (
            lambda row: (row, row),
            1,
            pa.struct({"x": pa.int8()}),
            numba.TypingError,
            r"struct of \['x'\]",
        ),
        (counted, 1, pa.list_(pa.int8(), 1), BufferError, r"cannot give the format \"\+w:1"),
    ],
)
def test_a_result_that_does_not_suit_its_type_is_refused(
    device, function, value, kind, error, message
):
    with pytest.raises(error, match=message):
        map_rows(function, pa.array([value]), kind, device=device)


def test_a_function_whose_passes_differ_is_refused():
    with pytest.raises(RuntimeError, match="two results for one row"):
        for _ in range(20):
            map_rows(lambda row: range_of(np.random.randint(9)), np.zeros(99), INTS)


def test_a_decorated_function_gives_lists_too():
    assert rows(map_rows(numba.njit(counted), pa.array([2]), INTS)) == [[0, 1]]


def test_a_number_may_come_from_any_of_numbas_own_lists_on_the_cpu():
    def median(row):
        values = sorted([float(+each) for each in row])
        values.pop()
        return np.array(values).sum()

    def doubled(values):
        found = np.zeros(3)
        for at, each in enumerate(values):
            found[at] = 2 * each
        return found

    def weighted(row):
        return sum([at * each for at, each in enumerate(doubled(each for each in row))])  # noqa: C419

    assert rows(map_rows(median, pa.array([[3, 1, 2]]), float)) == [3]
    assert rows(map_rows(weighted, pa.array([[3, 1, 2]] * 9), float)) == [10] * 9
