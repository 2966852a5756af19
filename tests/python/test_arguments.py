"""Sibling functions take their arguments alike."""

from decimal import Decimal
from fractions import Fraction

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from samples import run_python

TABLE = pa.table({"a": [1, None], "b": [3, 4]})


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        (pa.float16(), "float16"),
        (pa.float32(), "float32"),
        (pa.float64(), "float64"),
        (float, "float64"),
        (int, "int64"),
        (np.longlong, "int64"),
        (np.dtype("f4"), "float32"),
    ],
    ids=str,
)
def test_a_dtype_means_what_its_library_means(dtype, name):
    assert colxchg.to_matrix(TABLE["b"], dtype).type == name


@pytest.mark.parametrize("dtype", ["float", np.dtype(">f4"), pa.string()], ids=str)
def test_an_unclear_dtype_is_refused(dtype):
    with pytest.raises(ValueError, match="choose one of int8"):
        colxchg.to_matrix(TABLE["b"], dtype)


def test_options_that_are_not_given_stay():
    column = colxchg.from_arrow(TABLE["a"]).with_options(fill=7, bool8=True).with_options(copy=True)
    assert np.from_dlpack(column).tolist() == [1, 7]
    with pytest.raises(BufferError, match="null"):
        np.from_dlpack(column.with_options(fill=None))
    bools = colxchg.from_dlpack(np.ones(1, bool)).with_options(bool8=True).with_options(fill=0)
    assert pa.array(bools).type == pa.bool8()
    assert pa.array(bools.with_options(bool8=False)).type == pa.bool_()


def test_a_table_keeps_its_names_and_knows_them():
    table = colxchg.from_children(TABLE)
    assert table.child_names == ["a", "b"] and "a" in table and "c" not in table
    assert 4 in table["b"] and 5 not in table["b"]
    assert colxchg.from_children([TABLE["a"]], "ab").child_names == ["ab"]


def test_arrow_data_is_a_source_of_a_copy():
    out = np.zeros(3, np.int64)
    colxchg.copy(out, pa.chunked_array([[1], [2, 3]]))
    assert out.tolist() == [1, 2, 3]
    colxchg.copy(out[None], pa.array([[4, 5, 6]]))
    assert out.tolist() == [4, 5, 6]


@pytest.mark.parametrize("form", [colxchg.from_dlpack, colxchg.from_arrow])
def test_to_tensor_follows_the_policy_of_either_form(form):
    column = form(colxchg.from_dlpack(np.arange(3)))
    assert column.with_options(copy=True).to_tensor().address != column.to_tensor().address


def test_taking_the_columns_of_a_table_follows_the_policy():
    table = pa.StructArray.from_arrays([pa.array([1, None])], ["a"], mask=pa.array([True, False]))
    with pytest.raises(BufferError, match="bitmap"):
        colxchg.from_children(table, copy=False)


def test_categories_come_from_numpy_and_pandas():
    table = {"k": pa.array(["x", "y"]).dictionary_encode()}
    for known in np.array(["y", "x"]), pytest.importorskip("pandas").Index(["y", "x"]):
        assert list(colxchg.to_matrix(table, categories={"k": known})) == [[1], [0]]


def test_a_matrix_of_one_column_is_numbers_to_pandas():
    series = pytest.importorskip("pandas").Series(colxchg.from_dlpack(np.ones((2, 1))))
    assert series.tolist() == [1, 1]


def test_blocks_kept_for_reuse_give_way_to_a_larger_one():
    code = """
        import resource, colxchg
        colxchg.set_thread_count(1)
        source = colxchg.from_dlpack(bytes(200 << 20))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20), -1))
        del [source[: 100 << 20].to(None, copy=True) for _ in range(2)][:]
        print(len(source.to(None, copy=True)) >> 20)
    """
    assert run_python(code) == "200"


@pytest.mark.parametrize(
    "fill", [np.datetime64(1, "ns"), np.datetime64(1, "s"), np.timedelta64(1, "ns")]
)
def test_a_fill_never_loses_its_unit(fill):
    with pytest.raises(TypeError, match="own unit"):
        colxchg.to_matrix(pa.array([None], pa.timestamp("s")), "int64", fill=fill)


@pytest.mark.parametrize("kind", [Decimal, Fraction])
def test_a_whole_fill_stays_exact(kind):
    column = colxchg.from_arrow(pa.array([None], pa.int64()))
    assert list(column.to_tensor(fill=kind(2**60 + 1))) == [2**60 + 1]
    assert list(colxchg.to_matrix(column, fill=kind(1) / 4)) == [[0.25]]
    for inexact in kind(2**53) + kind(1) / 2, kind(-(2**63) - 1):
        with pytest.raises(ValueError, match="the fill"):
            column.to_tensor(fill=inexact)


def test_rows_show_their_nulls_whatever_the_fill():
    column = colxchg.from_arrow(TABLE)["a"].with_options(fill=9)
    assert (list(column), column[1], np.asarray(column).tolist()) == ([1, None], None, [1, 9])


@pytest.mark.parametrize(("value", "dtype"), [(True, bool), ("a", "U4"), (1, int)])
def test_numpy_gets_no_dtype_that_would_hide_a_null(value, dtype):
    column = colxchg.from_arrow(pa.array([value, None]))
    assert np.asarray(column[:1], dtype).tolist() == [value]
    with pytest.raises(BufferError, match="has a null"):
        np.asarray(column, dtype)


@pytest.mark.parametrize("compose", [colxchg.from_children, colxchg.from_chunks])
@pytest.mark.parametrize("one", [np.zeros((2, 3)), TABLE["a"], colxchg.from_dlpack(np.arange(3))])
def test_one_array_is_not_taken_for_a_sequence_of_them(compose, one):
    with pytest.raises(TypeError, match="one array"):
        compose(one)


def test_a_name_is_in_a_table_however_often():
    table = colxchg.from_children([np.zeros(1)] * 3, ["twice", "once", "twice"])
    found = [name in table for name in ("once", "twice", "never", "once\0", 0)]
    assert found == [True, True, False, False, False]


def test_a_stream_says_how_to_read_an_array():
    with pytest.raises(TypeError, match="from_arrow first"):
        colxchg.Stream(pa.array([1]))


def test_an_iterator_of_batches_gives_chunks():
    for batches in colxchg.Stream(TABLE), TABLE.to_reader():
        assert list(colxchg.from_chunks(batches)) == TABLE.to_pylist()


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [(pa.timestamp("ns"), "M8[ns]"), (pa.timestamp("ns", "Asia/Tokyo"), "M8[ns]"),
     (pa.duration("ns"), "m8[ns]")],
)  # fmt: skip
def test_numpy_gets_every_nanosecond_beside_a_null(kind, dtype):
    pytest.importorskip("pandas")
    times = pa.array([1_700_000_000_123_456_789, None], kind)
    for source in times, times.dictionary_encode():
        found = np.asarray(colxchg.from_arrow(source), dtype)
        assert found[0].astype(np.int64) == times[0].value and np.isnat(found[1])


def test_a_dtype_applies_to_the_items_of_nested_rows():
    flags = colxchg.from_arrow(pa.array([[False, True], [False, False], [False, None]]))
    assert np.asarray(flags[:2], bool).tolist() == [[False, True], [False, False]]
    with pytest.raises(BufferError, match="has a null"):
        np.asarray(flags, bool)
    with pytest.raises(BufferError, match="a struct"):
        np.asarray(colxchg.from_arrow(TABLE), bool)
    words = colxchg.from_arrow(pa.array(["a", None]))
    assert np.asarray(words, np.dtypes.StringDType(na_object=None)).tolist() == ["a", None]


@pytest.mark.parametrize(
    "call",
    [
        lambda allow: colxchg.copy(np.ones(2), np.ones(2, np.int8), cast=True, allow=allow),
        lambda allow: colxchg.from_dlpack(np.ones(2)).to_tensor(allow=allow),
        lambda allow: colxchg.to_matrix(np.ones(2), allow=allow),
        lambda allow: colxchg.from_matrix(np.ones(2), allow=allow),
        lambda allow: colxchg.to_padded(pa.array([[1]]), allow=allow),
        lambda allow: colxchg.Encoder({"x": colxchg.Matrix(allow=allow)}, {"x": [1]}),
    ],
)
def test_every_call_reads_allow_alike(call):
    for allow in None, (), "range", ["range", "fraction"]:
        call(allow)
    with pytest.raises(ValueError, match="allow is 'overflow'; choose one of range"):
        call("overflow")


@pytest.mark.parametrize("size", [2**63, -(2**70)])
def test_a_size_of_over_64_bits_is_refused_by_name(size):
    for name in "width", "max_width", "multiple_of":
        with pytest.raises(ValueError, match=f"^{name} is {size};"):
            colxchg.to_padded(pa.array([[1]]), **{name: size})
    with pytest.raises(ValueError, match=f"^first_code is {size};"):
        colxchg.Encoder({"x": colxchg.Matrix(first_code=size)}, {"x": ["a"]})
