"""Importing this makes a Column an argument of `@numba.njit` and `@cuda.jit` functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import extending
from numba.core import cgutils

from . import _arguments, _native
from ._arguments import CudaStream, Device
from ._column import Column
from ._inputs import as_column
from ._numba import logic, passes, reductions, rewrites  # noqa: F401
from ._numba.functions import RowFunction
from ._numba.gpu import cuda, cuda_extension, has_one_gpu, register
from ._numba.models import pack, table_at, word
from ._numba.types import Rows, typeof
from ._peers import pools

__all__ = ["cuda_extension", "map_rows"]

_CPU = _arguments.DEVICE_TYPES["cpu"]
_ONEAPI = _arguments.DEVICE_TYPES["oneapi"]


def _unbox(view: Rows, column: Any, unboxer: Any) -> Any:
    builder, python = unboxer.builder, unboxer.pyapi
    function = python.unserialize(python.serialize_object(_native.lookup_table))
    result = cgutils.alloca_once(builder, unboxer.context.get_value_type(view), zfill=True)
    with builder.if_then(cgutils.is_not_null(builder, function), likely=True):
        found = python.call_function_objargs(function, [column])
        python.decref(function)
        with builder.if_then(cgutils.is_not_null(builder, found), likely=True):
            address, bitmaps, length = (
                python.long_as_longlong(python.tuple_getitem(found, i)) for i in range(3)
            )
            python.decref(found)
            table = table_at(builder, view, address)
            rows = pack(unboxer.context, builder, view, table, bitmaps, word(0), length)
            builder.store(rows, result)
    failed = cgutils.is_not_null(builder, python.err_occurred())
    return extending.NativeValue(builder.load(result), is_error=failed)


extending.typeof_impl.register(Column)(typeof)
extending.unbox(Rows)(_unbox)
rewrites.register("numba.core")
register()


def map_rows(
    function: Callable[..., Any],
    column: object,
    dtype: Any,
    *,
    args: tuple[Any, ...] = (),
    device: Device | None = None,
    stream: CudaStream = None,
    allocator: pools.Allocator = None,
) -> Column:
    """`function(row, *args)` for each row, compiled for the column's device, as a Column there.

    function: plain or already decorated. It gets None for a null row. It returns a number, text, a
        tuple for a struct, a list or a view, or None for a null. It may run twice for a row.
    column: a Column, a table, an Awkward array, a cuDF Series or a tensor. Its chunks are kept.
    dtype: a dtype, or an Arrow type such as PyArrow's. A float rounds the numbers. A number that an
        integer cannot hold raises ValueError.
    args: numbers, text, tensors and columns. New values of the same types need no new compile.
    device: where to move the column first.
    stream: the CUDA stream to run on. The call returns when the work is done.
    allocator: the pool that supplies the result's GPU memory.

    A column on oneAPI is mapped on the host, and its result moved back.
    """
    own = RowFunction(function)
    stream = pools.with_pool(stream, allocator)
    rows = as_column(column, stream)
    if device is not None:
        rows = rows.to(device, stream=stream)
    if (strides := rows.strides) is not None:
        # Arrow would share a row whose axes are stored in another order, and a copy is row-major.
        permuted = list(strides[1:]) != sorted(strides[1:], reverse=True)
        rows = _native.from_arrow(rows, copy=permuted or None, stream=stream)
    kind, gpu = rows.__dlpack_device__()
    if kind == _ONEAPI:
        return map_rows(function, rows.to("cpu", stream=stream), dtype, args=args).to(rows.device)
    chunks = rows.chunks if rows.chunk_count > 1 else [rows]
    if kind == _CPU:
        results = passes.OnHost(own, chunks, dtype, args, stream).map()
    elif has_one_gpu():
        results = passes.OnGpu(own, chunks, dtype, args, stream, gpu).map()
    else:
        with cuda().gpus[gpu]:
            results = passes.OnGpu(own, chunks, dtype, args, stream, gpu).map()
    return results[0] if len(results) == 1 else _native.compose(tuple(results), None, None, None)
