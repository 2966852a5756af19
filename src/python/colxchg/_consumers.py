"""What particular consumers need of an export. None of them is imported for it."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _arguments, _native
from ._peers import modules

if TYPE_CHECKING:
    from ._column import Column

_LISTS = ("+l", "+L", "+v", "+w", "+m")
# DuckDB reads this many rows at a time.
_DUCKDB_VECTOR = 2048


class NotPassed:
    """The default of `requested_schema`. PyArrow and nanoarrow pass None; DuckDB passes nothing."""


def _major(name: str) -> str:
    """The major version of a library; empty if it is not loaded."""
    return modules.version(name).partition(".")[0]


def caller() -> str:
    """The dotted name of the Python function that called the function that calls this one."""
    frame = sys._getframe(1).f_back
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}" if frame else ""


def _register_with_pyarrow() -> None:
    importlib.import_module("._pyarrow_dtype", __package__)


def _register_with_polars() -> None:
    """Polars 1 drops an extension that it does not know, and Polars 2 keeps it."""
    polars = sys.modules["polars"]
    if _major("polars") == "1" and hasattr(polars, "register_extension_type"):
        # The application may have registered a class of its own.
        with contextlib.suppress(ValueError, polars.exceptions.PolarsError):
            polars.register_extension_type("colxchg.dlpack_dtype", polars.Extension)


_REGISTRATIONS = {
    "pyarrow": functools.cache(_register_with_pyarrow),
    "polars": functools.cache(_register_with_polars),
}


def watch_imports() -> None:
    """Tells each library of colxchg's extension type as it loads, before it can read a file."""
    modules.when_loaded(_REGISTRATIONS)


def register_types() -> None:
    """The same at an export, for a lazy module that was made before colxchg was imported."""
    for name, register in _REGISTRATIONS.items():
        if modules.version(name):
            register()


def check_request(requested_schema: object, schema: Callable[[], object]) -> None:
    """Any other difference is left for the consumer to cast."""
    wanted = None if requested_schema is None else _native.field_count(requested_schema)
    if wanted is not None and (count := _native.field_count(schema())) not in (None, wanted):
        raise ValueError(
            f"requested_schema has {wanted} fields, and the data has {count}; select the columns "
            "first, or request them all"
        )


def prepare(flags: int) -> int:
    """Readies the process for an Arrow export, and adds the flags that its libraries need."""
    register_types()
    return flags | _arguments.pack_flags(push_offsets="1" in (_major("polars"), _major("duckdb")))


def may_be_duckdb(requested_schema: object, called_by: str) -> bool:
    """A stream export cannot ask who its consumer is, but can rule the others out."""
    return (
        requested_schema is NotPassed
        and _major("duckdb") in ("1", "2")
        and not called_by.startswith("polars.")
    )


def _misread_by_duckdb(
    outline: tuple[str, list[Any]], column: Callable[[], Column | None], lists: str
) -> str | None:
    """The first part that it misreads. Where there is no column, the worst data is assumed."""
    form, branches = outline
    if form == "dictionary" and "w" in lists:
        return "a dictionary inside a fixed-size list; decode the dictionary"
    if _major("duckdb") == "1":
        if "w" in lists and form.startswith(_LISTS) and form[1] != "w":
            return "a list inside a fixed-size list; use DuckDB 2"
        if form == "+r" and lists:
            return "runs inside a list; decode them, or use DuckDB 2"
        if form == "dictionary" and lists and ((codes := column()) is None or codes.null_count):
            return "a dictionary with nulls inside a list; decode the dictionary, or use DuckDB 2"
        if form.startswith("+us") and (
            lists or (union := column()) is None or len(union) > _DUCKDB_VECTOR
        ):
            return f"a union inside a list, or of over {_DUCKDB_VECTOR} rows; use DuckDB 2"
    lists += form[1] if form.startswith(_LISTS) else ""
    for index, branch in enumerate(branches):
        child = functools.partial(_child, column, index)
        if found := _misread_by_duckdb(branch, child, lists):
            return found
    return None


def _child(column: Callable[[], Column | None], index: int) -> Column | None:
    parent = column()
    try:
        return None if parent is None or not parent.child_count else parent.child(index)
    except BufferError:
        return None


def refuse_what_duckdb_misreads(schema: object, column: Column | None) -> None:
    if found := _misread_by_duckdb(_native.outline(schema), lambda: column, ""):
        raise BufferError(
            f"DuckDB {_major('duckdb')} misreads {found}. Any other consumer can pass "
            "requested_schema=None"
        )
