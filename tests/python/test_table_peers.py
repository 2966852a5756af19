"""Valid Arrow forms that Polars or DuckDB misread. This also runs on version 1 of each."""

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from samples import ARRAYS, ArrowArray, struct_in

duckdb, polars = pytest.importorskip("duckdb"), pytest.importorskip("polars")
OLD_DUCKDB = duckdb.__version__.startswith("1.")

WORDS = ARRAYS["dictionary"]
WHOLE_WORDS = pa.array(list("abcabcabca")).dictionary_encode()
OFFSETS = [0, 2, 3, 3, 6, 8, 9, 9, 10, 10, 10]
NULLS = ARRAYS["int"].is_null()
BREAK_DUCKDB_1 = {
    "null_codes": pa.ListArray.from_arrays(OFFSETS, WORDS, mask=NULLS),
    "fixed_list": pa.FixedSizeListArray.from_arrays(WHOLE_WORDS, 1),
    "null_structs": pa.ListArray.from_arrays(
        OFFSETS, pa.StructArray.from_arrays([WHOLE_WORDS], ["word"], mask=NULLS)
    ),
}
SAFE = {
    "union": ARRAYS["sparse_union"],
    "words": WORDS,
    "whole_words": pa.ListArray.from_arrays(OFFSETS, WHOLE_WORDS, mask=NULLS),
}


def read_by_duckdb(table):
    return pa.table(duckdb.from_arrow(table))["x"].to_pylist()


@pytest.mark.parametrize("start", range(1, 6))
@pytest.mark.parametrize("cut_by", ["pyarrow", "colxchg"])
@pytest.mark.parametrize("array", SAFE.values(), ids=SAFE)
def test_duckdb_reads_slices(array, cut_by, start):
    batch = pa.record_batch({"x": array})
    table = colxchg.from_arrow(batch[start:] if cut_by == "pyarrow" else batch)
    table = table if cut_by == "pyarrow" else table[start:]
    assert read_by_duckdb(table) == array[start:].to_pylist()


@pytest.mark.parametrize("wrap", [lambda table: table, colxchg.Stream], ids=["column", "stream"])
@pytest.mark.parametrize("array", BREAK_DUCKDB_1.values(), ids=BREAK_DUCKDB_1)
def test_dictionaries_in_lists_are_refused_to_duckdb_1_alone(array, wrap):
    table, expected = colxchg.from_children({"x": array})[1:], array[1:].to_pylist()
    if OLD_DUCKDB:
        with pytest.raises((BufferError, duckdb.Error), match="decode the dictionary"):
            read_by_duckdb(wrap(table))
    else:
        assert read_by_duckdb(table) == expected
    assert pa.table(wrap(table))["x"].to_pylist() == expected
    assert polars.DataFrame(wrap(table))["x"].to_list() == expected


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


def test_a_bitmap_is_shifted_only_for_polars_1_and_never_under_copy_false():
    column = colxchg.from_arrow(PAIRS)[3:]
    old = polars.__version__.startswith("1.")
    array = struct_in(column.__arrow_c_array__()[1], "arrow_array", ArrowArray)
    assert array.offset == (0 if old else 3)
    assert pa.array(column.with_options(copy=False)).equals(PAIRS[3:])
