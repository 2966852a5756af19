"""Tables to matrices and lists to padded rows, beside the routes that people write by hand."""

from __future__ import annotations

import importlib.util
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import colxchg
import numpy as np
import pyarrow as pa

KINDS = ("float64", "float32", "int64", "int32", "float64", "int16", "uint8", "bool")
RAGGED_ROWS, HOST_WIDTH, GPU_BYTES = 4096, 512, 256 << 20


def race(
    title: str, routes: dict[str, Callable[[], object]], repeats: int = 15
) -> dict[str, float]:
    """The median seconds of each route. They take turns, so that noise falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in routes}
    for _ in range(repeats + 2):
        for name, run in routes.items():
            start = time.perf_counter()
            result = run()
            times[name].append(time.perf_counter() - start)
            del result
    medians = {name: median(values[2:]) for name, values in times.items()}
    print(title)
    for name, seconds in medians.items():
        print(
            f"  {name:24} {seconds * 1e3:9.3f} ms {seconds / medians['colxchg']:6.2f}x", flush=True
        )
    return medians


def mixed(rows: int, count: int) -> dict[str, Any]:
    values = np.random.default_rng(0).integers(0, 100, rows + count, dtype=np.uint8)
    return {str(i): values[i : i + rows].astype(KINDS[i % len(KINDS)]) for i in range(count)}


def ragged(rows: int, width: int) -> Any:
    lengths = np.random.default_rng(0).integers(0, width + 1, rows)
    lengths[0] = width
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, np.arange(offsets[-1], dtype=np.int32))


def host_matrix() -> None:
    batch = pa.record_batch(mixed(1_000_000, 16))
    floats = pa.schema([(name, pa.float32()) for name in batch.schema.names])
    pa.set_cpu_count(colxchg.thread_count())
    routes: dict[str, Callable[[], object]] = {
        "colxchg": lambda: np.from_dlpack(colxchg.to_matrix(batch)),
        "PyArrow": lambda: batch.cast(floats).to_tensor().to_numpy(),
    }
    if importlib.util.find_spec("polars"):
        pl = importlib.import_module("polars")
        frame = pl.from_arrow(batch)
        routes["Polars"] = lambda: frame.cast(pl.Float32).to_numpy(order="c")
    expected = np.stack([np.asarray(column, np.float32) for column in batch.columns], 1)
    for run in routes.values():
        np.testing.assert_array_equal(run(), expected)
    race(f"1M x 16 to row-major float32, {colxchg.thread_count()} threads", routes)


def host_padded() -> None:
    lists = ragged(RAGGED_ROWS, HOST_WIDTH)
    offsets, items = lists.offsets.to_numpy(), lists.values.to_numpy()

    def with_numpy(by_rows: bool) -> tuple[Any, Any]:
        lengths = np.diff(offsets)
        mask = np.arange(lengths.max(), dtype=np.int32) < lengths[:, None]
        values = np.zeros(mask.shape, items.dtype)
        if by_rows:
            ends = offsets.tolist()
            for row, start, end in zip(values, ends, ends[1:], strict=False):
                row[: end - start] = items[start:end]
        else:
            values[mask] = items
        return values, mask

    for ours, theirs in zip(colxchg.to_padded(lists), with_numpy(False), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    routes: dict[str, Callable[[], object]] = {
        "colxchg": lambda: colxchg.to_padded(lists),
        "NumPy, by mask": lambda: with_numpy(False),
        "NumPy, by rows": lambda: with_numpy(True),
    }
    race(f"{RAGGED_ROWS} ragged rows of up to {HOST_WIDTH} int32", routes, 101)


def on_gpu() -> None:
    gpu, torch = importlib.import_module("gpu"), importlib.import_module("torch")
    plain = gpu.plain_rate()
    print(f"{torch.cuda.get_device_name()}: the plain copy moves {plain / 1e9:.0f} GB/s")

    def rate(name: str, moved: int, run: Callable[[], object]) -> None:
        seconds = gpu.seconds(run, 41)
        print(
            f"  {name:32} {seconds * 1e3:7.3f} ms {moved / seconds / plain:5.2f} of the plain copy"
        )

    arrays = mixed(4_000_000, 32)
    batch = pa.record_batch(arrays)
    table = colxchg.from_arrow(batch, device="cuda")
    tensors = [torch.from_numpy(array) for array in arrays.values()]
    resident = [tensor.cuda() for tensor in tensors]
    out = torch.empty(len(table), len(arrays), device="cuda")

    def with_torch(columns: list[Any]) -> None:
        for index, column in enumerate(columns):
            out[:, index] = column.cuda()

    with_torch(resident)
    for source in (table, batch):
        if not torch.equal(torch.from_dlpack(colxchg.to_matrix(source, device="cuda")), out):
            raise SystemExit("the matrix is wrong")
    print("4M x 32 on the GPU")
    moved = batch.nbytes + out.nbytes
    rate("colxchg", moved, lambda: colxchg.to_matrix(table))
    rate("colxchg, into out", moved, lambda: colxchg.to_matrix(table, out=out))
    rate("colxchg, no range check", moved, lambda: colxchg.to_matrix(table, allow="range"))
    rate("colxchg, column-major", moved, lambda: colxchg.to_matrix(table, order="F"))
    rate("PyTorch", moved, lambda: with_torch(resident))

    def upload_with_torch() -> None:
        with_torch(tensors)
        torch.cuda.synchronize()

    routes: dict[str, Callable[[], object]] = {
        "colxchg": lambda: colxchg.to_matrix(batch, device="cuda").wait(),
        "PyTorch": upload_with_torch,
    }
    race("4M x 32 from pageable memory", routes, 7)

    def padded(width: int) -> None:
        lists = ragged(GPU_BYTES // 4 // width, width)
        column, moved = colxchg.from_arrow(lists, device="cuda"), lists.nbytes + GPU_BYTES // 4 * 5
        print(f"{len(lists)} ragged rows to 256 MiB of int32 and a mask")
        rate("colxchg, width given", moved, lambda: colxchg.to_padded(column, width=width))
        rate("colxchg, width measured", moved, lambda: colxchg.to_padded(column))

    padded(GPU_BYTES // 4 // RAGGED_ROWS)
    padded(HOST_WIDTH)


if __name__ == "__main__":
    host_matrix()
    host_padded()
    if "--gpu" in sys.argv:
        on_gpu()
