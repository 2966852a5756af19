"""The truth, equality and identity of views, as LLVM IR that serves both the CPU and CUDA."""

from __future__ import annotations

import itertools
import operator
from typing import Any

from numba import extending, types
from numba.core import cgutils
from numba.core.errors import TypingError

from .lowering import SequenceReader
from .models import NO_TABLE, pack, word
from .types import BYTES, STRINGS, Sequence, Struct


def _is_view(kind: Any, of: Any = Sequence | Struct) -> bool:
    return isinstance(kind.type if isinstance(kind, types.Optional) else kind, of)


def _truth(view: Any) -> Any:
    """As in Python, a null is false, and so is an empty sequence."""

    def of_sequence(view: Any) -> Any:
        return view is not None and len(view) != 0

    def of_struct(view: Any) -> Any:
        return view is not None

    return of_sequence if _is_view(view, Sequence) else of_struct if _is_view(view) else None


def _negation(view: Any) -> Any:
    def negation(view: Any) -> Any:
        return not bool(view)

    return negation if _is_view(view) else None


def _string(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, SequenceReader]:
    """A validity flag and a Bytes view, for a column's string or for Python's bytes."""
    valid = cgutils.true_bit
    if isinstance(kind, types.Optional):
        optional = context.make_helper(builder, kind, value)
        valid, value = cgutils.as_bool_bit(builder, optional.valid), optional.data
    elif kind != BYTES:
        buffer = context.make_helper(builder, kind, value)
        start = builder.ptrtoint(buffer.data, word(0).type)
        members = NO_TABLE, word(0), word(0), buffer.nitems, start, word(1)
        value = pack(context, builder, BYTES, *members)
    return valid, SequenceReader(context, builder, BYTES, value)


def _equal(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """As in Python, a null equals a null and nothing else."""
    has_left, left = _string(context, builder, signature.args[0], args[0])
    has_right, right = _string(context, builder, signature.args[1], args[1])
    both = builder.and_(has_left, has_right)
    same = builder.and_(both, builder.icmp_signed("==", left.length, right.length))
    neither = builder.not_(builder.or_(has_left, has_right))
    result = cgutils.alloca_once_value(builder, builder.or_(same, neither))
    with builder.if_then(same), cgutils.for_range(builder, left.length) as loop:
        differs = builder.icmp_unsigned("!=", left.at(loop.index), right.at(loop.index))
        with builder.if_then(differs):
            builder.store(cgutils.false_bit, result)
            loop.do_break()
    return builder.load(result)


def _unequal(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.not_(_equal(context, builder, signature, args))


class _AnyView(types.Type):  # type: ignore[misc]
    """Matches any view, optional or not. The class Optional would match other libraries' too."""

    def __eq__(self, other: object) -> bool:
        return other is self or _is_view(other)

    __hash__ = types.Type.__hash__


def _refuse_identity(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Numba's own answer would always be False."""
    raise TypingError("`is` cannot compare two views of a column; compare their positions")


extending.overload(bool, target="generic")(_truth)
extending.overload(operator.not_, target="generic")(_negation)
extending.lower_builtin(operator.is_, *[_AnyView("colxchg.AnyView")] * 2)(_refuse_identity)
for _sides in itertools.product((*STRINGS, types.Bytes), repeat=2):
    if _sides != (types.Bytes, types.Bytes):
        extending.lower_builtin(operator.eq, *_sides)(_equal)
        extending.lower_builtin(operator.ne, *_sides)(_unequal)
