"""The dimuon mass through colxchg.numba, against hand-indexed Numba and against Awkward.

Run as `python bench/rows.py [cpu] [cuda] [awkward]`. Contenders take turns, and each figure is the
median of its calls, after their results have been compared.
"""

from __future__ import annotations

import importlib
import math
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import colxchg.numba
import numba
import numpy as np
import pyarrow as pa

sys.path.append(str(Path(__file__).parents[1] / "docs" / "examples"))
dimuon_mass = importlib.import_module("dimuon").dimuon_mass
BLOCK = 256
Contenders = dict[str, Callable[[], Any]]


def make_events(count: int) -> tuple[Any, list[Any]]:
    """The events, and the same memory as offsets and four arrays."""
    random = np.random.default_rng(1)
    offsets: Any = np.append(0, np.cumsum(random.poisson(2, count))).astype(np.int32)
    ranges = (5, 80), (-2.4, 2.4), (-3.1, 3.1)
    fields = [random.uniform(low, high, offsets[-1]).astype(np.float32) for low, high in ranges]
    charge = random.choice(np.array([-1, 1], np.int32), offsets[-1])
    muons = pa.StructArray.from_arrays([*fields, charge], ["pt", "eta", "phi", "charge"])
    return pa.ListArray.from_arrays(offsets, muons), [offsets, *fields, charge]


mass = numba.njit(forceinline=True)(dimuon_mass)


# Written out in full, here and in the kernel: a helper that takes arrays would count references.
def indexed_loop(
    offsets: Any, pt: Any, eta: Any, phi: Any, charge: Any, out: Any, valid: Any
) -> None:
    for row in range(len(out)):
        a = offsets[row]
        b = a + 1
        if offsets[row + 1] - a == 2 and charge[a] != charge[b]:
            spread = math.cosh(eta[a] - eta[b]) - math.cos(phi[a] - phi[b])
            out[row], valid[row] = math.sqrt(2 * pt[a] * pt[b] * spread), True
        else:
            out[row], valid[row] = 0, False


def nested_loop(events: Any, out: Any, valid: Any) -> None:
    for row in range(len(out)):
        found = mass(events[row])
        if found is None:
            out[row], valid[row] = 0, False
        else:
            out[row], valid[row] = found, True


def with_outputs(loop: Any, count: int, *inputs: Any) -> Any:
    out: Any = np.empty(count, np.float32)
    loop(*inputs, out, np.empty(count, bool))
    return out


def race(title: str, contenders: Contenders, rounds: int) -> None:
    results = [colxchg.from_dlpack(filled(run()), device="cpu") for run in contenders.values()]
    for result in results[1:]:
        np.testing.assert_allclose(np.asarray(result), np.asarray(results[0]), 1e-4, 1e-2)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(found) for name, found in times.items()}
    print(title)
    for name, median in medians.items():
        print(f"  {name:32} {median * 1e6:9.1f} us  {median / next(iter(medians.values())):6.2f}x")


def filled(result: Any) -> Any:
    return result.to_tensor(fill=0) if isinstance(result, colxchg.Column) else result


def on_cpu(count: int) -> None:
    events, arrays = make_events(count)
    column = colxchg.from_arrow(events)
    # One empty event made null changes no result, and gives the events a bitmap.
    mask = np.arange(count) == np.argmin(np.diff(arrays[0]))
    masked = colxchg.from_arrow(
        pa.ListArray.from_arrays(arrays[0], events.values, mask=pa.array(mask))
    )
    by_hand, nested = numba.njit(indexed_loop), numba.njit(nested_loop)
    contenders: Contenders = {
        "hand-indexed": lambda: with_outputs(by_hand, count, *arrays),
        "map_rows": lambda: colxchg.numba.map_rows(dimuon_mass, column, "float32"),
        "Column as an argument": lambda: with_outputs(nested, count, column),
        "map_rows, with a bitmap": lambda: colxchg.numba.map_rows(dimuon_mass, masked, "float32"),
        "An argument, with a bitmap": lambda: with_outputs(nested, count, masked),
    }
    race(f"CPU, {count:,} events", contenders, 60)


def on_gpu(count: int) -> None:
    # numba-cuda 0.30 uses this name, which NumPy 2.5 removed.
    vars(np).setdefault("row_stack", np.vstack)
    cuda: Any = importlib.import_module("numba.cuda")
    events, host_arrays = make_events(count)
    column = colxchg.from_arrow(events, device="cuda")
    arrays = [cuda.to_device(array) for array in host_arrays]
    device_mass = cuda.jit(device=True)(dimuon_mass)

    def by_hand(
        offsets: Any, pt: Any, eta: Any, phi: Any, charge: Any, out: Any, valid: Any
    ) -> None:
        row = cuda.grid(1)
        if row < len(out):
            a = offsets[row]
            b = a + 1
            if offsets[row + 1] - a == 2 and charge[a] != charge[b]:
                spread = math.cosh(eta[a] - eta[b]) - math.cos(phi[a] - phi[b])
                out[row], valid[row] = math.sqrt(2 * pt[a] * pt[b] * spread), True
            else:
                out[row], valid[row] = 0, False

    def nested(events: Any, out: Any, valid: Any) -> None:
        row = cuda.grid(1)
        if row < len(out):
            found = device_mass(events[row])
            out[row], valid[row] = 0.0 if found is None else found + 0.0, found is not None

    def launcher(kernel: Any, *inputs: Any, waits: bool) -> Callable[[], Any]:
        out, valid = cuda.device_array(count, np.float32), cuda.device_array(count, bool)
        launch = kernel[-(-count // BLOCK), BLOCK]

        def run() -> Any:
            launch(*inputs, out, valid)
            if not waits:
                cuda.synchronize()
            return out

        return run

    contenders: Contenders = {
        "hand-indexed": launcher(cuda.jit(by_hand), *arrays, waits=False),
        "map_rows": lambda: colxchg.numba.map_rows(dimuon_mass, column, "float32"),
        "Column as an argument": launcher(cuda.jit(nested), column, waits=True),
    }
    race(f"GPU, {count:,} events, launch and wait", contenders, 300)


def against_awkward(count: int) -> None:
    awkward: Any = importlib.import_module("awkward")
    batch, nested = make_events(count)[0], numba.njit(nested_loop)
    by_hand, names = numba.njit(indexed_loop), [field.name for field in batch.type.value_type]

    def buffers() -> list[Any]:
        """What one who knows the schema, and that there are no nulls, can take from PyArrow."""
        return [part.to_numpy() for part in (batch.offsets, *batch.values.flatten())]

    def assembled() -> Any:
        offsets, *fields = buffers()
        contents = awkward.contents
        muons = contents.RecordArray([contents.NumpyArray(field) for field in fields], names)
        return awkward.Array(contents.ListOffsetArray(awkward.index.Index32(offsets), muons))

    contenders: Contenders = {
        "from_arrow and map_rows": lambda: colxchg.numba.map_rows(dimuon_mass, batch, "float32"),
        "from_arrow and an argument": lambda: with_outputs(
            nested, count, colxchg.from_arrow(batch)
        ),
        "Awkward, from_arrow": lambda: with_outputs(nested, count, awkward.from_arrow(batch)),
        "Awkward, from the buffers": lambda: with_outputs(nested, count, assembled()),
        "hand-indexed, from the buffers": lambda: with_outputs(by_hand, count, *buffers()),
    }
    race(f"CPU, a PyArrow batch of {count:,} events, conversion included", contenders, 1000)


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["cpu", "cuda", "awkward"]
    if "cpu" in chosen:
        on_cpu(1_000_000)
    if "cuda" in chosen:
        on_gpu(1_000_000)
        on_gpu(16_000_000)
    if "awkward" in chosen:
        against_awkward(1000)
