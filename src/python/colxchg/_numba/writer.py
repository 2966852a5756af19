"""Writes a row's nested result through the table of <colxchg/results.h>, on the CPU and on CUDA.

Nothing is stored past a node's length, so the CPU counts with the same code while those are zero.
A GPU counts in a kernel of its own, from which the compiler drops the values that are not stored.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.errors import TypingError

from .faults import IMPURE, NULL_RESULT, require
from .lowering import read_field, read_sequence
from .models import WORD, on_gpu, word
from .numbers import as_result
from .text import each_byte, is_text
from .types import NOTHING, Kind, Sequence, Struct

# In words, as in that header.
_ROW_COUNT, _TOTALS, _ROOT, _NODE_WORDS = 0, 3, 4, 5
_VALIDITY, _VALUES, _LENGTH = range(3)
_BITS, _GLOBAL_MEMORY = ir.IntType(32), 1
_WANTED = {
    Kind.NULL: "None",
    Kind.BYTES: "text",
    Kind.LIST: "a list or a view",
    Kind.STRUCT: "a record, such as a tuple",
}


class ResultNode(NamedTuple):
    kind: int
    width: int
    nullable: int
    size: int
    level: int
    name: str


def _counting_test(builder: Any) -> Any:
    """A function that each kernel defines, so that one typing of a row function serves both."""
    kind = ir.FunctionType(ir.IntType(1), [])
    return cgutils.get_or_insert_function(builder.module, kind, "colxchg_is_counting")


def _unless_counting_definition(typing: Any, item: Any) -> Any:
    def zeroed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Integer | types.Float):
            return builder.select(builder.call(_counting_test(builder), []), value.type(0), value)
        parts = kind if isinstance(kind, types.BaseTuple) else ()
        for at, each in enumerate([kind.type] if isinstance(kind, types.Optional) else parts):
            part = zeroed(context, builder, each, builder.extract_value(value, at))
            value = builder.insert_value(value, part, at)
        return value

    return item(item), lambda context, builder, _, args: zeroed(context, builder, item, args[0])


# An item of a list that the function only returns. Its numbers are zeros while a GPU counts.
unless_counting = extending.intrinsic(_unless_counting_definition)


class _Writer:
    is_counting = False

    def __init__(
        self, context: Any, builder: Any, nodes: tuple[ResultNode, ...], table: Any, fault: Any
    ) -> None:
        self.context, self.builder, self.nodes = context, builder, nodes
        self.table, self.fault = table, fault
        # The next slot of each level after 0.
        self.next = {node.level: cgutils.alloca_once(builder, WORD) for node in nodes if node.level}

    def pointer(self, address: Any, kind: Any, index: Any) -> Any:
        pointer = self.builder.inttoptr(address, kind.as_pointer())
        if on_gpu(self.builder):
            pointer = self.builder.addrspacecast(pointer, kind.as_pointer(_GLOBAL_MEMORY))
        return self.builder.gep(pointer, [index])

    def fact(self, position: int) -> Any:
        value = self.builder.load(self.pointer(self.table, WORD, word(position)))
        value.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return value

    def member(self, at: int, member: int) -> Any:
        return self.fact(_ROOT + at * _NODE_WORDS + member)

    def stored(self, at: int, slot: Any) -> Any:
        inside = self.builder.icmp_signed("<", slot, self.member(at, _LENGTH))
        return self.builder.if_then(cgutils.false_bit if self.is_counting else inside)

    def store(self, at: int, slot: Any, value: Any) -> None:
        self.builder.store(value, self.pointer(self.member(at, _VALUES), value.type, slot))

    def flip(self, bits: Any, slot: Any) -> None:
        """On a GPU, other rows change the same word."""
        builder = self.builder
        bit = builder.shl(_BITS(1), builder.trunc(builder.and_(slot, word(31)), _BITS))
        place = self.pointer(bits, _BITS, builder.lshr(slot, word(5)))
        if on_gpu(builder):
            builder.atomic_rmw("xor", place, bit, "monotonic")
        else:
            builder.store(builder.xor(builder.load(place), bit), place)

    def fields(self, at: int) -> Iterator[int]:
        child = at + 1
        while child < at + self.nodes[at].size:
            yield child
            child += self.nodes[child].size

    def items(self, at: int, slot: Any, each: Callable[[Callable[[Any, Any], None]], None]) -> None:
        """`each` emits a call of its argument for the type and the value of every item."""
        builder, place = self.builder, self.next[self.nodes[at + 1].level]
        start = builder.load(place)

        def add(kind: Any, value: Any) -> None:
            item = builder.load(place)
            self.put(at + 1, item, kind, value)
            builder.store(builder.add(item, word(1)), place)

        each(add)
        offset = ir.IntType(8 * self.nodes[at].width)
        with self.stored(at, slot):
            self.store(at, slot, builder.trunc(start, offset))
            self.store(at, builder.add(slot, word(1)), builder.trunc(builder.load(place), offset))

    def blank(self, at: int, slot: Any) -> None:
        node = self.nodes[at]
        with self.stored(at, slot):
            if node.nullable and node.kind != Kind.NULL:
                self.flip(self.member(at, _VALIDITY), slot)
            if node.kind in (Kind.INT, Kind.UINT, Kind.FLOAT):
                self.store(at, slot, ir.IntType(8 * node.width)(0))
        if node.kind in (Kind.LIST, Kind.BYTES):
            self.items(at, slot, lambda add: None)
        elif node.kind == Kind.STRUCT:
            for child in self.fields(at):
                self.blank(child, slot)

    def number(self, at: int, slot: Any, kind: Any, value: Any) -> None:
        node, builder = self.nodes[at], self.builder
        name = (
            "boolean"
            if node.kind == Kind.BOOL
            else f"{Kind(node.kind).name.lower()}{8 * node.width}"
        )
        value = as_result(self.context, builder, value, kind, getattr(types, name), self.fault)
        with self.stored(at, slot):
            if node.kind != Kind.BOOL:
                self.store(at, slot, value)
            else:
                with builder.if_then(value):
                    self.flip(self.member(at, _VALUES), slot)

    def each_item(self, kind: Any, value: Any, add: Callable[[Any, Any], None]) -> None:
        context, builder = self.context, self.builder
        if isinstance(kind, types.BaseTuple):
            for position, item in enumerate(kind):
                add(item, builder.extract_value(value, position))
        elif is_text(kind):
            each_byte(context, builder, kind, value, lambda byte: add(types.uint8, byte))
        else:
            reader = read_sequence(context, builder, kind, value)
            with cgutils.for_range(builder, reader.length) as loop:
                add(kind.item, reader.at(loop.index))

    def struct(self, at: int, slot: Any, kind: Any, value: Any) -> None:
        """Records and named tuples go by name, and other tuples by position."""
        fields = list(self.fields(at))
        names = [self.nodes[child].name for child in fields]
        own = list(getattr(kind, "fields", names))
        if not isinstance(kind, Struct) and (len(kind) != len(names) or set(own) != set(names)):
            raise TypingError(f"the function gives {kind} for a struct of {names}")
        for position, (child, name) in enumerate(zip(fields, names, strict=True)):
            if isinstance(kind, Struct):
                found = read_field(self.context, self.builder, kind, value, name)
                self.put(child, slot, kind.schema.item_type(kind.find(name)), found)
            else:
                index = position if own == names else own.index(name)
                self.put(child, slot, kind[index], self.builder.extract_value(value, index))

    def put(self, at: int, slot: Any, kind: Any, value: Any) -> None:
        context, builder, node = self.context, self.builder, self.nodes[at]
        is_number = node.kind not in _WANTED
        if isinstance(kind, types.Optional):
            optional = context.make_helper(builder, kind, value)
            with builder.if_else(cgutils.as_bool_bit(builder, optional.valid)) as (valid, null):
                with valid:
                    self.put(at, slot, kind.type, optional.data)
                with null:
                    self.put(at, slot, types.none, None)
        elif kind in (types.none, NOTHING):
            require(context, builder, self.fault, ir.IntType(1)(node.nullable), NULL_RESULT)
            self.blank(at, slot)
        elif is_number and isinstance(kind, types.Integer | types.Float | types.Boolean):
            self.number(at, slot, kind, value)
        elif node.kind == Kind.STRUCT and isinstance(kind, Struct | types.BaseTuple):
            self.struct(at, slot, kind, value)
        elif (node.kind == Kind.LIST and isinstance(kind, Sequence | types.BaseTuple)) or (
            node.kind == Kind.BYTES and (isinstance(kind, Sequence) or is_text(kind))
        ):
            self.items(at, slot, lambda add: self.each_item(kind, value, add))
        else:
            field = f" for the field {node.name!r}" if node.name else ""
            wanted = "a number" if is_number else _WANTED[Kind(node.kind)]
            raise TypingError(f"the function gives {kind}{field}, where the dtype needs {wanted}")

    def in_turn(self, counts: Any, row: Any, kind: Any, value: Any) -> None:
        """A row goes on from the counts that the one before it left."""
        places = {level: self.pointer(counts, WORD, word(level)) for level in self.next}
        for level, place in places.items():
            self.builder.store(self.builder.load(place), self.next[level])
        self.put(0, row, kind, value)
        for level, place in places.items():
            self.builder.store(self.builder.load(self.next[level]), place)

    def total(self, level: int, row: Any) -> Any:
        index = self.builder.add(self.builder.mul(word(level - 1), self.fact(_ROW_COUNT)), row)
        return self.pointer(self.fact(_TOTALS), WORD, index)

    def apart(self, row: Any, kind: Any, value: Any, is_counting: bool) -> None:
        """As between colxchg_begin_row and colxchg_end_row."""
        builder, self.is_counting = self.builder, is_counting

        def start(level: int, position: Any) -> Any:
            return builder.sub(*(builder.load(self.total(level, at)) for at in (position, word(0))))

        for level, place in self.next.items():
            builder.store(word(0) if is_counting else start(level, row), place)
        self.put(0, row, kind, value)
        for level, place in self.next.items():
            if is_counting:
                builder.store(builder.load(place), self.total(level, row))
            else:
                end = start(level, builder.add(row, word(1)))
                same = builder.icmp_signed("==", builder.load(place), end)
                require(self.context, builder, self.fault, same, IMPURE)


def nested_writer(nodes: tuple[ResultNode, ...], is_counting: bool) -> Any:
    """`other` is the address of the levels' counts on the CPU, and of the fault word on a GPU."""

    def write(typing: Any, result: Any, table: Any, row: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, table, row, other = args
            if on_gpu(builder):
                _Writer(context, builder, nodes, table, other).apart(
                    row, result, value, is_counting
                )
            else:
                _Writer(context, builder, nodes, table, word(0)).in_turn(other, row, result, value)
            return context.make_tuple(builder, signature.return_type, [cgutils.false_bit] * 2)

        return types.UniTuple(types.boolean, 2)(result, *[types.int64] * 3), emit

    return extending.intrinsic(write)


def row_beginner(nodes: tuple[ResultNode, ...], is_counting: bool) -> Any:
    """Makes a row that fails count no items. A kernel calls it before the row function.

    It also defines the counting test, which NVVM would drop from a device function.
    """

    def begin(typing: Any, table: Any, row: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            test, writer = _counting_test(builder), _Writer(context, builder, nodes, args[0], None)
            test.attributes.add("alwaysinline")
            ir.IRBuilder(test.append_basic_block()).ret(ir.IntType(1)(is_counting))
            for level in writer.next if is_counting else ():
                builder.store(word(0), writer.total(level, args[1]))
            return context.get_dummy_value()

        return types.none(types.int64, types.int64), emit

    return extending.intrinsic(begin)
