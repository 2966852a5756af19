"""Extension types that change a shape or a dtype, from the libraries that define them."""

import json
import re

import colxchg
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from samples import on_each_device, run_python

VALUES = np.arange(5 * 24.0).reshape(5, 2, 3, 4)


def tagged(storage, name, settings=""):
    """A table of one column, as a process that lacks the type's library reads it."""
    metadata = {"ARROW:extension:name": name, "ARROW:extension:metadata": settings}
    return pa.table([storage], pa.schema([pa.field("x", storage.type, metadata=metadata)]))


def expect_tensor(table, device, expected):
    column = colxchg.from_arrow(table, device=device)["x"]
    assert_array_equal(np.asarray(column.to_tensor()), expected, strict=True)
    assert_array_equal(np.asarray(column[1:]), expected[1:], strict=True)
    assert column.mask().shape == expected.shape
    flat = expected.reshape(len(expected), -1)
    assert_array_equal(colxchg.to_matrix(column), flat)
    assert_array_equal(colxchg.to_matrix(colxchg.from_arrow(table, device=device)), flat)
    return column


@on_each_device
@pytest.mark.parametrize(
    ("name", "make"),
    [("ray.data.arrow_tensor", pa.list_), ("ray.data.arrow_tensor_v2", pa.large_list)],
)
def test_a_ray_tensor_has_its_shape(device, name, make):
    rows = pa.array([*VALUES.reshape(5, 24), None], make(pa.float64()))
    column = expect_tensor(tagged(rows[:5], name, "[2, 3, 4]"), device, VALUES)
    assert not column.explain().copies and column[1] == VALUES[1].tolist()
    assert column[:0].to_tensor().shape == (0, 2, 3, 4)
    with pytest.raises(BufferError, match="take its tensor form"):
        colxchg.to_padded(column)
    nulls = colxchg.from_arrow(tagged(rows, name, "[2, 3, 4]"), device=device)["x"]
    assert list(nulls[4:]) == [VALUES[4].tolist(), None]
    assert_array_equal(nulls[5:].to_tensor(fill=7), np.full((1, 2, 3, 4), 7))


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ("[5, 5]", ValueError, "a list has 24 entries.* needs 25"),
        ("[2, null]", ValueError, "a shape that suits"),
        ("", ValueError, "must be JSON"),
        (b"\x80\x05K\x02.", BufferError, "is a pickle"),
    ],
)
def test_a_shape_that_cannot_be_honoured_is_refused(settings, error, words):
    # Made in a process of its own, since Ray, once imported, would refuse these itself.
    code = f"""
        import colxchg, pyarrow as pa
        rows = pa.array([[0] * 24])
        tags = {{"ARROW:extension:name": "ray.data.arrow_tensor"}}
        tags["ARROW:extension:metadata"] = {settings!r}
        table = pa.table([rows], pa.schema([pa.field("x", rows.type, metadata=tags)]))
        for call in colxchg.to_matrix, lambda table: colxchg.from_arrow(table)["x"].to_tensor():
            try:
                call(table)
            except {error.__name__} as error:
                print(error)
    """
    lines = run_python(code).splitlines()
    assert len(lines) == 2 and all(re.search(words, line) for line in lines)


def test_ray_s_own_arrays():
    arrow = pytest.importorskip("ray.data.extensions")
    for make in (arrow.ArrowTensorArray, arrow.ArrowVariableShapedTensorArray):
        expect_tensor(pa.table({"x": make.from_numpy(list(VALUES))}), "cpu", VALUES)
    ragged = arrow.ArrowVariableShapedTensorArray.from_numpy([VALUES[0], VALUES[1].T])
    with pytest.raises(
        BufferError, match=r"row 0 has the shape \(2, 3, 4\) and row 1 has \(4, 3, 2"
    ):
        colxchg.from_arrow(ragged).to_tensor()


def test_hugging_face_s_own_arrays():
    datasets = pytest.importorskip("datasets")
    for first in (2, None):
        features = datasets.Features({"x": datasets.Array3D((first, 3, 4), "float64")})
        table = datasets.Dataset.from_dict({"x": VALUES}, features).data.table
        column = expect_tensor(table, "cpu", VALUES)
        assert column[:0].to_tensor().shape == (0, first or 0, 3, 4)


@on_each_device
def test_hugging_face_s_shape_serves_null_rows_and_is_checked(device):
    name, kind = "datasets.features.features.Array2DExtensionType", pa.list_(pa.list_(pa.int8()))
    settings = json.dumps([[1, 2], "int8"])
    nulls = colxchg.from_arrow(tagged(pa.nulls(1, kind), name, settings), device=device)
    assert list(colxchg.to_matrix(nulls, fill=9)) == [[9, 9]]
    wrong = colxchg.from_arrow(tagged(pa.array([[[1], [2]]], kind), name, settings), device=device)
    with pytest.raises(ValueError, match="a list has 2 entries.* needs 1"):
        wrong["x"].to_tensor()


def bfloat16_bytes(values):
    return (np.asarray(values, np.float32).view(np.uint32) >> 16).astype(np.uint16)


@on_each_device
def test_lance_s_bfloat16_is_a_shared_tensor(device):
    tags = {"ARROW:extension:name": "lance.bfloat16", "ARROW:extension:metadata": ""}
    items = pa.Array.from_buffers(pa.binary(2), 6, [None, pa.py_buffer(bfloat16_bytes(range(6)))])
    kind = pa.list_(pa.field("item", items.type, metadata=tags), 3)
    column = colxchg.from_arrow(pa.FixedSizeListArray.from_arrays(items, type=kind), device=device)
    tensor = column.to_tensor(copy=False)
    assert (tensor.type, list(tensor)) == ("bfloat16", [[0, 1, 2], [3, 4, 5]])
    assert list(colxchg.to_matrix(column)) == list(column) == list(tensor)


def test_lance_s_own_arrays_and_datasets(tmp_path):
    lance, arrow = pytest.importorskip("lance"), pytest.importorskip("lance.arrow")
    vectors = pa.FixedSizeListArray.from_arrays(arrow.bfloat16_array([1.5, 2, 3, 4]), 2)
    data = lance.write_dataset(pa.table({"id": [7, 8], "x": vectors}), tmp_path / "lance")
    assert colxchg.from_arrow(data)["x"].to_tensor(copy=False).type == "bfloat16"
    assert list(colxchg.to_matrix(data, columns=["x", "id"])) == [[1.5, 2, 7], [3, 4, 8]]
    images = VALUES.astype(np.uint8)
    kind = arrow.FixedShapeImageTensorType(pa.uint8(), [2, 3, 4])
    storage = pa.FixedSizeListArray.from_arrays(images.ravel(), 24)
    expect_tensor(pa.table({"x": pa.ExtensionArray.from_storage(kind, storage)}), "cpu", images)


def variable_shapes(shapes, settings="{}", mask=None):
    sizes = [int(np.prod(shape)) for shape in shapes]
    data = pa.ListArray.from_arrays(np.cumsum([0, *sizes]), np.arange(float(sum(sizes))))
    shape = pa.array(shapes, pa.list_(pa.int32(), 3))
    rows = pa.StructArray.from_arrays([data, shape], ["data", "shape"], mask=mask)
    return tagged(rows, "arrow.variable_shape_tensor", settings)


@on_each_device
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (0, 2, 1)])
def test_variable_shapes_that_agree_are_one_tensor(device, order):
    table = variable_shapes([(2, 3, 4)] * 5, json.dumps({"permutation": order}))
    expected = VALUES.transpose(0, *(axis + 1 for axis in order))
    assert not expect_tensor(table, device, expected).explain().copies
    expect_tensor(pa.concat_tables([table[:2], table[2:]]), device, expected)


@on_each_device
def test_variable_shapes_count_only_visible_rows_that_are_not_null(device):
    shapes, mask = [(1, 1, 2), (1, 2, 1), (9, 9, 9), (1, 2, 1)], pa.array([0, 0, 1, 0], pa.int8())
    table = variable_shapes(shapes, mask=mask.cast("bool"))
    column = colxchg.from_arrow(table, device=device)["x"]
    with pytest.raises(BufferError, match=r'"x": row 0 has the shape \(1, 1, 2\) and row 1 has'):
        column.to_tensor(fill=0)
    with pytest.raises(BufferError, match="has nulls"):
        column[1:].to_tensor()
    assert list(column[1:].to_tensor(fill=-1)) == [[[[2], [3]]], [[[-1], [-1]]], [[[733], [734]]]]
    with pytest.raises(BufferError, match="all its rows are null"):
        column[2:3].to_tensor(fill=0)
    assert column[:0].to_tensor().shape == (0, 0, 0, 0)


@pytest.mark.parametrize("shape", [(6,), (3, 2), (3, 1, 2)])
@pytest.mark.parametrize("imports", ["colxchg, pyarrow.parquet", "pyarrow.parquet, colxchg"])
def test_a_new_process_reads_bfloat16_from_parquet(tmp_path, shape, imports):
    values = np.arange(6).reshape(shape).astype(pytest.importorskip("ml_dtypes").bfloat16)
    pq.write_table(pa.table(colxchg.from_children({"x": values})), tmp_path / "x", row_group_size=2)
    code = f"""
        import {imports}
        chunked = pyarrow.parquet.read_table({str(tmp_path / "x")!r})["x"]
        tensor = colxchg.from_arrow(chunked).to_tensor()
        print(chunked.num_chunks > 1, tensor.type, list(tensor))
    """
    assert run_python(code) == f"True bfloat16 {values.astype(float).tolist()}"


def test_a_thread_may_release_the_dtype_as_the_process_exits():
    """PyArrow's threads do so after `read_table` has returned, but only now and then."""
    pytest.importorskip("ml_dtypes")
    code = """
        import ctypes, sys, time, colxchg, ml_dtypes, numpy, pyarrow
        values = numpy.zeros(1, ml_dtypes.bfloat16)
        table = pyarrow.table(colxchg.from_children({str(i): values for i in range(5000)}))
        libc = ctypes.PyDLL(None)  # its calls keep the GIL
        libc.malloc.restype = ctypes.c_void_p
        stream = (ctypes.c_void_p * 5).from_address(libc.malloc(40))
        reader = pyarrow.ipc.open_stream(table.schema.serialize())
        reader._export_to_c(ctypes.addressof(stream))
        del reader
        sys.setswitchinterval(100)
        release = ctypes.c_void_p(stream[3])
        assert libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, release, stream) == 0
        libc.usleep(100_000)

        class SlowToClose:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        left_open = SlowToClose()
    """
    assert run_python(code) == ""


def test_a_dtype_that_was_lost_has_a_remedy():
    with pytest.raises(BufferError, match="lost an extension .* whole table"):
        colxchg.from_arrow(pa.array([b"ab"], pa.binary(2))).to_tensor()


@on_each_device
@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary_view()])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_dtype_that_is_stored_as_strings(device, kind, dtype):
    values = (np.arange(300) * (1 + 2j)).astype(dtype)
    settings = json.dumps({"code": 5, "bits": 8 * values.itemsize, "lanes": 1})
    strings = [each.tobytes() for each in values] + [None, b"short"]
    table = tagged(pa.array(strings, kind), "colxchg.dlpack_dtype", settings)
    column = colxchg.from_arrow(pa.concat_tables([table[:9], table[9:]]), device=device)["x"]
    assert_array_equal(column[3:301].to_tensor(fill=1), [*values[3:], 1])
    assert not column[20:30].to_tensor().read_only and column[20:30].explain().reason == "layout"
    with pytest.raises(BufferError, match="stored as strings"):
        column[20:30].to_tensor(copy=False)
    with pytest.raises(ValueError, match="its size is not that of its extension"):
        column.to_tensor(fill=0)
