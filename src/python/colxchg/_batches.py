"""The Batches class."""

from __future__ import annotations

import array
import functools
import operator
import re
import struct
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Self

from . import _batch_sources, _native, _stream
from ._arguments import CudaStream, Device
from ._encoder import Encoder
from ._peers import formats, pools
from ._peers.formats import Format
from ._peers.pools import Allocator

_DEFAULT_MEMORY = _native.COLXCHG_BATCH_DEFAULT_MIB << 20
# As in colxchg_batch_state.
_STATE = struct.Struct("11qQ")
_FIELDS = (
    *("version", "epoch", "batch", "window_rows", "rows", "block_digest"),
    *("batch_size", "shuffle", "drop_last", "world_size", "memory", "seed"),
)
_RESIDENT = -1

State = dict[str, int]


def _pack(state: Mapping[str, Any]) -> bytes:
    try:
        return _STATE.pack(*(state[name] for name in _FIELDS))
    except (KeyError, TypeError, struct.error) as error:
        raise ValueError(f"this is no state of Batches ({error!r}); pass a state_dict()") from None


def _integer(name: str, value: Any, least: int, bits: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {value!r}; pass an integer")
    if not least <= value < 2**bits:
        raise ValueError(f"{name} is {value}; it must be at least {least}, and under 2^{bits}")
    return operator.index(value)


class _Epoch:
    """It takes its number at its first batch, since some loops call `iter` only as a test."""

    def __init__(self, batches: Batches) -> None:
        self._batches, self._convert = batches, batches._convert
        self._reader: Any = None
        self._held: Any = None
        self._is_over, self._is_idle = False, True

    def __iter__(self) -> Self:
        return self

    def _open(self) -> None:
        batches, encoder = self._batches, self._batches._encoder
        state = dict(batches._upcoming)
        outputs = (None, ()) if encoder is None else (encoder._handle, encoder._keys)
        reader = _native.Epoch(batches._handle, _pack(state), *outputs)
        following = batches._state_of(state["epoch"] + 1)
        # Ctrl-C cannot come between these.
        self._reader, self._state = reader, state
        self._may_be_over = state["batch"] > 0 and not batches._is_pinned
        batches._upcoming, batches._position, batches._is_pinned = following, state, False
        _stream.close_at_exit(self)

    def _read(self) -> None:
        try:
            # Python runs signal handlers after a call, where Ctrl-C would drop the batch. It runs
            # none after an iterator's step.
            for batch in self._reader:
                self._held = batch
                break
        except (RuntimeError, BufferError, ValueError, KeyError) as error:
            blocks = self._batches._source.blocks
            if found := re.match(r"block (\d+)(: .*)", str((*error.args, "")[0]), re.DOTALL):
                error.args = (blocks[int(found[1])].name + found[2],)
            raise

    def _hold_next(self) -> None:
        """Apart from `__next__`, since in Python 3.14 Ctrl-C at a loop's end skips a `finally`."""
        while self._held is None:
            if self._is_over:
                raise StopIteration
            if self._reader is None:
                self._open()
            self._read()
            if self._held is None:
                self._finish()

    def __next__(self) -> Any:
        # The attribute is a lock that takes no call, after which Ctrl-C could drop the batch.
        try:
            del self._is_idle
        except AttributeError:
            raise RuntimeError(
                "the epoch is being read; use it from one thread at a time"
            ) from None
        try:
            self._hold_next()
            batch, state = self._convert(self._held) if self._convert else self._held, self._state
            if not state["window_rows"]:
                state["window_rows"] = self._reader.window_rows()
            state["batch"] += 1
            self._held, self._may_be_over = None, False
            return batch
        finally:
            self._is_idle = True

    def _finish(self) -> None:
        """After a state that was saved at an epoch's last batch, the next epoch follows."""
        reader = self._reader
        if self._batches._position is self._state:
            self._batches._position = self._batches._upcoming
        self._reader, self._is_over = None, not self._may_be_over
        reader.close(False)

    def close(self) -> None:
        """Stops its threads now, as dropping it would."""
        self._is_over, self._held = True, None
        if self._reader is not None:
            self._reader.close(False)


class Batches:
    """Batches of a source's rows, made ahead on other threads. Each `iter()` is the next epoch.

    source: a table on any device; Parquet or Arrow files, as a path, a folder, a list or a
        pyarrow.dataset; a Hugging Face Dataset; or a function that opens a stream of tables, as
        for DuckDB. That is called for each epoch, on another thread. So is a lazy query.
    encoder: a batch is a dict of its outputs, or with None, a table.
    batch_size: the rows of a batch, on each rank. `len` gives the number of batches in an epoch.
    shuffle, seed: each epoch has an order of its own, which follows from the seed and its number.
    drop_last: every batch is full. Otherwise every row comes exactly once in an epoch.
    rank, world_size: ranks get disjoint rows and the same number of batches, none empty.
    device: by default, where the rows are.
    memory: the bytes to hold on the device, 2 GiB by default. A source that fits is moved once and
        shuffled as a whole. A larger one is read in shuffled blocks, and shuffled in windows.
    format: the tensors' library: "torch", "numpy", "jax" or "cupy". With None they are Columns.
    length: the rows of a function's stream, which `len` and several ranks need.
    stream: the CUDA stream on which a table is read now. A batch is ready on every stream.
    """

    __module__ = "colxchg"

    def __init__(
        self,
        source: object,
        encoder: Encoder | None,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int = 0,
        world_size: int = 1,
        device: Device | None = None,
        memory: int | None = None,
        format: Format | None = None,
        length: int | None = None,
        stream: CudaStream = None,
        allocator: Allocator = None,
    ) -> None:
        if encoder is not None and not isinstance(encoder, Encoder):
            raise TypeError(f"encoder is a {type(encoder).__name__}; pass an Encoder, or None")
        if format is not None and encoder is None:
            raise ValueError("without an encoder a batch is a table; pass one, or no format")
        device = formats.device_for(format, device)
        self._convert = None if format is None else formats.converter(format, are_complete=True)
        keywords: dict[str, Any] = {
            "batch_size": _integer("batch_size", batch_size, 1, 31),
            "shuffle": shuffle,
            "seed": _integer("seed", seed, 0, 64),
            "drop_last": drop_last,
            "rank": _integer("rank", rank, 0, 31),
            "world_size": _integer("world_size", world_size, 1, 31),
            "memory": _DEFAULT_MEMORY if memory is None else _integer("memory", memory, 1, 63),
        }
        length = None if length is None else _integer("length", length, 0, 60)
        names = None if encoder is None else encoder.columns
        self._source = found = _batch_sources.read_source(
            source, names, length, keywords["memory"], stream
        )
        rows = [block.rows for block in found.blocks]
        pool = pools.for_other_threads(allocator)
        # The garbage collector cannot see what the library holds, and a source may refer to us.
        self._opener = found.open
        self._handle = _native.batches_new(
            found.table,
            weakref.proxy(self._opener),
            None if rows == [-1] else array.array("q", rows).tobytes(),
            found.sample,
            found.row_bytes,
            found.threads,
            None if encoder is None else encoder._handle,
            tuple(keywords.values()),
            device,
            stream if pool is None else pool._replace(stream=stream),
        )
        self._encoder = encoder
        self._count = _native.batches_count(self._handle)
        keywords |= {"device": device, "format": format, "length": length, "allocator": allocator}
        kept = source if found.table is None else found.table
        self._again = functools.partial(type(self), kept, encoder, **keywords)
        self._start_from(self._state_of(0))

    def _state_of(self, epoch: int) -> State:
        values = _STATE.unpack(_native.batches_state(self._handle, epoch))
        return dict(zip(_FIELDS, values, strict=True))

    def _start_from(self, state: State) -> None:
        # Where the next iterator starts; where the last has come to; whether set_epoch chose it.
        self._upcoming, self._position, self._is_pinned = state, state, False

    def __iter__(self) -> Iterator[Any]:
        """The next epoch, for one thread at a time. Dropping it, or `close()`, stops its work."""
        return _Epoch(self)

    def __len__(self) -> int:
        if self._count < 0:
            raise TypeError("the source's length is unknown; pass its number of rows as length=")
        return self._count

    def __bool__(self) -> bool:
        return self._count != 0

    def set_epoch(self, epoch: int) -> None:
        """The next `iter()` is this epoch. If a state of it was just loaded, it resumes there."""
        if _integer("epoch", epoch, 0, 62) != self._upcoming["epoch"]:
            self._upcoming = self._state_of(epoch)
        self._position, self._is_pinned = self._upcoming, True

    @property
    def sampler(self) -> Self:
        """Itself, for loops that call `loader.sampler.set_epoch`, as Lightning's does."""
        return self

    def state_dict(self) -> dict[str, int]:
        """The place after the last batch that was given, as plain JSON. It serves every rank."""
        return dict(self._position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next `iter()` resumes at the batch after that place.

        A state of another source or of other arguments raises ValueError, naming the difference.
        """
        _native.batches_check_state(self._handle, _pack(state))
        self._start_from({name: operator.index(state[name]) for name in _FIELDS})

    def __reduce__(self) -> tuple[Any, ...]:
        return self._again, (), (self._upcoming, self._position, self._is_pinned)

    def __setstate__(self, saved: tuple[State, State, bool]) -> None:
        self.load_state_dict(saved[0])
        self._position, self._is_pinned = dict(saved[1]), saved[2]

    def __repr__(self) -> str:
        state = self._position
        count = f"{self._count:,}" if self._count >= 0 else "an unknown number of"
        rows = state["window_rows"]
        held = "resident" if rows == _RESIDENT else f"in windows{f' of {rows:,} rows' * (rows > 0)}"
        return (
            f"<colxchg.Batches: {count} batches of {state['batch_size']:,} rows, {held}, "
            f"at batch {state['batch']:,} of epoch {state['epoch']}>"
        )
