"""The masses of muon pairs through map_rows, against two-pass Numba and Awkward's ArrayBuilder.

Run as `python bench/row_lists.py [cpu] [cuda]`. Every route allocates its result, and on the CPU
uses one thread. Routes take turns, and each figure is the median call of its best turn.
"""

from __future__ import annotations

import importlib
import importlib.util
import math
import statistics
import sys
from collections.abc import Callable
from typing import Any

import colxchg.numba
import numba
import numpy as np
import pyarrow as pa
import race

from rows import BLOCK, make_events

example = importlib.import_module("muon_pairs")
mass, compiled_mass = example.mass, numba.njit(example.mass)
LEAST_PT, MOST_ETA = 8.0, 2.1
TURNS = 10


def by_index(muons: Any, least_pt: float) -> list[float]:
    """The example's function with no list but its result."""
    masses = []
    for i in range(len(muons)):
        a = muons[i]
        if a.pt > least_pt and abs(a.eta) < MOST_ETA:
            for j in range(i + 1, len(muons)):
                b = muons[j]
                if b.pt > least_pt and abs(b.eta) < MOST_ETA and a.charge != b.charge:
                    masses.append(mass(a, b))
    return masses


def hand_written(jit: Any, span: Any) -> tuple[dict[str, Any], Any]:
    """Two ways to count, and the fill. `span(count)` gives the rows of the calling thread."""

    def count_pairs(offsets: Any, pt: Any, eta: Any, charge: Any, least: float, out: Any) -> None:
        first, last = span(len(offsets) - 1)
        if first == 0:
            out[0] = 0
        for row in range(first, last):
            found, end = 0, offsets[row + 1]
            for a in range(offsets[row], end):
                if pt[a] > least and abs(eta[a]) < MOST_ETA:
                    for b in range(a + 1, end):
                        found += (
                            (pt[b] > least) & (abs(eta[b]) < MOST_ETA) & (charge[a] != charge[b])
                        )
            out[row + 1] = found

    def count_signs(offsets: Any, pt: Any, eta: Any, charge: Any, least: float, out: Any) -> None:
        """Unlike the row function, this knows that a charge is 1 or -1."""
        first, last = span(len(offsets) - 1)
        if first == 0:
            out[0] = 0
        for row in range(first, last):
            good = positive = 0
            for a in range(offsets[row], offsets[row + 1]):
                is_good = (pt[a] > least) & (abs(eta[a]) < MOST_ETA)
                good += is_good
                positive += is_good & (charge[a] > 0)
            out[row + 1] = positive * (good - positive)

    def fill(
        offsets: Any, pt: Any, eta: Any, phi: Any, charge: Any, least: float, starts: Any, out: Any
    ) -> None:
        first, last = span(len(offsets) - 1)
        for row in range(first, last):
            at, end = starts[row], offsets[row + 1]
            if at == starts[row + 1]:
                continue
            for a in range(offsets[row], end):
                if pt[a] > least and abs(eta[a]) < MOST_ETA:
                    for b in range(a + 1, end):
                        if pt[b] > least and abs(eta[b]) < MOST_ETA and charge[a] != charge[b]:
                            spread = math.cosh(eta[a] - eta[b]) - math.cos(phi[a] - phi[b])
                            out[at] = math.sqrt(2 * pt[a] * pt[b] * spread)
                            at += 1

    counters = {
        "two passes by hand": jit(count_pairs),
        "two passes by hand, counting by a formula": jit(count_signs),
    }
    return counters, jit(fill)


def routes_for(column: Any, arrays: list[Any], xp: Any, jit: Any, span: Any) -> race.Routes:
    """`xp` is NumPy or CuPy."""
    offsets, pt, eta, phi, charge = arrays
    counters, fill = hand_written(jit, span)

    def two_passes(count: Any) -> race.Route:
        def run() -> Any:
            counts = xp.empty(len(column) + 1, np.int32)
            count(offsets, pt, eta, charge, LEAST_PT, counts)
            starts = xp.cumsum(counts, dtype=np.int32)
            masses = xp.empty(int(starts[-1]), np.float32)
            fill(offsets, pt, eta, phi, charge, LEAST_PT, starts, masses)
            if xp is not np:
                xp.cuda.Device().synchronize()
            return starts, masses

        return run

    def ours(function: Any) -> race.Route:
        return lambda: colxchg.numba.map_rows(function, column, example.MASSES, args=(LEAST_PT,))

    return {
        "colxchg": ours(example.pair_masses),
        "colxchg, with no list of good muons": ours(by_index),
        **{name: two_passes(count) for name, count in counters.items()},
    }


def good_pts(muons: Any, least_pt: float) -> list[float]:
    return [muon.pt for muon in muons if muon.pt > least_pt and abs(muon.eta) < MOST_ETA]


def build_pts(events: Any, least: float, builder: Any) -> None:
    for muons in events:
        builder.begin_list()
        for muon in muons:
            if muon.pt > least and abs(muon.eta) < MOST_ETA:
                builder.real(muon.pt)
        builder.end_list()


def build_masses(events: Any, least: float, builder: Any) -> None:
    for muons in events:
        builder.begin_list()
        for i in range(len(muons)):
            a = muons[i]
            if a.pt > least and abs(a.eta) < MOST_ETA:
                for j in range(i + 1, len(muons)):
                    b = muons[j]
                    if b.pt > least and abs(b.eta) < MOST_ETA and a.charge != b.charge:
                        builder.real(compiled_mass(a, b))
        builder.end_list()


def with_builder(arrays: list[Any], build: Callable[..., None]) -> race.Route:
    awkward: Any = importlib.import_module("awkward")
    offsets, *fields = arrays
    muons = awkward.zip(dict(zip(("pt", "eta", "phi", "charge"), fields, strict=True)))
    events, compiled = awkward.unflatten(muons, np.diff(offsets)), numba.njit(build)

    def run() -> Any:
        compiled(events, LEAST_PT, builder := awkward.ArrayBuilder())
        layout = builder.snapshot().layout
        return layout.offsets.data, layout.content.data

    return run


def on_host(result: Any) -> list[Any]:
    """The offsets and the masses."""
    if isinstance(result, colxchg.Column):
        lists = pa.array(result.to("cpu"))
        return [lists.offsets.to_numpy(), lists.flatten().to_numpy()]
    return [part if isinstance(part, np.ndarray) else part.get() for part in result]


def compare(title: str, routes: race.Routes) -> None:
    (offsets, masses), *others = (on_host(run()) for run in routes.values())
    for other_offsets, other_masses in others:
        np.testing.assert_array_equal(other_offsets, offsets)
        # The root would magnify the rounding error of muons that are nearly parallel.
        np.testing.assert_allclose(other_masses**2, masses**2, 1e-4, 0.05)
    times = dict.fromkeys(routes, math.inf)
    for _ in range(TURNS):
        for name, run in routes.items():
            times[name] = min(times[name], statistics.median(race.turn(run)))
    race.show(f"{title}, {len(offsets) - 1:,} events, {len(masses):,} items", times)


def on_cpu(count: int) -> None:
    events, arrays = make_events(count)
    every_row = numba.njit(lambda rows: (0, rows))
    routes = routes_for(colxchg.from_arrow(events), arrays, np, numba.njit, every_row)
    if importlib.util.find_spec("awkward"):
        routes["Awkward's ArrayBuilder"] = with_builder(arrays, build_masses)
    compare("CPU", routes)
    if importlib.util.find_spec("awkward"):
        selections: race.Routes = {
            "colxchg": lambda: colxchg.numba.map_rows(
                good_pts, events, example.MASSES, args=(LEAST_PT,)
            ),
            "Awkward's ArrayBuilder": with_builder(arrays, build_pts),
        }
        compare("CPU, only selecting the good muons", selections)


def on_gpu(count: int) -> None:
    # numba-cuda 0.30 uses this name, which NumPy 2.5 removed.
    vars(np).setdefault("row_stack", np.vstack)
    cuda: Any = importlib.import_module("numba.cuda")
    cupy = importlib.import_module("cupy")
    events, host_arrays = make_events(count)
    column = colxchg.from_arrow(events, device="cuda")
    arrays = [cuda.to_device(array) for array in host_arrays]

    def own_row(rows: int) -> tuple[int, int]:
        row = cuda.grid(1)
        return row, min(row + 1, rows)

    def jit(kernel: Callable[..., None]) -> Any:
        return cuda.jit(kernel)[-(-count // BLOCK), BLOCK]

    routes = routes_for(column, arrays, cupy, jit, cuda.jit(device=True)(own_row))
    compare("GPU, launches and wait", routes)


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["cpu", "cuda"]
    if "cpu" in chosen:
        on_cpu(1_000_000)
    if "cuda" in chosen:
        on_gpu(1_000_000)
        on_gpu(16_000_000)
