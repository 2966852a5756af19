"""Copies across PCIe beside cudaMemcpy, and copies of 1 to 32 MB beside PyTorch and CuPy."""

from __future__ import annotations

import time
from collections.abc import Callable
from statistics import median

import device_copy
import gpu
import native
import report
import torch
from cases import Case

SIDE = 16384


def matrix(name: str, rows: int, columns: int, strides: list[int], upload: bool = True) -> Case:
    """A float32 matrix that is dense on the GPU, and has these strides on the other side."""
    dense = [columns, 1]
    sides = (strides, 0, dense, 0) if upload else (dense, 0, strides, 0)
    return Case(name, 4, [rows, columns], *sides, 8 * rows * columns)


def wall_seconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(6):
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return median(times[1:])


def measure_direction(host: torch.Tensor, kind: int, upload: bool) -> None:
    device = gpu.random_bytes(4 * SIDE * SIDE).view(torch.int32)
    to, source = (device, host[: SIDE * SIDE]) if upload else (host[: SIDE * SIDE], device)
    plain = wall_seconds(lambda: to.copy_(source))
    label = f"{'pageable' if kind == native.CPU else 'pinned'} {'up' if upload else 'down'}"
    print(f"{label}: cudaMemcpy {device.nbytes / plain / 1e9:.1f} GB/s")
    for name, strides in (
        ("contiguous", [SIDE, 1]),
        ("transposed", [1, SIDE]),
        ("sliced", [2 * SIDE, 1]),
    ):
        device.random_()
        sides = [(device.data_ptr(), native.CUDA), (host.data_ptr(), kind)]
        dst, src = sides if upload else sides[::-1]
        seconds = wall_seconds(native.copier(matrix(name, SIDE, SIDE, strides, upload), *dst, *src))
        if not torch.equal(host.cuda().as_strided((SIDE, SIDE), strides), device.view(SIDE, SIDE)):
            raise SystemExit(f"{label} {name}: wrong bytes")
        print(f"  {name:10} {device.nbytes / seconds / 1e9:5.1f} GB/s, {plain / seconds:.2f}x")


def measure_bus() -> None:
    for kind in native.CPU, native.PINNED:
        host = torch.empty(2 * SIDE * SIDE, dtype=torch.int32, pin_memory=kind == native.PINNED)
        host.copy_(gpu.random_bytes(host.nbytes).view(torch.int32))
        for upload in True, False:
            measure_direction(host, kind, upload)
    print(f"Staging memory: {native.counter(native.HELD_BYTES) >> 20} MiB")


def measure_medium_sizes() -> None:
    plain, results = gpu.plain_rate(), {}
    for megabytes in 1, 2, 4, 8, 16, 32:
        rows = 256 * megabytes
        layouts = {"contiguous": [1024, 1], "transposed": [1, rows], "sliced": [2048, 1]}
        for name, strides in layouts.items():
            case = matrix(f"{megabytes} MB/{name}", rows, 1024, strides)
            results[case.name] = device_copy.measure(case, ["PyTorch", "CuPy"], plain, 101)
            report.print_case(case.name, results[case.name])
    report.print_losses(results, 0.0)


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    measure_bus()
    measure_medium_sizes()
