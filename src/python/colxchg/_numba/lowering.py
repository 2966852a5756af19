"""The code that reads a lookup's table, as LLVM IR that serves both the CPU and CUDA."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from .. import _native
from .faults import CORRUPT, INDEX, NULL, STEP, require
from .models import WORD, on_gpu, pack, position_in_table, word
from .numbers import decimal_value, widened
from .types import BYTES, Cursor, Items, Kind, Rows, Schema, Sequence, Strided, Struct

_VIEW_SIZE, _LONGEST_INLINE = 16, 12
# NVVM's address space for all that a table points to. Naming it gives cheaper, cached loads.
_GLOBAL_MEMORY = 1


class Reader:
    """Emits reads of the table that one view points into."""

    def __init__(self, context: Any, builder: Any, view: Any) -> None:
        self.context, self.builder, self.view = context, builder, view
        self.shared = [self.member(position) for position in range(3)]
        self.table, self.bitmaps, self.fault = self.shared

    def member(self, position: int) -> Any:
        return self.builder.extract_value(self.view, position)

    def require(self, holds: Any, code: int) -> None:
        require(self.context, self.builder, self.fault, holds, code)

    def read(self, pointer: Any, index: Any, align: int | None = None) -> Any:
        if on_gpu(self.builder):
            kind = pointer.type.pointee.as_pointer(_GLOBAL_MEMORY)
            pointer = self.builder.addrspacecast(pointer, kind)
        return self.builder.load(self.builder.gep(pointer, [index]), align=align)

    def load(self, address: Any, kind: Any, index: Any) -> Any:
        return self.read(self.builder.inttoptr(address, kind.as_pointer()), index)

    def node(self, index: int, name: str) -> Any:
        # LLVM hoists a load out of a loop only if it can prove its alignment.
        align = None if on_gpu(self.builder) else 1
        value = self.read(self.table, position_in_table(index, name), align)
        # The table never changes, so a store to an output need not force a second read.
        value.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return value

    def entry(self, address: Any, width: int, index: Any) -> Any:
        return self.builder.sext(self.load(address, ir.IntType(8 * width), index), WORD)

    def bit(self, address: Any, index: int, slot: Any) -> Any:
        builder = self.builder
        position = builder.add(self.node(index, "first_bit"), slot)
        byte = self.entry(address, 1, builder.lshr(position, word(3)))
        return builder.trunc(builder.lshr(byte, builder.and_(position, word(7))), ir.IntType(1))

    def span(self, start: Any, end: Any, limit: Any) -> Any:
        """The length of a checked span. Unsigned, a negative number exceeds any limit."""
        builder = self.builder
        ordered = builder.icmp_unsigned("<=", start, end)
        self.require(builder.and_(ordered, builder.icmp_unsigned("<=", end, limit)), CORRUPT)
        return builder.sub(end, start)

    def size(self, stored: Any) -> Any:
        """A buffer's size as its producer gives it, made non-negative as `span` requires."""
        return self.builder.select(self.builder.icmp_signed("<", stored, word(0)), word(0), stored)

    def sequence(self, view: Any, start: Any, length: Any, step: Any = None) -> Any:
        members = *self.shared, length, start, word(1) if step is None else step
        return pack(self.context, self.builder, view, *members)

    def valid(self, index: int, slot: Any) -> Any:
        builder = self.builder
        valid = cgutils.alloca_once_value(builder, cgutils.true_bit)
        # The root tests the whole mask. LLVM unswitches a loop over rows on that test, so the
        # version for a column without validity bitmaps has no null check at any level.
        marked = builder.and_(self.bitmaps, word(_native.lookup_bit(index) if index else -1))
        # Null rows are common, and a loop marked unlikely would get worse register allocation.
        with builder.if_then(cgutils.is_not_null(builder, marked), likely=False if index else None):
            validity = self.node(index, "validity")
            with builder.if_then(cgutils.is_not_null(builder, validity), likely=True):
                builder.store(self.bit(validity, index, slot), valid)
        return builder.load(valid)

    def item(self, schema: Schema, index: int, slot: Any) -> Any:
        """A slot of a node, as its `item_type`."""
        context, builder = self.context, self.builder
        item, value = schema.item_type(index), schema.value_type(index)
        if item == types.none:
            return context.get_dummy_value()
        valid = self.valid(index, slot)
        if not isinstance(item, types.Optional):
            self.require(valid, NULL)
            return self.value(schema, index, slot)
        null = context.make_optional_none(builder, item.type)
        if isinstance(item.type, Sequence | Struct):
            # With the same table in a null view, the optimiser sees that all views share it.
            blank = pack(context, builder, item.type, *self.shared)
            if schema.nodes[index].kind == Kind.STRUCT:
                blank = self.value(schema, index, slot)
            null = builder.insert_value(null, blank, 0)
        result = cgutils.alloca_once_value(builder, null)
        with builder.if_then(valid, likely=True):
            found = self.value(schema, index, slot)
            builder.store(context.cast(builder, found, value, item), result)
        return builder.load(result)

    def value(self, schema: Schema, index: int, slot: Any) -> Any:
        builder, node, result = self.builder, schema.nodes[index], schema.value_type(index)
        if node.kind == Kind.STRUCT:
            return pack(self.context, builder, result, *self.shared, slot)
        if node.kind == Kind.FIXED_LIST:
            return self.sequence(result, builder.mul(slot, word(node.width)), word(node.width))
        values = self.node(index, "values")
        match node.kind:
            case Kind.BOOL:
                return self.bit(values, index, slot)
            case Kind.FLOAT if node.width == 2:
                return widened(builder, self.load(values, ir.IntType(16), slot), "float16")
            case Kind.DECIMAL:
                count = node.width // 4
                first = builder.mul(slot, word(count))
                parts = [self.entry(values, 4, builder.add(first, word(at))) for at in range(count)]
                return decimal_value(builder, parts, node.scale)
            case Kind.INT | Kind.UINT | Kind.FLOAT:
                return self.load(values, self.context.get_value_type(result), slot)
            case Kind.DICTIONARY:
                code = builder.zext(self.load(values, ir.IntType(8 * node.width), slot), WORD)
                self.require(builder.icmp_unsigned("<", code, self.node(index, "limit")), CORRUPT)
                return self.item(schema, node.child, code)
            case Kind.FIXED_BYTES:
                start = builder.add(values, builder.mul(slot, word(node.width)))
                return self.sequence(result, start, word(node.width))
            case Kind.BYTES_VIEW:
                return self.viewed(index, builder.add(values, builder.mul(slot, word(_VIEW_SIZE))))
        start, limit = self.entry(values, node.width, slot), self.node(index, "limit")
        if node.kind == Kind.LIST_VIEW:
            end = builder.add(start, self.entry(self.node(index, "extra"), node.width, slot))
        else:
            end = self.entry(values, node.width, builder.add(slot, word(1)))
        if node.kind != Kind.BYTES:
            return self.sequence(result, start, self.span(start, end, limit))
        data = self.node(index, "extra")
        # Without a buffer the strings must be empty, wherever their offsets point.
        size = builder.select(
            cgutils.is_null(builder, data), start, self.entry(values, node.width, limit)
        )
        length = self.span(start, end, self.size(size))
        return self.sequence(result, builder.add(data, start), length)

    def viewed(self, index: int, view: Any) -> Any:
        """The bytes that one of Arrow's string views holds or points to."""
        builder = self.builder
        length = self.entry(view, 4, word(0))
        address = cgutils.alloca_once_value(builder, builder.add(view, word(4)))
        with builder.if_then(builder.icmp_unsigned(">", length, word(_LONGEST_INLINE))):
            buffer, start = self.entry(view, 4, word(2)), self.entry(view, 4, word(3))
            self.require(builder.icmp_unsigned("<", buffer, self.node(index, "limit")), CORRUPT)
            pair = builder.add(self.node(index, "extra"), builder.mul(buffer, word(16)))
            self.span(start, builder.add(start, length), self.size(self.entry(pair, 8, word(1))))
            builder.store(builder.add(self.entry(pair, 8, word(0)), start), address)
        return self.sequence(BYTES, builder.load(address), length)


class SequenceReader(Reader):
    def __init__(self, context: Any, builder: Any, kind: Sequence, view: Any) -> None:
        super().__init__(context, builder, view)
        self.kind = kind
        self.length, self.start, self.step = self.member(3), word(0), word(1)
        if not isinstance(kind, Rows):
            self.start, self.step = self.member(4), self.member(5)

    def slot(self, position: Any) -> Any:
        return self.builder.add(self.start, self.builder.mul(position, self.step))

    def at(self, position: Any) -> Any:
        """The item at a position that is known to exist."""
        if isinstance(self.kind, Items | Rows):
            return self.item(self.kind.schema, self.kind.index, self.slot(position))
        if isinstance(self.kind, Strided):
            return self.strided(self.kind, self.slot(position))
        # Not `load`: on a GPU, a literal's bytes lie in constant memory.
        address = self.builder.inttoptr(self.slot(position), ir.IntType(8).as_pointer())
        return self.builder.load(address)

    def strided(self, kind: Strided, address: Any) -> Any:
        builder = self.builder
        if kind.rank > 1:
            length, step, *rest = (self.member(6 + at) for at in range(2 * kind.rank - 2))
            return pack(
                self.context, builder, kind.item, *self.shared, length, address, step, *rest
            )
        if kind.stored.endswith("float16"):
            return widened(builder, self.load(address, ir.IntType(16), word(0)), kind.stored)
        value = self.load(address, self.context.get_data_type(kind.item), word(0))
        return cgutils.is_not_null(builder, value) if kind.item == types.boolean else value

    def bounds(self, kind: Any, value: Any) -> tuple[Any, Any, Any]:
        """The first position, the count and the step of a slice."""
        builder = self.builder
        key = self.context.make_helper(builder, kind, value)
        step = key.step if kind.has_step else word(1)
        self.require(cgutils.is_not_null(builder, step), STEP)
        backward = builder.icmp_signed("<", step, word(0))
        low = builder.sext(backward, WORD)
        high = builder.add(self.length, low)

        def clamp(bound: Any) -> Any:
            bound = self.from_end(bound)
            bound = builder.select(builder.icmp_signed("<", bound, low), low, bound)
            return builder.select(builder.icmp_signed(">", bound, high), high, bound)

        start, stop = clamp(key.start), clamp(key.stop)
        reach = builder.select(backward, builder.sub(start, stop), builder.sub(stop, start))
        stride = builder.select(backward, builder.neg(step), step)
        count = builder.add(builder.udiv(builder.sub(reach, word(1)), stride), word(1))
        count = builder.select(builder.icmp_signed(">", reach, word(0)), count, word(0))
        return start, count, step

    def from_end(self, position: Any) -> Any:
        negative = self.builder.icmp_signed("<", position, word(0))
        return self.builder.select(negative, self.builder.add(position, self.length), position)


# lists.py adds the reader of its type.
READERS: dict[type, Callable[..., SequenceReader]] = {}


def read_sequence(context: Any, builder: Any, kind: Sequence, view: Any) -> SequenceReader:
    return READERS.get(type(kind), SequenceReader)(context, builder, kind, view)


def _length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return read_sequence(context, builder, signature.args[0], args[0]).length


def _index(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    reader = read_sequence(context, builder, signature.args[0], args[0])
    position = context.cast(builder, args[1], signature.args[1], types.int64)
    if signature.args[1].signed:
        position = reader.from_end(position)
    reader.require(builder.icmp_unsigned("<", position, reader.length), INDEX)
    return reader.at(position)


def _slice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    reader = read_sequence(context, builder, signature.args[0], args[0])
    start, count, step = reader.bounds(signature.args[1], args[1])
    members = count, reader.slot(start), builder.mul(reader.step, step)
    is_rows = isinstance(reader.kind, Rows)
    result = reader.sequence(signature.return_type, word(0), word(0)) if is_rows else args[0]
    for position, member in enumerate(members, 3):
        result = builder.insert_value(result, member, position)
    return result


def _as_slice(context: Any, builder: Any, rows: Rows, items: Items, value: Any) -> Any:
    reader = SequenceReader(context, builder, rows, value)
    return reader.sequence(items, reader.start, reader.length)


def read_field(context: Any, builder: Any, struct: Struct, value: Any, key: str | int) -> Any:
    reader = Reader(context, builder, value)
    return reader.item(struct.schema, struct.find(key), reader.member(3))


def _subscript_field(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return read_field(context, builder, signature.args[0], args[0], signature.args[1].literal_value)


def _iterate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    position = cgutils.alloca_once_value(builder, word(0))
    return pack(context, builder, signature.return_type, args[0], position)


def _advance(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    cursor = context.make_helper(builder, signature.args[0], args[0])
    reader = read_sequence(context, builder, signature.args[0].sequence, cursor.sequence)
    position = builder.load(cursor.position)
    pair = context.make_helper(builder, signature.return_type)
    pair.second = more = builder.icmp_signed("<", position, reader.length)
    with builder.if_then(more, likely=True):
        pair.first = reader.at(position)
        builder.store(builder.add(position, word(1)), cursor.position)
    return pair._getvalue()


extending.lower_cast(Rows, Items)(_as_slice)
extending.lower_builtin(len, Sequence)(_length)
extending.lower_builtin(operator.getitem, Sequence, types.Integer)(_index)
extending.lower_builtin(operator.getitem, Sequence, types.SliceType)(_slice)
extending.lower_builtin(operator.getitem, Struct, types.Literal)(_subscript_field)
extending.lower_getattr_generic(Struct)(read_field)
extending.lower_builtin("getiter", Sequence)(_iterate)
extending.lower_builtin("iternext", Cursor)(_advance)
