"""Which columns of a table go into a matrix. Only those are read, where the table allows that."""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from . import _native
from ._arguments import NO_DTYPE, CudaStream, position
from ._column import Column
from ._inputs import as_column
from ._peers import cudf_inputs, pandas_frames, pandas_index, pools, tables
from ._peers.modules import class_names

# Gives the positions in the source that a key names. Its flag says that the key is a label.
Finder = Callable[[Any, bool], list[int]]


class Selection(NamedTuple):
    table: Column
    find: Finder
    # For each column of the matrix, its position in the source and its index in `table`; or None
    # if those are the same, and all are taken.
    places: list[tuple[int, int]] | None = None
    nan_is_null: bool = False

    def every_place(self) -> list[tuple[int, int]]:
        if self.places is not None:
            return self.places
        return [(index, index) for index in range(_column_count(self.table))]


def is_frame(source: object) -> bool:
    return tables.find(source) is tables.FRAME


def is_on_gpu(labels: object) -> bool:
    """Whether it is a Series or an Index of cuDF, which cannot be iterated."""
    return labels is not None and not {"cudf.Series", "cudf.Index"}.isdisjoint(class_names(labels))


def is_struct(table: Column) -> bool:
    return table.format == "+s" and not table._has_tensor_extension


def _column_count(table: Column) -> int:
    return table.child_count if is_struct(table) else 1


def _plain(key: Any) -> Any:
    """Converts another library's scalar to a Python one."""
    if type(key) is str:
        return key
    if hasattr(key, "as_py"):
        return key.as_py()
    is_number = getattr(key, "ndim", None) == 0 and getattr(key.dtype, "kind", "") not in ("m", "M")
    return key.item() if is_number else key


def _index(key: Any, count: int) -> int:
    if isinstance(key, bool) or not hasattr(key, "__index__"):
        raise TypeError(f"{key!r} names no column; pass a name or an index")
    return position(operator.index(key), count, "column")


def _find_child(table: Column, key: Any, is_label: bool) -> list[int]:
    if is_struct(table):
        key = str(key) if is_label else key
        return [table._find_child(key) if isinstance(key, str) else _index(key, table.child_count)]
    if key not in (0, table.name):
        raise KeyError(f"there is no column {key!r}: the input is a single column")
    return [0]


def _name_finder(names: list[str]) -> Finder:
    positions: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        positions.setdefault(name, []).append(index)

    def find(key: Any, is_label: bool) -> list[int]:
        key = str(key) if is_label else key
        if not isinstance(key, str):
            return [_index(key, len(names))]
        if len(found := positions.get(key, [])) != 1:
            raise KeyError(
                f"{len(found) or 'no'} columns are named {key!r}; pass one's name or index"
            )
        return found

    return find


def by_position(find: Finder, pairs: Iterable[tuple[Any, Any]], are_labels: bool) -> dict[int, Any]:
    """The value that each column is given. As in pandas, a label that no column has is ignored.

    Columns that share a label take its values in order, or all take its one value.
    """
    given: dict[tuple[int, ...], list[Any]] = {}
    for key, value in pairs:
        try:
            given.setdefault(tuple(find(key, are_labels)), []).append(value)
        except KeyError:
            if not are_labels:
                raise
    own: dict[int, Any] = {}
    for positions, values in given.items():
        if len(values) not in (1, len(positions)) and are_labels:
            raise ValueError(f"the Series has {len(values)} values for the columns {positions}")
        spread = values if len(values) == len(positions) else values[-1:] * len(positions)
        own.update(zip(positions, spread, strict=True))
    return own


def _aligned(mask: Any, count: int, find: Finder) -> list[Any]:
    """A Series is matched by label, unless it has a default index that is not the table's."""
    found = by_position(find, mask.items(), True)
    if missing := [at for at in range(count) if at not in found]:
        if "pandas.RangeIndex" in class_names(mask.index):
            return list(mask)
        raise KeyError(f"the mask has no label for column {missing[0]}; give it one for each")
    return [found[at] for at in range(count)]


def _positions(columns: Any, count: int, find: Finder, are_labels: bool = False) -> list[int]:
    if "pandas.Series" in class_names(columns) and columns.dtype.kind == "b":
        columns = _aligned(columns, count, find)
    keys = [columns] if isinstance(columns, str) else [_plain(key) for key in columns]
    flags = 0 if are_labels else sum(isinstance(key, bool) for key in keys)
    if not flags:
        return [index for key in keys for index in find(key, are_labels)]
    if flags != len(keys):
        raise TypeError("columns mixes bools with other keys; pass a mask, or names and indices")
    if flags != count:
        raise ValueError(f"the mask of columns has {flags} entries, and the table {count} columns")
    return [index for index, key in enumerate(keys) if key]


def _places(positions: Sequence[int]) -> tuple[list[int], list[tuple[int, int]]]:
    """The distinct positions, and each position with its index among those."""
    indices = {at: index for index, at in enumerate(dict.fromkeys(positions))}
    return list(indices), [(at, indices[at]) for at in positions]


def _choose_in_frame(frame: Any, columns: Any) -> tuple[Finder, list[int] | None]:
    def find(key: Any, is_label: bool) -> list[int]:
        return pandas_frames.find(frame, _plain(key), is_label)

    chosen = None
    if columns is not None:
        is_index = "pandas.Index" in class_names(columns)
        is_mask = is_index and columns.dtype.kind == "b" and frame.columns.dtype.kind != "b"
        are_labels = is_index and not is_mask and columns.isin(frame.columns).all()
        chosen = _positions(columns, frame.shape[1], find, are_labels)
    return find, chosen


def _select_gpu_frame(frame: Any, columns: Any, on_own_stream: bool) -> Selection:
    find, chosen = _choose_in_frame(frame, columns)
    distinct, places = (range(frame.shape[1]), None) if chosen is None else _places(chosen)
    table = cudf_inputs.read_for_matrix(frame, distinct, on_own_stream=on_own_stream)
    return Selection(table, find, places)


def _select_frame(frame: Any, columns: Any, by_name: bool) -> Selection:
    find, chosen = _choose_in_frame(frame, columns)
    block = pandas_frames.read_block(frame, chosen)
    if block is not None and not by_name:
        return Selection(block, find, None, True)
    positions = range(frame.shape[1]) if chosen is None else chosen
    if block is not None:
        names = tuple(map(str, (frame.columns if chosen is None else frame.columns[chosen])))
        table = _native.from_matrix(block, NO_DTYPE, 0, names, None, False, None, None, None)
        return Selection(table, find, [(at, index) for index, at in enumerate(positions)], True)
    distinct, places = _places(positions)
    table, nan_is_null = pandas_frames.read_columns(frame, distinct)
    return Selection(table, find, places, nan_is_null)


def stored_index(table: Column) -> list[str]:
    """The columns that pandas stored as its index."""
    return pandas_index.columns(table._export_schema(), table)


def _warn_of_index(table: Column) -> None:
    if names := stored_index(table):
        warnings.warn(
            f"the matrix includes {names}, which pandas stored as its index; pass columns= to "
            "leave it out, or to keep it without this warning",
            stacklevel=5,
        )


def select(
    source: Any, columns: Iterable[Any] | None, by_name: bool, is_new: bool, stream: CudaStream
) -> Selection:
    """Without `by_name`, a matrix or a pandas frame may come as one tensor, and not by columns.

    `is_new` says that there is no destination, on whose stream the call would run.
    """
    peer = None if type(source) is Column else tables.find(source)
    if is_on_gpu(columns):
        columns = columns.to_pandas()  # type: ignore[union-attr]
    if peer is tables.FRAME:
        return _select_frame(source, columns, by_name)
    if peer is tables.GPU_FRAME:
        return _select_gpu_frame(source, columns, is_new and pools.bare_stream(stream) is None)
    if columns is not None and peer and peer.names and peer.select:
        names = list(peer.names(source))
        find = _name_finder(names)
        distinct, places = _places(_positions(columns, len(names), find))
        # With no column, the table would have no rows.
        part = peer.select(source, [names[at] for at in distinct] or names[:1])
        return Selection(as_column(part, stream), find, places)
    table = as_column(source, stream)
    if len(table.shape) == 2 and (by_name or columns is not None):
        table = _native.from_matrix(table, NO_DTYPE, 0, None, None, False, None, None, stream)
    find = functools.partial(_find_child, table)
    if columns is not None:
        chosen = _positions(columns, _column_count(table), find)
        return Selection(table, find, [(at, at) for at in chosen])
    if table.format == "+s":
        _warn_of_index(table)
    return Selection(table, find)
