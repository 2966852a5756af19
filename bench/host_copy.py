"""Host-to-host copies, beside the streaming copy, PyTorch and NumPy."""

from __future__ import annotations

import argparse
import ctypes as c
import json
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median

import cases
import native
import numpy as np
import report
import torch
from cases import NAMES, Case
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

PEERS = ["PyTorch", "NumPy"]
GUARD = 4096
PLAIN_BYTES = 256 << 20
REPEATS = 5
# A contender is not repeated once it has taken this many seconds on a case.
PATIENCE = 0.1

streaming = c.CDLL(str(native.LIBRARY.parent / "libstream_copy.so"))
streaming.stream_copy.argtypes = (c.c_void_p, c.c_void_p, c.c_int64)


def seconds(run: Callable[[], object]) -> float:
    """The median time after a warm-up. Every page is mapped, so a slow first run stands alone."""
    times: list[float] = []
    while len(times) <= REPEATS and sum(times) < PATIENCE:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return median(times[1:] or times)


def random_bytes(size: int, seed: int) -> Bytes:
    """At least `size` bytes in whole MiB, which start on a page."""
    size += -size % (1 << 20)
    words = np.random.default_rng(seed).integers(0, 2**64, (size + GUARD) // 8, np.uint64)
    return words.view(np.uint8)[-words.ctypes.data % GUARD :][:size]


def stream(to: Bytes, source: Bytes, size: int) -> None:
    streaming.stream_copy(to.ctypes.data, source.ctypes.data, size + -size % (1 << 20))


class Buffers:
    """Memory for every case: a source, and two destinations that start as the background."""

    def __init__(self, chosen: list[Case]) -> None:
        reads = max(PLAIN_BYTES, *(case.src_size * case.itemsize for case in chosen))
        writes = max(PLAIN_BYTES, *(case.dst_size * case.itemsize for case in chosen)) + 3 * GUARD
        self.source = random_bytes(reads, 0)
        self.background, self.actual, self.expected = (random_bytes(writes, 1) for _ in range(3))

    def plain_rate(self) -> float:
        return 2 * PLAIN_BYTES / seconds(lambda: stream(self.actual, self.source, PLAIN_BYTES))


def time_numpy(case: Case, dst: Bytes, src: Bytes) -> float:
    def strided(buffer: Bytes, strides: list[int], offset: int) -> NDArray[np.generic]:
        steps = [stride * case.itemsize for stride in strides]
        return np.ndarray(case.shape, NAMES[case.itemsize], buffer, offset * case.itemsize, steps)

    source = strided(src, case.src_strides, case.src_offset)
    destination = strided(dst, case.dst_strides, case.dst_offset)
    return seconds(lambda: np.copyto(destination, source))


def time_pytorch(case: Case, dst: Bytes, src: Bytes) -> float:
    def strided(buffer: Bytes, strides: list[int], offset: int) -> torch.Tensor:
        elements = torch.from_numpy(buffer).view(getattr(torch, NAMES[case.itemsize]))
        return elements.as_strided(case.shape, strides, offset)

    source = strided(src, case.src_strides, case.src_offset)
    destination = strided(dst, case.dst_strides, case.dst_offset)
    return seconds(lambda: destination.copy_(source))


def measure(case: Case, peers: list[str], buffers: Buffers) -> tuple[dict[str, float], float]:
    """The ratios, and the plain rate that they are to: a shared machine's drifts between cases."""
    plain = buffers.plain_rate()
    guarded = (case.dst_size * case.itemsize // GUARD + 3) * GUARD
    for destination in buffers.expected, buffers.actual:
        stream(destination, buffers.background, guarded)
    dst, src = buffers.actual[GUARD:], buffers.source
    copy = native.copier(case, dst.ctypes.data, native.CPU, src.ctypes.data, native.CPU)
    times = {"colxchg": seconds(copy)}
    # NumPy comes last: it writes the expected bytes, and outlasts the spinning of idle threads.
    if "PyTorch" in peers and min(case.src_strides) >= 0:
        times["PyTorch"] = time_pytorch(case, buffers.expected[GUARD:], src)
    numpy_time = time_numpy(case, buffers.expected[GUARD:], src)
    if "NumPy" in peers:
        times["NumPy"] = numpy_time
    actual, expected = (b[:guarded].view(np.uint64) for b in (buffers.actual, buffers.expected))
    if not np.array_equal(actual, expected):
        raise SystemExit(f"{case.name}: wrong bytes")
    return {name: case.traffic / taken / plain for name, taken in times.items()}, plain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the random layouts")
    parser.add_argument("--random", type=int, default=40, help="how many random layouts")
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    parser.add_argument("--json", type=Path, help="also write the ratios here")
    parser.add_argument("--threads", type=int, default=native.library.colxchg_thread_count())
    arguments = parser.parse_args()

    for library in native.library, streaming:
        library.colxchg_set_thread_count(arguments.threads)
    torch.set_num_threads(arguments.threads)
    every = cases.listed() + cases.drawn(arguments.seed, arguments.random)
    chosen = [case for case in every if arguments.only in case.name]
    if not chosen:
        parser.error(f"no case's name contains {arguments.only!r}")
    buffers = Buffers(chosen)
    results: report.Results = {}
    rates = []
    for case in chosen:
        results[case.name], rate = measure(case, arguments.peers, buffers)
        rates.append(rate / 1e9)
        report.print_case(case.name, results[case.name])
    print(
        f"\nOn {arguments.threads} threads the streaming copy moves {median(rates):.1f} GB/s"
        f" ({min(rates):.1f} to {max(rates):.1f})"
    )
    report.print_summary(results)
    print()
    listed = report.families(results).get("listed", [])
    for peer in arguments.peers:
        if leads := [ratios["colxchg"] / ratios[peer] for ratios in listed if peer in ratios]:
            print(f"Over {len(leads)} listed cases: {geometric_mean(leads):.2f} times {peer}")
    report.print_losses(results, 0.1)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
