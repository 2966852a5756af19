"""Columns in Numba. Importing this makes a Column an argument of compiled functions.

`@numba.njit` needs nothing more. A kernel takes Columns once it names this module's handler, which
is numba-cuda's way to admit an argument: `@cuda.jit(extensions=[colxchg.numba.cuda_extension])`.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import extending
from numba.core import cgutils

from . import _arguments, _native, _numba_loops
from ._arguments import CudaStream
from ._column import Column
from ._numba_lowering import FAULTS, Reader, pack, word
from ._numba_types import SEQUENCE_WORDS, Items, column_type

__all__ = ["cuda_extension", "map_rows"]

_CPU, _CUDA = _arguments.DEVICE_TYPES["cpu"], _arguments.DEVICE_TYPES["cuda"]
_DTYPE_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
# Whole warps, since each makes a word of the bitmap.
_BLOCK_THREADS = 256
# Numba warns of a smaller grid, about which the caller can do nothing. Idle blocks cost little.
_FEWEST_BLOCKS = 128
_KERNEL_ARGUMENT = numba.types.UniTuple(numba.types.int64, len(SEQUENCE_WORDS))


def _typeof(column: Column, context: object = None) -> Items:
    return column_type(_native.lookup_schema(column))


def _unbox(view: Items, column: Any, unboxer: Any) -> Any:
    builder, python = unboxer.builder, unboxer.pyapi
    function = python.unserialize(python.serialize_object(_native.lookup_table))
    result = cgutils.alloca_once(builder, unboxer.context.get_value_type(view), zfill=True)
    with builder.if_then(cgutils.is_not_null(builder, function), likely=True):
        address = python.call_function_objargs(function, [column])
        python.decref(function)
        with builder.if_then(cgutils.is_not_null(builder, address), likely=True):
            table = python.long_as_longlong(address)
            python.decref(address)
            members = table, word(0), word(0), word(0), word(1)
            rows = pack(unboxer.context, builder, view, *members)
            length = Reader(unboxer.context, builder, rows).node(0, "length")
            builder.store(
                builder.insert_value(rows, length, SEQUENCE_WORDS.index("length")), result
            )
    failed = cgutils.is_not_null(builder, python.err_occurred())
    return extending.NativeValue(builder.load(result), is_error=failed)


extending.typeof_impl.register(Column)(_typeof)
extending.unbox(Items)(_unbox)


@functools.cache
def _cuda() -> Any:
    return importlib.import_module("numba.cuda")


class _Faults:
    """Two words that a kernel writes only as it fails. Pinned, they are read with no copy."""

    def __init__(self) -> None:
        self.memory = _native.from_dlpack(np.zeros(2, np.int64), device="cuda_host", copy=True)
        self.memory.wait()
        self.address = self.memory.address or 0
        self.words = (ctypes.c_int64 * 2).from_address(self.address)

    def finish(self, stream: Any) -> None:
        """Waits for the stream, and raises what its kernels reported."""
        # numba-cuda hands a handler the stream of cuda.core, whose method has another name.
        (getattr(stream, "sync", None) or stream.synchronize)()
        code = self.words[0] or self.words[1]
        if code:
            self.words[:] = [0, 0]
            exception, message = FAULTS[code]
            raise exception(message)


# A launch is waited for, so a thread has one at a time.
_thread = threading.local()


def _faults() -> _Faults:
    if not hasattr(_thread, "faults"):
        _thread.faults = _Faults()
    faults: _Faults = _thread.faults
    return faults


@functools.cache
def _has_one_gpu() -> bool:
    return _native.device_count(_CUDA) == 1


@functools.cache
def _legacy_stream(gpu: int) -> Any:
    """One object for each GPU, which is the current one, lets Numba reuse a launch's settings."""
    return _cuda().legacy_default_stream()


class _CudaExtension:
    """Passes Columns to a kernel, whose launch then returns only when it is done.

    That lets a fault be raised, and keeps the column alive for as long as it is read.
    """

    def prepare_args(
        self, ty: Any, val: Any, stream: Any, retr: list[Callable[[], None]]
    ) -> tuple[Any, Any]:
        if not isinstance(val, Column):
            return ty, val
        # A kernel that was compiled for a signature is launched with no look at its arguments.
        if _typeof(val) != ty:
            raise TypeError(f"the kernel was compiled for another type than {val.type}")
        stream = stream or _cuda().default_stream()
        kind, gpu = val.__dlpack_device__()
        if kind == _CUDA and not _has_one_gpu() and gpu != _cuda().get_current_device().id:
            raise BufferError(f"the column is on {val.device}, and the kernel runs on another GPU")
        table, faults = _native.lookup_table(val, stream), _faults()
        retr.append(functools.partial(faults.finish, stream))
        return _KERNEL_ARGUMENT, (table, faults.address, 0, len(val), 1)


cuda_extension: _CudaExtension


def __getattr__(name: str) -> _CudaExtension:
    """Makes the handler at its first use, so that a program for the CPU never loads numba-cuda."""
    if name != "cuda_extension":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # numba-cuda has a registry of its own, and would otherwise take a Column for a DLPack array.
    importlib.import_module("numba.cuda.extending").typeof_impl.register(Column)(_typeof)
    handler = globals()[name] = _CudaExtension()
    return handler


@functools.lru_cache(maxsize=64)
def _result_type(dtype: Any) -> tuple[Any, tuple[int, int]]:
    found = np.dtype(dtype)
    if found.kind not in _DTYPE_CODES or not found.isnative or found.char in "eg":
        raise TypeError(f"dtype is {found}; choose bool, an integer, float32 or float64")
    return numba.from_dtype(found), (_DTYPE_CODES[found.kind], 8 * found.itemsize)


def _map_on_host(function: Any, view: Items, chunks: list[Column], dtype: Any) -> list[Column]:
    number, stored = _result_type(dtype)
    loop = _numba_loops.host_loop(function, view, number)
    results = []
    for chunk in chunks:
        result, values, validity = _native.lookup_allocate(chunk, stored, None)
        loop(_native.lookup_table(chunk), len(chunk), values, validity)
        results.append(result)
    return results


def _map_on_gpu(
    function: Any, view: Items, chunks: list[Column], dtype: Any, gpu: int, stream: CudaStream
) -> list[Column]:
    number, stored = _result_type(dtype)
    kernel = _numba_loops.device_kernel(function, view, number, gpu)
    handle = 0 if stream is None else _arguments.parse_stream(stream)
    if handle < 0:
        raise ValueError(f"stream is {handle}; map_rows needs a stream to run on")
    tables = [_native.lookup_table(chunk, handle) for chunk in chunks]
    outputs = [_native.lookup_allocate(chunk, stored, handle) for chunk in chunks]
    queue = _cuda().external_stream(handle) if handle else _legacy_stream(gpu)
    faults = _faults()
    try:
        for chunk, table, (_, values, validity) in zip(chunks, tables, outputs, strict=True):
            if length := len(chunk):
                blocks = max(-(-length // _BLOCK_THREADS), _FEWEST_BLOCKS)
                launch = kernel[blocks, _BLOCK_THREADS, queue]
                launch(table, faults.address, length, values, validity)
    finally:
        faults.finish(queue)
    return [result for result, _, _ in outputs]


def map_rows(
    function: Callable[[Any], Any], column: object, dtype: Any, *, stream: CudaStream = None
) -> Column:
    """`function(row)` for each row, compiled for the column's device, as a Column of `dtype` there.

    function: plain or already decorated. It gets None for a null row, and returns a number, which
        is cast to `dtype`, or None for a null. It is compiled once for each schema and dtype.
    column: a Column, or anything that `from_arrow` takes. The result has the same chunks.
    stream: the CUDA stream to run on. The call returns when the work is done.
    """
    if not callable(function):
        raise TypeError(f"function is {function!r}; pass a function of one row")
    rows = column if isinstance(column, Column) else _native.from_arrow(column)
    chunks = rows.chunks if rows.chunk_count > 1 else [rows]
    view = _typeof(chunks[0])
    kind, gpu = rows.__dlpack_device__()
    if kind == _CPU:
        results = _map_on_host(function, view, chunks, dtype)
    elif _has_one_gpu():
        results = _map_on_gpu(function, view, chunks, dtype, gpu, stream)
    else:
        with _cuda().gpus[gpu]:
            results = _map_on_gpu(function, view, chunks, dtype, gpu, stream)
    return results[0] if len(results) == 1 else _native.compose(tuple(results), None, None, None)
