"""The valid Arrow data that DuckDB misreads or crashes on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _native

if TYPE_CHECKING:
    from .._column import Column

_LISTS = ("+l", "+L", "+v", "+w", "+m")
# DuckDB reads this many rows at a time.
_VECTOR_ROWS = 2048


def _find_misread(
    outline: tuple[str, list[Any]], column: Callable[[], Column | None], lists: str, major: str
) -> str | None:
    """Describes the first field that DuckDB misreads. Without a column, the type alone decides.

    `lists` has a letter for each enclosing list: the second of its format string.
    """
    form, branches = outline
    if form == "dictionary" and "w" in lists:
        return "a dictionary inside a fixed-size list; decode the dictionary"
    if major == "1":
        if "w" in lists and form.startswith(_LISTS) and form[1] != "w":
            return "a list inside a fixed-size list; use DuckDB 2"
        if form == "+r" and lists:
            return "runs inside a list; decode them, or use DuckDB 2"
        if form == "dictionary" and lists and ((codes := column()) is None or codes.null_count):
            return "a dictionary with nulls inside a list; decode the dictionary, or use DuckDB 2"
        if form.startswith("+us") and (
            lists or (union := column()) is None or len(union) > _VECTOR_ROWS
        ):
            return f"a union inside a list, or of over {_VECTOR_ROWS} rows; use DuckDB 2"
    lists += form[1] if form.startswith(_LISTS) else ""
    for index, branch in enumerate(branches):
        child = functools.partial(_child, column, index)
        if found := _find_misread(branch, child, lists, major):
            return found
    return None


def _child(column: Callable[[], Column | None], index: int) -> Column | None:
    parent = column()
    try:
        return None if parent is None or not parent.child_count else parent.child(index)
    except BufferError:
        return None


def refuse_misread(schema: object, column: Column | None, major: str, advice: str = "") -> None:
    """Raises BufferError if this major version of DuckDB would misread the export."""
    if major not in ("1", "2"):
        return
    if found := _find_misread(_native.outline(schema), lambda: column, "", major):
        raise BufferError(f"DuckDB {major} misreads {found}{advice}")
