"""Frames and columns of pandas, against its own `to_numpy`."""

import warnings
from decimal import Decimal

import colxchg
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
# Short frames go as one block, and tall ones column by column.
each_height = pytest.mark.parametrize("repeats", [1, 6000])

DTYPES = [
    "float16", "float32", "float64", ">f8", "Float32", "Float64", "Int8", "UInt64", "object",
    "category", "Sparse[float64]", pd.SparseDtype("float32", 0), "int64[pyarrow]",
    "double[pyarrow]",
]  # fmt: skip


@each_height
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_any_numeric_column(dtype, repeats):
    series = pd.Series([1, None, 3] * repeats, dtype=float).astype(dtype)
    frame = pd.DataFrame({"n": np.arange(len(series)), "x": series})
    expected = np.tile([1, -1, 3], repeats)
    assert_array_equal(colxchg.to_matrix(frame, fill=-1), np.stack([frame["n"], expected], 1))
    for alone in (series, series.array, {"x": series}, frame[["x"]]):
        assert_array_equal(colxchg.to_matrix(alone, fill=-1), expected[:, None])
    assert_array_equal(np.asarray(colxchg.to_matrix_mask(frame))[:, 1], expected > 0)
    assert colxchg.from_arrow(frame)["x"].null_count == repeats
    with pytest.raises(BufferError, match='"x": row 1 is null'):
        colxchg.to_matrix(frame)


def test_other_columns():
    frame = pd.DataFrame(
        {
            "flag": pd.array([True, None], "boolean"),
            "sparse": pd.arrays.SparseArray([0, 5]),
            "zoned": pd.to_datetime([1, None], unit="s", utc=True).as_unit("s"),
            "span": pd.to_timedelta([None, 2], unit="s").as_unit("s"),
            "money": [Decimal("0.25"), None],
            "vector": [np.array([1.0, 2.0]), np.array([3.0, np.nan])],
            "half": np.array([1, 2], pytest.importorskip("ml_dtypes").bfloat16),
        }
    )
    found = colxchg.to_matrix(frame, fill=-1, nan_is_null=True)
    assert list(found) == [[1, 0, 1, -1, 0.25, 1, 2, 1], [-1, 5, -1, 2, -1, 3, -1, 2]]
    assert list(colxchg.to_matrix(pd.Index([4, 5]))) == [[4], [5]]


def test_nan_stays_a_value_where_pandas_keeps_it_so():
    frame = pd.DataFrame({"a": [np.nan], "b": pd.arrays.ArrowExtensionArray(pa.array([np.nan]))})
    assert_array_equal(colxchg.to_matrix(frame, fill=0), [[0, np.nan]])


@each_height
def test_wide_integers_are_rounded_once_beside_floats(repeats):
    frame = pd.DataFrame({"i": [2**53 + 2**29 + 1] * 3 * repeats, "f": 0.0})
    assert colxchg.to_matrix(frame)[0] == [2**53 + 2**30, 0]
    assert colxchg.to_matrix(frame, "int64")[0] == [2**53 + 2**29 + 1, 0]


@each_height
@pytest.mark.parametrize("layout", ["C", "F", "blocks"])
def test_a_float_frame_of_any_layout(layout, repeats):
    values = np.random.default_rng(0).random((3 * repeats, 40))
    values[1, 7] = np.nan
    frame = pd.DataFrame(values.copy("C" if layout == "C" else "F"), copy=False).add_prefix("c")
    if layout == "blocks":
        frame = pd.concat([series.copy() for _, series in frame.items()], axis=1)
    for part in (frame, frame[::-2], frame.iloc[:, ::3], frame[:0]):
        assert_array_equal(colxchg.to_matrix(part, fill=np.nan), part.to_numpy(np.float32))
    expected = frame.fillna(frame.mean()).to_numpy(np.float32)
    assert_array_equal(colxchg.to_matrix(frame, fill=frame.mean()), expected)
    chosen = colxchg.to_matrix(frame, columns=["c7", 2, "c7"], fill=frame.mean()[::-1])
    assert_array_equal(chosen, expected[:, [7, 2, 7]])
    with pytest.raises(BufferError, match='"c7": row 1 is null'):
        colxchg.to_matrix(frame, columns=iter(["c1", "c7"]))


def test_the_mean_of_a_column_of_na_is_no_fill():
    frame = pd.DataFrame({"a": pd.array([1, None, 2], "Int64"), "b": pd.array([None] * 3, "Int64")})
    assert list(colxchg.to_matrix(frame, columns="a", fill=frame.mean())) == [[1], [1.5], [2]]
    with pytest.raises(BufferError, match='"b": row 0 is null'):
        colxchg.to_matrix(frame, fill=frame.mean())
    with pytest.raises(BufferError, match='"a": row 1 is null'):
        colxchg.to_matrix(frame[["a"]], fill=pd.Series([1, 2]))
    assert list(colxchg.to_matrix(frame[["a"]], fill=frame.mean())) == [[1], [1.5], [2]]
    with pytest.raises(TypeError, match="fill is an array"):
        colxchg.to_matrix(frame, fill=np.ones(2))


def test_only_the_chosen_columns_are_touched():
    frame = pd.DataFrame({"a": [1, 2], "junk": [object(), "x"], "kind": pd.Categorical(["u", "v"])})
    frame.index = [1, "mixed"]
    known = colxchg.categories(frame)
    assert list(colxchg.to_matrix(frame, columns=["a", "kind"], categories=known)) == [
        [1, 0],
        [2, 1],
    ]
    with pytest.raises(ValueError, match="'junk' of dtype object .* leave it out"):
        colxchg.to_matrix(frame)


def test_a_crosstab_with_margins():
    frame = pd.crosstab(pd.Series([1, 1, 2]), pd.Series([5, 6, 6]), margins=True)
    assert_array_equal(colxchg.to_matrix(frame), frame.to_numpy())
    assert list(colxchg.to_matrix(frame, columns=["All", 6])) == [[2, 1], [1, 1], [3, 2]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        table = colxchg.from_arrow(frame)
    assert list(table["All"]) == [2, 1, 3] and list(table["__index_level_0__"]) == ["1", "2", "All"]


@pytest.mark.parametrize(
    "labels",
    [
        [2, 1, 0],
        [10, 20, 30],
        [0.5, None, "x"],
        pd.date_range("2020", periods=3),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
        pd.interval_range(0, 3),
        pd.CategoricalIndex(list("xyz")),
    ],
    ids=lambda labels: str(labels[0]),
)
@pytest.mark.parametrize("dtype", [float, "Float64"])
def test_any_labels(labels, dtype):
    frame = pd.DataFrame([[1, 2, 3], [None, 4, None]], columns=labels, dtype=dtype)
    assert list(colxchg.to_matrix(frame, fill=frame.mean())) == [[1, 2, 3], [1, 4, 3]]
    assert list(colxchg.to_matrix(frame[:1], columns=frame.columns[[2, 0]])) == [[3, 1]]
    mask = frame.isna().any()
    assert list(colxchg.to_matrix(frame[:1], columns=mask[::-1])) == [[1, 3]]


def test_labels_that_repeat_or_are_partial_select_as_in_pandas():
    frame = pd.DataFrame([[1.0, 2, 3], [None, None, 5]], columns=list("aab"))
    assert list(colxchg.to_matrix(frame, fill=frame.mean())) == [[1, 2, 3], [1, 2, 5]]
    assert list(colxchg.to_matrix(frame[1:], fill={"a": 7})) == [[7, 7, 5]]
    with pytest.raises(ValueError, match="3 values for the columns"):
        colxchg.to_matrix(frame, fill=pd.Series([1, 2, 3], list("aaa")))
    assert list(colxchg.to_matrix(frame[:1], columns="a")) == [[1, 2]]
    assert colxchg.from_arrow(frame).child_names == list("aab")
    frame.columns = pd.MultiIndex.from_tuples([("p", 1), ("q", 1), ("p", 2)])
    assert list(colxchg.to_matrix(frame[:1], columns=["p", ("q", 1)])) == [[1, 3, 2]]


def test_a_named_index_can_be_chosen():
    frame = pd.DataFrame({"id": [7, 8], "x": [1, 2]}).set_index("id")
    assert list(colxchg.to_matrix(frame)) == [[1], [2]]
    assert list(colxchg.to_matrix(frame, columns=["x", "id"])) == [[1, 7], [2, 8]]


@pytest.mark.parametrize("nulls", [[None, None], [np.nan, np.nan]])
@pytest.mark.parametrize("dtype", ["category", None])
def test_a_first_frame_of_nulls_has_an_empty_vocabulary(nulls, dtype):
    known = colxchg.categories(pd.DataFrame({"city": pd.Series(nulls, dtype=dtype), "n": [1, 2]}))
    later = pd.DataFrame({"city": pd.Categorical(["Lima", "Oslo"]), "n": [1, 2]})
    with pytest.raises(BufferError, match='"city": row 0 is not among'):
        colxchg.to_matrix(later, categories=known)


@pytest.mark.parametrize("name", [None, "id"])
def test_a_stored_index_is_kept_with_a_warning(tmp_path, name):
    frame = pd.DataFrame({"x": [1.0, None, 3, 4]})
    frame.dropna().rename_axis(name).to_parquet(tmp_path / "x")
    table = pq.read_table(tmp_path / "x")
    sources = [table, colxchg.from_arrow(table), pq.ParquetFile(tmp_path / "x").iter_batches()]
    for source in sources if name else [*sources, table.replace_schema_metadata(None)]:
        with pytest.warns(UserWarning, match=f"{name or '__index_level_0__'}.* its index") as found:
            assert list(colxchg.to_matrix(source)) == [[1, 0], [3, 2], [4, 3]]
        assert found[0].filename == __file__
    assert colxchg.to_matrix(table, columns=[0, 1]).shape == (3, 2)
    assert colxchg.to_matrix(table.select(["x"])).shape == (3, 1)
    assert colxchg.to_matrix(pa.table(frame), fill=0).shape == (4, 1)


@pytest.mark.parametrize(
    "hold", [pd.DataFrame, pa.table, lambda frame: dict(frame.rename(columns=str))]
)
def test_a_series_goes_by_its_labels_whoever_holds_the_table(hold):
    frame = pd.DataFrame({1: [np.nan, 1], 0: [np.nan, 10], 5: [2.0, 3]})
    assert colxchg.to_matrix(hold(frame), fill=frame.mean())[0] == [1, 10, 2]
    mask = pd.Series([True, False, False], [5, 1, 0])
    assert list(colxchg.to_matrix(hold(frame), columns=mask)) == [[2], [3]]
    assert list(colxchg.to_matrix(hold(frame), columns=pd.Series([False, False, True]))) == [
        [2],
        [3],
    ]
    with pytest.raises(KeyError, match="no label for column 1"):
        colxchg.to_matrix(hold(frame), columns=mask[:2])


def test_labels_that_are_bools_are_no_mask():
    frame = pd.get_dummies(pd.Series([True, False]))
    assert list(colxchg.to_matrix(frame, columns=frame.columns[::-1])) == [[1, 0], [0, 1]]
    numbered = pd.DataFrame([[3, 4]])
    assert list(colxchg.to_matrix(numbered, columns=pd.Index([False, True]))) == [[4]]


def test_a_column_that_was_all_null_may_be_dropped_later():
    frame = pd.DataFrame({"kind": pd.Categorical(["y", "x"]), "empty": np.nan})
    known = colxchg.categories(frame)
    assert list(colxchg.to_matrix(frame[["kind"]], categories=known)) == [[1], [0]]
    with pytest.raises(KeyError, match="kind"):
        colxchg.to_matrix(frame[["empty"]], categories=known)


def test_nan_is_null_in_a_dtype_that_pyarrow_lacks():
    values = np.array([np.nan, 1], pytest.importorskip("ml_dtypes").bfloat16)
    assert list(colxchg.to_matrix(pd.DataFrame({"x": values}), fill=-1)) == [[-1], [1]]


def test_a_frame_may_be_filled_in_its_own_memory():
    values = np.array([[1, np.nan], [3, 4]])
    colxchg.to_matrix(pd.DataFrame(values, copy=False), fill={1: 2}, out=values)
    assert values.tolist() == [[1, 2], [3, 4]]


def test_frames_are_batches_whatever_their_row_labels():
    frames = [pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"a": [3, 4, 5]}, [9, 2, 4])]
    assert list(colxchg.to_matrix(frames)) == [[1], [2], [3], [4], [5]]
    with pytest.raises(TypeError, match="to_frame"):
        colxchg.from_arrow(pd.MultiIndex.from_tuples([(1, 2)]))
