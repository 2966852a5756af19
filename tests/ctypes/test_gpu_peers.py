"""PyTorch to Arrow to CuPy, on a GPU."""

import ctypes as c

import native
import pytest

if not native.gpu_count():
    pytest.skip("no GPU", allow_module_level=True)
cupy = pytest.importorskip("cupy")
torch = pytest.importorskip("torch")

NAME, USED = b"dltensor_versioned", b"used_dltensor_versioned"


def from_torch(tensor, stream):
    capsule = tensor.__dlpack__(max_version=(1, 0), stream=-1)
    pointer = native.capsule_pointer(capsule, NAME)
    column = native.Column("from_dlpack", pointer, native.options(stream=stream.cuda_stream))
    c.pythonapi.PyCapsule_SetName(c.py_object(capsule), USED)
    return column


class Producer:
    def __init__(self, column):
        self.column = column

    def __dlpack_device__(self):
        return native.CUDA

    def __dlpack__(self, *, stream=None, **_):
        tensor = c.c_void_p()
        native.call("to_dlpack_v1", self.column, native.options(stream=stream), c.byref(tensor))
        signature = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
        return signature(("PyCapsule_New", c.pythonapi))(tensor, NAME, None)


@pytest.mark.parametrize("dtype", ["float32", "int16", "uint8", "complex64"])
def test_a_transposed_tensor_goes_through_arrow_to_cupy(dtype):
    expected = (torch.arange(301 * 517) % 251).to(getattr(torch, dtype)).view(301, 517)
    values = expected.cuda()
    # The second round runs with its kernel loaded, so that nothing but the events orders it.
    for _ in range(2):
        tensor = torch.zeros_like(values)
        torch.cuda.synchronize()
        producer = torch.cuda.Stream()
        with torch.cuda.stream(producer):
            torch.cuda._sleep(50_000_000)
            tensor.copy_(values)
        schema, array = native.Schema(), native.DeviceArray()
        column = from_torch(tensor.T, producer)
        native.call("to_arrow_device", column, None, c.byref(schema), c.byref(array))
        del column, tensor
        assert (array.device_type, array.array.length) == (2, 517)
        assert array.sync_event
        address = array.array.children[0][0].buffers[1]
        column = native.Column("from_arrow_device", c.byref(schema), c.byref(array), None)
        schema.release(c.addressof(schema))
        with cupy.cuda.Stream(non_blocking=True):
            result = cupy.from_dlpack(Producer(column))
            assert result.data.ptr == address
            assert (result.get() == expected.T.numpy()).all()
