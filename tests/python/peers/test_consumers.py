"""Naming an export's consumer, and the switch for guessing. This also runs on the old peers."""

import pickle

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from samples import ArrowArray, rows, run_python, struct_in

duckdb, polars = pytest.importorskip("duckdb"), pytest.importorskip("polars")
pandas = pytest.importorskip("pandas")

NAMES = ["duckdb", "nanoarrow", "pandas", "polars", "pyarrow"]
OLD = {peer.__name__ for peer in (duckdb, polars) if peer.__version__.startswith("1.")}
PAIRS = pa.array([[1, 2], None, [3, 4]] * 6, pa.list_(pa.int8(), 2))
# Every DuckDB misreads a dictionary inside a fixed-size list.
MISREAD = pa.table(
    {"x": pa.FixedSizeListArray.from_arrays(pa.array([*"abab"]).dictionary_encode(), 2)}
)
MATRIX = np.arange(6.0).reshape(3, 2)


@pytest.fixture
def no_guessing():
    assert colxchg.set_consumer_guessing(False) is True
    yield
    assert colxchg.set_consumer_guessing(True) is False


def exported_offset(column):
    return struct_in(column.__arrow_c_array__()[1], "arrow_array", ArrowArray).offset


def test_an_unknown_consumer_is_refused_with_the_names():
    column = colxchg.from_arrow(PAIRS)
    for name in "spark", "", 1, ["polars"]:
        with pytest.raises(ValueError, match=", ".join(NAMES)):
            column.with_options(consumer=name)
        with pytest.raises(ValueError, match=", ".join(NAMES)):
            colxchg.Stream(column, consumer=name)


@pytest.mark.parametrize("consumer", NAMES)
def test_a_bitmap_is_shifted_only_for_an_old_consumer_and_explain_agrees(consumer):
    column = colxchg.from_arrow(PAIRS).with_options(consumer=consumer)[1:]
    assert exported_offset(column) == (0 if consumer in OLD else 1)
    assert column.explain("arrow").copies == (consumer in OLD)
    for source in column, colxchg.Stream(column), colxchg.Stream(column[:], prefetch=1):
        assert pa.chunked_array(source).chunk(0).offset == (0 if consumer in OLD else 1)
    assert rows(column) == PAIRS[1:].to_pylist()


@pytest.mark.parametrize("consumer", [name for name in NAMES if name != "duckdb"])
def test_a_loaded_duckdb_does_not_affect_another_consumer(consumer):
    table = colxchg.from_arrow(MISREAD)
    with pytest.raises(BufferError, match="misreads.*consumer="):
        table.__arrow_c_stream__()
    for source in table.with_options(consumer=consumer), colxchg.Stream(table, consumer=consumer):
        assert pa.table(colxchg.from_arrow(source.__arrow_c_stream__())).equals(MISREAD)


def test_what_duckdb_misreads_is_refused_in_every_export_for_it(no_guessing):
    table = colxchg.from_arrow(MISREAD).with_options(consumer="duckdb")
    stream = colxchg.Stream(MISREAD, consumer="duckdb")
    for export in (
        table.__arrow_c_array__,
        table.__arrow_c_device_array__,
        table.__arrow_c_device_stream__,
        stream.__arrow_c_device_stream__,
        lambda: table.explain("arrow"),
        lambda: pa.table(stream),
        lambda: duckdb.from_arrow(table).fetchall(),
    ):
        with pytest.raises((BufferError, duckdb.Error), match="misreads"):
            export()
    assert list(table) == list(stream.collect()) == MISREAD.to_pylist()
    assert len(table.to_pandas()) == 2


def test_named_peers_read_slices_without_guessing(no_guessing):
    nested = pa.StructArray.from_arrays([pa.StructArray.from_arrays([PAIRS], ["p"])], ["s"])
    table, expected = colxchg.from_children({"x": nested})[1:], nested[1:].to_pylist()
    for name in (
        lambda c: table.with_options(consumer=c),
        lambda c: colxchg.Stream(table, consumer=c),
    ):
        assert polars.DataFrame(name("polars"))["x"].to_list() == expected
        assert pa.table(duckdb.from_arrow(name("duckdb")))["x"].to_pylist() == expected
        assert pa.table(name("pyarrow"))["x"].to_pylist() == expected


def test_without_guessing_neither_callers_nor_loaded_libraries_count(no_guessing):
    column = colxchg.from_arrow(PAIRS)[1:]
    assert exported_offset(column) == 1 and not column.explain("arrow").copies
    colxchg.from_arrow(MISREAD).__arrow_c_stream__()
    colxchg.Stream(MISREAD).__arrow_c_stream__()
    frame, matrix = pandas.DataFrame(index=range(3)), colxchg.from_dlpack(MATRIX)
    with pytest.raises(ValueError):
        frame["x"] = matrix
    frame["x"] = matrix.with_options(consumer="pandas")
    frame["y"] = matrix.to_pandas()
    assert np.array_equal(np.stack(frame["x"]), MATRIX)
    assert np.array_equal(np.stack(frame["y"]), MATRIX)


def test_a_named_consumer_is_not_taken_for_pandas():
    with pytest.raises(ValueError):
        pandas.Series(colxchg.from_dlpack(MATRIX).with_options(consumer="pyarrow"))


def test_the_consumer_travels_like_the_other_options():
    lists = pa.FixedSizeListArray.from_arrays(MATRIX.ravel(), 2)
    column = colxchg.from_arrow(lists).with_options(consumer="pandas")
    for kept in (
        column[:],
        column.chunks[0],
        column.to("cpu", copy=True),
        column.combine_chunks(),
        column.with_options(fill=0),
        pickle.loads(pickle.dumps(column)),
    ):
        assert np.asarray(kept).shape == (3,)
    table = colxchg.from_children({"x": column}).with_options(consumer="pandas")
    for dropped in column.with_options(consumer=None), table["x"]:
        assert np.asarray(dropped).shape == (3, 2)


def test_a_consumer_that_is_not_loaded_is_taken_for_its_oldest_version_and_not_imported():
    code = """
        import sys, colxchg, pyarrow as pa
        column = colxchg.from_arrow(pa.array([[1], None] * 4, pa.list_(pa.int8(), 1)))[1:]
        explained = column.with_options(consumer="polars").explain("arrow")
        print(explained.copies, "polars" in sys.modules)
    """
    assert run_python(code) == "True False"
