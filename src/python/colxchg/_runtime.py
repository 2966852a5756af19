"""The library's files, devices and counters."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from . import _arguments, _native

_FOLDER = Path(__file__).absolute().parent
# In the order of COLXCHG_COUNTER_.
_COUNTERS = (
    "compiles", "memory_hits", "disk_hits", "launches", "transfers", "allocations", "live_bytes",
    "held_bytes",
)  # fmt: skip
ENDING_STREAMS = 8


def get_include() -> str:
    """The folder that holds <colxchg/colxchg.h> and <dlpack/dlpack.h>."""
    return str(_FOLDER / "include")


def get_library() -> str:
    """The path of the libcolxchg that this package has loaded, to link or to dlopen."""
    return str(next(_FOLDER.glob("libcolxchg.so.*")))


def get_cdef() -> str:
    """The library's declarations without preprocessor lines, for cffi's `cdef`."""
    return (_FOLDER / "include" / "colxchg" / "colxchg.cdef").read_text()


def counters() -> dict[str, int]:
    """This process's kernel compiles and cache hits, launches, transfers and memory."""
    return {name: _native.counter(index) for index, name in enumerate(_COUNTERS)}


def device_count(kind: str = "cuda") -> int:
    """The number of usable devices of a kind. `python -m colxchg` says why there is none."""
    try:
        return _native.device_count(_arguments.parse_device(kind)[0])
    except RuntimeError:
        return 0


def cache_directory() -> Path:
    """The folder of the kernel cache. Raises RuntimeError, saying why, if there is none."""
    return Path(_native.cache_directory())


def add_nvrtc_directory(directory: str | os.PathLike[str]) -> None:
    """Adds a folder in which to look for NVRTC."""
    _native.add_nvrtc_directory(os.fsencode(directory))


def add_nvrtc_wheels() -> None:
    for entry in reversed(sys.path):
        for folder in Path(entry).absolute().glob("nvidia/cu*/lib"):
            if any(folder.glob("libnvrtc.so.*")):
                add_nvrtc_directory(folder)
