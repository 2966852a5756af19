"""Guesses the consumer of an export that names none, from the call stack and the loaded modules.

No other module guesses, so `set_consumer_guessing(False)` turns all of it off.
"""

from __future__ import annotations

import sys

from .modules import major_version

_enabled = True


class NotPassed:
    """The default of `requested_schema`. PyArrow and nanoarrow pass None; DuckDB passes nothing."""


def set_consumer_guessing(enabled: bool, /) -> bool:
    """Turns guessing on or off for the whole process, and returns the previous setting.

    While it is on, as it is at first, an export that names no `consumer` is adapted to the function
    that calls it and to the libraries that are loaded. While it is off, neither has any effect.
    """
    global _enabled
    previous, _enabled = _enabled, bool(enabled)
    return previous


def _caller() -> str:
    """The dotted name of the nearest function on the stack that is not colxchg's."""
    frame = sys._getframe(1)
    while str(module := frame.f_globals.get("__name__")).startswith("colxchg."):
        if frame.f_back is None:
            return ""
        frame = frame.f_back
    return f"{module}.{frame.f_code.co_name}"


def is_pandas_column() -> bool:
    """Whether pandas is calling `__array__` to make one column, as in `df[name] = column`."""
    return _enabled and _caller() == "pandas.core.construction.sanitize_array"


def may_be_polars_1_or_duckdb_1() -> bool:
    return _enabled and "1" in (major_version("polars"), major_version("duckdb"))


def may_be_duckdb(requested_schema: object) -> bool:
    """DuckDB calls `__arrow_c_stream__` from C++, so it is known only by ruling the others out."""
    return (
        _enabled
        and requested_schema is NotPassed
        and bool(major_version("duckdb"))
        and not _caller().startswith("polars.")
    )
