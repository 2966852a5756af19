"""The words that a view is made of, and the table that they point into."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from .types import (
    Bytes,
    Cursor,
    Items,
    List,
    Nothing,
    NullableBytes,
    Rows,
    Strided,
    Struct,
    records_in,
)

# Version 1 of the layout in <colxchg/lookup.h>.
_ROOT_OFFSET, _NODE_SIZE = 16, 64
_NODE_WORDS = ("validity", "values", "extra", "first_bit", "length", "limit")

# Every view starts with these. `bitmaps` has a bit for each node that has a validity bitmap, so
# that the others are read without a table lookup. `fault` is the address at which a GPU thread
# reports why it stopped; it is 0 on the CPU.
SHARED_WORDS = ("table", "bitmaps", "fault")
ROWS_WORDS = (*SHARED_WORDS, "length")

WORD = ir.IntType(64)
NO_TABLE = ir.Constant(WORD.as_pointer(), None)


def word(value: int) -> Any:
    return ir.Constant(WORD, value)


def on_gpu(builder: Any) -> bool:
    return bool(builder.module.triple.startswith("nvptx"))


def position_in_table(node: int, name: str) -> Any:
    return word((_ROOT_OFFSET + node * _NODE_SIZE) // 8 + _NODE_WORDS.index(name))


def pack(context: Any, builder: Any, view: Any, *members: Any) -> Any:
    value = ir.Constant(context.get_value_type(view), None)
    for position, member in enumerate(members):
        value = builder.insert_value(value, member, position)
    return value


def table_at(builder: Any, rows: Rows, address: Any) -> Any:
    """A pointer to the table, marked dereferenceable so that CPU loops can hoist its loads."""
    if on_gpu(builder):
        return builder.inttoptr(address, NO_TABLE.type)
    size = _ROOT_OFFSET + len(rows.schema.nodes) * _NODE_SIZE
    # An optional column that is None has no table, so hoisted loads read a blank one.
    blank = cgutils.global_constant(
        builder, "colxchg.blank", ir.Constant(ir.ArrayType(WORD, size // 8), None)
    )
    address = builder.select(cgutils.is_null(builder, address), blank.ptrtoint(WORD), address)
    table = builder.inttoptr(address, NO_TABLE.type)
    table.set_metadata("dereferenceable", builder.module.add_metadata([word(size)]))
    return table


def _words(*names: str) -> list[tuple[str, Any]]:
    pointer = types.CPointer(types.int64)
    return [(name, pointer if name == "table" else types.int64) for name in names]


class _RowsModel(extending.models.StructModel):  # type: ignore[misc]
    """Passes the table as a number, so that each function makes its own pointer by `table_at`."""

    def __init__(self, manager: Any, rows: Rows) -> None:
        super().__init__(manager, rows, _words(*ROWS_WORDS))

    def get_argument_type(self) -> tuple[Any, ...]:
        return (WORD,) * len(ROWS_WORDS)

    def as_argument(self, builder: Any, value: Any) -> tuple[Any, ...]:
        table, *others = super().as_argument(builder, value)
        return builder.ptrtoint(table, WORD), *others

    def from_argument(self, builder: Any, value: Any) -> Any:
        table = table_at(builder, self.fe_type, value[0])
        return super().from_argument(builder, (table, *value[1:]))


def _model(kind: type, members: Callable[[Any], list[tuple[str, Any]]]) -> None:
    def build(manager: Any, view: Any) -> Any:
        return extending.models.StructModel(manager, view, members(view))

    extending.register_model(kind)(build)


extending.register_model(Rows)(_RowsModel)
extending.register_model(NullableBytes)(extending.models.OptionalModel)
_model(Items, lambda view: _words(*ROWS_WORDS, "start", "step"))
_model(Bytes, lambda view: _words(*ROWS_WORDS, "start", "step"))
_model(
    Strided,
    lambda view: _words(
        *ROWS_WORDS, "start", "step", *(f"n{at}" for at in range(2 * view.rank - 2))
    ),
)
_model(
    List,
    lambda view: [
        *_words("items", "length", "capacity"),
        *((f"sample{at}", record) for at, record in enumerate(records_in(view.item))),
    ],
)
_model(Nothing, lambda view: _words("unused"))
_model(Struct, lambda view: _words(*SHARED_WORDS, "slot"))
_model(
    Cursor,
    lambda view: [("sequence", view.sequence), ("position", types.EphemeralPointer(types.int64))],
)
