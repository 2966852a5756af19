"""The columns of pandas, which PyArrow converts one by one, and NumPy a block at a time."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _arguments, _native
from .modules import require

if TYPE_CHECKING:
    from .._column import Column

# Up to this many rows, copying columns into one block takes less time than visiting each.
_SHORT_FRAME = 16384
_EXACT_INTEGERS = 2**53
_FAILURES = (ValueError, TypeError, NotImplementedError, OverflowError)


def _is_plain(dtype: Any) -> bool:
    return (
        isinstance(dtype, sys.modules["numpy"].dtype)
        and dtype.kind in "fiub"
        and dtype.itemsize <= 8
        and dtype.isnative
    )


def _is_beyond_pyarrow(dtype: Any) -> bool:
    """The dtypes of NumPy that only a tensor has."""
    is_numpy = isinstance(dtype, sys.modules["numpy"].dtype)
    return is_numpy and (dtype.kind in "cV" or dtype.type.__module__ == "ml_dtypes")


def _tensor_column(values: Any) -> Column:
    tensor, valid = _native.from_dlpack(values), values == values
    if valid.all():
        return _native.from_arrow(tensor)
    mask = _native.from_dlpack(valid)
    table = _native.from_matrix(
        tensor, _arguments.NO_DTYPE, 0, ("",), mask, False, None, None, None
    )
    return table.child(0)


def read_column(series: Any) -> Column:
    """A Series, an Index or an extension array. NaN is null where pandas treats it as missing."""
    pyarrow, numpy = require("pyarrow", "a pandas column is read"), sys.modules["numpy"]
    if getattr(series, "nlevels", 1) > 1:
        raise TypeError("a MultiIndex is not one column; pass its to_frame()")
    values = getattr(series, "array", series)
    # PyArrow knows NumPy's dtypes and the extension types that say how; pandas converts the rest.
    if not hasattr(values, "__arrow_array__") and values.dtype.name != "category":
        kind = getattr(values.dtype, "tz", None)
        values = series if kind else numpy.asarray(values)
    try:
        if _is_beyond_pyarrow(values.dtype):
            return _tensor_column(values)
        if isinstance(values, numpy.ndarray) and not values.dtype.isnative:
            values = values.astype(values.dtype.newbyteorder("="))
        return _native.from_arrow(pyarrow.array(values, from_pandas=True))
    except _FAILURES as error:
        error.args = (
            f"the column {getattr(series, 'name', None)!r} of dtype {series.dtype} has no Arrow "
            f"form ({error}); give it one type with astype(), pass its arrays as one with "
            "numpy.stack, or leave it out",
        )
        raise


def _series_at(frame: Any, position: int) -> Any:
    """The levels of the index follow the columns."""
    level = position - frame.shape[1]
    return frame.iloc[:, position] if level < 0 else frame.index.get_level_values(level)


def _plain_label(label: Any) -> Any:
    if type(label) is tuple:
        return tuple(map(_plain_label, label))
    is_scalar = type(label).__module__ == "numpy" and label.dtype.kind in "biufU"
    return label.item() if is_scalar else label


def label_name(label: object) -> str:
    """Indexing pandas' labels gives NumPy's scalars, and iterating them gives Python's."""
    return label if type(label) is str else str(_plain_label(label))


def name_at(frame: Any, position: int) -> str:
    level = position - frame.shape[1]
    return label_name(frame.columns[position] if level < 0 else frame.index.names[level])


def _table(frame: Any, positions: Sequence[int], columns: list[Column]) -> Column:
    if not positions:
        return _native.from_dlpack(sys.modules["numpy"].empty((len(frame), 0)))
    names = tuple(name_at(frame, position) for position in positions)
    return _native.compose(tuple(columns), None, None, None, names)


def read_frame(frame: Any) -> Column:
    """As pandas exports it, with its index, even where PyArrow refuses its labels or dtypes."""
    pyarrow = require("pyarrow", "a pandas frame is read")
    try:
        return _native.from_arrow(pyarrow.Table.from_pandas(frame))
    except _FAILURES:
        columns = [read_column(series) for _, series in frame.items()]
    names = [str(label) for label in frame.columns]
    if not isinstance(frame.index, sys.modules["pandas"].RangeIndex):
        for level in range(frame.index.nlevels):
            labels = frame.index.get_level_values(level)
            columns.append(read_column(labels.map(str) if labels.dtype == object else labels))
            names.append(f"__index_level_{level}__")
    return _native.compose(tuple(columns), None, None, None, tuple(names))


def read_columns(frame: Any, positions: Sequence[int]) -> tuple[Column, bool]:
    """These columns, and whether the caller must still treat NaN as null in all of them."""
    chosen = [_series_at(frame, position) for position in positions]
    # If NaN is a valid value in one column, the others' NaNs must become nulls here.
    if all(
        _is_plain(s.dtype) or s.dtype.kind in "iub" or s.dtype.name == "category" for s in chosen
    ):
        columns = [
            _native.from_dlpack(s.to_numpy()) if _is_plain(s.dtype) else read_column(s)
            for s in chosen
        ]
        return _table(frame, positions, columns), True
    return _table(frame, positions, [read_column(series) for series in chosen]), False


def read_named(frame: Any, positions: Sequence[int]) -> Column:
    """These columns, with NaN as null."""
    return _table(frame, positions, [read_column(_series_at(frame, at)) for at in positions])


def _without_unused(series: Any) -> Any:
    """PyArrow converts every category that is a Python object, however few rows there are."""
    if series.dtype.name != "category" or len(series.dtype.categories) <= len(series):
        return series
    used = series.array.remove_unused_categories()
    return sys.modules["pandas"].Series(used, name=series.name)


def read_values(frame: Any, positions: Sequence[int]) -> Column:
    """The same, for a caller to whom the codes of categories do not matter."""
    columns = [read_column(_without_unused(_series_at(frame, at))) for at in positions]
    return _table(frame, positions, columns)


def read_possible_categories(frame: Any) -> Column:
    """The columns, and levels of the index, that are dictionaries or all null."""
    levels = (i for i, name in enumerate(frame.index.names) if name is not None)
    positions = [
        position
        for position in (*range(frame.shape[1]), *(frame.shape[1] + level for level in levels))
        if (series := _series_at(frame, position)).dtype.name == "category"
        or hasattr(series.dtype, "pyarrow_dtype")
        or (len(series) and series[:1].isna().all() and series.isna().all())
    ]
    return read_named(frame, positions)


def _dtypes(frame: Any) -> Any:
    """`frame.dtypes` wraps these in a Series, which takes as long as converting a small frame."""
    bare = getattr(getattr(frame, "_mgr", None), "get_dtypes", None)
    return bare() if bare else frame.dtypes.to_numpy()


def _is_one_block(frame: Any) -> bool:
    row = frame.iloc[:1]
    return bool(sys.modules["numpy"].may_share_memory(row.to_numpy(), row.iloc[:, 0].to_numpy()))


def read_block(frame: Any, positions: Sequence[int] | None) -> Column | None:
    """Plain numbers as one tensor, whose NaN is null; None if that is slower, or loses a value."""
    is_short = len(frame) <= _SHORT_FRAME
    if positions is not None and (
        not is_short or not positions or max(positions) >= frame.shape[1]
    ):
        return None
    dtypes = (_dtypes(frame) if positions is None else _dtypes(frame)[positions]).tolist()
    is_uniform = bool(dtypes) and dtypes.count(dtypes[0]) == len(dtypes)
    kinds = dtypes[:1] if is_uniform else set(dtypes)
    if not kinds or not all(map(_is_plain, kinds)):
        return None
    if not is_short and not (is_uniform and _is_one_block(frame)):
        return None
    chosen = frame if positions is None else frame.iloc[:, positions]
    block = chosen.to_numpy() if is_uniform else chosen.to_numpy("float64")
    has_wide = not is_uniform and any(kind.kind != "f" and kind.itemsize == 8 for kind in kinds)
    if has_wide and (abs(block) >= _EXACT_INTEGERS).any():
        return None
    return _native.from_dlpack(block)


def find(frame: Any, key: Any, is_label: bool) -> list[int]:
    """The columns that a key names. An integer is a position, unless it can only be a label."""
    labels = frame.columns
    count = len(labels)
    is_integer = isinstance(key, int) and not isinstance(key, bool)
    if is_integer and not is_label and (-count <= key < count or key not in labels):
        position = _arguments.position(key, count, "column")
        if key in labels and labels[position] != key:
            raise ValueError(f"{key} is one column's label and another's position; pass '{key}'")
        return [position]
    if key in labels:
        place = labels.get_loc(key)
        if isinstance(place, int):
            return [place]
        return [int(position) for position in sys.modules["numpy"].arange(count)[place].ravel()]
    names = [*labels, *frame.index.names]
    found = [at for at, name in enumerate(names) if name is not None and str(name) == key]
    if not found:
        raise KeyError(f"there is no column {key!r}; choose among the frame's labels")
    return [at for at in found if at < count] or found
