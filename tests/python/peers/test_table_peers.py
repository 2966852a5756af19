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


@pytest.mark.filterwarnings("ignore:Extension type 'arrow.fixed_shape_tensor'")
@pytest.mark.parametrize("shape", [(12,), (4, 3), (4, 1, 3)])
def test_bfloat16_comes_back_from_polars(shape, tmp_path):
    torch = pytest.importorskip("torch")
    values = torch.arange(12).reshape(shape).bfloat16()
    frame = polars.DataFrame(colxchg.from_children({"x": values}))
    frame.write_parquet(tmp_path / "x")
    for source in (frame, frame.to_arrow(), polars.read_parquet(tmp_path / "x")):
        found = torch.from_dlpack(colxchg.from_arrow(source)["x"][1:])
        assert found.dtype == torch.bfloat16 and torch.equal(found.ravel(), values[1:].ravel())
    filled = colxchg.to_matrix(frame.shift(1), fill=-1)
    assert list(filled)[:2] == [[-1] * values[0].numel(), values[0].ravel().tolist()]
    if len(shape) == 1:
        lists = frame.select(polars.col("x").implode())["x"]
        assert list(colxchg.to_padded(lists)[0]) == [values.tolist()]


@pytest.mark.parametrize("target", ["arrow", "arrow_device"])
@pytest.mark.parametrize("start", [1, 8])
def test_an_explanation_agrees_with_the_export_for_old_peers(target, start):
    pairs = pa.array([[1, 2], None] * 8, pa.list_(pa.int8(), 2))
    column = colxchg.from_arrow(pairs)[start:]
    explained, before = column.explain(target), colxchg.counters()["allocations"]
    (column.__arrow_c_array__ if target == "arrow" else column.__arrow_c_device_array__)()
    assert explained.copies == (colxchg.counters()["allocations"] > before)
    assert explained.copies == (start == 1 and polars.__version__.startswith("1."))


def test_a_lazy_frame_reads_only_the_chosen_columns():
    def refuse(_):
        raise AssertionError("the column was computed")

    lazy = polars.LazyFrame({"a": [1, 2], "^a.*$": [3, 4]})
    assert list(colxchg.to_matrix(lazy)) == [[1, 3], [2, 4]]
    assert (
        list(colxchg.Stream(lazy).collect()["a"]) == list(colxchg.from_arrow(lazy)["a"]) == [1, 2]
    )
    assert colxchg.Stream(lazy.head(0)).collect().child_names == ["a", "^a.*$"]
    assert list(colxchg.to_matrix(lazy, columns=["^a.*$"])) == [[3], [4]]
    assert list(colxchg.to_matrix(lazy.collect(), columns=["^a.*$"])) == [[3], [4]]
    more = polars.LazyFrame({"a": [1, 2]}).with_columns(
        b=polars.col("a").map_batches(refuse, polars.Int64)
    )
    assert list(colxchg.to_matrix(more, columns=["a"])) == [[1], [2]]


def test_a_polars_frame_s_mean_fills_it():
    frame = polars.DataFrame({"a": [1, None, 2], "b": [None, 4.0, np.nan], "text": ["x"] * 3})
    fill = frame.fill_nan(None).mean()
    found = colxchg.to_matrix(frame, columns=["a", "b"], fill=fill, nan_is_null=True)
    assert list(found) == [[1, 4], [1.5, 4], [2, 4]]
