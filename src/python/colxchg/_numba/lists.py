"""The lists that a row function builds, in its thread's scratch memory, on the CPU and on CUDA.

A list is a value, which stays in registers: an append gives a longer one, which list_variables.py
assigns. Items never change, so a slice shares them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.errors import TypingError

from . import list_items
from .lowering import READERS, SequenceReader, read_sequence
from .models import WORD, pack, word
from .numbers import is_long, require_exact_float
from .scratch import Scratch
from .text import each_byte, is_text, size_of, view_of
from .types import BYTES, NOTHING, Bytes, List, Nothing, Rows, Sequence, Struct, unwrapped

_ITEMS, _LENGTH, _CAPACITY, _SAMPLES = range(4)
# The first room of an empty list. More would spare branches, and use up local memory.
_FIRST_BYTES = 64


def _storable(kind: Any) -> Any:
    """The type in which a list holds a value."""
    if isinstance(kind, types.Optional):
        return types.Optional(_storable(kind.type))
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types(
            [*map(_storable, kind)], getattr(kind, "instance_class", None)
        )
    if is_text(kind) or isinstance(kind, Rows):
        return BYTES if is_text(kind) else kind.sliced
    plain = types.Integer | types.Float | types.Boolean | types.NoneType
    if isinstance(kind, plain | Sequence | Struct | Nothing):
        return types.unliteral(kind)
    raise TypingError(f"a list cannot hold {kind}; use numbers, text, tuples, lists and views")


def _converted(context: Any, builder: Any, value: Any, kind: Any, to: Any) -> Any:
    if is_long(kind) and isinstance(unwrapped(to), types.Float):
        require_exact_float(context, builder, value, kind, word(0))
    if not isinstance(kind, types.BaseTuple):
        return context.cast(builder, value, kind, to)
    parts = zip(cgutils.unpack_tuple(builder, value, len(kind)), kind, unwrapped(to), strict=True)
    made = context.make_tuple(
        builder, unwrapped(to), [_converted(context, builder, *each) for each in parts]
    )
    return context.cast(builder, made, unwrapped(to), to)


def _whole_words(builder: Any, size: Any) -> Any:
    return builder.and_(builder.add(size, word(7)), word(-8))


class ListReader(SequenceReader):
    def __init__(self, context: Any, builder: Any, kind: List, view: Any) -> None:
        self.context, self.builder, self.kind, self.view = context, builder, kind, view
        self.pointer = list_items.stored_type(context, kind.item).as_pointer()
        self.length = self.member(_LENGTH)
        self.samples = cgutils.unpack_tuple(builder, view)[_SAMPLES:]

    @classmethod
    def new(cls, context: Any, builder: Any, kind: List, capacity: Any = None) -> ListReader:
        # Undefined samples let LLVM see that all later ones are the same.
        blank = ir.Constant(context.get_value_type(kind), ir.Undefined)
        made = cls(context, builder, kind, blank)
        if capacity is None:
            fitting = builder.udiv(word(_FIRST_BYTES), made.bytes_of(word(1)))
            capacity = builder.select(cgutils.is_null(builder, fitting), word(1), fitting)
        items = Scratch(context, builder).take(_whole_words(builder, made.bytes_of(capacity)))
        return made.changed({_ITEMS: items, _LENGTH: word(0), _CAPACITY: capacity})

    def changed(self, members: dict[int, Any]) -> ListReader:
        view = self.view
        for position, value in members.items():
            view = self.builder.insert_value(view, value, position)
        return ListReader(self.context, self.builder, self.kind, view)

    def require(self, holds: Any, code: int) -> None:
        with self.builder.if_then(self.builder.not_(holds), likely=False):
            Scratch(self.context, self.builder).require(cgutils.false_bit, code)

    def bytes_of(self, count: Any) -> Any:
        return self.builder.ptrtoint(self.builder.gep(self.pointer(None), [count]), WORD)

    def place(self, position: Any) -> Any:
        items = self.builder.inttoptr(self.member(_ITEMS), self.pointer)
        return self.builder.gep(items, [position])

    def at(self, position: Any) -> Any:
        place, samples = self.place(position), iter(self.samples)
        return list_items.load(self.context, self.builder, self.kind.item, place, samples)

    def with_room(self) -> ListReader:
        builder = self.builder
        old = self.member(_ITEMS), self.member(_CAPACITY)
        items, capacity = (cgutils.alloca_once_value(builder, each) for each in old)
        with builder.if_then(builder.icmp_unsigned("==", self.length, old[1]), likely=False):
            larger = builder.add(builder.add(self.length, self.length), word(2))
            scratch = Scratch(self.context, builder)
            scratch.give_back(old[0], self.bytes_of(self.length))
            start = scratch.take(_whole_words(builder, self.bytes_of(larger)))
            builder.store(start, items)
            builder.store(larger, capacity)
            moved = builder.select(builder.icmp_unsigned("==", start, old[0]), word(0), self.length)
            with cgutils.for_range(builder, moved) as loop:
                copy = builder.gep(builder.inttoptr(start, self.pointer), [loop.index])
                builder.store(builder.load(self.place(loop.index)), copy)
        return self.changed({_ITEMS: builder.load(items), _CAPACITY: builder.load(capacity)})

    def put(self, kind: Any, value: Any) -> ListReader:
        """An append for which there is room."""
        context, builder, item = self.context, self.builder, self.kind.item
        value, place = _converted(context, builder, value, kind, item), self.place(self.length)
        samples = list_items.store(context, builder, item, value, place, iter(self.samples))
        longer = builder.add(self.length, word(1))
        return self.changed({_LENGTH: longer, **dict(enumerate(samples, _SAMPLES))})

    def appended(self, kind: Any, value: Any) -> ListReader:
        return self.with_room().put(kind, value)

    def repeating(self, count: Any, step: Any) -> ListReader:
        """The list after `step(list, index)` for each index."""
        context, builder = self.context, self.builder
        view = cgutils.alloca_once_value(builder, self.view)
        with cgutils.for_range(builder, count) as loop:
            before = ListReader(context, builder, self.kind, builder.load(view))
            builder.store(step(before, loop.index).view, view)
        return ListReader(context, builder, self.kind, builder.load(view))

    def extended(self, kind: Any, values: Any) -> ListReader:
        if isinstance(kind, types.BaseTuple):
            made = self
            for position, each in enumerate(kind):
                made = made.appended(each, self.builder.extract_value(values, position))
            return made
        source = read_sequence(self.context, self.builder, kind, values)
        return self.repeating(source.length, lambda to, at: to.appended(kind.item, source.at(at)))


def _with_items(typing: Any, given: Any, items: Any) -> List:
    if not isinstance(unwrapped(given), List):
        raise TypingError("the function can append only to a list that it made, as with list(view)")
    kind = List(unwrapped(given).item)
    for each in items:
        wider = kind.with_item(typing, _storable(each))
        if wider is None:
            raise TypingError(f"a list cannot hold both {kind.item} and {each}")
        kind = wider
    return kind


def _new_list_definition(typing: Any, *items: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not items:
            return pack(context, builder, signature.return_type)
        made = ListReader.new(context, builder, signature.return_type, word(len(items)))
        for position, kind in enumerate(signature.args[0]):
            made = made.put(kind, builder.extract_value(args[0], position))
        return made.view

    kind = List(_with_items(typing, List(NOTHING), items).item, is_open=True)
    return kind(types.StarArgTuple.from_types(items)), emit


def _appended_definition(typing: Any, shorter: Any, item: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ListReader(context, builder, kind, args[0]).appended(item, args[1]).view

    kind = _with_items(typing, shorter, [item])
    return kind(kind, item), emit


def _extended_definition(typing: Any, shorter: Any, items: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ListReader(context, builder, kind, args[0]).extended(more, args[1]).view

    more = unwrapped(items)
    if not isinstance(more, Sequence | types.BaseTuple):
        raise TypingError(f"a list cannot be extended by {items}; pass a list, a view or a tuple")
    kind = _with_items(typing, shorter, [more.item] if isinstance(more, Sequence) else more)
    return kind(kind, more), emit


def _waiting_while(is_early: Callable[[List], bool]) -> Any:
    def wait(typing: Any, kind: Any) -> Any:
        waits = isinstance(unwrapped(kind), List) and is_early(unwrapped(kind))
        return (types.undefined if waits else kind)(kind), lambda context, builder, _, args: args[0]

    return extending.intrinsic(wait)


# Each gives the same list, with no type until an append has given it one, so that Numba types no
# use early. The second waits only if the list has no item to read yet.
settled = _waiting_while(lambda kind: kind.is_open)
readable = _waiting_while(lambda kind: kind.is_open and kind.item in (NOTHING, types.none))
# These take the place of `[...]`, `append` and `extend`.
new_list = extending.intrinsic(_new_list_definition)
appended = extending.intrinsic(_appended_definition)
extended = extending.intrinsic(_extended_definition)


def _slice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, key = signature.args
    source = ListReader(context, builder, kind, args[0])
    start, count, step = source.bounds(key, args[1])
    if not key.has_step:
        items = builder.ptrtoint(source.place(start), WORD)
        return source.changed({_ITEMS: items, _LENGTH: count, _CAPACITY: count}).view

    def copy(to: ListReader, at: Any) -> ListReader:
        return to.put(kind.item, source.at(builder.add(start, builder.mul(at, step))))

    return ListReader.new(context, builder, kind, count).repeating(count, copy).view


def _as_list(context: Any, builder: Any, kind: Sequence, to: List, value: Any) -> Any:
    if kind.item == NOTHING and to.item != NOTHING:
        return ListReader.new(context, builder, to).view
    source = read_sequence(context, builder, kind, value)
    if isinstance(kind, List) and kind.item == to.item:
        return value
    made = ListReader.new(context, builder, to, source.length)
    return made.repeating(source.length, lambda to, at: to.put(kind.item, source.at(at))).view


def _encode(context: Any, builder: Any, kind: Any, to: Any, text: Any) -> Any:
    size = size_of(context, builder, kind, text)
    start = Scratch(context, builder).take(_whole_words(builder, size))
    end = cgutils.alloca_once_value(builder, start)

    def add(byte: Any) -> None:
        builder.store(byte, builder.inttoptr(builder.load(end), byte.type.as_pointer()))
        builder.store(builder.add(builder.load(end), word(1)), end)

    each_byte(context, builder, kind, text, add)
    return view_of(context, builder, start, size)


def _unreachable(context: Any, builder: Any, kind: Any, to: Any, value: Any) -> Any:
    return context.get_constant_null(to)


def _joined(left: Any, right: Any) -> Any:
    def joined(left: Any, right: Any) -> Any:
        return extended(extended(new_list(), left), right)

    kinds = unwrapped(left), unwrapped(right)
    are_sequences = all(isinstance(kind, Sequence) for kind in kinds)
    return joined if are_sequences and any(isinstance(kind, List) for kind in kinds) else None


def _extended_in_place(left: Any, right: Any) -> Any:
    def extend(left: Any, right: Any) -> Any:
        return extended(left, right)

    return extend if isinstance(left, List) else None


READERS[List] = ListReader
extending.lower_builtin(operator.getitem, List, types.SliceType)(_slice)
extending.lower_cast(Sequence, List)(_as_list)
extending.lower_cast(types.UnicodeType, Bytes)(_encode)
extending.lower_cast(Nothing, types.Any)(_unreachable)
extending.overload(operator.add, target="generic")(_joined)
extending.overload(operator.iadd, target="generic")(_extended_in_place)
