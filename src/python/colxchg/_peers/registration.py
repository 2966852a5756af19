"""Registers the extension type colxchg.dlpack_dtype with the libraries that would drop it."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys

from . import modules


def _register_with_pyarrow() -> None:
    importlib.import_module(".pyarrow_dtype", __package__)


def _register_with_polars() -> None:
    """Polars 1 drops an extension that it does not know, and Polars 2 keeps it."""
    polars = sys.modules["polars"]
    if modules.major_version("polars") == "1" and hasattr(polars, "register_extension_type"):
        # The application may have registered a class of its own.
        with contextlib.suppress(ValueError, polars.exceptions.PolarsError):
            polars.register_extension_type("colxchg.dlpack_dtype", polars.Extension)


_REGISTRATIONS = {
    "pyarrow": functools.cache(_register_with_pyarrow),
    "polars": functools.cache(_register_with_polars),
}


def watch_imports() -> None:
    """Registers the type as each library is imported, before it can read a file."""
    modules.when_loaded(_REGISTRATIONS)


def register_types() -> None:
    """Registers it before an export. The import hook misses a lazy module that predates it."""
    for name, register in _REGISTRATIONS.items():
        if modules.version(name):
            register()
