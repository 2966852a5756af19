"""The cost of one exchange from Python, beside each direct call that it stands in for.

Run it with colxchg importable. The GPU rows need PyTorch, CuPy and a GPU.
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
ROUNDS = 21
CALLS = 500


class Pair(NamedTuple):
    name: str
    make: str
    ours: str
    direct: tuple[str, ...]
    sizes: tuple[int, ...] = SIZES


ON_HOST = [
    Pair(
        "NumPy in",
        "counting(size)",
        "colxchg.from_dlpack(x)",
        ("np.from_dlpack(x)",),
    ),
    # PyArrow's arrays of plain numbers have a path of their own, which skips the capsules.
    Pair(
        "PyArrow numbers to NumPy",
        "pa.array(counting(size))",
        "np.from_dlpack(colxchg.from_arrow(x))",
        ("np.from_dlpack(x)", "x.to_numpy()"),
    ),
    Pair(
        "PyArrow fixed-size lists to NumPy",
        "pa.FixedSizeListArray.from_arrays(counting(size), 10)",
        "np.from_dlpack(colxchg.from_arrow(x))",
        (
            "x.flatten().to_numpy().reshape(len(x), -1)",
            # These two ignore a slice's offset, and null rows.
            "x.values.to_numpy().reshape(len(x), -1)",
            "np.from_dlpack(x.values).reshape(len(x), -1)",
        ),
    ),
]
# These do not order the consumer's stream after the producer's.
UNORDERED = ("cupy.asarray(x)", "cupy.from_dlpack(torch.to_dlpack(x))")
ONE_STREAM = Pair(
    "PyTorch to CuPy, default streams",
    "torch.from_numpy(counting(size)).cuda()",
    "cupy.from_dlpack(colxchg.from_dlpack(x))",
    ("cupy.from_dlpack(x)", *UNORDERED),
)
TWO_STREAMS = ONE_STREAM._replace(
    name="PyTorch to CuPy, two other streams",
    direct=(
        "cupy.from_dlpack(x)",
        *(f"event.record(producer) or event.wait(consumer) or {call}" for call in UNORDERED),
    ),
)
SMALL_COPY = Pair(
    "A 32 x 32 transposed copy between PyTorch tensors",
    "torch.from_numpy(counting(size)).cuda().view(32, 32).T.contiguous().T",
    "(colxchg.copy(out, x), out)[1]",
    ("out.copy_(x)",),
    (1024,),
)


def counting(size: int) -> Any:
    return np.arange(size, dtype=np.float32)


def gpu_modules() -> dict[str, Any]:
    if not colxchg.device_count():
        return {}
    try:
        import cupy
        import torch
    except ImportError:
        return {}
    return {"cupy": cupy, "torch": torch}


def check(statement: str, scope: dict[str, Any]) -> None:
    if "out" in scope:
        scope["out"].zero_()
    result = colxchg.from_dlpack(eval(statement, scope), device="cpu")
    if not np.array_equal(np.from_dlpack(result).ravel(), counting(scope["size"])):
        raise SystemExit(f"{statement}: wrong values")


def report(pair: Pair, names: dict[str, Any]) -> None:
    """The median of each call at each size. They take turns, so that noise falls on all alike."""
    statements, columns = (pair.ours, *pair.direct), []
    for size in pair.sizes:
        scope = {**names, "counting": counting, "size": size}
        scope["x"] = eval(pair.make, scope)
        if size == min(pair.sizes):
            for statement in statements:
                check(statement, scope)
        timers = [Timer(statement, globals=scope) for statement in statements]
        rounds = [[timer.timeit(CALLS) for timer in timers] for _ in range(ROUNDS)]
        columns.append([median(side) / CALLS * 1e6 for side in zip(*rounds, strict=True)])
    print(f"{pair.name}: µs for {', '.join(f'{size:,}' for size in pair.sizes)} elements")
    for statement, times in zip(statements, zip(*columns, strict=True), strict=True):
        print("".join(f"{taken:8.2f}" for taken in times), "", statement, flush=True)


def main() -> None:
    gpu = gpu_modules()
    modules = {"np": np, "pa": pa, "colxchg": colxchg, **gpu}
    versions = (f"{module.__name__} {module.__version__}" for module in modules.values())
    print(f"Python {platform.python_version()}, {', '.join(versions)}\n")
    for pair in ON_HOST:
        report(pair, modules)
    if not gpu:
        print("\nThe rest was skipped: it needs a GPU, PyTorch and CuPy.")
        return
    torch, cupy = gpu["torch"], gpu["cupy"]
    report(ONE_STREAM, modules)
    producer = torch.cuda.Stream()
    with torch.cuda.stream(producer), cupy.cuda.Stream(non_blocking=True) as stream:
        consumer, event = torch.cuda.ExternalStream(stream.ptr), torch.cuda.Event()
        report(TWO_STREAMS, modules | {"producer": producer, "consumer": consumer, "event": event})
    report(SMALL_COPY, modules | {"out": torch.empty(32, 32, device="cuda")})
    print(f"\nGPU: {torch.cuda.get_device_name()}")


if __name__ == "__main__":
    main()
