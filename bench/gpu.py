"""Timing and checking copies on a GPU, with PyTorch as the tool."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import median

import race
import torch
from cases import Case

GUARD = 4096
PLAIN_BYTES = 256 << 20


def random_bytes(size: int) -> torch.Tensor:
    words = torch.empty((size + 7) // 8, dtype=torch.int64, device="cuda")
    return words.random_(-(2**63), None).view(torch.uint8)[:size]


def seconds(run: Callable[[], object], repeats: int = 11) -> float:
    """The median time between events around `run`, which queues work on the legacy stream."""
    run()
    run()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
    for event in events:
        run()
        event.record()
    torch.cuda.synchronize()
    return median(float(a.elapsed_time(b)) for a, b in pairwise(events)) / 1e3


def plain_rate() -> float:
    """The bytes per second, read and written, of cudaMemcpyAsync, which PyTorch uses here."""
    source, destination = random_bytes(PLAIN_BYTES), random_bytes(PLAIN_BYTES)
    return 2 * PLAIN_BYTES / seconds(lambda: destination.copy_(source), 51)


def show(title: str, routes: race.Routes, moved: int) -> None:
    """Times routes that each read and write `moved` bytes at the least."""
    plain = plain_rate()
    times = {name: seconds(run, 41) for name, run in routes.items()}
    race.show(title, times, lambda taken: f" {moved / taken / plain:5.2f} of the plain copy")


def waiting(routes: race.Routes) -> race.Routes:
    """The same routes, for timing by the host's clock."""

    def finish(run: race.Route) -> object:
        result = run()
        torch.cuda.synchronize()
        return result

    return {name: partial(finish, run) for name, run in routes.items()}


def positions(shape: list[int], strides: list[int], offset: int) -> torch.Tensor:
    index = torch.tensor([offset], device="cuda")
    for extent, stride in zip(shape, strides, strict=True):
        index = (index[:, None] + torch.arange(extent, device="cuda") * stride).ravel()
    return index


def check(case: Case, run: Callable[[], object], guarded: torch.Tensor, src: torch.Tensor) -> None:
    """Runs the copy, and compares every byte of `guarded` with the result of a gather."""
    expected = guarded.clone()
    word = torch.int64 if case.itemsize >= 8 else torch.uint8
    reads = src.view(word).view(case.src_size, -1)
    writes = expected[GUARD:-GUARD].view(word).view(case.dst_size, -1)
    read_at = positions(case.shape, case.src_strides, case.src_offset)
    write_at = positions(case.shape, case.dst_strides, case.dst_offset)
    for lane in range(reads.shape[1]):
        writes[:, lane][write_at] = reads[:, lane][read_at]
    run()
    if not torch.equal(guarded, expected):
        raise SystemExit(f"{case.name}: wrong bytes")
