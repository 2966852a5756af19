"""Arrays to and from Intel's dpnp, which must use the runtime that colxchg was built against."""

import gc

import colxchg
import numpy as np
import pyarrow as pa
import pytest

dpnp = pytest.importorskip("dpnp")
dpctl = pytest.importorskip("dpctl")

VIEWS = {
    "whole": lambda x: x,
    "offset": lambda x: x[2:, 1:],
    "reversed": lambda x: x[::-1],
    "reversed_and_stepped": lambda x: x[3:0:-1, ::-2],
    "transposed": lambda x: x.T,
    "scalar": lambda x: x[2, 3],
}
VALUES = np.arange(30, dtype=np.int32).reshape(5, 6)


@pytest.fixture(params=["device", "shared", "host"])
def usm(request):
    return request.param


def address(array):
    interface = array.__sycl_usm_array_interface__
    return interface["data"][0] + interface["offset"] * array.itemsize


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_goes_there_and_back_without_a_copy(view, usm):
    array = view(dpnp.asarray(VALUES, usm_type=usm))
    column = colxchg.from_dlpack(array)
    assert (column.address, column.usm_type) == (address(array), usm)
    assert column.__dlpack_device__() == array.__dlpack_device__()
    np.testing.assert_array_equal(np.asarray(column), view(VALUES))
    back = dpnp.from_dlpack(column)
    assert (address(back), back.strides, back.usm_type) == (address(array), array.strides, usm)
    del array, column
    gc.collect()
    np.testing.assert_array_equal((back + 1).asnumpy(), view(VALUES) + 1)


def test_dpnp_computes_on_a_slice_of_an_arrow_column(usm):
    table = colxchg.from_arrow(pa.table({"a": ["x"] * 9, "b": range(9)}), device=f"oneapi_{usm}")
    tensor = table["b"][3:].to_tensor(copy=False)
    array = dpnp.from_dlpack(tensor)
    assert (address(array), array.usm_type) == (tensor.address, usm)
    assert not array.flags.writable
    assert pa.array(colxchg.from_dlpack(array * 2)).to_pylist() == [6, 8, 10, 12, 14, 16]


def test_a_view_is_a_destination(usm):
    array, expected = dpnp.zeros((5, 12), dtype="i4", usm_type=usm), np.zeros((5, 12), np.int32)
    colxchg.copy(array[::-1, 1::2], VALUES)
    expected[::-1, 1::2] = VALUES
    np.testing.assert_array_equal(array.asnumpy(), expected)


def busy_array():
    """It holds 40 once the work that is queued on it is done."""
    array = dpnp.zeros(1 << 22, dtype="i4", usm_type="shared")
    for _ in range(40):
        array += 1
    return array


@pytest.mark.parametrize("named", [False, True])
def test_an_import_follows_the_work_on_the_arrays_queue(named):
    stream = dpctl.SyclQueue() if named else None
    column = colxchg.from_dlpack(busy_array(), stream=stream)
    assert np.from_dlpack(column, device="cpu")[-1] == 40


def test_an_export_orders_the_consumers_queue():
    queue, array = dpctl.SyclQueue(), busy_array()
    capsule = colxchg.from_dlpack(array).__dlpack__(stream=queue, max_version=(1, 0))
    queue.wait()
    assert np.from_dlpack(colxchg.from_dlpack(capsule), device="cpu")[-1] == 40


def test_devices_are_numbered_as_dpctl_numbers_them():
    assert colxchg.device_count("oneapi") == len(dpctl.get_devices())
    for index, device in enumerate(dpctl.get_devices()):
        assert colxchg.from_dlpack(dpnp.ones(2, device=device)).device == f"oneapi:{index}"
        column = colxchg.from_dlpack(VALUES, device=f"oneapi:{index}")
        assert dpnp.from_dlpack(column).sycl_device == device
