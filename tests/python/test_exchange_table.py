"""DLPack's C exchange table, as Column offers it and as from_dlpack uses it."""

import ctypes as c

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from samples import Versioned, struct_in

TENSOR = c.POINTER(Versioned)
SET_ERROR = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p, c.c_char_p)


class Table(c.Structure):
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("previous", c.c_void_p),
        ("allocate", c.CFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(TENSOR), c.c_void_p, SET_ERROR)),
        ("export", c.PYFUNCTYPE(c.c_int, c.py_object, c.POINTER(TENSOR))),
        ("take", c.PYFUNCTYPE(c.c_int, TENSOR, c.POINTER(c.py_object))),
        ("borrow", c.c_void_p),
        ("stream", c.CFUNCTYPE(c.c_int, c.c_int32, c.c_int32, c.POINTER(c.c_void_p))),
    ]


TABLE = struct_in(colxchg.Column.__dlpack_c_exchange_api__, "dlpack_exchange_api", Table)


def take(tensor):
    out = c.py_object()
    assert TABLE.take(tensor, out) == 0
    column = out.value
    c.pythonapi.Py_DecRef(out)
    return column


def test_a_column_goes_out_and_comes_back_shared_and_read_only():
    array, tensor, stream = pa.array([1, 2, 3]), TENSOR(), c.c_void_p(1)
    assert tuple(TABLE.version) == colxchg.DLPACK_VERSION
    assert TABLE.stream(2, 0, stream) == 0 and stream.value is None
    assert TABLE.export(colxchg.from_arrow(array), tensor) == 0
    column = take(tensor)
    assert (list(column), column.read_only) == ([1, 2, 3], True)
    assert column.address == array.buffers()[1].address


def test_a_failed_export_raises():
    with pytest.raises(BufferError, match="nulls"):
        TABLE.export(colxchg.from_arrow(pa.array([1, None])), TENSOR())
    with pytest.raises(TypeError, match="expected a Column"):
        TABLE.export(1, TENSOR())


def test_the_allocator_follows_its_prototype_and_reports_failure():
    shape, tensor, errors = (c.c_int64 * 2)(2, 3), TENSOR(), []
    prototype = Versioned(device=(1, 0), ndim=2, dtype=(2, 32, 1, 0), shape=shape)
    arguments = c.addressof(prototype) + Versioned.data.offset, tensor, None
    set_error = SET_ERROR(lambda _, kind, message: errors.append(message))
    assert TABLE.allocate(*arguments, set_error) == 0
    column = take(tensor)
    colxchg.copy(column, np.ones((2, 3), np.float32))
    assert list(column) == [[1, 1, 1]] * 2
    shape[0] = -1
    assert TABLE.allocate(*arguments, set_error) != 0
    assert len(errors) == 1 and b"shape[0]" in errors[0]


def test_a_producer_s_table_is_used_in_place_of_its_method():
    torch = pytest.importorskip("torch")
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch has no exchange table")

    class Silent(torch.Tensor):
        def __dlpack__(self, **keywords):
            raise AssertionError("the table was not used")

    tensor = torch.arange(3).as_subclass(Silent)
    assert colxchg.from_dlpack(tensor).address == tensor.data_ptr()
