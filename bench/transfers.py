"""Copies across PCIe, and copies of 1 to 32 MB on the GPU, beside the peers' best routes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import cupy
import device_copy
import gpu
import native
import race
import report
import staging
import torch
from cases import Case

SIDE = 16384
LAYOUTS = {"contiguous": [SIDE, 1], "transposed": [1, SIDE], "sliced": [2 * SIDE, 1]}

# Takes the destination and the source.
Move = Callable[[torch.Tensor, torch.Tensor], object]


def matrix(name: str, rows: int, columns: int, strides: list[int], upload: bool = True) -> Case:
    """A float32 matrix that is dense on the GPU, and has these strides on the other side."""
    dense = [columns, 1]
    sides = (strides, 0, dense, 0) if upload else (dense, 0, strides, 0)
    return Case(name, 4, [rows, columns], *sides, 8 * rows * columns)


def memcpy(to: torch.Tensor, source: torch.Tensor) -> None:
    """The driver's own copy, which is also what PyTorch's `copy_` calls for dense tensors."""
    runtime = cupy.cuda.runtime
    if to.is_contiguous() and source.is_contiguous():
        runtime.memcpyAsync(to.data_ptr(), source.data_ptr(), to.nbytes, runtime.memcpyDefault, 0)
    else:
        sides = to.data_ptr(), 4 * to.stride(0), source.data_ptr(), 4 * source.stride(0)
        runtime.memcpy2DAsync(*sides, 4 * SIDE, SIDE, runtime.memcpyDefault, 0)


def by_peer(move: Move, host: torch.Tensor, device: torch.Tensor, upload: bool) -> None:
    """The bytes cross the bus in the host's order, and any transposing is done on the GPU."""
    if host.stride(1) == 1:
        move(*((device, host) if upload else (host, device)))
    elif upload:
        arrived = torch.empty_like(device)
        move(arrived, host.T)
        device.copy_(arrived.T)
    else:
        move(host.T, device.T.contiguous())


def measure_layout(
    buffer: torch.Tensor, layout: str, upload: bool, stages: dict[int, staging.Staging]
) -> None:
    pinned, strides = buffer.is_pinned(), LAYOUTS[layout]
    host = buffer.as_strided((SIDE, SIDE), strides)
    expected = gpu.random_bytes(host.nbytes).view(torch.int32).view(SIDE, SIDE)
    device, checker = expected.clone(), stages[max(stages)]
    by_peer(checker.download, host, expected, False)

    def is_right(run: race.Route) -> bool:
        (device if upload else host).zero_()
        run()
        torch.cuda.synchronize()
        if not upload:
            by_peer(checker.upload, host, device, True)
        right = bool(torch.equal(device, expected))
        device.copy_(expected)
        return right

    moves: dict[str, Move] = {"cudaMemcpy": memcpy}
    if not pinned:
        for size, stage in stages.items():
            moves[f"PyTorch, pinned chunks of {size} MiB"] = (
                stage.upload if upload else stage.download
            )
    kind = native.PINNED if pinned else native.CPU
    sides = [(device.data_ptr(), native.CUDA), (host.data_ptr(), kind)]
    dst, src = sides if upload else sides[::-1]
    routes: race.Routes = {
        "colxchg": native.copier(matrix(layout, SIDE, SIDE, strides, upload), *dst, *src),
        **{name: partial(by_peer, move, host, device, upload) for name, move in moves.items()},
    }
    race.show(
        f"{'Pinned' if pinned else 'Pageable'}, {'up' if upload else 'down'}, {layout}",
        race.wall_seconds(gpu.waiting(race.checked(routes, is_right))),
        lambda taken: f" {device.nbytes / taken / 1e9:5.1f} GB/s",
    )


def measure_bus() -> None:
    stages = {size: staging.Staging(size) for size in staging.CHUNK_MIB}
    for pinned in False, True:
        buffer = torch.zeros(2 * SIDE * SIDE, dtype=torch.int32, pin_memory=pinned)
        for upload in True, False:
            for layout in LAYOUTS:
                measure_layout(buffer, layout, upload, stages)
    print(f"Staging memory: {native.counter(native.HELD_BYTES) >> 20} MiB")


def measure_medium_sizes() -> None:
    plain, results = gpu.plain_rate(), {}
    peers = device_copy.installed(["cuTENSOR", "PyTorch", "CuPy"])
    for megabytes in 1, 2, 4, 8, 16, 32:
        rows = 256 * megabytes
        layouts = {"contiguous": [1024, 1], "transposed": [1, rows], "sliced": [2048, 1]}
        for name, strides in layouts.items():
            case = matrix(f"{megabytes} MB/{name}", rows, 1024, strides)
            results[case.name] = device_copy.measure(case, peers, plain, 101)
            report.print_case(case.name, results[case.name])
    report.print_losses(results, 0.0)


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    measure_bus()
    measure_medium_sizes()
