"""The Stream class."""

from __future__ import annotations

import atexit
import contextlib
import sys
import time
import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Self

from . import _arguments, _native, _runtime
from ._arguments import CudaStream, Device
from ._column import Column
from ._peers import consumers, guessing, modules, pools, registration, tables
from ._peers.consumers import Consumer
from ._peers.pools import Allocator

# How long exit waits for prefetching threads that were still in their producers at Ctrl-C. One that
# returns while Python finalises may crash it, but one that is stuck must not block the exit.
_EXIT_SECONDS = 2.0

_prefetching: weakref.WeakSet[Any] = weakref.WeakSet()


def close_at_exit(owner: object) -> None:
    """Its `_reader` has threads."""
    _prefetching.add(owner)


def open_source(source: object) -> object:
    """What a native Reader takes."""
    if peer := tables.find(source):
        source = (peer.batches or peer.read)(source)
        if tables.find(source):
            return _native.from_arrow(source)
    return tables.export_batches(source) if tables.may_be_batches(source) else source  # type: ignore[arg-type]


class Stream:
    """Batches of one Arrow type, read lazily, once and in order, by one thread at a time.

    Iterate it for Columns, or pass it to any consumer of Arrow streams. A `with` block closes it.

    source: a Column, a stream capsule or an object that offers one, a Polars LazyFrame, a
        pyarrow.dataset, a Hugging Face Dataset, or any iterable of record batches.
    device, copy: each batch is moved as by `Column.to`.
    prefetch: a thread reads and moves up to this many batches ahead, on a CUDA stream of its own.
    stream: without a prefetch, the CUDA stream on which iteration and `collect` move batches.
    allocator: the pool that supplies GPU memory. A prefetching thread, and a consumer of the
        exported stream, take it on the stream that is that library's current one now.
    count_nulls, cudf: as in `Column.with_options`, for the batches that a consumer reads.
    consumer: likewise. If it is None and the source is a Column, that column's is used.
    """

    __module__ = "colxchg"

    def __init__(
        self,
        source: object,
        /,
        *,
        device: Device | None = None,
        prefetch: int = 0,
        copy: bool | None = None,
        stream: CudaStream = None,
        allocator: Allocator = None,
        count_nulls: bool = False,
        cudf: bool = False,
        consumer: Consumer | None = None,
    ) -> None:
        if prefetch < 0:
            raise ValueError(f"prefetch is {prefetch}; pass a number of batches, or 0 for none")
        if device is not None:
            _arguments.parse_device(device)
        self._device = device
        self._copy = copy
        self._stream = pools.with_pool(stream, allocator)
        self._pool = pools.for_other_threads(allocator)
        if consumer is None and isinstance(source, Column):
            consumer = source._consumer
        self._consumer = consumers.parse(consumer)
        self._flags = _arguments.pack_flags(
            count_nulls=count_nulls, cudf=cudf, cudf_types=consumer == "cudf"
        )
        self._reader = _native.Reader(open_source(source))
        if prefetch:
            self._reader.prefetch(prefetch, self._device, copy, self._pool)
            self._copy = _arguments.inner_policy(copy)
            close_at_exit(self)

    def __iter__(self) -> Self:
        """The batches that are not yet read, as Columns."""
        return self

    def _read(self, whole: bool) -> Any:
        # Python runs signal handlers after a plain call, where Ctrl-C would drop the batch. It runs
        # none after unpacking a map().
        read: Callable[..., Column | None] = self._reader.read
        (batch,) = map(read, [whole], [self._device], [self._copy], [self._stream])
        return batch

    def __next__(self) -> Column:
        batch: Column | None = self._read(False)
        if batch is None:
            raise StopIteration
        return batch

    def collect(self) -> Column:
        """All the remaining batches, as the chunks of one column."""
        whole: Column = self._read(True)
        return whole

    def close(self) -> None:
        """Releases the source. Batches that were read stay valid."""
        self._reader.close(False)

    def _finish(self, device: Device | None, copy: bool | None, stream: CudaStream) -> Column:
        """Serves `from_arrow`. After a failure the stream stays open, with all its batches."""
        device = self._device if device is None else device
        if self._pool and not isinstance(stream, pools.Pooled):
            stream = self._pool._replace(stream=stream)
        whole = self._reader.read(True, device, self._copy if copy is None else copy, stream)
        self._reader.close(False)
        return whole

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._reader.close(KeyboardInterrupt in exception[:1])

    def __arrow_c_schema__(self) -> object:
        """The type of the batches, in a capsule."""
        registration.register_types()
        if self._consumer != "cudf":
            return self._reader.schema()
        pyarrow = modules.require("pyarrow", "cuDF's types of a stream are found")
        field = pyarrow.field(SimpleNamespace(__arrow_c_schema__=self._reader.schema))
        empty = self._reader.schema(), pyarrow.nulls(0, field.type).__arrow_c_array__()[1]
        return _native.from_arrow(empty).with_options(consumer="cudf").__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = guessing.NotPassed) -> object:
        """Hands the remaining batches to a consumer, on the host."""
        _arguments.check_request(requested_schema, self._reader.schema)
        return self._reader.export(False, None, self._copy, self._prepare_export(requested_schema))

    def __arrow_c_device_stream__(
        self, requested_schema: object = None, **kwargs: object
    ) -> object:
        """Hands the remaining batches to a consumer, on the stream's device."""
        _arguments.refuse_keywords(kwargs)
        _arguments.check_request(requested_schema, self._reader.schema)
        return self._reader.export(
            True, self._device, self._copy, self._prepare_export(), self._pool
        )

    def _prepare_export(self, requested_schema: object = None) -> int:
        return consumers.prepare_export(
            self._consumer, self._flags, self._reader.schema, None, requested_schema
        )


@atexit.register
def _stop_threads() -> None:
    """A prefetching thread may be running Python code, so it is joined while it still can."""
    was_interrupted = getattr(sys, "last_type", None) is KeyboardInterrupt
    for stream in list(_prefetching):
        # One that a daemon thread is still reading cannot be closed.
        with contextlib.suppress(RuntimeError):
            if stream._reader is not None:
                stream._reader.close(was_interrupted)
    _native.stop_exported_threads(was_interrupted)
    end = time.monotonic() + _EXIT_SECONDS
    while _native.counter(_runtime.ENDING_STREAMS) and time.monotonic() < end:
        time.sleep(0.005)
