"""Calls libcolxchg through ctypes: a matrix becomes an Arrow array, and is transposed.

Usage: python with_ctypes.py [path of libcolxchg]
"""

import ctypes as c
import sys


class Device(c.Structure):
    _fields_ = [("type", c.c_int32), ("id", c.c_int32)]


class Dtype(c.Structure):
    _fields_ = [("code", c.c_uint8), ("bits", c.c_uint8), ("lanes", c.c_uint16)]


class View(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device", Device),
        ("ndim", c.c_int32),
        ("dtype", Dtype),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    ]


class ArrowArray(c.Structure):
    pass


ArrowArray._fields_ = [
    *((name, c.c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", c.POINTER(c.c_void_p)),
    ("children", c.POINTER(c.POINTER(ArrowArray))),
    ("dictionary", c.POINTER(ArrowArray)),
    ("release", c.CFUNCTYPE(None, c.POINTER(ArrowArray))),
    ("private_data", c.c_void_p),
]

if len(sys.argv) > 1:
    library = c.CDLL(sys.argv[1])
else:
    import colxchg

    library = c.CDLL(colxchg.get_library())
error = c.create_string_buffer(1024)


def check(status: int) -> None:
    if status:
        raise RuntimeError(error.value.decode())


def view(values: c.Array[c.c_int32], shape: tuple[int, int], strides: tuple[int, int]) -> View:
    pair = c.c_int64 * 2
    return View(c.addressof(values), Device(1, 0), 2, Dtype(0, 32, 1), pair(*shape), pair(*strides))


# Without a release callback, `matrix` must outlive the column and its exports.
matrix, column, array = (c.c_int32 * 6)(*range(6)), c.c_void_p(), ArrowArray()
rows = view(matrix, (2, 3), (3, 1))
check(library.colxchg_from_view(c.byref(rows), None, None, None, c.byref(column), error))
check(library.colxchg_to_arrow(column, None, None, c.byref(array), error))
library.colxchg_column_release(column)
print("rows:", array.length, "shared:", array.children[0][0].buffers[1] == c.addressof(matrix))
array.release(array)

transposed = (c.c_int32 * 6)()
dst, src = view(transposed, (3, 2), (2, 1)), view(matrix, (3, 2), (1, 3))
check(library.colxchg_copy(c.byref(dst), c.byref(src), None, error))
print("transposed:", list(transposed))
