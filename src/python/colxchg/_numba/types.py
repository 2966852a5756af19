"""Numba's types for the views of a lookup. A schema is all that they depend on."""

from __future__ import annotations

import enum
import functools
import hashlib
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import extending, types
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


class Node(NamedTuple):
    """What is known of a node at compile time. `child` is the index of its first."""

    kind: int
    width: int
    nullable: int
    child: int
    child_count: int
    name: str


class Schema:
    """The nodes of a lookup, and a digest of them that is safe in a symbol's name."""

    def __init__(self, nodes: tuple[tuple[int, int, int, int, int, str], ...]) -> None:
        self.nodes = [Node(*node) for node in nodes]
        self.digest = hashlib.sha256(repr(nodes).encode()).hexdigest()[:32]

    def value_type(self, index: int) -> Any:
        """The type of a slot of a node that is not null."""
        node = self.nodes[index]
        match node.kind:
            case Kind.NULL:
                return types.none
            case Kind.BOOL:
                return types.boolean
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


BYTES = Bytes()
STRINGS = BYTES, types.Optional(BYTES)


@functools.lru_cache(maxsize=1024)
def _type_of_nodes(nodes: tuple[tuple[int, int, int, int, int, str], ...]) -> Rows:
    schema = Schema(nodes)
    for node in schema.nodes:
        if node.kind == Kind.FLOAT and node.width == 2:
            field = f" of the field {node.name!r}" if node.name else ""
            raise BufferError(f"Numba cannot read the float16 type{field}; cast it to float32")
    return Rows(schema)


def typeof(column: Column, context: object = None) -> Rows:
    rows: Rows = _native.lookup_type(column, _type_of_nodes)
    return rows


def _declare(function: object, result: Callable[..., Any], arity: int) -> None:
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


def _comparison(left: Any, right: Any) -> Any:
    ours = [side in STRINGS for side in (left, right)]
    literals = [isinstance(side, types.Bytes) for side in (left, right)]
    return types.boolean if any(ours) and sum(ours + literals) == 2 else None


class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = Struct

    def generic_resolve(self, view: Struct, name: str) -> Any:
        return view.schema.item_type(view.find(name))


extending.infer_getattr(_Fields)
_declare(len, lambda view: types.int64 if isinstance(view, Sequence) else None, 1)
_declare(operator.getitem, _subscript, 2)
_declare(operator.eq, _comparison, 2)
_declare(operator.ne, _comparison, 2)
