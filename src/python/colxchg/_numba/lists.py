"""The lists that a row function builds, in its thread's scratch memory, on the CPU and on CUDA.

A list is the address of its header. Its items never change, so a slice shares them.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.typing import templates

from .faults import RETYPED
from .lowering import READERS, SequenceReader, read_sequence
from .models import WORD, pack, word
from .numbers import is_long, require_exact_float
from .scratch import Scratch
from .text import each_byte, is_text, size_of, view_of
from .types import BYTES, NOTHING, Bytes, List, Nothing, Rows, Sequence, Struct, unwrapped

# The room is in bytes. It is -1 in a list and its copy of another type, which must not grow apart.
_ITEMS, _LENGTH, _ROOM, _WORDS = range(4)
_FIRST_ITEMS = 4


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
        self.header = builder.inttoptr(self.member(0), WORD.as_pointer())
        self.pointer = context.get_data_type(kind.item).as_pointer()
        self.length = self.get(_LENGTH)
        if kind.item == NOTHING:
            self.require(cgutils.is_null(builder, self.length), RETYPED)

    @classmethod
    def new(cls, context: Any, builder: Any, kind: List) -> ListReader:
        header = Scratch(context, builder).take(word(8 * _WORDS))
        blank = ir.Constant(ir.ArrayType(WORD, _WORDS), None)
        builder.store(blank, builder.inttoptr(header, blank.type.as_pointer()))
        return cls(context, builder, kind, pack(context, builder, kind, header))

    def require(self, holds: Any, code: int) -> None:
        with self.builder.if_then(self.builder.not_(holds), likely=False):
            Scratch(self.context, self.builder).require(cgutils.false_bit, code)

    def get(self, member: int) -> Any:
        return self.builder.load(self.builder.gep(self.header, [word(member)]))

    def set(self, member: int, value: Any) -> None:
        self.builder.store(value, self.builder.gep(self.header, [word(member)]))

    def bytes_of(self, count: Any) -> Any:
        return self.builder.ptrtoint(self.builder.gep(self.pointer(None), [count]), WORD)

    def place(self, position: Any) -> Any:
        return self.builder.gep(self.builder.inttoptr(self.get(_ITEMS), self.pointer), [position])

    def at(self, position: Any) -> Any:
        return self.context.unpack_value(self.builder, self.kind.item, self.place(position))

    def grow(self, length: Any) -> None:
        builder = self.builder
        self.require(builder.icmp_signed(">=", self.get(_ROOM), word(0)), RETYPED)
        wanted = builder.add(builder.add(length, length), word(_FIRST_ITEMS))
        room = _whole_words(builder, self.bytes_of(wanted))
        items = Scratch(self.context, builder).take(room)
        with cgutils.for_range(builder, length) as loop:
            copy = builder.gep(builder.inttoptr(items, self.pointer), [loop.index])
            builder.store(builder.load(self.place(loop.index)), copy)
        self.set(_ITEMS, items)
        self.set(_ROOM, room)

    def append(self, kind: Any, value: Any) -> None:
        context, builder, item = self.context, self.builder, self.kind.item
        value, length = _converted(context, builder, value, kind, item), self.get(_LENGTH)
        longer = builder.add(length, word(1))
        with builder.if_then(builder.icmp_signed(">", self.bytes_of(longer), self.get(_ROOM))):
            self.grow(length)
        context.pack_value(builder, item, value, self.place(length))
        self.set(_LENGTH, longer)

    def extend(self, kind: Any, values: Any) -> None:
        if isinstance(kind, types.BaseTuple):
            for position, each in enumerate(kind):
                self.append(each, self.builder.extract_value(values, position))
            return
        source = read_sequence(self.context, self.builder, kind, values)
        with cgutils.for_range(self.builder, source.length) as loop:
            self.append(kind.item, source.at(loop.index))


def _with_items(typing: Any, kind: List, items: Any) -> List:
    kind = List(kind.item)
    for each in items:
        item = typing.unify_pairs(kind.item, _storable(each))
        if item is None:
            raise TypingError(f"a list cannot hold both {kind.item} and {each}")
        kind = List(item)
    return kind


def _constructor(is_open: bool) -> Any:
    def new(typing: Any, *items: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            made = ListReader.new(context, builder, signature.return_type)
            # Growing at the first append would be a branch that the CPU cannot predict.
            made.grow(word(0))
            made.extend(signature.args[0], args[0])
            return made.view

        kind = List(_with_items(typing, List(NOTHING), items).item, is_open)
        return kind(types.StarArgTuple.from_types(items)), emit

    return extending.intrinsic(new)


# These take the place of `[...]`. The second is for a list that the function appends to.
new_list, new_open_list = _constructor(False), _constructor(True)


class _Methods(templates.AttributeTemplate):  # type: ignore[misc]
    """A signature whose receiver is wider than the list makes Numba widen the list."""

    key = List

    @templates.bound_function("colxchg.append")  # type: ignore[untyped-decorator]
    def resolve_append(self, kind: List, args: Any, keywords: Any) -> Any:
        return templates.signature(
            types.none, *args, recvr=_with_items(self.context, kind, args[:1])
        )

    @templates.bound_function("colxchg.extend")  # type: ignore[untyped-decorator]
    def resolve_extend(self, kind: List, args: Any, keywords: Any) -> Any:
        more = unwrapped(args[0])
        if not isinstance(more, Sequence | types.BaseTuple):
            return None
        items = [more.item] if isinstance(more, Sequence) else more
        return templates.signature(types.none, more, recvr=_with_items(self.context, kind, items))


def _grower(method: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        method(ListReader(context, builder, signature.args[0], args[0]), signature.args[1], args[1])
        return context.get_dummy_value()

    return emit


def _slice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, key = signature.args
    source, made = (
        ListReader(context, builder, kind, args[0]),
        ListReader.new(context, builder, kind),
    )
    start, count, step = source.bounds(key, args[1])
    if not key.has_step:
        made.set(_ITEMS, builder.ptrtoint(source.place(start), WORD))
        made.set(_LENGTH, count)
        return made.view
    with cgutils.for_range(builder, count) as loop:
        made.append(kind.item, source.at(builder.add(start, builder.mul(loop.index, step))))
    return made.view


def _as_list(context: Any, builder: Any, kind: Sequence, to: List, value: Any) -> Any:
    if kind.item == NOTHING:
        return read_sequence(context, builder, kind, value).view
    made = ListReader.new(context, builder, to)
    made.extend(kind, value)
    if isinstance(kind, List):
        for each in made, ListReader(context, builder, kind, value):
            each.set(_ROOM, word(-1))
    return made.view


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
        made = new_open_list()
        made.extend(left)
        made.extend(right)
        return made

    kinds = unwrapped(left), unwrapped(right)
    are_sequences = all(isinstance(kind, Sequence) for kind in kinds)
    return joined if are_sequences and any(isinstance(kind, List) for kind in kinds) else None


READERS[List] = ListReader
extending.infer_getattr(_Methods)
extending.lower_builtin("colxchg.append", List, types.Any)(_grower(ListReader.append))
extending.lower_builtin("colxchg.extend", List, types.Any)(_grower(ListReader.extend))
extending.lower_builtin(operator.getitem, List, types.SliceType)(_slice)
extending.lower_cast(Sequence, List)(_as_list)
extending.lower_cast(types.UnicodeType, Bytes)(_encode)
extending.lower_cast(Nothing, types.Any)(_unreachable)
extending.overload(operator.add, target="generic")(_joined)
