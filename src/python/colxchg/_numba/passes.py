"""Runs a compiled row function over a column's chunks, in as many passes as its result needs."""

from __future__ import annotations

import functools
import math
from typing import Any

import numba
import numpy as np

from .. import _arguments, _native
from .._arguments import CudaStream
from .._column import Column
from .._peers import pools
from . import loops
from .arguments import Arguments
from .faults import FAULTS, IMPURE, ScratchFullError
from .functions import RowFunction
from .gpu import cleared_faults, cuda
from .scratch import BLOCK_THREADS, LOCAL_BYTES
from .types import typeof, with_twins_marked
from .writer import ResultNode

# Numba warns of a smaller grid, about which the caller can do nothing. Idle blocks cost little.
_FEWEST_BLOCKS = 128
# Scratch memory grows by this factor. A GPU runs fewer threads than would need more than so much.
_GROWTH, _GPU_SCRATCH, _HOST_SCRATCH = 8, 1 << 30, 1 << 16
# The host counts the items of one row in so many, unless the chunk is short.
_SAMPLE_STEP, _SHORT_CHUNK = 31, 4096


def _blocks_for(rows: int) -> int:
    return max(-(-rows // BLOCK_THREADS), _FEWEST_BLOCKS)


@functools.cache
def _legacy_stream(gpu: int) -> Any:
    """One object for each GPU, which is the current one, lets Numba reuse a launch's settings."""
    return cuda().legacy_default_stream()


@functools.lru_cache(maxsize=64)
def _number_type(dtype: Any) -> tuple[Any, tuple[int, int]] | None:
    """None for an Arrow type that is no plain number."""
    try:
        name = _arguments.parse_dtype(dtype)
    except ValueError:
        if not hasattr(dtype, "__arrow_c_schema__"):
            raise ValueError(
                f"dtype is {dtype!r}; pass a dtype, or an Arrow type such as "
                "pyarrow.list_(pyarrow.float32())"
            ) from None
        return None
    if name.endswith("float16") or name.startswith("float8"):
        raise ValueError(f"dtype is {name}; choose bool, an integer, float32 or float64")
    return numba.from_dtype(np.dtype(name)), _arguments.DTYPES[name][:2]


class _Mapping:
    """`handle` is the CUDA stream's, and `stream` the same with any allocator."""

    handle: int | None = None
    stream: CudaStream = None

    def __init__(
        self, function: RowFunction, chunks: list[Column], dtype: Any, args: Any, stream: CudaStream
    ) -> None:
        self.chunks, self.number = chunks, _number_type(dtype)
        self.arguments = arguments = Arguments(args, chunks[0].device, stream, self.handle)
        self.dtype, self.results = dtype, []
        if self.number is None:
            self.results = self.new_results()
            self.nodes = tuple(map(ResultNode._make, _native.results_nodes(self.results[0][0])))
            self.levels = 1 + max(node.level for node in self.nodes)
        result = self.nodes if self.number is None else self.number[0]
        rows, *kinds = with_twins_marked((typeof(chunks[0]), *arguments.kinds))
        self.loop = self.compile(
            loops.Job(function, rows, result, tuple(kinds), len(arguments.words))
        )

    def new_results(self) -> list[tuple[Any, int]]:
        schema = self.dtype.__arrow_c_schema__()
        return [_native.results_new(chunk, schema, self.stream) for chunk in self.chunks]

    def compile(self, job: loops.Job) -> loops.Loop:
        raise NotImplementedError

    def attempt(self) -> list[Column]:
        raise NotImplementedError

    def map(self) -> list[Column]:
        while True:
            given = self.loop.scratch_bytes or 0
            try:
                return self.attempt()
            except ScratchFullError:
                self.loop.scratch_bytes = _GROWTH * max(given, LOCAL_BYTES)
            except MemoryError:
                self.loop.scratch_bytes = self.loop.scratch_bytes and 0
                raise


class OnHost(_Mapping):
    """One thread writes the rows in turn. So one pass is enough, if a sample shows the room."""

    def compile(self, job: loops.Job) -> loops.Loop:
        return loops.host_loop(job)

    def attempt(self) -> list[Column]:
        self.words = 0, 0, *self.arguments.words
        if self.loop.scratch_bytes is not None:
            scratch = np.empty(max(self.loop.scratch_bytes, _HOST_SCRATCH) // 8, np.int64)
            self.words = scratch.ctypes.data, scratch.nbytes, *self.arguments.words
        if self.number is None:
            return [
                self.nested(chunk, *made)
                for chunk, made in zip(self.chunks, self.results, strict=True)
            ]
        results = []
        for chunk in self.chunks:
            result, values, validity = _native.lookup_allocate(chunk, self.number[1], None)
            rows = _native.lookup_table(chunk)
            self.loop.variant(rows[1])(*rows, 1, values, validity, self.words)
            results.append(result)
        return results

    def nested(self, chunk: Column, results: object, table: int) -> Column:
        rows = _native.lookup_table(chunk)

        def run(step: int) -> Any:
            counts = np.zeros(self.levels, np.int64)
            self.loop.variant(rows[1])(*rows, step, table, counts.ctypes.data, self.words)
            return counts

        def write(room: Any) -> Any:
            _native.results_allocate(results, room.tobytes(), None)
            return run(1)

        step = 1 if len(chunk) < _SHORT_CHUNK else _SAMPLE_STEP
        room = run(step) if self.levels > 1 else np.zeros(1, np.int64)
        if step > 1:
            room = np.array([step * (n + n // 16 + 8 * math.isqrt(n) + 8) for n in room.tolist()])
        counts = write(room) if room.max() < 2**31 else run(1)
        fits = room.max() < 2**31 and (counts <= room).all()
        is_roomy = room.sum() > 2 * counts.sum() + 2**16
        if (is_roomy or not fits) and (write(counts) != counts).any():
            raise FAULTS[IMPURE][0](FAULTS[IMPURE][1])
        return _native.results_finish(results, counts.tobytes(), None)


class OnGpu(_Mapping):
    """A nested result is counted, and then written. `made` keeps what the kernels write."""

    made: list[Any]

    def __init__(
        self,
        function: RowFunction,
        chunks: list[Column],
        dtype: Any,
        args: Any,
        stream: CudaStream,
        gpu: int,
    ) -> None:
        bare = pools.bare_stream(stream)
        self.handle = handle = 0 if bare is None else _arguments.parse_stream(bare)
        if handle < 0:
            raise ValueError(f"stream is {handle}; map_rows needs a stream to run on")
        self.stream = stream._replace(stream=handle) if isinstance(stream, pools.Pooled) else handle
        self.gpu = gpu
        self.queue = cuda().external_stream(handle) if handle else _legacy_stream(gpu)
        super().__init__(function, chunks, dtype, args, self.stream)

    def compile(self, job: loops.Job) -> loops.Loop:
        return loops.device_kernel(job, self.gpu)

    def attempt(self) -> list[Column]:
        self.tables = [_native.lookup_table(chunk, self.handle) for chunk in self.chunks]
        size, self.most_blocks, scratch = self.loop.scratch_bytes or 0, 2**31 - 1, None
        if size:
            wanted = _blocks_for(max(length for *_, length in self.tables))
            self.most_blocks = max(min(_GPU_SCRATCH // (size * BLOCK_THREADS), wanted), 1)
            scratch = _native.allocate_bytes(
                self.most_blocks * BLOCK_THREADS * size, f"cuda:{self.gpu}", self.stream
            )
        address = 0 if scratch is None else scratch.address or 0
        self.words = address, size, *self.arguments.words
        self.faults = cleared_faults()
        try:
            if self.number is None:
                self.nested()
            else:
                self.numbers(self.number[1])
        finally:
            # Numba's launch may keep this frame alive. The memory is released in stream order.
            del scratch
            self.faults.finish(self.queue)
        return [self.finished(self.made.pop(0)[0]) for _ in self.chunks]

    def finished(self, made: Any) -> Column:
        column: Column = made if self.number else _native.results_finish(made, None, self.stream)
        return column

    def launch(self, outputs: list[tuple[int, int]], is_counting: bool = False) -> None:
        for (table, bitmaps, length), output in zip(self.tables, outputs, strict=True):
            kernel = self.loop.variant(bitmaps, is_counting)
            if length:
                run = kernel[min(_blocks_for(length), self.most_blocks), BLOCK_THREADS, self.queue]
                run((table, bitmaps, length, self.faults.address, *output, *self.words))

    def numbers(self, dtype: tuple[int, int]) -> None:
        self.made = [_native.lookup_allocate(each, dtype, self.stream) for each in self.chunks]
        self.launch([(values, validity) for _, values, validity in self.made])

    def nested(self) -> None:
        # Counts are added up only once, so each attempt has its own.
        self.made, self.results = self.results or self.new_results(), []
        tables = [(table, 0) for _, table in self.made]
        if self.levels > 1:
            self.launch(tables, is_counting=True)
        for results, _ in self.made:
            _native.results_allocate(results, None, self.stream)
        self.launch(tables)
