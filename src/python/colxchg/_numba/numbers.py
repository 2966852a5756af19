"""Numbers that Numba lacks, and casts that lose nothing, as LLVM IR for the CPU and CUDA."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from .faults import INEXACT, LOST, require
from .models import word
from .types import unwrapped

_INT, _FLOAT, _DOUBLE = ir.IntType(32), ir.FloatType(), ir.DoubleType()
# A double holds the powers of ten up to this one. Past so many of those, nothing is left to scale.
_EXACT_POWER, _MOST_STEPS = 22, 32


def widened(builder: Any, bits: Any, name: str) -> Any:
    """The bits of a float16 or a bfloat16, as a float32."""
    top = builder.shl(builder.zext(bits, _INT), _INT(16))
    if name == "bfloat16":
        return builder.bitcast(top, _FLOAT)
    rest = builder.lshr(builder.and_(top, _INT(0x7FFF0000)), _INT(3))
    finite = builder.bitcast(builder.fmul(builder.bitcast(rest, _FLOAT), _FLOAT(2.0**112)), _INT)
    is_finite = builder.icmp_unsigned("<", rest, _INT(0x0F800000))
    size = builder.select(is_finite, finite, builder.or_(rest, _INT(0x7F800000)))
    return builder.bitcast(builder.or_(size, builder.and_(top, _INT(-(2**31)))), _FLOAT)


def decimal_value(builder: Any, parts: list[Any], scale: int) -> Any:
    """As colxchg_decimal, from signed 32-bit parts of which the lowest is first."""
    kind = ir.FunctionType(_DOUBLE, [_DOUBLE] * 3)
    fma = cgutils.get_or_insert_function(builder.module, kind, "llvm.fma.f64")
    high, low, shift = builder.sitofp(parts[-1], _DOUBLE), _DOUBLE(0), _DOUBLE(2.0**32)
    for part in reversed(parts[:-1]):
        added = builder.sitofp(builder.and_(part, word(2**32 - 1)), _DOUBLE)
        shifted = builder.fmul(high, shift)
        high = builder.fadd(shifted, added)
        lost = builder.fsub(added, builder.fsub(high, shifted))
        low = builder.fadd(builder.fmul(low, shift), lost)
    for left in range(abs(scale), 0, -_EXACT_POWER)[:_MOST_STEPS]:
        power, last = _DOUBLE(float(10 ** min(left, _EXACT_POWER))), high
        if scale < 0:
            high = builder.fmul(last, power)
            lost = builder.call(fma, [last, power, builder.fsub(_DOUBLE(0), high)])
            low = builder.fadd(lost, builder.fmul(low, power))
        else:
            high = builder.fdiv(last, power)
            lost = builder.call(fma, [builder.fsub(_DOUBLE(0), high), power, last])
            low = builder.fdiv(builder.fadd(lost, low), power)
    is_finite = builder.fcmp_ordered("==", builder.fsub(high, high), _DOUBLE(0))
    return builder.select(is_finite, builder.fadd(high, low), high)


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


def as_result(context: Any, builder: Any, value: Any, number: Any, dtype: Any, fault: Any) -> Any:
    """A float rounds the number, and an integer must hold it."""
    if not isinstance(dtype, types.Integer) or isinstance(number, types.Boolean):
        return context.cast(builder, value, number, dtype)
    value, kept = _exact_cast(context, builder, value, types.unliteral(number), dtype)
    require(context, builder, fault, kept, LOST)
    return value


def is_long(kind: Any) -> bool:
    return kind in (
        types.int64,
        types.uint64,
        types.Optional(types.int64),
        types.Optional(types.uint64),
    )


def require_exact_float(context: Any, builder: Any, value: Any, kind: Any, fault: Any) -> None:
    """Of a 64-bit integer that may be None."""
    if isinstance(kind, types.Optional):
        optional = context.make_helper(builder, kind, value)
        valid = cgutils.as_bool_bit(builder, optional.valid)
        value, kind = builder.select(valid, optional.data, word(0)), kind.type
    real = context.cast(builder, value, kind, types.float64)
    back, fits = _exact_cast(context, builder, real, types.float64, kind)
    same = builder.and_(fits, builder.icmp_unsigned("==", back, value))
    require(context, builder, fault, same, INEXACT)


def longs_in_floats(kind: Any, to: Any) -> list[tuple[int, ...]]:
    """The places within a value's tuples where a cast makes a float of a 64-bit integer."""
    to = unwrapped(to)
    if isinstance(kind, types.BaseTuple) and isinstance(to, types.BaseTuple):
        parts = enumerate(zip(kind, to, strict=False))
        return [(at, *rest) for at, pair in parts for rest in longs_in_floats(*pair)]
    return [()] if is_long(kind) and to == types.float64 else []


def exactness_check(to: Any) -> Any:
    """A function that fails if a cast of its argument to this type would round an integer."""

    def check(typing: Any, given: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            for place in longs_in_floats(given, to):
                value, kind = args[0], given
                for at in place:
                    value, kind = builder.extract_value(value, at), kind[at]
                require_exact_float(context, builder, value, kind, word(0))
            return context.get_dummy_value()

        return types.none(given), emit

    return extending.intrinsic(check)
