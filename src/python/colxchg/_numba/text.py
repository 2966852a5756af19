"""Compares a column's strings with each other, with bytes and with str, which counts as UTF-8."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from .lowering import SequenceReader
from .models import NO_TABLE, WORD, pack, word
from .types import BYTES, Bytes, unwrapped

_BYTE = ir.IntType(8)


def is_text(kind: Any) -> bool:
    return isinstance(kind, Bytes | types.Bytes | types.UnicodeType | types.StringLiteral)


def view_of(context: Any, builder: Any, address: Any, length: Any) -> Any:
    return pack(context, builder, BYTES, NO_TABLE, word(0), word(0), length, address, word(1))


def _as_view(context: Any, builder: Any, kind: Any, to: Any, value: Any) -> Any:
    if isinstance(kind, types.StringLiteral):
        encoded = kind.literal_value.encode()
        kind = numba.typeof(encoded)
        value = context.get_constant_generic(builder, kind, encoded)
    buffer = context.make_helper(builder, kind, value)
    return view_of(context, builder, builder.ptrtoint(buffer.data, WORD), buffer.nitems)


def _code_point(builder: Any, text: Any, position: Any) -> Any:
    """A str has one, two or four bytes for each."""
    size = builder.zext(text.kind, WORD)
    start = builder.add(builder.ptrtoint(text.data, WORD), builder.mul(position, size))
    point = cgutils.alloca_once_value(builder, word(0))
    with cgutils.for_range(builder, size) as loop:
        byte = builder.load(builder.inttoptr(builder.add(start, loop.index), _BYTE.as_pointer()))
        shifted = builder.shl(builder.zext(byte, WORD), builder.mul(loop.index, word(8)))
        builder.store(builder.or_(builder.load(point), shifted), point)
    return builder.load(point)


def each_byte(context: Any, builder: Any, kind: Any, text: Any, use: Callable[[Any], None]) -> None:
    if not isinstance(kind, types.UnicodeType):
        reader = SequenceReader(context, builder, BYTES, context.cast(builder, text, kind, BYTES))
        with cgutils.for_range(builder, reader.length) as loop:
            use(reader.at(loop.index))
        return
    text = context.make_helper(builder, kind, text)
    with cgutils.for_range(builder, text.length) as points:
        point, further = _code_point(builder, text, points.index), word(0)
        for least in 0x80, 0x800, 0x10000:
            is_longer = builder.icmp_unsigned(">=", point, word(least))
            further = builder.add(further, builder.zext(is_longer, WORD))
        mark = builder.lshr(word(0xF0E0C000), builder.mul(further, word(8)))
        with cgutils.for_range(builder, builder.add(further, word(1))) as loop:
            bits = builder.lshr(point, builder.mul(builder.sub(further, loop.index), word(6)))
            later = builder.or_(builder.and_(bits, word(0x3F)), word(0x80))
            is_first = cgutils.is_null(builder, loop.index)
            use(builder.trunc(builder.select(is_first, builder.or_(bits, mark), later), _BYTE))


def size_of(context: Any, builder: Any, kind: Any, text: Any) -> Any:
    size = cgutils.alloca_once_value(builder, word(0))

    def count(byte: Any) -> None:
        builder.store(builder.add(builder.load(size), word(1)), size)

    each_byte(context, builder, kind, text, count)
    return builder.load(size)


def _size_definition(typing: Any, text: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return size_of(context, builder, signature.args[0], args[0])

    return types.int64(unwrapped(text)), emit


def _occurs_definition(typing: Any, view: Any, start: Any, text: Any) -> Any:
    """Whether the text is what the view has from `start`, which leaves room for it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        reader = SequenceReader(context, builder, BYTES, args[0])
        position = cgutils.alloca_once_value(builder, args[1])
        result = cgutils.alloca_once_value(builder, cgutils.false_bit)
        done = builder.append_basic_block("compared")

        def compare(byte: Any) -> None:
            at = builder.load(position)
            with builder.if_then(builder.icmp_unsigned("!=", reader.at(at), byte)):
                builder.branch(done)
            builder.store(builder.add(at, word(1)), position)

        each_byte(context, builder, signature.args[2], args[2], compare)
        builder.store(cgutils.true_bit, result)
        builder.branch(done)
        builder.position_at_end(done)
        return builder.load(result)

    return types.boolean(BYTES, types.int64, unwrapped(text)), emit


_size = extending.intrinsic(_size_definition)
_occurs = extending.intrinsic(_occurs_definition)


def _equality(wanted: bool) -> Callable[..., Any]:
    """As in Python, a null equals a null and nothing else."""

    def overload(left: Any, right: Any) -> Any:
        def compare(left: Any, right: Any) -> Any:
            if left is None:
                return (right is None) == wanted
            if right is None:
                return not wanted
            return (len(left) == _size(right) and _occurs(left, 0, right)) == wanted

        def swapped(left: Any, right: Any) -> Any:
            return (right == left) == wanted

        if unwrapped(left) == BYTES and is_text(unwrapped(right)):
            return compare
        return swapped if unwrapped(right) == BYTES and is_text(unwrapped(left)) else None

    return overload


def _contains(view: Any, text: Any) -> Any:
    def contains(view: Any, text: Any) -> Any:
        for start in range(len(view) - _size(text) + 1):  # noqa: SIM110
            if _occurs(view, start, text):
                return True
        return False

    return contains if unwrapped(view) == BYTES and is_text(unwrapped(text)) else None


def _affix(at_end: bool) -> Callable[..., Any]:
    def overload(view: Any, text: Any) -> Any:
        def has_one(view: Any, text: Any) -> Any:
            room = len(view) - _size(text)
            return room >= 0 and _occurs(view, room if at_end else 0, text)

        def has_any(view: Any, text: Any) -> Any:
            for each in text:
                room = len(view) - _size(each)
                if room >= 0 and _occurs(view, room if at_end else 0, each):
                    return True
            return False

        if isinstance(text, types.UniTuple) and is_text(text.dtype):
            return has_any
        return has_one if is_text(unwrapped(text)) else None

    return overload


extending.lower_cast(types.StringLiteral, Bytes)(_as_view)
extending.lower_cast(types.Bytes, Bytes)(_as_view)
extending.overload(operator.eq, target="generic")(_equality(True))
extending.overload(operator.ne, target="generic")(_equality(False))
extending.overload(operator.contains, target="generic")(_contains)
extending.overload_method(Bytes, "startswith", target="generic")(_affix(False))
extending.overload_method(Bytes, "endswith", target="generic")(_affix(True))
