"""Valid Arrow forms that Polars or DuckDB misread. This also runs on version 1 of each."""

import itertools

import colxchg
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from samples import ARRAYS, ArrowArray, struct_in

duckdb, polars = pytest.importorskip("duckdb"), pytest.importorskip("polars")
OLD_DUCKDB = duckdb.__version__.startswith("1.")

# More rows than DuckDB reads at a time.
ROWS = 2100


def nest(path, rows, random):
    """An array whose levels are named by `path`, with nulls at each."""
    kind, nulls = path[0], random.random(rows) < 0.25
    numbers = pa.array(random.integers(0, 3, rows), mask=nulls)
    if kind == "int":
        return numbers
    if kind == "dictionary":
        return numbers.cast(pa.string()).dictionary_encode()
    if kind == "runs":
        return pc.run_end_encode(numbers)
    mask = pa.array(nulls)
    if kind == "struct":
        return pa.StructArray.from_arrays([nest(path[1:], rows, random)], ["k"], mask=mask)
    if kind == "fixed":
        return pa.FixedSizeListArray.from_arrays(nest(path[1:], 2 * rows, random), 2, mask=mask)
    if kind == "union":
        ids = pa.array(random.integers(0, 2, rows), pa.int8())
        return pa.UnionArray.from_sparse(ids, [nest(path[1:], rows, random), numbers])
    offsets = np.append(0, random.integers(0, 3, rows).cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, nest(path[1:], offsets[-1], random), mask=mask)


def paths(levels, leaves):
    nests = (itertools.product(*[levels] * depth, leaves) for depth in range(3))
    return pytest.mark.parametrize("path", list(itertools.chain(*nests)), ids="-".join)


def read_by_duckdb(table):
    return pa.table(duckdb.from_arrow(table))["x"].to_pylist()


@paths(["struct", "list", "fixed", "union"], ["int", "dictionary", "runs"])
def test_duckdb_reads_a_slice_or_is_refused_and_others_are_not(path):
    array = nest(path, ROWS, np.random.default_rng(0))
    table, expected = colxchg.from_children({"x": array})[3:], array[3:].to_pylist()
    refused = "fixed" in path and "dictionary" in path
    if OLD_DUCKDB:
        refused = "union" in path or bool({"list", "fixed"} & set(path)) and "int" not in path
        refused = refused or path[:2] == ("fixed", "list")
    for wrap in (lambda table: table, colxchg.Stream):
        if refused:
            with pytest.raises((BufferError, duckdb.Error), match="misreads"):
                read_by_duckdb(wrap(table))
        assert pa.table(wrap(table))["x"].to_pylist() == expected
    assert refused or read_by_duckdb(table) == expected


WHOLE_WORDS = pa.ListArray.from_arrays(range(11), pa.array(list("abcabcabca")).dictionary_encode())


@pytest.mark.parametrize("array", [ARRAYS["sparse_union"], WHOLE_WORDS], ids=["union", "words"])
def test_every_duckdb_reads_short_unions_and_lists_of_codes_without_nulls(array):
    table = colxchg.from_arrow(pa.record_batch({"x": array})[2:])[1:]
    assert read_by_duckdb(table) == array[3:].to_pylist()


@paths(["struct", "list", "fixed"], ["int", "dictionary"])
def test_polars_reads_a_slice(path):
    array = nest(path, 50, np.random.default_rng(0))
    frame = polars.DataFrame(colxchg.from_children({"x": array})[3:])
    assert frame["x"].to_list() == array[3:].to_pylist()


PAIRS = pa.FixedSizeListArray.from_arrays(np.arange(60), 2, mask=pa.array(np.arange(30) % 3 == 1))


@pytest.mark.parametrize("rows", [slice(0, 5), slice(1, 30), slice(8, 20), slice(13, 27)], ids=str)
def test_polars_shares_a_sliced_fixed_size_list_with_nulls(rows):
    expected = PAIRS[rows].to_pylist()
    series = polars.Series(colxchg.from_arrow(PAIRS)[rows])
    assert series.to_list() == expected
    values = pa.chunked_array(series).chunk(0).values
    start = values.buffers()[1].address + 8 * values.offset
    assert start == PAIRS.values.buffers()[1].address + 16 * rows.start
    table = colxchg.from_children({"x": PAIRS})[rows]
    assert polars.DataFrame(table)["x"].to_list() == expected
    assert polars.DataFrame(colxchg.Stream(table))["x"].to_list() == expected


def test_a_bitmap_is_shifted_only_for_old_peers_and_never_under_copy_false():
    column = colxchg.from_arrow(PAIRS)[3:]
    old = OLD_DUCKDB or polars.__version__.startswith("1.")
    array = struct_in(column.__arrow_c_array__()[1], "arrow_array", ArrowArray)
    assert array.offset == (0 if old else 3)
    assert pa.array(column.with_options(copy=False)).equals(PAIRS[3:])
