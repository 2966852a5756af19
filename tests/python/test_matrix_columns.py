"""Which columns go into a matrix, and how: lists, tensors, NaN, masks and destinations."""

import ctypes
import itertools
from decimal import Decimal

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from test_matrices import FLOATS, Route

LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]


@pytest.fixture
def route():
    return Route("cpu", "cpu")


def test_a_plain_list_of_one_length_fills_its_columns(route):
    table = {"user": [1, 2], "history": [[3, 4, 5], [6, 7, 8]]}
    assert route.matrix(table).tolist() == [[1, 3, 4, 5], [2, 6, 7, 8]]


@pytest.mark.parametrize("make", LISTS)
@pytest.mark.parametrize("item", [pa.float64(), pa.bool_(), pa.decimal128(9, 2), "dictionary"])
@pytest.mark.parametrize("nulls", [False, True])
def test_lists_of_any_layout_item_and_chunking(route, make, item, nulls):
    draw = np.random.default_rng(0)
    values = draw.integers(0, 2 if item == pa.bool_() else 90, (700, 5))
    valid = np.ones(values.shape, bool)
    if nulls:
        valid = (draw.random(values.shape) > 0.1) & (np.arange(700) % 97 != 5)[:, None]
    items = pa.array(values.ravel(), pa.int8(), mask=~valid.ravel())
    items = items.dictionary_encode() if item == "dictionary" else items.cast(item)
    # A null row has no items, as Parquet reads it.
    lengths = np.where(nulls & (np.arange(700) % 97 == 5), 0, 5)
    items = items.filter(np.repeat(lengths > 0, 5))
    ends, kind = np.cumsum(lengths), make(items.type)
    parts = [ends - lengths, lengths] if "view" in str(kind) else [np.append(0, ends)]
    width = np.int64 if "large" in str(kind) else np.int32
    buffers = [pa.array(lengths > 0).buffers()[1], *(pa.py_buffer(p.astype(width)) for p in parts)]
    lists = pa.Array.from_buffers(kind, 700, buffers, children=[items])
    table = pa.table(
        {"n": range(7, 700), "x": pa.chunked_array([lists[7:90], lists[90:90], lists[90:]])}
    )
    assert_array_equal(route.matrix(table, fill=-1)[:, 1:], np.where(valid, values, -1)[7:])
    assert_array_equal(route.matrix(table["x"], fill=-1), np.where(valid, values, -1)[7:])
    assert_array_equal(route.mask(table)[:, 1:], valid[7:])


def test_nested_lists_and_views_out_of_order(route):
    nested = [[[1, 2], [3, 4]], None, [None, [7, None]]]
    expected = [[1, 2, 3, 4], [0] * 4, [0, 0, 7, 0]]
    for inner, outer in itertools.product([pa.list_, lambda kind: pa.list_(kind, 2)], repeat=2):
        assert route.matrix(pa.array(nested, outer(inner(pa.int8()))), fill=0).tolist() == expected
    views = pa.ListViewArray.from_arrays([2, 0, 1], [2, 2, 2], [1, 2, 3, 4])
    assert route.matrix(views).tolist() == [[3, 4], [1, 2], [2, 3]]
    with pytest.raises(BufferError, match='"x": row 1 is null'):
        route.matrix({"x": nested})


def test_the_loss_of_one_long_column_names_its_row(route):
    values = np.zeros((600, 7))
    values[431, 5] = 1e300
    chunks = [pa.array(part.tolist()) for part in (values[:100], values[100:])]
    with pytest.raises(BufferError, match='"x": row 431 is outside'):
        route.matrix({"x": pa.chunked_array(chunks)})


def test_lists_of_strings_get_codes_that_last(route):
    def batch(*words):
        return {"w": pa.ListArray.from_arrays([0, 2], pa.array(words).dictionary_encode())}

    known = colxchg.categories(batch("a", "b"))
    assert route.matrix(batch("b", "a"), categories=known).tolist() == [[1, 0]]


def test_a_remedy_for_lists_is_one_that_works(route):
    ragged = pa.array([[1], [2, 3]])
    with pytest.raises(BufferError, match='"x": its lists have 1 to 2 .* pad it with to_padded'):
        route.matrix({"x": ragged})
    assert route.padded(ragged)[0].tolist() == [[1, 0], [2, 3]]
    for rows in ([[[1, 2]], [[3, 4], [5, 6]]], [[Decimal(1)], []]):
        with pytest.raises(BufferError, match="take its parts .* rows of one shape at a time"):
            route.matrix({"x": rows})
    with pytest.raises(BufferError, match="rows of one shape at a time"):
        route.put(pa.array([[[1, 2]], []])).to_tensor()
    with pytest.raises(BufferError, match='"x": all its lists are null.* fixed-size list'):
        route.matrix({"x": pa.nulls(2, pa.list_(pa.int8()))}, fill=0)
    with pytest.raises(BufferError, match="pass its children as columns"):
        route.matrix({"x": [{"a": 1}]})
    with pytest.raises(BufferError, match="map type .* take its children"):
        route.matrix({"x": pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8()))})


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_nan_is_null_on_request(route, kind, dtype):
    values = np.arange(1200.0).reshape(600, 2).astype(kind)
    values[::7, 0], values[3, 1] = np.nan, -np.nan
    plain = pa.array(values[:, 0].copy(), mask=np.arange(600) == 8)
    table = pa.table({"a": plain, "b": pa.array(values[:, 1].astype(float)).dictionary_encode()})
    valid = ~np.isnan(values)
    valid[8, 0] = False
    found = route.matrix(table, dtype, fill=-1, nan_is_null=True)
    assert_array_equal(found, np.where(valid, values, -1))
    assert_array_equal(route.mask(table, nan_is_null=True), valid)
    assert route.mask(table).sum() == 1199 and np.isnan(route.matrix(table, fill=0)[0, 0])
    with pytest.raises(BufferError, match='"b": row 2 is null or NaN'):
        route.matrix(table[1:7], dtype, nan_is_null=True)


def test_infinity_is_not_null(route):
    values = {kind: np.tile([np.inf, -np.inf], 200).astype(kind) for kind in FLOATS}
    assert np.isinf(route.matrix(values, nan_is_null=True)).all()


@pytest.mark.parametrize("dtype", ["float64", "int16", "bool"])
def test_a_strided_tensor_is_read_where_it_lies(dtype):
    base = (np.arange(600 * 12) % 5).astype(dtype).reshape(600, 3, 4)
    views = [base[::-1], base[:, ::-1, ::2], base[:, 0].T, base[::3, 1, 2], base.T]
    for view in [*views, np.broadcast_to(base[0, 0], (300, 4))]:
        before = colxchg.counters()["allocations"]
        assert_array_equal(colxchg.to_matrix(view), view.reshape(len(view), -1))
        assert dtype == "bool" or colxchg.counters()["allocations"] == before + 1


def test_a_strided_tensor_on_any_device(route):
    base = np.arange(700.0 * 40).reshape(700, 40)
    transposed = colxchg.to_matrix(route.put(base), "float64", order="F")
    assert_array_equal(route.get(colxchg.to_matrix(transposed, device=route.target)), base)


def test_a_tensor_may_be_transposed_onto_itself():
    square = np.arange(9.0).reshape(3, 3)
    colxchg.to_matrix(square.T, out=square)
    assert square.tolist() == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]


@pytest.mark.parametrize(
    "name",
    "e3m4 e4m3 e4m3b11fnuz e4m3fn e4m3fnuz e5m2 e5m2fnuz e8m0fnu".split(),  # noqa: SIM905
)
def test_every_float8_equals_ml_dtypes(route, name):
    kind = getattr(pytest.importorskip("ml_dtypes"), f"float8_{name}")
    values = np.tile(np.arange(256, dtype=np.uint8), 2).view(kind)
    expected = values.astype(np.float64)[:, None]
    assert_array_equal(route.matrix(values, "float64"), expected)
    assert_array_equal(route.mask(values, nan_is_null=True), ~np.isnan(expected))


def over(buffer, shape):
    """A writable matrix on the bytes of an Arrow buffer."""
    return np.ctypeslib.as_array(ctypes.cast(buffer.address, ctypes.POINTER(ctypes.c_uint8)), shape)


@pytest.mark.parametrize(
    ("array", "buffer"),
    [
        (pa.array([True, False] * 8), 1),
        (pa.array([1, None] * 8), 0),
        (pa.array([[1]] * 16), 1),
        (pa.array([[1], None] * 8), 0),
        (pa.array([[True]] * 16, pa.list_(pa.bool_(), 1)), 2),
        (pa.array([Decimal(1)] * 16), 1),
    ],
    ids=["bits", "bitmap", "offsets", "lists' bitmap", "nested bits", "decimals"],
)
def test_out_may_lie_on_no_buffer_of_the_table(array, buffer):
    out, before = over(array.buffers()[buffer], (16, 1)), array.to_pylist()
    with pytest.raises(ValueError, match="overlaps the table"):
        colxchg.to_matrix({"x": array}, out=out, fill=0)
    with pytest.raises(ValueError, match="overlaps the table"):
        colxchg.to_matrix_mask({"x": array}, out=out.view(bool))
    assert array.to_pylist() == before


def make_masks():
    yield [True, False, True]
    yield np.array([True, False, True])
    yield pa.array([True, False, True])
    yield (flag for flag in np.array([True, False, True]))
    for library, make in (("pandas", "Series"), ("polars", "Series"), ("torch", "tensor")):
        extra = {"index": list("abc")} if library == "pandas" else {}
        yield getattr(pytest.importorskip(library), make)([True, False, True], **extra)


@pytest.mark.parametrize("library", ["mapping", "pyarrow", "pandas", "polars"])
def test_a_mask_of_columns_selects(library):
    table = {"a": np.array([1]), "b": np.array([2]), "c": np.array([3])}
    if library != "mapping":
        table = (
            pa.table(table)
            if library == "pyarrow"
            else pytest.importorskip(library).DataFrame(table)
        )
    for mask in make_masks():
        assert list(colxchg.to_matrix(table, columns=mask)) == [[1, 3]]
    assert list(colxchg.to_matrix(table, columns=np.array([2, 0, 2]))) == [[3, 1, 3]]
    assert colxchg.to_matrix_mask(table, columns=[False] * 3).shape == (1, 0)
    with pytest.raises(ValueError, match="2 entries, and the table 3 columns"):
        colxchg.to_matrix(table, columns=[True, False])
    with pytest.raises(TypeError, match="mixes bools"):
        colxchg.to_matrix(table, columns=[True, 0, "a"])
    with pytest.raises((TypeError, KeyError)):
        colxchg.to_matrix(table, fill={True: 0})


def cities(*names):
    return {"city": pa.array(names).dictionary_encode()}


@pytest.mark.parametrize(
    "nulls",
    [
        pa.nulls(2),
        pa.nulls(2, pa.string()),
        pa.nulls(2, pa.float64()),
        pa.nulls(2).dictionary_encode(),
        pa.nulls(2, pa.string()).dictionary_encode(),
        pa.nulls(2, pa.float64()).dictionary_encode(),
    ],
    ids=lambda nulls: str(nulls.type),
)
def test_a_first_batch_of_nulls_has_an_empty_vocabulary(route, nulls):
    known = colxchg.categories(route.put(pa.table({"city": nulls})))
    assert list(known["city"]) == []
    for later in (cities("Lima", "Oslo"), cities("Oslo", "Pune")):
        with pytest.raises(BufferError, match='"city": row 0 is not among'):
            route.matrix(later, categories=known)
        found = route.matrix(later, categories=known, allow="unknown", fill=-1)
        assert found.tolist() == [[-1], [-1]]
    assert route.matrix({"city": nulls}, categories=known, fill=0).tolist() == [[0], [0]]
    assert route.matrix({"city": nulls}, categories={"city": ["x"]}, fill=0).tolist() == [[0], [0]]


def test_numbers_ignore_the_vocabulary_of_a_batch_of_nulls():
    known = colxchg.categories({"city": pa.nulls(2, pa.int64()).dictionary_encode()})
    for later in (cities(5, 6), {"city": np.array([5, 6])}):
        assert list(colxchg.to_matrix(later, categories=known)) == [[5], [6]]


def test_the_columns_of_a_tensor_can_be_chosen_and_filled(route):
    values = np.array([[1, np.nan, 3], [np.nan, 5, 6]])
    assert route.matrix(values, columns=[2]).tolist() == [[3], [6]]
    assert route.matrix(values[:1], columns=[True, False, True]).tolist() == [[1, 3]]
    found = route.matrix(values, fill={0: 4, 1: 2}, nan_is_null=True)
    assert found.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_maps_inside_lists_are_refused_by_their_type(route):
    maps = pa.array([[[(1, 2)], [(3, 4), (5, 6)]]], pa.list_(pa.map_(pa.int8(), pa.int8())))
    with pytest.raises(BufferError, match="the map type"):
        route.matrix(maps)
