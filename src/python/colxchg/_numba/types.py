"""Numba's types for the views of a lookup. A schema is all that they depend on."""

from __future__ import annotations

import enum
import functools
import hashlib
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import extending, from_dtype, types
from numba.core.errors import TypingError
from numba.core.typeconv import Conversion
from numba.core.typing import templates

from .. import _native
from .._column import Column


class Kind(enum.IntEnum):
    """The COLXCHG_NODE_ values."""

    NULL = 0
    BOOL = 1
    INT = 2
    UINT = 3
    FLOAT = 4
    FIXED_BYTES = 5
    BYTES = 6
    BYTES_VIEW = 7
    LIST = 8
    LIST_VIEW = 9
    FIXED_LIST = 10
    STRUCT = 11
    DICTIONARY = 12
    DECIMAL = 13
    OTHER = 14


class Node(NamedTuple):
    """What is known of a node at compile time. `child` is the index of its first."""

    kind: int
    width: int
    nullable: int
    child: int
    child_count: int
    name: str
    scale: int = 0


class Schema:
    """The nodes of a lookup, and a digest of them that is safe in a symbol's name.

    `has_twin` says that a row function is given several columns of this schema.
    """

    # A schema that release 0.1 left in Numba's cache has no such attribute.
    has_twin = False

    def __init__(self, nodes: tuple[tuple[Any, ...], ...], has_twin: bool = False) -> None:
        self.nodes, self.has_twin = [Node(*node) for node in nodes], has_twin
        self.digest = hashlib.sha256(repr(nodes).encode()).hexdigest()[:32] + "x" * has_twin

    def value_type(self, index: int) -> Any:
        """The type of a slot of a node that is not null."""
        node = self.nodes[index]
        match node.kind:
            case Kind.NULL:
                return types.none
            case Kind.BOOL:
                return types.boolean
            case Kind.FLOAT if node.width == 2:
                return types.float32
            case Kind.DECIMAL:
                return types.float64
            case Kind.OTHER:
                what = f"the field {node.name!r}" if node.name else "the items of this list"
                raise BufferError(
                    f"a row function cannot read {what}: a union, a run-end encoded array, an "
                    "interval, or a tensor whose axes are stored in another order; cast or copy it"
                )
            case Kind.INT | Kind.UINT | Kind.FLOAT:
                return getattr(types, f"{Kind(node.kind).name.lower()}{8 * node.width}")
            case Kind.FIXED_BYTES | Kind.BYTES | Kind.BYTES_VIEW:
                return BYTES
            case Kind.STRUCT:
                return Struct(self, index)
            case Kind.DICTIONARY:
                return self.item_type(node.child)
        return Items(self, node.child)

    def item_type(self, index: int) -> Any:
        """The type of any slot of a node."""
        value = self.value_type(index)
        if not self.nodes[index].nullable or isinstance(value, types.Optional | types.NoneType):
            return value
        return types.Optional(value)


class Sequence(types.IterableType):  # type: ignore[misc]
    """What has a length, and can be indexed, sliced and iterated."""

    def __init__(self, name: str, item: Any) -> None:
        self.item = item
        super().__init__(name)

    @property
    def sliced(self) -> Sequence:
        return self

    @property
    def iterator_type(self) -> Cursor:
        return Cursor(self)


class Items(Sequence):
    """Slots of one node: a slice of a column, or the items of a list."""

    def __init__(self, schema: Schema, index: int) -> None:
        self.schema, self.index = schema, index
        super().__init__(f"colxchg.Items({schema.digest}, {index})", schema.item_type(index))


class Rows(Sequence):
    """A whole column. With no start and no step, it is cheaper than Items to pass and to index."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.index = schema, 0
        super().__init__(f"colxchg.Rows({schema.digest})", schema.item_type(0))

    @property
    def sliced(self) -> Items:
        return Items(self.schema, 0)

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return Conversion.safe if other == self.sliced else None

    def __repr__(self) -> str:
        """This is all that numba-cuda says when a kernel has no handler for the type."""
        return f"<{self.name}, for a kernel with extensions=[colxchg.numba.cuda_extension]>"


class Bytes(Sequence):
    """The bytes of a string, whose `start` is an address."""

    def __init__(self) -> None:
        super().__init__("colxchg.Bytes", types.uint8)

    def unify(self, typing: Any, other: Any) -> Any:
        return self if isinstance(other, types.StringLiteral) else None


class NullableBytes(types.Optional):  # type: ignore[misc]
    """Numba's own `==` finds a str unequal to any other type of Numba's classes, so this has ours.

    It equals `Optional(BYTES)`. Numba interns its types, and so makes no other.
    """

    def __eq__(self, other: object) -> bool:
        return isinstance(other, types.Optional) and bool(other.type == self.type)

    __hash__ = types.Optional.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return types.Optional, (self.type,)


class Strided(Sequence):
    """A tensor of one or more axes, whose `start` is an address."""

    def __init__(self, stored: str, rank: int) -> None:
        self.stored, self.rank = stored, rank
        item = Strided(stored, rank - 1) if rank > 1 else number_type(stored)
        super().__init__(f"colxchg.Tensor({stored}, {rank})", item)


class Nothing(types.Type):  # type: ignore[misc]
    """The item of a list to which nothing was appended."""

    def unify(self, typing: Any, other: Any) -> Any:
        return other


class List(Sequence):
    """A list that a row function builds. It grows only at its end.

    An open one is as it was written, and has yet to take the types of what is appended.
    """

    mutable = True

    def __init__(self, item: Any, is_open: bool = False) -> None:
        self.is_open = is_open
        super().__init__(f"colxchg.List({item}{', ...' * is_open})", item)

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        is_wider = isinstance(other, List) and self.unify(typing, other) == other
        return Conversion.safe if is_wider else None

    def with_item(self, typing: Any, item: Any) -> List | None:
        if NOTHING in (item, self.item):
            return List(self.item if item == NOTHING else item)
        both = typing.unify_pairs(self.item, item)
        return None if both is None else List(both)

    def unify(self, typing: Any, other: Any) -> Any:
        both = self.with_item(typing, other.item) if isinstance(other, Sequence) else None
        is_open = self.is_open and (not isinstance(other, List) or other.is_open)
        return both and List(both.item, is_open)


class Struct(types.Type):  # type: ignore[misc]
    """One slot of a struct."""

    def __init__(self, schema: Schema, index: int) -> None:
        self.schema, self.index = schema, index
        super().__init__(f"colxchg.Struct({schema.digest}, {index})")

    def find(self, key: str | int) -> int:
        """The node of a field, by its name or its position."""
        node = self.schema.nodes[self.index]
        children = range(node.child, node.child + node.child_count)
        names = [self.schema.nodes[child].name for child in children]
        if isinstance(key, int) and -len(names) <= key < len(names):
            return children[key]
        if isinstance(key, str) and key in names:
            if names.count(key) > 1:
                raise TypingError(f"several fields are named {key!r}; choose one by its position")
            return children[names.index(key)]
        raise TypingError(f"the struct has no field {key!r}; its fields are {names}")


class Cursor(types.SimpleIteratorType):  # type: ignore[misc]
    """An iterator over a sequence."""

    def __init__(self, sequence: Sequence) -> None:
        self.sequence = sequence
        super().__init__(f"colxchg.Cursor({sequence})", sequence.item)

    def unify(self, typing: Any, other: Any) -> Any:
        """A list's type may widen after a loop over it was typed."""
        both = isinstance(other, Cursor) and typing.unify_pairs(self.sequence, other.sequence)
        return Cursor(both) if both else None


BYTES = Bytes()
NULLABLE_BYTES = NullableBytes(BYTES)
NOTHING = Nothing("colxchg.Nothing")


@functools.lru_cache(maxsize=1024)
def _type_of_nodes(nodes: tuple[tuple[Any, ...], ...], has_twin: bool = False) -> Rows:
    return Rows(Schema(nodes, has_twin))


def with_twins_marked(kinds: tuple[Any, ...]) -> tuple[Any, ...]:
    """The types of all that a row function is given."""
    if len(kinds) == 1:
        return kinds
    return tuple(
        _type_of_nodes(tuple(kind.schema.nodes), True)
        if isinstance(kind, Rows) and kinds.count(kind) > 1
        else kind
        for kind in kinds
    )


def is_lone_record(kind: Any) -> bool:
    """Whether it is a record, or None, and can come from only one column."""
    return isinstance(unwrapped(kind), Struct) and not unwrapped(kind).schema.has_twin


def records_in(kind: Any) -> list[Struct]:
    """The lone records of a value, through its tuples."""
    if isinstance(kind, types.BaseTuple):
        return [record for each in kind for record in records_in(each)]
    return [unwrapped(kind)] if is_lone_record(kind) else []


def number_type(name: str) -> Any:
    """What the numbers of a dtype are read as."""
    if name.startswith(("float8", "complex")) or not hasattr(np, name.replace("bf", "f")):
        raise TypeError(f"a row function cannot read {name}; cast it to float32")
    return types.float32 if name.endswith("float16") else from_dtype(np.dtype(name))


def unwrapped(kind: Any) -> Any:
    return kind.type if isinstance(kind, types.Optional) else kind


def typeof(column: Column, context: object = None) -> Rows:
    rows: Rows = _native.lookup_type(column, _type_of_nodes)
    return rows


def declare(function: object, result: Callable[..., Any], arity: int) -> None:
    """Unlike `type_callable`, an abstract template is tried again with optionals unwrapped."""

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function
        prefer_literal = True

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            found = result(*args) if len(args) == arity and not keywords else None
            return None if found is None else templates.signature(found, *args)

    templates.infer_global(function, types.Function(Template))


def _subscript(view: Any, key: Any) -> Any:
    if isinstance(view, Sequence):
        if isinstance(key, types.Integer):
            return view.item
        return view.sliced if isinstance(key, types.SliceType) else None
    if isinstance(view, Struct) and isinstance(key, types.StringLiteral | types.IntegerLiteral):
        return view.schema.item_type(view.find(key.literal_value))
    return None


class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = Struct

    def generic_resolve(self, view: Struct, name: str) -> Any:
        return view.schema.item_type(view.find(name))


extending.infer_getattr(_Fields)
declare(len, lambda view: types.int64 if isinstance(view, Sequence) else None, 1)
declare(operator.getitem, _subscript, 2)
