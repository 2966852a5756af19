"""Passes Columns to numba-cuda's kernels, and raises what those report.

numba-cuda takes a new kind of argument through a handler in the kernel's `extensions`. A kernel
that does not name ours is given it when a launch compiles it for a Column.

This module cannot be named cuda: numba-cuda redirects every import whose name has "numba.cuda".
"""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from .. import _arguments, _native
from .._column import Column
from . import rewrites
from .faults import FAULTS
from .models import ROWS_WORDS
from .types import Rows, typeof

_CUDA = _arguments.DEVICE_TYPES["cuda"]
# Of the 64-bit argument types, a pointer has the lowest launch overhead.
LAUNCH_WORD = types.CPointer(types.int8)
_ARGUMENT = types.UniTuple(LAUNCH_WORD, len(ROWS_WORDS))


@functools.cache
def cuda() -> Any:
    return importlib.import_module("numba.cuda")


@functools.cache
def has_one_gpu() -> bool:
    return _native.device_count(_CUDA) == 1


class Faults:
    """Two words that a kernel writes only on failure, in pinned memory that the host can read."""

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
            exception, message = FAULTS[code]
            raise exception(message)


# Every launch is synchronised, so each thread needs only one Faults.
_thread = threading.local()


def cleared_faults() -> Faults:
    """Cleared before a launch, not after: one with `debug=True` raises before `finish` is run."""
    if not hasattr(_thread, "faults"):
        _thread.faults = Faults()
    faults: Faults = _thread.faults
    faults.words[0] = faults.words[1] = 0
    return faults


class Extension:
    """Passes Columns to a kernel, whose launch then returns only when it is done.

    That lets a fault be raised, and keeps the column alive for as long as it is read.
    """

    def prepare_args(
        self, ty: Any, val: Any, stream: Any, retr: list[Callable[[], None]]
    ) -> tuple[Any, Any]:
        if type(val) is not Column:
            return ty, val
        # A kernel that was compiled for a signature is launched without a check of its arguments.
        if (found := typeof(val)) is not ty and found != ty:
            raise TypeError(f"the kernel was compiled for another type than {val.type}")
        if not has_one_gpu():
            kind, gpu = val.__dlpack_device__()
            if kind == _CUDA and gpu != cuda().get_current_device().id:
                raise BufferError(f"the column is on {val.device}, and the kernel on another GPU")
        stream = stream or cuda().default_stream()
        table, bitmaps, length = _native.lookup_table(val, stream)
        faults = cleared_faults()
        retr.append(functools.partial(faults.finish, stream))
        return _ARGUMENT, (table, bitmaps, faults.address, length)


cuda_extension = Extension()


def _optional(name: str) -> Any:
    """A part of numba-cuda, or None. One that is broken must not stop work on the CPU."""
    try:
        return importlib.util.find_spec("numba_cuda") and importlib.import_module(name)
    except ImportError:
        return None


def register() -> None:
    """Registers Column with numba-cuda, which would otherwise treat it as a DLPack array."""
    # Older releases have no `launchconfig`; their kernels must name the handler.
    extending, launches = _optional("numba.cuda.extending"), _optional("numba.cuda.launchconfig")

    def typeof_for_kernel(column: Column, context: object = None) -> Rows:
        if launch := launches and launches.current_launch_config():
            handlers = launch.dispatcher.extensions
            if isinstance(handlers, list) and cuda_extension not in handlers:
                handlers.append(cuda_extension)
        return typeof(column)

    if extending and _optional("numba.cuda.core.rewrites"):
        rewrites.register("numba.cuda.core")
    if registry := getattr(extending, "typeof_impl", None):
        registry.register(Column)(typeof_for_kernel)
