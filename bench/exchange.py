"""The cost of one exchange from Python, beside the direct call that it stands in for.

Run it with colxchg importable. The GPU row needs PyTorch, CuPy and a GPU.
"""

from __future__ import annotations

import platform
from statistics import median
from timeit import Timer
from typing import Any, NamedTuple

import colxchg
import numpy as np
import pyarrow as pa

SIZES = (10, 10_000, 100_000_000)
ROUNDS = 41
CALLS = 2000


class Pair(NamedTuple):
    name: str
    make: str
    ours: str
    direct: str
    limit: float


ON_HOST = [
    Pair(
        "NumPy in",
        "np.empty(size, np.float32)",
        "colxchg.from_dlpack(x)",
        "np.from_dlpack(x)",
        1.5,
    ),
    Pair(
        "PyArrow to NumPy",
        "pa.array(np.empty(size, np.float32))",
        "np.from_dlpack(colxchg.from_arrow(x))",
        "np.from_dlpack(x)",
        2,
    ),
]
ON_GPU = Pair(
    "PyTorch to CuPy",
    "torch.empty(size, device='cuda')",
    "cupy.from_dlpack(colxchg.from_dlpack(x))",
    "cupy.from_dlpack(x)",
    1,
)


def gpu_modules() -> dict[str, Any]:
    if not colxchg.device_count():
        return {}
    try:
        import cupy
        import torch
    except ImportError:
        return {}
    return {"cupy": cupy, "torch": torch}


def microseconds(pair: Pair, size: int, modules: dict[str, Any]) -> list[float]:
    """The median of each side. They take turns, so that a busy machine slows both alike."""
    scope = {**modules, "size": size}
    scope["x"] = eval(pair.make, scope)
    timers = [Timer(statement, globals=scope) for statement in (pair.ours, pair.direct)]
    rounds = [[timer.timeit(CALLS) for timer in timers] for _ in range(ROUNDS)]
    return [median(side) / CALLS * 1e6 for side in zip(*rounds, strict=True)]


def report(pair: Pair, modules: dict[str, Any], note: str = "") -> None:
    for size in SIZES:
        ours, direct = microseconds(pair, size, modules)
        print(
            f"| {pair.name}{note} | {size:,} | {ours:.3f} | {direct:.3f} | {ours / direct:.2f} "
            f"| {pair.limit} |",
            flush=True,
        )


def main() -> None:
    gpu = gpu_modules()
    modules = {"np": np, "pa": pa, "colxchg": colxchg, **gpu}
    versions = (f"{module.__name__} {module.__version__}" for module in modules.values())
    print(f"Python {platform.python_version()}, {', '.join(versions)}\n")
    print(
        "| Exchange | Elements | colxchg, µs | Direct, µs | Ratio | Target |\n" + "|---" * 6 + "|"
    )
    for pair in ON_HOST:
        report(pair, modules)
    if not gpu:
        print(f"\n{ON_GPU.name} was skipped: it needs a GPU, PyTorch and CuPy.")
        return
    report(ON_GPU, modules, ", default streams")
    torch, cupy = gpu["torch"], gpu["cupy"]
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        report(ON_GPU, modules, ", two other streams")
    print(f"\nGPU: {torch.cuda.get_device_name()}")


if __name__ == "__main__":
    main()
