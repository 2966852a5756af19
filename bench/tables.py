"""Moves of wide tables to a GPU, and prefetching streams."""

from __future__ import annotations

import ctypes as c
import time
from collections.abc import Callable, Iterator
from statistics import median

import native
import numpy as np
import pyarrow as pa
import torch

TABLE_BYTES, COLUMNS, SLICE_ROWS = 10**9, 1000, 1000
BATCH_BYTES, BATCHES, DEPTH = 64 << 20, 20, 2


def mixed_column(number: int, rows: int, draw: np.random.Generator) -> pa.Array:
    """Integers, floats, bools, timestamps, strings, lists and dictionaries; some with nulls."""
    values = draw.integers(0, 100, rows, dtype=np.int32)
    nulls = values < 5 if number % 3 == 0 else None
    offsets = pa.array(np.concatenate([[0], np.cumsum(values % 9)]).astype(np.int32))
    text = draw.integers(97, 123, offsets[-1].as_py(), dtype=np.uint8)
    kinds: list[Callable[[], pa.Array]] = [
        lambda: pa.array(values, mask=nulls),
        lambda: pa.array(values.astype(np.float64), mask=nulls),
        lambda: pa.array(values.astype(np.float32), mask=nulls),
        lambda: pa.array(values % 2 == 0, mask=nulls),
        lambda: pa.array(values.astype("datetime64[us]"), mask=nulls),
        lambda: pa.StringArray.from_buffers(rows, offsets.buffers()[1], pa.py_buffer(text)),
        lambda: pa.ListArray.from_arrays(offsets, pa.array(text)),
        lambda: pa.DictionaryArray.from_arrays(values, [str(i) for i in range(100)]),
    ]
    return kinds[number % len(kinds)]()


def mixed_table(size: int, columns: int) -> pa.RecordBatch:
    draw = np.random.default_rng(0)
    sample = sum(mixed_column(number, 8000, draw).nbytes for number in range(24)) / 24 / 8000
    rows = int(size / columns / sample)
    return pa.record_batch({str(n): mixed_column(n, rows, draw) for n in range(columns)})


def upload_seconds(column: c.c_void_p, repeats: int) -> float:
    """The median time of a move, until its data has arrived."""
    times = []
    for _ in range(repeats + 4):
        start = time.perf_counter()
        moved = native.make("column_move", column, native.options(native.CUDA))
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        native.library.colxchg_column_release(moved)
    return median(times[4:])


def moved_bytes(column: c.c_void_p) -> int:
    native.call("trim")
    before = native.counter(native.LIVE_BYTES)
    moved = native.make("column_move", column, native.options(native.CUDA))
    native.call("trim")
    size = native.counter(native.LIVE_BYTES) - before
    native.library.colxchg_column_release(moved)
    return size


def import_array(data: pa.Array | pa.RecordBatch) -> c.c_void_p:
    schema, array = c.create_string_buffer(72), c.create_string_buffer(80)
    data._export_to_c(c.addressof(array), c.addressof(schema))
    return native.make("from_arrow", schema, array, None)


def measure_uploads() -> None:
    table = mixed_table(TABLE_BYTES, COLUMNS)
    flat = pa.array(np.random.default_rng(1).integers(0, 2**62, table.nbytes // 8))
    column = import_array(table)
    start, rows = c.c_int64(table.num_rows // 2 + 1), c.c_int64(SLICE_ROWS)
    one, wide = upload_seconds(import_array(flat), 9), upload_seconds(column, 9)
    sliced = native.make("column_slice", column, start, rows)
    part = upload_seconds(sliced, 51)
    fixed = upload_seconds(native.make("column_slice", column, start, c.c_int64(1)), 51)
    print(f"One flat buffer of {flat.nbytes / 1e9:.2f} GB: {flat.nbytes / one / 1e9:.1f} GB/s")
    print(
        f"{COLUMNS} columns of {table.num_rows} rows: {wide * 1e3:.1f} ms, {one / wide:.2f} of that"
    )
    print(f"{SLICE_ROWS} of its rows: {part * 1e3:.3f} ms, {part / wide:.2%} of the table's time")
    print(f"  and {moved_bytes(sliced) / moved_bytes(column):.2%} of its bytes")
    print(f"One of its rows: {fixed * 1e3:.3f} ms")


def consume(
    batch: pa.RecordBatch, count: int, depth: int, cycles: int, waits: bool = True
) -> tuple[float, int]:
    """The time to move `count` batches and compute on each, and the most CUDA memory held."""

    def batches() -> Iterator[pa.RecordBatch]:
        for _ in range(count):
            yield batch

    source = c.create_string_buffer(40)
    pa.RecordBatchReader.from_batches(batch.schema, batches())._export_to_c(c.addressof(source))
    on_gpu, held = native.options(native.CUDA), 0
    start = time.perf_counter()
    stream = native.make("stream_from_arrow", source)
    if depth:
        stream = native.make("stream_prefetch", stream, depth, on_gpu)
    while column := native.make("stream_next", stream, on_gpu):
        native.call("column_wait", column, None)
        torch.cuda._sleep(cycles)
        if waits:
            torch.cuda.current_stream().synchronize()
        held = max(held, native.counter(native.HELD_BYTES))
        native.library.colxchg_column_release(column)
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    native.library.colxchg_stream_release(stream)
    return elapsed, held


def measure_streams() -> None:
    batch = mixed_table(BATCH_BYTES, 16)

    def seconds(depth: int, cycles: int) -> float:
        return median(consume(batch, BATCHES, depth, cycles)[0] for _ in range(7))

    transfer = seconds(0, 0) / BATCHES
    start = time.perf_counter()
    torch.cuda._sleep(10**8)
    torch.cuda.synchronize()
    cycles = int(10**8 * transfer / (time.perf_counter() - start))
    serial, ahead = seconds(0, cycles), seconds(DEPTH, cycles)
    print(f"{BATCHES} batches of {batch.nbytes >> 20} MiB")
    print(f"  each takes {transfer * 1e3:.2f} ms to move, and as long to use")
    print(f"  serial {serial * 1e3:.1f} ms, prefetched {ahead * 1e3:.1f} ms: {ahead / serial:.2f}")
    for waits, consumer in (True, "waits for each batch"), (False, "only queues slow work"):
        for count in BATCHES, 10 * BATCHES:
            native.call("trim")
            _, held = consume(batch, count, DEPTH, cycles * (1 if waits else 3), waits)
            print(f"  {count} batches, a consumer that {consumer}: at most {held >> 20} MiB held")


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    measure_uploads()
    measure_streams()
