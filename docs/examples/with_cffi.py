"""Calls libcolxchg through cffi: a matrix becomes an Arrow array, and is transposed.

Usage: python with_cffi.py [path of libcolxchg, path of include/colxchg/colxchg.cdef]
"""

import sys
from pathlib import Path

from cffi import FFI

if len(sys.argv) > 2:
    path, declarations = sys.argv[1], Path(sys.argv[2]).read_text()
else:
    import colxchg

    path, declarations = colxchg.get_library(), colxchg.get_cdef()
ffi = FFI()
ffi.cdef(declarations)
library = ffi.dlopen(path)
error = ffi.new("colxchg_error *")


def check(status: int) -> None:
    if status != library.COLXCHG_OK:
        raise RuntimeError(ffi.string(error.message).decode())


# cffi frees what no Python name holds, so the axes have names of their own.
matrix, transposed = ffi.new("int32_t[]", list(range(6))), ffi.new("int32_t[6]")
wide, tall, by_column = (ffi.new("int64_t[]", axes) for axes in ([2, 3], [3, 2], [1, 3]))
common = {
    "device": [library.COLXCHG_DEVICE_CPU, 0],
    "dtype": [library.COLXCHG_DTYPE_INT, 32, 1],
    "ndim": 2,
}

rows = ffi.new("colxchg_view *", {**common, "data": matrix, "shape": wide})
column, array = ffi.new("colxchg_column **"), ffi.new("struct ArrowArray *")
never = ffi.new(
    "colxchg_options *", {"size": ffi.sizeof("colxchg_options"), "copy": library.COLXCHG_COPY_NEVER}
)
check(library.colxchg_from_view(rows, ffi.NULL, ffi.NULL, ffi.NULL, column, error))
check(library.colxchg_to_arrow(column[0], never, ffi.NULL, array, error))
library.colxchg_column_release(column[0])
print("rows:", array.length, "shared:", array.children[0].buffers[1] == matrix)
array.release(array)

dst = ffi.new("colxchg_view *", {**common, "data": transposed, "shape": tall})
src = ffi.new("colxchg_view *", {**common, "data": matrix, "shape": tall, "strides": by_column})
check(library.colxchg_copy(dst, src, ffi.NULL, error))
print("transposed:", list(transposed))
