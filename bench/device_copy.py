"""Device-to-device copies, beside the plain copy, PyTorch, CuPy and XLA."""

from __future__ import annotations

import argparse
import json
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import cases
import gpu
import native
import report
import torch
from cases import NAMES, Case

XLA_BATCH = 30


def time_pytorch(case: Case, dst: torch.Tensor, src: torch.Tensor, repeats: int) -> float | None:
    if min(case.src_strides) < 0:
        return None
    dtype = getattr(torch, NAMES[case.itemsize])
    source = src.view(dtype).as_strided(case.shape, case.src_strides, case.src_offset)
    destination = dst.view(dtype)[case.dst_offset :].as_strided(case.shape, case.dst_strides)
    return gpu.seconds(lambda: destination.copy_(source), repeats)


def time_cupy(case: Case, dst: torch.Tensor, src: torch.Tensor, repeats: int) -> float | None:
    import cupy

    def strided(buffer: torch.Tensor, strides: list[int], offset: int) -> object:
        start = cupy.from_dlpack(buffer).data + offset * case.itemsize
        steps = [stride * case.itemsize for stride in strides]
        return cupy.ndarray(case.shape, NAMES[case.itemsize], start, steps)

    source = strided(src, case.src_strides, case.src_offset)
    destination = strided(dst, case.dst_strides, case.dst_offset)
    return gpu.seconds(lambda: cupy.copyto(destination, source), repeats)


def time_xla(case: Case, _: torch.Tensor, src: torch.Tensor, repeats: int) -> float | None:
    """XLA has no strides, so it gets the pure permutations, each compiled for its shape."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    jax.config.update("jax_enable_x64", True)
    axes = list(range(len(case.shape)))
    order = sorted(axes, key=lambda axis: -case.src_strides[axis])
    if (
        order == axes
        or case.src_strides != cases.dense_strides(case.shape, order)
        or case.dst_strides != cases.dense_strides(case.shape, axes)
    ):
        return None
    values = src.view(getattr(torch, NAMES[case.itemsize]))[-math.prod(case.shape) :].clone()
    stored = jax.dlpack.from_dlpack(values.view([case.shape[axis] for axis in order]))
    transpose = jax.jit(lambda x: x.transpose([order.index(axis) for axis in axes]))

    # It has its own stream, so the host times a batch that is long enough to hide the dispatch.
    def batch() -> float:
        start = time.perf_counter()
        for _ in range(XLA_BATCH):
            result = transpose(stored)
        result.block_until_ready()
        return (time.perf_counter() - start) / XLA_BATCH

    batch()
    return median(batch() for _ in range(repeats // 2))


PEERS: dict[str, Callable[[Case, torch.Tensor, torch.Tensor, int], float | None]] = {
    "PyTorch": time_pytorch,
    "CuPy": time_cupy,
    "XLA": time_xla,
}


def measure(case: Case, peers: list[str], plain: float, repeats: int = 7) -> dict[str, float]:
    src = gpu.random_bytes(case.src_size * case.itemsize)
    guarded = gpu.random_bytes(case.dst_size * case.itemsize + 2 * gpu.GUARD)
    dst = guarded[gpu.GUARD : -gpu.GUARD]
    copy = native.copier(case, dst.data_ptr(), native.CUDA, src.data_ptr(), native.CUDA)
    gpu.check(case, copy, guarded, src)
    times = {"colxchg": gpu.seconds(copy, repeats)} | {
        peer: PEERS[peer](case, dst, src, repeats) for peer in peers
    }
    return {name: case.traffic / time / plain for name, time in times.items() if time}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the random layouts")
    parser.add_argument("--random", type=int, default=40, help="how many random layouts")
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    parser.add_argument("--json", type=Path, help="also write the ratios here")
    parser.add_argument("--chart", type=Path, help="also draw them here, with Matplotlib")
    arguments = parser.parse_args()

    plain = gpu.plain_rate()
    print(f"{torch.cuda.get_device_name()}: the plain copy moves {plain / 1e9:.0f} GB/s")
    results: report.Results = {}
    for group in cases.listed(), cases.drawn(arguments.seed, arguments.random):
        for case in group:
            if arguments.only in case.name:
                results[case.name] = measure(case, arguments.peers, plain)
                report.print_case(case.name, results[case.name])
        compiles, from_disk = native.counter(native.COMPILES), native.counter(native.DISK_HITS)
        print(f"Kernels so far: {compiles} compiled, {from_disk} read from disk")
    report.print_summary(results)
    report.print_losses(results, 0.05)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))
    if arguments.chart:
        import chart

        chart.draw(results, f"Strided copies on an {torch.cuda.get_device_name()}", arguments.chart)


if __name__ == "__main__":
    main()
