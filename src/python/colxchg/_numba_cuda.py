"""Passes Columns to numba-cuda's kernels, and raises what those report.

numba-cuda takes a new kind of argument through a handler in the kernel's `extensions`. A kernel
that does not name ours is given it as it is compiled for a Column. Nothing here imports numba-cuda
before the program has.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import inspect
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from . import _arguments, _native
from ._column import Column
from ._numba_lowering import FAULTS
from ._numba_types import ROWS_WORDS, Rows, typeof

_CUDA = _arguments.DEVICE_TYPES["cuda"]
# Of the types that fill a word, the launcher spends least on a pointer.
_ARGUMENT = types.UniTuple(types.CPointer(types.int8), len(ROWS_WORDS))
# How far up the stack `specialize` may be: it asks for types through a few helpers, and again for
# each level of a tuple.
_FRAMES_SEARCHED = 24


@functools.cache
def cuda() -> Any:
    return importlib.import_module("numba.cuda")


@functools.cache
def has_one_gpu() -> bool:
    return _native.device_count(_CUDA) == 1


class Faults:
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
            exception, message = FAULTS[code]
            raise exception(message)


# A launch is waited for, so a thread has one at a time.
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
        # A kernel that was compiled for a signature is launched with no look at its arguments.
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


def _compiling_kernel() -> Any:
    """The kernel that is asking for its arguments' types, or None."""
    launches = sys.modules.get("numba.cuda.launchconfig")
    if launch := launches and launches.current_launch_config():
        return launch.dispatcher
    # `specialize`, and so `forall`, publishes no launch. If it is not found, the kernel needs the
    # handler named, and its launch fails without.
    frame = inspect.currentframe()
    for _ in range(_FRAMES_SEARCHED):
        if not (frame := frame and frame.f_back):
            break
        if frame.f_code.co_name == "specialize":
            owner = frame.f_locals.get("self")
            return owner if isinstance(owner, cuda().dispatcher.CUDADispatcher) else None
    return None


def _typeof_for_kernel(column: Column, context: object = None) -> Rows:
    if kernel := _compiling_kernel():
        handlers = kernel.extensions or ()
        if cuda_extension not in handlers:
            # A new list, since the caller's may serve other kernels.
            kernel.targetoptions["extensions"] = [*handlers, cuda_extension]
    return typeof(column)


_registered = threading.Event()


def is_newly_loaded() -> bool:
    return not _registered.is_set() and "numba.cuda.typing.typeof" in sys.modules


def register_typeof(column: Column) -> Rows:
    """Enters Columns in numba-cuda's own registry, and answers as that entry will from now on."""
    importlib.import_module("numba.cuda.extending").typeof_impl.register(Column)(_typeof_for_kernel)
    _registered.set()
    return _typeof_for_kernel(column)
