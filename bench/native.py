"""The C API through ctypes, so that the benchmarks time its calls and nothing around them."""

from __future__ import annotations

import ctypes as c
import os
from collections.abc import Callable
from pathlib import Path

from cases import Case

CPU, CUDA, PINNED = 1, 2, 3
COMPILES, DISK_HITS, LIVE_BYTES, HELD_BYTES = 0, 2, 6, 7
BUILT = Path(__file__).parents[1] / "build" / "test"
LIBRARY = Path(os.environ.get("COLXCHG_LIBRARY", BUILT / "libcolxchg.so"))

library = c.CDLL(str(LIBRARY))
library.colxchg_counter.restype = c.c_int64


class View(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


def view(case: Case, address: int, device: int, strides: list[int], offset: int) -> View:
    axes = c.c_int64 * len(strides)
    return View(
        address,
        (device, 0),
        len(strides),
        1,
        8,
        case.itemsize,
        axes(*case.shape),
        axes(*strides),
        offset * case.itemsize,
    )


def copier(case: Case, dst: int, dst_device: int, src: int, src_device: int) -> Callable[[], None]:
    """The case's copy between buffers at these addresses, on the legacy stream."""
    to = c.byref(view(case, dst, dst_device, case.dst_strides, case.dst_offset))
    source = c.byref(view(case, src, src_device, case.src_strides, case.src_offset))
    error = c.create_string_buffer(1024)

    def copy() -> None:
        if library.colxchg_copy(to, source, None, error):
            raise RuntimeError(error.value.decode())

    return copy


def counter(which: int) -> int:
    return int(library.colxchg_counter(which))


def options(device: int) -> c.Array[c.c_int32]:
    """colxchg_options with only a target device."""
    return (c.c_int32 * 12)(48, 0, device)


def call(name: str, *arguments: object) -> None:
    error = c.create_string_buffer(1024)
    if getattr(library, "colxchg_" + name)(*arguments, error):
        raise RuntimeError(error.value.decode())


def make(name: str, *arguments: object) -> c.c_void_p:
    """Calls a function whose output is a handle."""
    handle = c.c_void_p()
    call(name, *arguments, c.byref(handle))
    return handle
