"""What particular consumers need of an export. None of them is imported for it."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING

from . import _arguments, _native

if TYPE_CHECKING:
    from ._column import Column


class NotPassed:
    """The default of `requested_schema`. PyArrow and nanoarrow pass None; DuckDB passes nothing."""


def _is_version_1(name: str) -> bool:
    return str(getattr(sys.modules.get(name), "__version__", "")).startswith("1.")


def caller() -> str:
    """The dotted name of the Python function that called the function that calls this one."""
    frame = sys._getframe(1).f_back
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}" if frame else ""


def register_types() -> None:
    """Tells PyArrow of colxchg's extension type, if the process uses PyArrow."""
    if f"{__package__}._pyarrow_dtype" not in sys.modules and sys.modules.get("pyarrow"):
        importlib.import_module("._pyarrow_dtype", __package__)


def prepare(flags: int) -> int:
    """Readies the process for an Arrow export, and adds the flags that its libraries need."""
    register_types()
    return flags | _arguments.pack_flags(trim_fixed_lists=_is_version_1("polars"))


def _breaks_duckdb(column: Column, lists: str = "") -> bool:
    if lists and column.type.startswith("dictionary<"):
        return "w" in lists or column.null_count > 0
    form = column.format or ""
    lists += form[1] if form.startswith(("+l", "+L", "+v", "+w", "+m")) else ""
    return any(_breaks_duckdb(column.child(i), lists) for i in range(column.child_count))


def may_be_duckdb_1(requested_schema: object, called_by: str) -> bool:
    """A stream export cannot ask who its consumer is, but can rule the others out."""
    return (
        requested_schema is NotPassed
        and _is_version_1("duckdb")
        and not called_by.startswith("polars.")
    )


def refuse_for_duckdb_1(schema: object, column: Column | None) -> None:
    """Without a column the nulls are not known, so the type alone decides."""
    if _native.lists_dictionary(schema) and (column is None or _breaks_duckdb(column)):
        raise BufferError(
            "DuckDB 1 misreads dictionaries inside lists, and may crash on them; decode the "
            "dictionary or use DuckDB 2. Any other consumer can pass requested_schema=None"
        )
