"""Tables to matrices, beside the best routes found through each peer.

Each peer starts from its own container, made beforehand. Where it can, it writes into memory that
it has used before, as colxchg does.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import colxchg
import gpu
import numpy as np
import pandas as pd
import pyarrow as pa
import race
import staging
import torch
import torch_copy
from race import Route, Routes

KINDS = ("float64", "float32", "int64", "int32", "float64", "int16", "uint8", "bool")
# Rows of a block that stays in a core's cache, and of one that spends less time in Python.
BLOCK_ROWS = (16384, 65536)


def mixed(rows: int, count: int) -> dict[str, Any]:
    values = np.random.default_rng(0).integers(0, 100, rows + count, dtype=np.uint8)
    return {str(i): values[i : i + rows].astype(KINDS[i % len(KINDS)]) for i in range(count)}


def on_host(title: str, routes: Routes, expected: Any, tolerance: float = 0) -> None:
    def is_right(run: Route) -> bool:
        found = np.asarray(run())
        same_kind = (found.dtype, found.shape) == (expected.dtype, expected.shape)
        right = np.array_equal(found, expected) or np.allclose(found, expected, tolerance, 0)
        return same_kind and right

    race.show(title, race.wall_seconds(race.checked(routes, is_right)))


def by_blocks(fill: Callable[[Any, slice], object], shape: tuple[int, int], rows: int) -> Route:
    """Fills a matrix by blocks of rows on a pool of threads, for peers that have none."""
    out, pool = np.empty(shape, np.float32), ThreadPoolExecutor(colxchg.thread_count())
    blocks = [slice(start, start + rows) for start in range(0, len(out), rows)]

    def run() -> Any:
        list(pool.map(lambda block: fill(out[block], block), blocks))
        return out

    return run


def numpy_routes(columns: list[Any]) -> Routes:
    shape = len(columns[0]), len(columns)
    out, flipped = np.empty(shape, np.float32), np.empty(shape[::-1], np.float32)

    def transposed() -> Any:
        out[:] = np.stack(columns, out=flipped).T
        return out

    def fill(to: Any, block: slice) -> None:
        to[:] = np.stack([column[block] for column in columns], dtype=np.float32).T

    return {
        "NumPy, stack": lambda: np.stack(columns, 1, out=out),
        "NumPy, stack and transpose": transposed,
    } | {f"NumPy, threads on blocks of {n}": by_blocks(fill, shape, n) for n in BLOCK_ROWS}


def pyarrow_routes(batch: Any) -> Routes:
    """`to_tensor` refuses bools, and makes float64 of this mixture, so some cast is needed."""
    floats = pa.schema([(field.name, pa.float32()) for field in batch.schema])
    numbers = pa.schema([f.with_type(pa.uint8()) if f.type == "bool" else f for f in batch.schema])

    def cast(part: Any, row_major: bool = True) -> Any:
        return part.cast(floats, safe=False).to_tensor(row_major=row_major).to_numpy()

    def fill(to: Any, block: slice) -> None:
        to[:] = cast(batch[block], False)

    return {
        "PyArrow, cast and to_tensor": lambda: cast(batch),
        "PyArrow, column-major and transpose": lambda: np.ascontiguousarray(cast(batch, False)),
        "PyArrow, casting only bools": lambda: (
            batch.cast(numbers).to_tensor().to_numpy().astype(np.float32)
        ),
    } | {f"PyArrow, threads on blocks of {n}": by_blocks(fill, batch.shape, n) for n in BLOCK_ROWS}


def polars_routes(batch: Any) -> Routes:
    if not importlib.util.find_spec("polars"):
        print("Left out Polars: it is not installed")
        return {}
    pl = importlib.import_module("polars")
    frame = pl.from_arrow(batch)
    rows = frame.lazy().select(pl.concat_arr(pl.all().cast(pl.Float32)))
    return {
        "Polars, cast and to_numpy": lambda: frame.cast(pl.Float32).to_numpy(order="c"),
        "Polars, concat_arr": lambda: rows.collect(engine="in-memory").to_series().to_numpy(),
        "Polars, streamed concat_arr": lambda: (
            rows.collect(engine="streaming").to_series().to_numpy()
        ),
    }


def stack_into(out: Any, columns: list[Any], axis: int) -> Any:
    return out.copy_(torch.stack([column.float() for column in columns], axis))


def stack(columns: list[Any], axis: int) -> Any:
    return torch.stack([column.float() for column in columns], axis)


def stack_and_transpose(columns: list[Any]) -> Any:
    return stack(columns, 0).T.contiguous()


def assign(rows: Any, columns: list[Any]) -> Any:
    for row, column in zip(rows, columns, strict=True):
        row.copy_(column)
    return rows


def pytorch_routes(columns: list[Any]) -> Routes:
    out = torch.empty(len(columns[0]), len(columns), device=columns[0].device)
    flipped = out.new_empty(out.shape[::-1])
    compiled = partial(torch.compile, dynamic=False)
    one_kernel = partial(compiled, options={"force_pointwise_cat": True})
    routes: Routes = {
        "PyTorch, column by column": lambda: assign(out.T, columns).T,
        "PyTorch, stack": lambda: stack(columns, 1),
        "PyTorch, stack and transpose": lambda: stack_and_transpose(columns),
        # With two axes, the host's transposing copy would run on one thread.
        "PyTorch, column-major and transpose": lambda: out[None].copy_(
            assign(flipped, columns).T[None]
        )[0],
    }
    if out.is_cuda:
        return routes | {
            "torch.compile, stack": partial(compiled(stack), columns, 1),
            "torch.compile, stack as one kernel": partial(one_kernel(stack), columns, 1),
            "torch.compile, stack and transpose": partial(compiled(stack_and_transpose), columns),
        }
    if not race.compiles_on_host():
        return routes
    # A new tensor on the host would cost a page fault for each page.
    copy = compiled(torch_copy.copy)
    return routes | {
        "torch.compile, column-major and transpose": lambda: copy(
            out, assign(flipped, columns).T, []
        ),
        "torch.compile, stack": partial(compiled(stack_into), out, columns, 1),
        "torch.compile, stack as one kernel": partial(one_kernel(stack_into), out, columns, 1),
    }


def host_table() -> None:
    arrays = mixed(1_000_000, 16)
    batch, frame, columns = pa.record_batch(arrays), pd.DataFrame(arrays), list(arrays.values())
    routes: Routes = {
        "colxchg": lambda: np.from_dlpack(colxchg.to_matrix(batch)),
        "pandas, to_numpy and transpose": lambda: np.ascontiguousarray(frame.to_numpy(np.float32)),
        **numpy_routes(columns),
        **pyarrow_routes(batch),
        **polars_routes(batch),
        **pytorch_routes([torch.from_numpy(column) for column in columns]),
    }
    on_host("1M x 16 to row-major float32", routes, np.stack(columns, 1).astype(np.float32))


def host_frames() -> None:
    values = np.random.default_rng(0).random((256, 500))
    names = [str(i) for i in range(values.shape[1])]
    columns = {name: column.copy() for name, column in zip(names, values.T, strict=True)}
    frames = {
        "one block": pd.DataFrame(columns),
        "500 blocks": pd.DataFrame(columns, copy=False),
    }
    for title, frame in frames.items():
        routes: Routes = {
            "colxchg": partial(lambda f: np.from_dlpack(colxchg.to_matrix(f)), frame),
            "pandas, to_numpy (column-major)": partial(frame.to_numpy, np.float32),
            "pandas, to_numpy and transpose": partial(
                lambda f: np.ascontiguousarray(f.to_numpy(np.float32)), frame
            ),
        }
        on_host(f"A 256 x 500 frame of {title} to float32", routes, values.astype(np.float32))


def decimals(kind: Any, rows: int, seed: int) -> tuple[Any, Any]:
    """A column of either sign that uses most of its precision, and its values as float64."""
    draw = np.random.default_rng(seed)
    if kind.precision <= 18:
        low = draw.integers(1 - 10**kind.precision, 10**kind.precision, rows)
        high, unscaled = low >> 63, low.astype(np.float64)
    else:
        limit = 10**kind.precision >> 64
        low, high = draw.integers(-(2**63), 2**63, rows), draw.integers(-limit, limit, rows)
        unscaled = high * 2.0**64 + low.view(np.uint64)
    data = pa.py_buffer(np.stack([low, high], 1))
    return pa.Array.from_buffers(kind, rows, [None, data]), unscaled / 10.0**kind.scale


def host_decimal(kind: Any, dtype: str) -> None:
    columns, values = zip(*(decimals(kind, 1_000_000, seed) for seed in range(8)), strict=True)
    batch = pa.record_batch({str(i): column for i, column in enumerate(columns)})
    floats = pa.schema([(name, dtype) for name in batch.schema.names])
    pool = ThreadPoolExecutor(colxchg.thread_count())
    out: Any = np.empty(batch.shape, dtype)

    def fill(start: int) -> None:
        block = slice(start, start + BLOCK_ROWS[0])
        out[block] = batch[block].cast(floats).to_tensor(row_major=False).to_numpy()

    def threaded() -> Any:
        list(pool.map(fill, range(0, len(out), BLOCK_ROWS[0])))
        return out

    routes: Routes = {
        "colxchg": lambda: np.from_dlpack(colxchg.to_matrix(batch, dtype)),
        "PyArrow, cast and to_tensor": lambda: batch.cast(floats).to_tensor().to_numpy(),
        "PyArrow, threads on blocks": threaded,
    }
    # The routes round at different steps.
    tolerance = 4 * float(np.finfo(dtype).eps)
    on_host(f"1M x 8 {kind} to {dtype}", routes, np.stack(values, 1).astype(dtype), tolerance)


def host_decimals() -> None:
    for kind in pa.decimal128(12, 2), pa.decimal128(38, 18):
        for dtype in "float32", "float64":
            host_decimal(kind, dtype)


def upload_routes(columns: list[Any]) -> Routes:
    out = torch.empty(len(columns[0]), len(columns), device="cuda")
    flipped = out.new_empty(out.shape[::-1])

    def staged(buffers: staging.Staging) -> Any:
        for row, column in zip(flipped, columns, strict=True):
            buffers.upload(row, column)
        return out.copy_(flipped.T)

    return {
        "PyTorch, upload, stack and transpose": lambda: stack_and_transpose(
            [column.cuda() for column in columns]
        ),
    } | {
        f"PyTorch, pinned chunks of {size} MiB": partial(staged, staging.Staging(size))
        for size in staging.CHUNK_MIB
    }


def gpu_table() -> None:
    arrays = mixed(4_000_000, 32)
    batch = pa.record_batch(arrays)
    table = colxchg.from_arrow(batch, device="cuda")
    tensors = [torch.from_numpy(array) for array in arrays.values()]
    resident = [tensor.cuda() for tensor in tensors]
    expected = stack(resident, 1)
    out, flipped = torch.empty_like(expected), expected.new_empty(expected.shape[::-1])
    moved = batch.nbytes + out.nbytes

    def is_right(run: Route) -> bool:
        return bool(torch.equal(torch.from_dlpack(run()), expected))

    routes: Routes = {
        "colxchg": lambda: colxchg.to_matrix(table),
        "colxchg, into out": lambda: colxchg.to_matrix(table, out=out),
        "colxchg, no range check": lambda: colxchg.to_matrix(table, allow="range"),
        **pytorch_routes(resident),
    }
    gpu.show("4M x 32 on the GPU, row-major", race.checked(routes, is_right), moved)

    compiled = torch.compile(stack, dynamic=False)
    routes = {
        "colxchg": lambda: colxchg.to_matrix(table, order="F"),
        "colxchg, no range check": lambda: colxchg.to_matrix(table, order="F", allow="range"),
        "PyTorch, column by column": lambda: assign(flipped, resident).T,
        "PyTorch, stack": lambda: stack(resident, 0).T,
        "torch.compile, stack": lambda: compiled(resident, 0).T,
    }
    gpu.show("4M x 32 on the GPU, column-major", race.checked(routes, is_right), moved)

    routes = {"colxchg": lambda: colxchg.to_matrix(batch, device="cuda"), **upload_routes(tensors)}
    times = race.wall_seconds(gpu.waiting(race.checked(routes, is_right)))
    race.show("4M x 32 from pageable memory", times)


PARTS = {"host": host_table, "frames": host_frames, "decimals": host_decimals, "gpu": gpu_table}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=list(PARTS), choices=list(PARTS))
    arguments = parser.parse_args()
    pa.set_cpu_count(colxchg.thread_count())
    torch.set_num_threads(colxchg.thread_count())
    print(f"{colxchg.thread_count()} threads")
    for name in arguments.only:
        if name != "gpu" or torch.cuda.is_available():
            PARTS[name]()
        else:
            print("The GPU's part was skipped: there is none.")


if __name__ == "__main__":
    main()
