"""Matrices and padded rows against NumPy. test_gpu_matrices.py runs the same on other routes."""

import datetime
import itertools
from decimal import Decimal
from typing import NamedTuple

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]


class Route(NamedTuple):
    source: str
    target: str

    def put(self, data):
        importer = colxchg.from_dlpack if isinstance(data, np.ndarray) else colxchg.from_arrow
        return importer(data, device=self.source)

    def get(self, column):
        assert column.device.startswith(self.target)
        return np.asarray(column)

    def matrix(self, table, *arguments, **keywords):
        table = self.put(pa.table(table) if isinstance(table, dict) else table)
        return self.get(colxchg.to_matrix(table, *arguments, device=self.target, **keywords))

    def mask(self, table, **keywords):
        return self.get(colxchg.to_matrix_mask(self.put(table), device=self.target, **keywords))

    def padded(self, lists, call=colxchg.to_padded, **keywords):
        return [self.get(part) for part in call(self.put(lists), device=self.target, **keywords)]


@pytest.fixture
def route():
    return Route("cpu", "cpu")


def mixed(rows):
    """A table of every kind of column, its values, and where they are valid."""
    draw = np.random.default_rng(rows)
    values, valid = draw.integers(0, 100, (rows, 23)), draw.random((rows, 23)) > 0.2
    valid[:, ::3] = True
    values[:, 11] %= 2
    values[:, 21:] %= 2
    kinds = [*INTEGERS, *FLOATS, "bool", "datetime64[s]", "timedelta64[ns]", "datetime64[D]"]
    kinds += ["int16", "int64", "int64"]
    arrays = [pa.array(values[:, i].astype(k), mask=~valid[:, i]) for i, k in enumerate(kinds)]
    arrays[15] = arrays[15].cast(pa.decimal128(12, 3))
    arrays[16] = arrays[16].dictionary_encode()
    arrays[17] = pa.DictionaryArray.from_arrays(arrays[17].cast("int8"), [*map(str, range(100))])
    for part, kind in ((slice(18, 21), "float32"), (slice(21, 23), "bool")):
        items = pa.array(values[:, part].astype(kind).ravel(), mask=~valid[:, part].ravel())
        arrays.append(pa.FixedSizeListArray.from_arrays(items, part.stop - part.start))
    return pa.table(arrays, names=[f"c{i}" for i in range(len(arrays))]), values, valid


def rechunked(table, *cuts):
    return pa.concat_tables([table[a:b] for a, b in zip(cuts, cuts[1:], strict=False)])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "int64"])
def test_a_sliced_and_chunked_table_equals_numpy(route, dtype, order):
    table, values, valid = mixed(1500)
    table = rechunked(table, 3, 10, 10, 900, 1497)
    made = colxchg.to_matrix(route.put(table), dtype, order=order, fill=-1, device=route.target)
    matrix = route.get(made)
    assert made.strides == {"C": (23, 1), "F": (1, 1494)}[order] and matrix.dtype == dtype
    assert_array_equal(matrix, np.where(valid, values, -1)[3:1497])
    assert_array_equal(route.mask(table, order=order), valid[3:1497])


@pytest.mark.parametrize("order", "CF")
def test_thousands_of_columns_cross_several_windows(route, order):
    values = np.random.default_rng(0).integers(0, 100, (300, 2001))
    table = {str(i): values[:, i].astype(INTEGERS[i % 8]) for i in range(2001)}
    assert_array_equal(route.matrix(table, order=order), values)


def test_a_matrix_larger_than_the_caches_equals_numpy(route):
    values = np.arange(70_001) - 500
    values[1000::777] += 2**40
    table = {str(i): values + i for i in range(32)}
    assert_array_equal(route.matrix(table), (values[:, None] + np.arange(32)).astype(np.float32))


def test_a_reused_block_holds_only_the_new_matrix(route):
    kept = route.matrix({"a": np.full(2**21, 1)})
    for value in (2, 3):
        assert (route.matrix({"a": np.full(2**21 - value, value)}) == value).all()
    assert (kept == 1).all()


def test_no_rows_and_no_columns_give_empty_matrices(route):
    table = mixed(5)[0]
    assert route.matrix(table[:0]).shape == (0, 23)
    assert route.matrix(table, columns=[]).shape == (5, 0)


def test_columns_are_chosen_and_filled_by_name(route):
    table = {"a": [1, None], "text": ["x", "y"], "b": [None, 2.5], "none": [None, None]}
    chosen = route.matrix(table, columns=["b", 0, -1], fill={"a": 7, "b": np.nan, "none": 3})
    assert_array_equal(chosen, [[np.nan, 1, 3], [2.5, 7, 3]])
    with pytest.raises(BufferError, match='"b": row 0 is null'):
        route.matrix(table, columns=["a", "b"], fill={"a": 7})
    with pytest.raises(BufferError, match='"text": the string type'):
        route.matrix(table, fill=0)


def test_a_null_parent_hides_its_children(route):
    pairs = pa.array([[1, 2], None, [5, 6]], pa.list_(pa.int8(), 2))
    table = pa.StructArray.from_arrays([pairs], ["p"], mask=pa.array([False, False, True]))
    assert route.matrix(table, fill=9).tolist() == [[1, 2], [9, 9], [9, 9]]


def test_what_lies_beneath_a_null_is_no_loss(route):
    values = np.tile([np.nan, 1e300, 4], 200)
    column = pa.array(values, mask=values != 4)
    assert_array_equal(route.matrix(column, "int8", fill=4), np.full((600, 1), 4))


@pytest.mark.parametrize(
    ("value", "kind", "dtype", "loss", "allowed"),
    [
        (2**63 + 5, pa.uint64(), "int64", "range", 2**63 - 1),
        (-129, pa.int16(), "int8", "range", -128),
        (2, pa.int8(), "bool", "range", True),
        (2.0**63, pa.float64(), "int64", "range", 2**63 - 1),
        (np.nan, pa.float32(), "int64", "range", 0),
        (1e39, pa.float64(), "float32", "range", np.inf),
        (65520, pa.int32(), "float16", "range", np.inf),
        (-2.5, pa.float32(), "int64", "fraction", -2),
        (Decimal("-7.25"), pa.decimal128(30, 20), "int64", "fraction", -7),
        (Decimal(-(10**40)), pa.decimal256(50, 0), "int64", "range", -(2**63)),
        (1_700_000_001, pa.timestamp("s"), "float32", "time", 1_700_000_000),
        (2**53 + 1, pa.duration("ns"), "float64", "time", 2**53),
    ],
)
def test_a_loss_names_its_column_and_row_unless_allowed(route, value, kind, dtype, loss, allowed):
    table = {"fine": [1] * 600, "lossy": pa.array([0] * 300 + [value] * 300, kind)}
    with pytest.raises(BufferError, match=f'"lossy": row 300 .*{dtype}.*"{loss}"'):
        route.matrix(table, dtype)
    assert route.matrix(table, dtype, allow=loss)[300:, 1].tolist() == [allowed] * 300


def test_wide_values_stay_exact(route):
    table = {
        "int": [-(2**63), 2**63 - 1],
        "float": [-(2.0**63), 2.0**62],
        "decimal": pa.array([-(2**63), 2**63 - 1], pa.decimal256(60, 30)),
        "hundreds": pa.array([Decimal("-3E2"), Decimal("5E2")], pa.decimal128(5, -2)),
    }
    expected = [[-(2**63)] * 3 + [-300], [2**63 - 1, 2**62, 2**63 - 1, 500]]
    assert route.matrix(table, "int64").tolist() == expected
    np.testing.assert_allclose(route.matrix(table, "float64"), np.array(expected, float), 1e-15)


def test_halves_widen_and_round_as_in_numpy(route):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_array_equal(route.matrix({"x": halves})[:, 0], halves.astype(np.float32))
    rising = halves[:0x7C00].astype(np.float64)
    ties = (rising[1:] + rising[:-1]) / 2
    near = np.concatenate([ties, -ties * (1 + 2**-40), ties * (1 - 2**-40), [np.nan, -np.inf]])
    for values in (near, near.astype(np.float32)):
        assert_array_equal(route.matrix({"x": values}, "float16")[:, 0], values.astype(np.float16))


def test_bfloat16_rounds_once_to_even(route):
    table = route.put(pa.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-40, np.nan] * 100))
    narrow = colxchg.to_matrix(table, "bfloat16", device=route.target)
    expected = [1, 1 + 2**-6, 1 + 2**-7, np.nan] * 100
    assert_array_equal(route.get(colxchg.to_matrix(narrow))[:, 0], expected)


def test_codes_agree_across_chunks_and_batches(route):
    first = pa.DictionaryArray.from_arrays([1, None, 2, 0], [None, "a", "b"])
    second = pa.DictionaryArray.from_arrays([0, 1, 2], ["c", "a", "c"])
    table = pa.table(
        {"k": pa.chunked_array([first, second]), "n": pa.array(range(7)).dictionary_encode()}
    )
    assert route.matrix(table, fill=-1)[:, 0].tolist() == [0, -1, 1, -1, 2, 0, 2]
    assert route.mask(table)[:, 0].tolist() == [1, 0, 1, 0, 1, 1, 1]
    with pytest.raises(BufferError, match='"k": row 1 is null'):
        route.matrix(table[2:])
    known = colxchg.categories(route.put(table))
    assert {name: list(values) for name, values in known.items()} == {"k": ["a", "b", "c"]}
    later = pa.table({"k": pa.array(["c", "new", "a"], pa.large_string()).dictionary_encode()})
    with pytest.raises(BufferError, match='"k": row 1 is not among'):
        route.matrix(later, categories=known, fill=-1)
    assert route.matrix(later, categories=known, fill=-1, allow="unknown").T.tolist() == [
        [2, -1, 0]
    ]
    assert route.mask(later, categories=known, allow="unknown").T.tolist() == [[1, 0, 1]]
    with pytest.raises(ValueError, match="category 1 is a repeat"):
        route.matrix(later, categories={"k": ["a", "a"]})


@pytest.mark.parametrize(("dtype", "row"), [("int8", 128), ("bfloat16", 257)])
def test_codes_never_merge(route, dtype, row):
    table = {"k": pa.array([*map(str, range(300))]).dictionary_encode()}
    with pytest.raises(BufferError, match=f'"k": the category code of row {row} '):
        route.matrix(table, dtype, allow="range")


def test_out_is_written_in_place(route):
    table, values, valid = mixed(700)
    out = colxchg.from_dlpack(np.zeros((702, 23), np.float32), device=route.target)
    colxchg.to_matrix(route.put(table), fill=0, out=out[1:-1])
    assert_array_equal(route.get(out), np.pad(values * valid, ((1, 1), (0, 0))))
    spaced = np.zeros((700, 46))
    colxchg.to_matrix(route.put(table), None, fill=0, out=spaced[::-1, ::2])
    assert_array_equal(spaced[::-1, ::2], values * valid)
    assert not spaced[:, 1::2].any()


def test_out_decides_the_dtype_unless_one_is_given():
    table, out = pa.table({"x": [2**40 + 1]}), np.zeros((1, 1), np.int64)
    colxchg.to_matrix(table, out=out)
    assert out[0, 0] == 2**40 + 1 and colxchg.to_matrix(table).type == "float32"
    with pytest.raises(ValueError, match="the matrix is float32"):
        colxchg.to_matrix(table, "float32", out=out)


@pytest.mark.parametrize("axes", list(itertools.permutations((1, 2, 3))))
def test_a_tensor_s_cells_follow_its_indices_whatever_its_strides(route, axes):
    tensor = np.arange(300 * 24).reshape(300, 2, 3, 4).transpose(0, *axes)
    expected = tensor.reshape(300, 24)
    assert_array_equal(route.matrix(tensor), expected)
    shared = pa.array(colxchg.from_dlpack(tensor))
    pairs = pa.FixedSizeListArray.from_arrays(shared, 2)
    found = route.matrix({"first": np.zeros(150), "pairs": pairs})
    assert_array_equal(found[:, 1:], expected.reshape(150, 48))


@pytest.mark.parametrize(("dtype", "chunks"), [(np.int32, 1), (np.int32, 2), (bool, 1)])
def test_a_requested_copy_of_a_permuted_tensor_is_row_major(route, dtype, chunks):
    stored = (np.arange(24) % 5).astype(dtype)
    kind = pa.fixed_shape_tensor(pa.from_numpy_dtype(dtype), [2, 3], permutation=[1, 0])
    array = pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(stored, 6))
    column = route.put(pa.chunked_array([array[1:]] * chunks))
    tensor = column.to_tensor(device=route.target, copy=True)
    assert tensor.strides == (6, 2, 1) and not tensor.read_only
    expected = stored.reshape(4, 2, 3).transpose(0, 2, 1)[1:]
    assert_array_equal(route.get(tensor), np.concatenate([expected] * chunks))


def test_bad_arguments_are_named():
    table, shared = pa.table({"a": [1.0, 2.0]}), np.ones((2, 1))
    for error, words, keywords in [
        (ValueError, "dtype is 'complex64'", {"dtype": "complex64"}),
        (ValueError, "order is 'K'", {"order": "K"}),
        (ValueError, "allow is 'all'", {"allow": "all"}),
        (KeyError, "absent", {"fill": {"absent": 0}}),
        (ValueError, '"a": the fill 300', {"fill": 300, "dtype": "int8"}),
        (ValueError, "no dictionary", {"categories": {"a": ["x"]}}),
        (ValueError, "destination is float64", {"out": shared, "dtype": "float32"}),
        (ValueError, "of shape", {"out": np.ones((3, 1), np.float32)}),
        (BufferError, "read-only", {"out": np.broadcast_to(np.float32(1), (2, 1))}),
    ]:
        with pytest.raises(error, match=words):
            colxchg.to_matrix(table, **keywords)
    with pytest.raises(ValueError, match="overlaps the table"):
        colxchg.to_matrix(colxchg.from_matrix(shared), None, out=shared)
    with pytest.raises(ValueError, match="2 names for 1 columns"):
        colxchg.from_matrix(shared, ["a", "b"])
    with pytest.raises(BufferError, match="pass a list"):
        colxchg.to_padded(table)


@pytest.mark.parametrize("library", ["polars", "duckdb", "pandas"])
def test_the_tables_of_other_libraries_equal_numpy(route, library):
    module = pytest.importorskip(library)
    day = datetime.date(1970, 1, 3)
    table = pa.table(
        {
            "int": [1, None, 3],
            "bool": [True, False, True],
            "date": [day, day, None],
            "decimal": [Decimal("0.25"), Decimal("-1.50"), None],
            "kind": pa.array(["x", "y", "x"]).dictionary_encode(),
        }
    )
    if library == "duckdb":
        frame = module.from_arrow(table).project("* replace (kind::enum('x', 'y') as kind)")
    else:
        frame = module.from_arrow(table) if library == "polars" else table.to_pandas()
    if library == "pandas":
        frame.index = [5, 9, 6]
    else:
        frame = route.put(frame)
    matrix = route.get(colxchg.to_matrix(frame, fill=-1, device=route.target))
    assert matrix.tolist() == [[1, 1, 2, 0.25, 0], [-1, 0, 2, -1.5, 1], [3, 1, -1, -1, 0]]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["float16", "float64", "int32", "bool"])
def test_a_matrix_becomes_a_table_with_nulls(route, dtype, order):
    draw = np.random.default_rng(1)
    values, mask = draw.integers(0, 5, (1001, 3)).astype(dtype, order), draw.random((1001, 3)) > 0.3
    if dtype in FLOATS:
        values[::7], values[1] = np.nan, np.inf
    made = colxchg.from_matrix(
        route.put(values), list("abc"), mask=mask, nan_is_null=True, device=route.target
    )
    nulls = ~mask | np.isnan(values)
    expected = {name: pa.array(values[:, i], mask=nulls[:, i]) for i, name in enumerate("abc")}
    assert pa.table(made.to("cpu")).equals(pa.table(expected))


def test_a_column_major_matrix_is_shared(route):
    table = route.put(pa.table({"a": [1, 2, 3], "b": [4, 5, 6]}))
    matrix = colxchg.to_matrix(table, order="F")
    assert colxchg.from_matrix(matrix, copy=False)["1"].to_tensor().address == matrix.address + 12
    assert list(colxchg.from_matrix(route.put(np.arange(3)), "y")["y"]) == [0, 1, 2]
    with pytest.raises(BufferError, match="dense columns"):
        colxchg.from_matrix(colxchg.to_matrix(table), copy=False)


def ragged(dtype, longest, null_items):
    draw = np.random.default_rng(longest)
    rows = [draw.integers(0, 9, n).astype(dtype).tolist() for n in draw.integers(0, longest, 60)]
    rows[7], rows[9] = None, [None if null_items else rows[1][0]] * 2
    return rows


@pytest.mark.parametrize("make", [pa.list_, pa.large_list, pa.list_view, pa.large_list_view])
@pytest.mark.parametrize(
    ("dtype", "longest", "null_items"),
    [
        ("int8", 300, False),
        ("int16", 9, True),
        ("float32", 1500, False),
        ("int64", 70, False),
        ("bool", 40, False),
    ],
)
def test_lists_are_padded_flattened_and_restored(route, make, dtype, longest, null_items):
    rows = ragged(dtype, longest, null_items)
    array = pa.array(rows, make(pa.from_numpy_dtype(dtype)))
    lists, rows = (
        pa.chunked_array([array[2:20], array[:0], array[20:]]),
        [r or [] for r in rows[2:]],
    )
    for side, width, truncate in [("right", None, False), ("left", 5, "left"), ("left", 16, True)]:
        values, mask = route.padded(lists, fill=1, side=side, width=width, truncate=truncate)
        full = width or max(map(len, rows))
        cut = [row[-full:] if truncate == "left" else row[:full] for row in rows]
        gaps = [[None] * (full - len(row)) for row in cut]
        cells = [r + g if side == "right" else g + r for r, g in zip(cut, gaps, strict=True)]
        assert values.dtype == dtype
        assert values.tolist() == [[1 if x is None else x for x in row] for row in cells]
        assert mask.tolist() == [[x is not None for x in row] for row in cells]
        back = colxchg.from_padded(route.put(values), mask, device=route.target)
        assert list(back) == [[x for x in row if x is not None] for row in cut]
    items, offsets = route.padded(lists, colxchg.to_jagged, fill=1)
    assert items.tolist() == [1 if x is None else x for row in rows for x in row]
    assert offsets.tolist() == [0, *np.cumsum([len(row) for row in rows])]


def test_long_rows_and_nulls_are_refused_by_row(route):
    lists = pa.table({"ids": [[1], [2, 3, 4], [None], None]})
    ids = route.put(lists)["ids"]
    with pytest.raises(BufferError, match='"ids": row 1 is longer than the width 2'):
        route.padded(ids, width=2)
    with pytest.raises(BufferError, match="longer than the width 0"):
        route.padded(ids, width=0)
    for part, row in ((ids, 3), (ids[:3], 2)):
        with pytest.raises(BufferError, match=f"row {row} is null or holds a null"):
            route.padded(part, colxchg.to_jagged)


def test_empty_lists_have_empty_results(route):
    for rows in (0, 2):
        lists = pa.array([[]] * rows, pa.list_(pa.int32()))
        values, mask = route.padded(lists)
        assert values.shape == mask.shape == (rows, 0)
        assert list(colxchg.from_padded(route.put(values), mask)) == [[]] * rows
        assert route.padded(lists, colxchg.to_jagged)[1].tolist() == [0] * (rows + 1)


def test_jagged_values_of_a_slice_are_shared_and_rebased(route):
    lists = route.put(pa.array([[1], [2, 3], [], [4]]))
    items, offsets = colxchg.to_jagged(lists[1:])
    assert items.address == lists.values().to_tensor().address + 8
    assert (list(items), list(offsets)) == ([2, 3, 4], [0, 2, 2, 3])


def test_integer_keys_of_a_pandas_frame_are_never_misread():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({1: [1.0, 2.0], 0: [10.0, 20.0]}, index=[7, 9])
    with pytest.raises(ValueError, match="label"):
        colxchg.to_matrix(frame, columns=[0])
    assert list(colxchg.to_matrix(frame, columns=["0", -1])) == [[10, 10], [20, 20]]
    assert list(colxchg.to_matrix(frame)) == [[1, 10], [2, 20]]


def test_pandas_periods_are_times():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"p": pandas.period_range("2020-01-01", periods=2, freq="s")})
    with pytest.raises(BufferError, match='"p"'):
        colxchg.to_matrix(frame)
    assert list(colxchg.to_matrix(frame, "float64")) == [[1577836800], [1577836801]]


def test_a_later_batch_of_nulls_takes_any_categories():
    nulls = pa.DictionaryArray.from_arrays(pa.nulls(2, pa.int8()), pa.array([], pa.float64()))
    matrix = colxchg.to_matrix({"a": nulls}, categories={"a": ["x"]}, fill=-1)
    assert list(matrix) == [[-1], [-1]]


def test_dictionary_values_that_can_hide_nulls_are_refused():
    runs = pa.RunEndEncodedArray.from_arrays([1, 2], [10, None])
    with pytest.raises(BufferError, match="hide nulls"):
        colxchg.to_matrix({"a": pa.DictionaryArray.from_arrays([0, 1], runs)})
