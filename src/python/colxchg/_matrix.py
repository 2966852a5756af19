"""Tables as matrices, and the way back."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

from . import _native, _selection
from ._arguments import (
    NO_DTYPE,
    CudaStream,
    Device,
    Fill,
    Loss,
    choose,
    dtype_fields,
    parse_allow,
    parse_fill,
    parse_names,
)
from ._column import Column
from ._inputs import as_categories, as_column
from ._peers import pandas_frames
from ._peers.modules import class_names
from ._peers.pools import Allocator, with_pool

# A name, an index, a label of pandas, or one bool of a mask.
Key: TypeAlias = Hashable

# The COLXCHG_ _MAJOR values.
_ORDERS = {"C": 0, "F": 1}


class _Default(str):
    """Distinguishes a default from the same value passed explicitly."""


_FLOAT32 = _Default("float32")


def _filled(column: Column, fill: Fill | None) -> Column:
    return column if fill is None else column.with_options(fill=fill)


def own_values(fill: Any) -> tuple[Iterable[tuple[Any, Any]], bool] | None:
    """Each key with its value, and whether the keys are labels; None for one of all columns."""
    if isinstance(fill, Mapping):
        return fill.items(), False
    if _selection.is_on_gpu(fill):
        labels, values = fill.index.to_pandas(), fill.to_arrow().to_pylist()
        return list(zip(labels, values, strict=True)), True
    kinds = class_names(fill)
    if "pandas.Series" in kinds:
        # The mean of a column of pandas.NA is not a number.
        missing = sys.modules["pandas"].NA
        return [(label, None if value is missing else value) for label, value in fill.items()], True
    return (fill.row(named=True).items(), True) if "polars.DataFrame" in kinds else None


def _fields(
    chosen: _selection.Selection,
    fills: tuple[Iterable[tuple[Any, Any]], bool] | None,
    known: Mapping[Any, object],
    stream: CudaStream,
) -> tuple[tuple[int, Fill | None, Column | None], ...] | None:
    if chosen.places is None and not fills and not known:
        return None
    own = _selection.by_position(chosen.find, *fills) if fills else {}
    given = {}
    for key, values in known.items():
        try:
            given.update(dict.fromkeys(chosen.find(key, False), values))
        except KeyError:
            # A column that was all null need not be in this table.
            if not isinstance(values, Column) or values.format != "n":
                raise
    return tuple(
        (index, parse_fill(own.get(at)), as_categories(given[at], stream) if at in given else None)
        for at, index in chosen.every_place()
    )


def _convert(
    source: Any,
    dtype: tuple[int, int, int] | None,
    order: str,
    fill: Any,
    nan_is_null: bool,
    columns: Iterable[Key] | None,
    known: Mapping[Any, object] | None,
    allow: Loss | Iterable[Loss],
    device: Device | None,
    out: object,
    stream: CudaStream,
) -> Column:
    """A matrix of `dtype`, or without one, its mask."""
    allowed, major = parse_allow(allow), choose("order", order, _ORDERS)
    fills = None if fill is None else own_values(fill)
    if columns is not None and isinstance(columns, Iterator):
        columns = list(columns)
    by_name, is_copy = bool(fills or known), False
    while True:
        chosen = _selection.select(source, columns, by_name, out is None, stream)
        try:
            return _native.to_matrix(
                chosen.table if fills else _filled(chosen.table, fill),
                dtype is None,
                dtype or NO_DTYPE,
                major,
                allowed,
                nan_is_null or chosen.nan_is_null,
                _fields(chosen, fills, known or {}, stream),
                device,
                out,
                stream,
            )
        except BufferError:
            # Retry a frame that came as one tensor by its columns, so the error names one.
            if by_name or chosen.places is not None or not _selection.is_frame(source):
                raise
            by_name = True
        except ValueError:
            # The tensor that pandas gave may share memory with `out`.
            if out is None or is_copy or not _selection.is_frame(source):
                raise
            source, is_copy = source.copy(), True


def to_matrix(
    table: object,
    dtype: object = _FLOAT32,
    *,
    order: Literal["C", "F"] = "C",
    fill: Fill | Mapping[Any, Fill] | None = None,
    nan_is_null: bool = False,
    device: Device | None = None,
    out: object = None,
    columns: Iterable[Key] | None = None,
    categories: Mapping[Any, object] | None = None,
    allow: Loss | Iterable[Loss] = (),
    stream: CudaStream = None,
    allocator: Allocator = None,
) -> Column:
    """A table of mixed columns as one matrix, in one pass.

    A null or a lossy conversion raises BufferError, naming its column and row.

    dtype: a name, or a dtype of NumPy, PyTorch or PyArrow. Without one, `out` decides, if given.
    order: "C" for a row-major matrix, or "F" for a column-major one.
    fill: replaces nulls: one number, a mapping from columns to numbers, or a frame's `mean()`.
    nan_is_null: a NaN counts as null, as it always does in pandas' NumPy columns.
    out: a writable matrix, with any strides, to write in place of a new one.
    columns: the names, labels or indices to take, in order; or a mask of bools.
    categories: for dictionary columns, the value of each code, as `categories` gave them.
    allow: the lossy conversions to allow: "range", "fraction", "time" and "unknown" (a category).
    """
    kind = NO_DTYPE if dtype is _FLOAT32 else dtype_fields(dtype)
    return _convert(
        table,
        kind,
        order,
        fill,
        nan_is_null,
        columns,
        categories,
        allow,
        device,
        out,
        with_pool(stream, allocator),
    )


def to_matrix_mask(
    table: object,
    *,
    order: Literal["C", "F"] = "C",
    nan_is_null: bool = False,
    device: Device | None = None,
    out: object = None,
    columns: Iterable[Key] | None = None,
    categories: Mapping[Any, object] | None = None,
    allow: Loss | Iterable[Loss] = (),
    stream: CudaStream = None,
    allocator: Allocator = None,
) -> Column:
    """A bool matrix of the shape of `to_matrix`, false for each null element."""
    return _convert(
        table,
        None,
        order,
        None,
        nan_is_null,
        columns,
        categories,
        allow,
        device,
        out,
        with_pool(stream, allocator),
    )


def categories(
    table: object, *, stream: CudaStream = None, allocator: Allocator = None
) -> dict[str, Column]:
    """For each column that `to_matrix` turns into codes, the value of each code, on the host.

    Pass the result to `to_matrix` so that later batches get the same codes. A column of only nulls
    may be a dictionary in a later batch, so it gets empty categories, which do not affect numbers.
    """
    stream, is_frame = with_pool(stream, allocator), _selection.is_frame(table)
    whole = pandas_frames.read_possible_categories(table) if is_frame else as_column(table, stream)
    count = whole.child_count if _selection.is_struct(whole) else None
    children = [whole] if count is None else [whole.child(i, stream=stream) for i in range(count)]
    found = {child.name or "": _vocabulary(child, stream) for child in children}
    return {name: values for name, values in found.items() if values is not None}


def _vocabulary(column: Column, stream: CudaStream) -> Column | None:
    while (column.format or "").startswith(("+w", "+l", "+L", "+v")):
        column = column.child(0, stream=stream)
    if column.format is None:
        return None
    is_empty = column.format == "n" or 0 < column.null_count == len(column)
    if _native.outline(column._export_schema())[0] == "dictionary":
        values = _native.categories(column, stream)
        if (values.format or "").startswith(("u", "U", "z", "Z", "v", "w", "+", "ti")):
            return values
        is_empty |= not len(values)
    return _native.from_arrow(_native.export_nothing()) if is_empty else None


def from_matrix(
    matrix: object,
    names: Iterable[str] | None = None,
    *,
    dtype: Any = None,
    allow: Loss | Iterable[Loss] = (),
    mask: object = None,
    nan_is_null: bool = False,
    device: Device | None = None,
    copy: bool | None = None,
    stream: CudaStream = None,
    allocator: Allocator = None,
) -> Column:
    """A table of the columns of a matrix, or of a vector as one column.

    A column-major matrix is shared, and any other is transposed once.

    names: one for each column. By default they are numbered from "0".
    mask: a bool matrix of the same shape, false for each null.
    nan_is_null: a NaN becomes a null.
    dtype, allow: convert the values that are not null, as in `to_matrix`.
    """
    stream = with_pool(stream, allocator)
    labels = parse_names(names)
    valid = None if mask is None else as_column(mask, stream)
    return _native.from_matrix(
        as_column(matrix, stream, copy),
        dtype_fields(dtype),
        parse_allow(allow),
        labels,
        valid,
        nan_is_null,
        device,
        copy,
        stream,
    )
