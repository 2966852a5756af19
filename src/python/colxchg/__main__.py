"""`python -m colxchg`: versions, devices and the kernel cache, and what to install."""

from __future__ import annotations

import argparse
import platform
from collections.abc import Callable

import colxchg

from . import _arguments, _native


def _devices(kind: str) -> str:
    count = _native.device_count(_arguments.DEVICE_TYPES[kind])
    return ", ".join(f"{kind}:{index}" for index in range(count))


def _nvrtc() -> str:
    return "{}.{}".format(*colxchg.nvrtc_version())


def _cache() -> str:
    folder = colxchg.cache_directory()
    sizes = [entry.stat().st_size for entry in folder.iterdir()]
    return f"{folder} ({len(sizes)} files, {sum(sizes)} bytes)"


def _attempt(describe: Callable[[], str], advice: str = "") -> str:
    try:
        return describe()
    except (RuntimeError, OSError) as error:
        return f"unavailable: {error}{advice}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m colxchg", description=__doc__)
    parser.add_argument("--cflags", action="store_true", help="print only the C compiler's flags")
    parser.add_argument("--libs", action="store_true", help="print only the linker's flags")
    arguments = parser.parse_args()
    library = colxchg.get_library()
    flags = [f"-I{colxchg.get_include()}"] if arguments.cflags else []
    if arguments.libs:
        flags += [library, f"-Wl,-rpath,{library.rpartition('/')[0]}"]
    if flags:
        print(*flags)
        return
    rows = {
        "colxchg": colxchg.__version__,
        "Python": platform.python_version(),
        "DLPack": "{}.{}".format(*colxchg.DLPACK_VERSION),
        "library": library,
        "headers": colxchg.get_include(),
        "host threads": str(colxchg.thread_count()),
        "GPUs": _attempt(lambda: _devices("cuda")),
        "oneAPI": _attempt(lambda: _devices("oneapi")),
        "NVRTC": _attempt(_nvrtc, " (the extra colxchg[cuda] installs NVIDIA's wheel)"),
        "kernel cache": _attempt(_cache),
    }
    for name, value in rows.items():
        print(f"{name:13}{value}")


if __name__ == "__main__":
    main()
