"""The NumPy arrays that DLPack cannot express."""

import datetime

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from samples import on_each_device

RECORDS = np.array(
    [(1, 1.5, [2, 3], (4,), "ab", "2020-01-02"), (5, 2.5, [6, 7], (8,), "c", "NaT")],
    [("i", "u1"), ("f", ">f8"), ("v", "i2", 2), ("r", [("x", "i4")]), ("s", "U2"), ("t", "M8[D]")],
)


def test_a_big_endian_array_is_copied_unless_that_is_refused():
    array = np.array([1.5, 2.5], ">f8")
    column = colxchg.from_dlpack(array)
    assert (column.type, list(column)) == ("float64", [1.5, 2.5])
    with pytest.raises(BufferError, match='"never".* other order'):
        colxchg.from_dlpack(array, copy=False)


@on_each_device
@pytest.mark.parametrize("dtype", [">i2", ">u8", ">f2", ">f4", "odd strides"])
def test_every_call_takes_them(device, dtype):
    expected = np.arange(6).reshape(3, 2)
    array = np.zeros((3, 2), [("pad", "u1"), ("x", "f8")])["x"] if " " in dtype else None
    array = np.zeros((3, 2), dtype) if array is None else array
    array[:] = expected
    native = np.zeros((3, 2), array.dtype.newbyteorder("="))
    colxchg.copy(native, array)
    results = [
        native,
        colxchg.from_dlpack(array, device=device),
        colxchg.to_matrix(array, device=device),
        colxchg.to_matrix({"a": array[:, 0], "b": array[:, 1]}, device=device),
        colxchg.to_matrix(colxchg.from_matrix(array, device=device)),
        colxchg.from_chunks([array[:1], array[1:]], device=device),
        colxchg.from_padded(array, np.ones((3, 2), bool), device=device).to_tensor(),
    ]
    for result in results:
        assert_array_equal(np.asarray(result), expected)
    for write in (
        lambda: colxchg.copy(array, native),
        lambda: colxchg.to_matrix(native, out=array),
    ):
        with pytest.raises(BufferError, match="copy is needed"):
            write()


@pytest.mark.parametrize("array", [RECORDS, RECORDS.view(np.recarray)])
def test_records_are_a_table(array):
    first = {
        "i": 1,
        "f": 1.5,
        "v": [2, 3],
        "r": {"x": 4},
        "s": "ab",
        "t": datetime.date(2020, 1, 2),
    }
    readers = colxchg.from_dlpack, colxchg.from_arrow, colxchg.from_children
    for table in (*(read(array) for read in readers), colxchg.Stream(array).collect()):
        assert table[0] == first and table[1]["t"] is None
    found = colxchg.to_matrix(array, columns=["v", "f", "t"], fill={"t": -1})
    assert list(found) == [[2, 3, 1.5, 18263], [6, 7, 2.5, -1]]
    with pytest.raises(BufferError, match="copy is needed"):
        colxchg.from_dlpack(array, copy=False)
    with pytest.raises(BufferError, match="ravel"):
        colxchg.to_matrix(array.reshape(1, 2))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "kind", [f"{k}8[{u}]" for k in "Mm" for u in ("s", "ms", "us", "ns", "m", "h", "D", "W", "5s")]
)
def test_times_keep_their_values_and_nat_is_null(kind, order):
    times = np.array([3, "NaT", -7, 9], kind).astype(order + kind)
    for array in (times, times[::-2], times.reshape(2, 2).T):
        column = colxchg.from_dlpack(array)
        flat = pa.array(column.child(0) if array.ndim > 1 else column)
        assert_array_equal(flat.to_numpy(zero_copy_only=False), array.ravel())
        assert_array_equal(colxchg.to_matrix_mask(array), ~np.isnat(array).reshape(len(array), -1))


def test_times_are_shared_where_arrow_stores_them_alike():
    times = np.array([1, 2], "M8[ns]")
    assert colxchg.from_dlpack(times, copy=False).to_tensor().address == times.ctypes.data
    assert list(colxchg.to_matrix({"t": times}, "int64")) == [[1], [2]]
    assert list(colxchg.from_arrow(np.array(["2020-03"], "M8[M]"))) == [datetime.date(2020, 3, 1)]
    for other in (times[::-1], times.astype("M8[D]"), np.array(["NaT"], "m8[s]")):
        with pytest.raises(BufferError, match="copy is needed"):
            colxchg.from_dlpack(other, copy=False)


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.array([1], "m8[Y]"), "no unit .* astype"),
        (np.array([1], "M8[ps]"), "no unit .* astype"),
        (np.array([2**40], "M8[D]"), "outside the range"),
        (np.array([2**62], "m8[h]"), "outside the range"),
        (np.ones(1, np.longdouble), "neither DLPack nor Arrow"),
        (np.zeros(1, "V3"), "neither DLPack nor Arrow"),
    ],
)
def test_what_has_no_form_names_its_remedy(array, words):
    with pytest.raises(BufferError, match=words):
        colxchg.to_matrix({"x": array})


def test_text_and_objects_become_arrow_data():
    assert list(colxchg.from_dlpack(np.array([["a", "é"]]))) == [["a", "é"]]
    rows = np.empty(2, object)
    rows[:] = [np.array([1, 2]), np.array([3, 4])]
    assert list(colxchg.to_matrix(rows)) == [[1, 2], [3, 4]]


def test_every_type_of_ml_dtypes():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    kinds = [kind for kind in vars(ml_dtypes).values() if isinstance(kind, type)]
    for kind in (kind for kind in kinds if issubclass(kind, np.generic)):
        array = np.array([[1, 2], [4, 0.5]]).astype(kind).T
        column = colxchg.from_dlpack(array)
        if "complex" in kind.__name__:
            assert column.type.startswith("complex") and "[[1+0j, 4+0j], [2+0j" in repr(column)
            continue
        assert_array_equal(colxchg.to_matrix(array), array.astype(np.float32))
        is_shared = column.type == kind.__name__
        assert is_shared == (column.address == array.ctypes.data)
        assert is_shared or "16" not in kind.__name__
    out = np.zeros((1, 2), ml_dtypes.bfloat16)
    colxchg.to_matrix(np.array([[1.5, 257]]), out=out)
    assert out.tolist() == [[1.5, 256]]


@pytest.mark.parametrize("text", ["a\0b", b"a\0b"])
def test_a_string_keeps_the_zeros_inside_it(text):
    assert list(colxchg.from_dlpack(np.array([text, text[:1]]))) == [text, text[:1]]


@pytest.mark.parametrize("time", [np.datetime64(5, "s"), np.timedelta64(5, "ms")])
def test_a_lone_time_is_one_row(time):
    assert_array_equal(np.asarray(colxchg.from_dlpack(time)), [time], strict=True)
