"""The further arguments of a row function. They travel as words, so no value needs a compile."""

from __future__ import annotations

import numbers
import struct
from typing import Any

import numpy as np
from numba import extending, types
from numba.core import cgutils

from .. import _native
from .._arguments import DTYPES, CudaStream
from .._column import Column
from .._inputs import as_column
from .models import NO_TABLE, pack, table_at, word
from .types import BYTES, Rows, Strided, number_type, typeof


def _number(value: Any) -> tuple[Any, int]:
    if isinstance(value, np.generic):
        kind = number_type(value.dtype.name)
    elif isinstance(value, numbers.Integral):
        kind = types.boolean if isinstance(value, bool) else types.int64
        if not -(2**63) <= int(value) < 2**63:
            raise OverflowError(f"the argument {value} does not fit int64; pass a numpy.uint64")
    else:
        kind = types.float64
    layout = "d" if isinstance(kind, types.Float) else "Q" if kind == types.uint64 else "q"
    return kind, struct.unpack("q", struct.pack(layout, int(value) if layout != "d" else value))[0]


class Arguments:
    """`stream` is None on the host. It keeps the memory that its words point to."""

    def __init__(self, given: Any, device: str, stream: CudaStream, handle: int | None) -> None:
        if not isinstance(given, tuple | list):
            raise TypeError(f"args is a {type(given).__name__}; pass a tuple, such as (value,)")
        self.device, self.stream, self.handle = device, stream, handle
        self.words: list[int] = []
        self.held: list[Column] = []
        self.kinds = tuple(map(self.add, given))

    def add(self, value: Any) -> Any:
        if value is None:
            return types.none
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if isinstance(value, numbers.Real | np.bool_):
            kind, bits = _number(value)
            self.words.append(bits)
            return kind
        if isinstance(value, str | bytes):
            self.tensor(_native.from_dlpack(value.encode() if isinstance(value, str) else value))
            return BYTES
        if isinstance(value, list | tuple | set | frozenset):
            raise TypeError(f"an argument is a {type(value).__name__}; pass an array or a Column")
        column = as_column(value, self.stream)
        if column.strides == ():
            return self.add(np.asarray(column.to("cpu", stream=self.stream)))
        return self.rows(column) if column.strides is None else self.tensor(column)

    def rows(self, column: Column) -> Rows:
        column = column.to(self.device, stream=self.stream).combine_chunks(stream=self.stream)
        self.held.append(column)
        self.words += _native.lookup_table(column, *[self.handle] * (self.handle is not None))
        return typeof(column)

    def tensor(self, column: Column) -> Strided:
        kind = Strided(column.type, len(column.shape))
        self.held.append(column := column.to(self.device, stream=self.stream))
        column.wait(stream=None if self.handle is None else self.handle or 1)
        size = DTYPES[column.type][1] // 8
        first, *others = zip(
            column.shape, (size * each for each in column.strides or ()), strict=True
        )
        self.words += first[0], column.address or 0, first[1], *sum(others, ())
        return kind


def unpacker(kinds: tuple[Any, ...], first: int) -> Any:
    """Makes the tuple of the arguments from a tuple of words, of which theirs start at `first`."""

    def unpack(typing: Any, words: Any, fault: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            rest = iter(cgutils.unpack_tuple(builder, args[0])[first:])

            def take(kind: Any) -> Any:
                if kind == types.none:
                    return context.get_dummy_value()
                if isinstance(kind, Rows):
                    table = table_at(builder, kind, next(rest))
                    return pack(context, builder, kind, table, next(rest), args[1], next(rest))
                if kind == BYTES or isinstance(kind, Strided):
                    own = [next(rest) for _ in range(1 + 2 * getattr(kind, "rank", 1))]
                    return pack(context, builder, kind, NO_TABLE, word(0), args[1], *own)
                wide = types.float64 if isinstance(kind, types.Float) else types.int64
                value = builder.bitcast(next(rest), context.get_value_type(wide))
                return context.cast(builder, value, wide, kind)

            return context.make_tuple(builder, signature.return_type, [*map(take, kinds)])

        return types.Tuple(kinds)(words, types.int64), emit

    return extending.intrinsic(unpack)
