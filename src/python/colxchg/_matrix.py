"""Tables as matrices, lists as padded rows, and the ways back."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, TypeVar

from . import _native
from ._arguments import DTYPES, CudaStream, Device, Fill, parse_dtype, parse_fill, parse_names
from ._column import Column, _position
from ._functions import _columns, as_column

Key: TypeAlias = str | int
Loss: TypeAlias = Literal["range", "fraction", "time", "unknown"]
Side: TypeAlias = Literal["left", "right"]
_Value = TypeVar("_Value")

_DEFAULT_DTYPE = (0, 0, 0)
# The COLXCHG_ALLOW_, _MAJOR and COLXCHG_SIDE_ values.
_LOSSES = {"range": 1, "fraction": 2, "time": 4, "unknown": 8}
_ORDERS = {"C": 0, "F": 1}
_SIDES = {"right": 1, "left": 2}


class _Default(str):
    """Tells a default from the same value, given."""


_FLOAT32 = _Default("float32")


def _choose(what: str, name: str, choices: Mapping[str, _Value]) -> _Value:
    if name not in choices:
        raise ValueError(f"{what} is {name!r}; choose one of {', '.join(choices)}")
    return choices[name]


def _filled(column: Column, fill: Fill | None) -> Column:
    return column if fill is None else column.with_options(fill=fill)


def _index(table: Column, key: Key) -> int:
    if table.format != "+s":
        if key not in (0, table.name):
            raise KeyError(f"there is no column {key!r}: the input is a single column")
        return 0
    if isinstance(key, str):
        return table._find_child(key)
    return _position(key, table.child_count, "column")


def _frame_index(frame: Any, table: Column, key: Key) -> int:
    """A pandas frame may have integers for labels, and exports its index as further columns."""
    if isinstance(key, str):
        return _index(table, key)
    position = _position(key, frame.shape[1], "column")
    if key in frame.columns and frame.columns[position] != key:
        raise ValueError(f"{key} is one column's label and another's position; pass '{key}'")
    return position


def _categories(values: Any, stream: CudaStream) -> Column:
    if isinstance(values, list | tuple) or type(values).__module__.startswith(("numpy", "pandas")):
        values = importlib.import_module("pyarrow").array(values)
    return as_column(values, stream)


def _convert(
    source: Any,
    dtype: tuple[int, int, int] | None,
    order: str,
    fill: Fill | Mapping[Any, Fill] | None,
    columns: Iterable[Key] | None,
    known: Mapping[Any, object] | None,
    allow: Loss | Iterable[Loss],
    device: Device | None,
    out: object,
    stream: CudaStream,
) -> Column:
    """A matrix of `dtype`, or without one, its mask."""
    table = as_column(source, stream)
    fills: Mapping[Any, Fill] = {}
    if isinstance(fill, Mapping):
        fills = fill
    else:
        table = _filled(table, fill)
    is_frame = hasattr(source, "iloc") and source.ndim == 2

    def find(key: Key) -> int:
        return _frame_index(source, table, key) if is_frame else _index(table, key)

    indices: Iterable[int] | None = None
    if columns is not None:
        indices = map(find, [columns] if isinstance(columns, str) else columns)
    elif is_frame:
        indices = range(source.shape[1])
    elif fills or known:
        indices = range(table.child_count if table.format == "+s" else 1)
    fields = None
    if indices is not None:
        own_fills = {find(key): parse_fill(value) for key, value in fills.items()}
        given = {find(key): _categories(values, stream) for key, values in (known or {}).items()}
        fields = tuple((i, own_fills.get(i), given.get(i)) for i in indices)
    losses = {allow} if isinstance(allow, str) else set(allow)
    allowed = sum(_choose("allow", loss, _LOSSES) for loss in losses)
    major = _choose("order", order, _ORDERS)
    return _native.to_matrix(
        table, dtype is None, dtype or _DEFAULT_DTYPE, major, allowed, fields, device, out, stream
    )


def to_matrix(
    table: object,
    dtype: object = _FLOAT32,
    *,
    order: Literal["C", "F"] = "C",
    fill: Fill | Mapping[Any, Fill] | None = None,
    device: Device | None = None,
    out: object = None,
    columns: Iterable[Key] | None = None,
    categories: Mapping[Any, object] | None = None,
    allow: Loss | Iterable[Loss] = (),
    stream: CudaStream = None,
) -> Column:
    """A table of mixed columns as one matrix, in one pass.

    A null or a lost value raises BufferError, naming its column and row.

    dtype: a name, or a dtype of NumPy, PyTorch or PyArrow. Without one, `out` decides, if given.
    fill: stands for nulls: one number, or a mapping from columns to numbers.
    out: a writable matrix, with any strides, to write in place of a new one.
    columns: the names or indices to take, in order.
    categories: for dictionary columns, the value of each code, as `categories` gave them.
    allow: the losses to accept: "range", "fraction", "time" and "unknown" (a category).
    """
    kind = _DEFAULT_DTYPE if dtype is None or dtype is _FLOAT32 else DTYPES[parse_dtype(dtype)]
    return _convert(table, kind, order, fill, columns, categories, allow, device, out, stream)


def to_matrix_mask(
    table: object,
    *,
    order: Literal["C", "F"] = "C",
    device: Device | None = None,
    out: object = None,
    columns: Iterable[Key] | None = None,
    categories: Mapping[Any, object] | None = None,
    allow: Loss | Iterable[Loss] = (),
    stream: CudaStream = None,
) -> Column:
    """A bool matrix of the shape of `to_matrix`, false wherever that would put a fill."""
    return _convert(table, None, order, None, columns, categories, allow, device, out, stream)


def categories(table: object, *, stream: CudaStream = None) -> dict[str, Column]:
    """For each column that `to_matrix` turns into codes, the value of each code, on the host.

    Pass the result to `to_matrix` so that later batches get the same codes.
    """
    whole = as_column(table, stream)
    count = whole.child_count if whole.format == "+s" else None
    children = [whole] if count is None else [whole.child(i, stream=stream) for i in range(count)]
    found = {}
    for child in children:
        leaf = child
        while (leaf.format or "").startswith("+w"):
            leaf = leaf.child(0, stream=stream)
        if leaf.type.startswith("dictionary"):
            values = _native.categories(leaf, stream)
            if (values.format or "").startswith(("u", "U", "z", "Z", "v", "w", "+", "ti")):
                found[child.name or ""] = values
    return found


def from_matrix(
    matrix: object,
    names: Iterable[str] | None = None,
    *,
    mask: object = None,
    nan_is_null: bool = False,
    device: Device | None = None,
    copy: bool | None = None,
    stream: CudaStream = None,
) -> Column:
    """A table of the columns of a matrix, or of a vector as one column.

    A column-major matrix is shared. A value is null where the bool `mask` is false.
    """
    labels = parse_names(names)
    valid = None if mask is None else as_column(mask, stream)
    source = matrix if isinstance(matrix, Column) else _columns([matrix], copy, stream)[0]
    return _native.from_matrix(source, labels, valid, nan_is_null, device, copy, stream)


def to_padded(
    lists: object,
    *,
    width: int | None = None,
    fill: Fill = 0,
    device: Device | None = None,
    side: Side = "right",
    truncate: bool | Side = False,
    stream: CudaStream = None,
) -> tuple[Column, Column]:
    """Lists as a matrix padded on one `side`, and a mask that is false for padding and nulls.

    The width is that of the longest row, unless given. A longer row raises BufferError, unless
    `truncate` names the side on which it loses items; True is the right. The `fill` is this call's,
    whatever the column's options say.
    """
    cut = _choose("truncate", truncate, _SIDES) if isinstance(truncate, str) else bool(truncate)
    source, padded = _filled(as_column(lists, stream), fill), _choose("side", side, _SIDES)
    return _native.convert_lists(
        source, device, stream, padded, cut, width is not None, operator.index(width or 0)
    )


def from_padded(
    values: object, mask: object, *, device: Device | None = None, stream: CudaStream = None
) -> Column:
    """A large list of the cells of each row of `values` that are true in the bool `mask`."""
    return _native.from_padded(as_column(values, stream), as_column(mask, stream), device, stream)


def to_jagged(
    lists: object,
    *,
    fill: Fill | None = None,
    device: Device | None = None,
    stream: CudaStream = None,
) -> tuple[Column, Column]:
    """The items of lists end to end, and int64 offsets from 0, one more than there are rows.

    Nulls raise BufferError without a `fill`. With one, a null item takes it; a null row is empty.
    """
    return _native.convert_lists(_filled(as_column(lists, stream), fill), device, stream)
