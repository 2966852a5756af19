"""The outer loop and the kernel of map_rows.

Both take addresses as integers, which are the cheapest arguments that Numba has, and make the
bitmaps of 32 rows at a time.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.errors import TypingError

from .gpu import cuda as numba_cuda
from .lowering import LOST, RAISED, SequenceReader, report, require
from .models import WORD, pack, table_at, word
from .types import Rows

# Each entry holds compiled code, so the cache is bounded for programs that keep making functions.
_KEPT_LOOPS = 256


def _opener(rows: Rows) -> Any:
    """Makes a view with no length, for `_row` alone to read."""

    def open_rows(typing: Any, table: Any, bitmaps: Any, fault: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return pack(context, builder, rows, table_at(builder, rows, args[0]), *args[1:])

        return rows(*[types.int64] * 3), emit

    return extending.intrinsic(open_rows)


def _row_definition(typing: Any, rows: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return SequenceReader(context, builder, rows, args[0]).at(args[1])

    return rows.item(rows, types.int64), emit


_row = extending.intrinsic(_row_definition)


def _exact_cast(context: Any, builder: Any, value: Any, number: Any, dtype: Any) -> tuple[Any, Any]:
    """A number as an integer of `dtype`, and whether that kept its value."""
    if isinstance(number, types.Float):
        low, high = value.type(float(dtype.minval)), value.type(float(dtype.maxval + 1))
        inside = builder.and_(
            builder.fcmp_ordered(">=", value, low), builder.fcmp_ordered("<", value, high)
        )
        # LLVM leaves the cast of any other float undefined.
        cast = context.cast(builder, builder.select(inside, value, value.type(0)), number, dtype)
        return cast, builder.fcmp_ordered("==", context.cast(builder, cast, dtype, number), value)
    cast = context.cast(builder, value, number, dtype)
    kept = builder.icmp_signed("==", context.cast(builder, cast, dtype, number), value)
    if number.signed != dtype.signed:
        signed = value if number.signed else cast
        kept = builder.and_(kept, builder.icmp_signed(">=", signed, signed.type(0)))
    return cast, kept


def _result_writer(dtype: Any) -> Any:
    """Stores a number, and gives whether it is valid and, for a bool, whether it is true."""

    def write(typing: Any, result: Any, values: Any, position: Any, fault: Any) -> Any:
        number = result.type if isinstance(result, types.Optional) else result
        if not isinstance(number, types.Integer | types.Float | types.Boolean | types.NoneType):
            raise TypingError(f"the row function gives {result}; return a real number or None")

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            valid, value = cgutils.true_bit, args[0]
            zero = context.get_constant(dtype, 0)
            if isinstance(result, types.Optional):
                optional = context.make_helper(builder, result, value)
                valid, value = cgutils.as_bool_bit(builder, optional.valid), optional.data
            if number == types.none:
                valid, value = cgutils.false_bit, zero
            elif isinstance(dtype, types.Integer) and number != types.boolean:
                value = builder.select(valid, value, value.type(0))
                value, kept = _exact_cast(context, builder, value, types.unliteral(number), dtype)
                require(context, builder, args[3], kept, LOST)
            else:
                value = builder.select(valid, context.cast(builder, value, number, dtype), zero)
            if dtype != types.boolean:
                pointer = builder.inttoptr(args[1], value.type.as_pointer())
                builder.store(value, builder.gep(pointer, [args[2]]))
                value = cgutils.false_bit
            return context.make_tuple(builder, signature.return_type, [valid, value])

        return types.UniTuple(types.boolean, 2)(result, *[types.int64] * 3), emit

    return extending.intrinsic(write)


def _store_bits_definition(typing: Any, bitmap: Any, position: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[0], ir.IntType(32).as_pointer())
        builder.store(args[2], builder.gep(pointer, [args[1]]))
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.uint32), emit


_store_bits = extending.intrinsic(_store_bits_definition)


def _reporting(step: Callable[..., Any]) -> Any:
    """Calls `step`. A kernel discards exceptions, so this records one in the fault word."""

    def call(typing: Any, table: Any, bitmaps: Any, fault: Any, position: Any, values: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            known = len(builder.function.blocks)
            result = context.compile_internal(builder, step, signature, args)
            for block in builder.function.blocks[known:]:
                if isinstance(block.terminator, ir.Ret):
                    leaving = ir.IRBuilder(block)
                    leaving.position_before(block.terminator)
                    # Use the second fault word, so that an accessor's fault is not overwritten.
                    report(leaving, leaving.add(args[2], word(WORD.width // 8)), RAISED)
            return result

        return types.UniTuple(types.boolean, 2)(*[types.int64] * 5), emit

    return extending.intrinsic(call)


def _plain(function: Any) -> Any:
    return getattr(function, "py_func", function)


@functools.lru_cache(maxsize=_KEPT_LOOPS)
def host_loop(function: Any, rows: Rows, dtype: Any) -> Any:
    jit: Any = numba.njit
    if not extending.is_jitted(function):
        function = jit(forceinline=True)(_plain(function))
    open_rows, write, is_bits = _opener(rows), _result_writer(dtype), dtype == types.boolean

    def loop(table: int, bitmaps: int, length: int, values: int, validity: int) -> None:
        view = open_rows(table, bitmaps, 0)
        valid_bits = true_bits = 0
        # A store for each row costs less than the mispredicted end of an inner loop.
        for position in range(length):
            valid, true = write(function(_row(view, position)), values, position, 0)
            lane = position & 31
            valid_bits = (valid_bits if lane else 0) | valid << lane
            _store_bits(validity, position >> 5, valid_bits)
            if is_bits:
                true_bits = (true_bits if lane else 0) | true << lane
                _store_bits(values, position >> 5, true_bits)

    return jit(types.none(*[types.int64] * 5), nogil=True)(loop)


def kernel_source(function: Any, rows: Rows, dtype: Any) -> Callable[..., None]:
    cuda = numba_cuda()
    if not isinstance(function, cuda.dispatcher.CUDADispatcher):
        function = cuda.jit(device=True)(_plain(function))
    open_rows, write, is_bits = _opener(rows), _result_writer(dtype), dtype == types.boolean

    def step(table: int, bitmaps: int, fault: int, position: int, values: int) -> Any:
        row = _row(open_rows(table, bitmaps, fault), position)
        return write(function(row), values, position, fault)

    reporting_step = _reporting(step)

    def kernel(
        table: int, bitmaps: int, length: int, fault: int, values: int, validity: int
    ) -> None:
        position = cuda.grid(1)
        valid = true = False
        if position < length:
            valid, true = reporting_step(table, bitmaps, fault, position, values)
        writes_word = position & 31 == 0 and position < length
        valid_bits = cuda.ballot_sync(0xFFFFFFFF, valid)
        if writes_word:
            _store_bits(validity, position >> 5, valid_bits)
        if is_bits:
            true_bits = cuda.ballot_sync(0xFFFFFFFF, true)
            if writes_word:
                _store_bits(values, position >> 5, true_bits)

    return kernel


@functools.lru_cache(maxsize=_KEPT_LOOPS)
def device_kernel(function: Any, rows: Rows, dtype: Any, gpu: int) -> Any:
    """The kernel for the current GPU, whose index only tells the cache's entries apart."""
    cuda = numba_cuda()
    return cuda.jit(types.none(*[types.int64] * 6))(kernel_source(function, rows, dtype))
