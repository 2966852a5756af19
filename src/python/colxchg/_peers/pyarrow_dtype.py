"""Registers colxchg.dlpack_dtype with PyArrow, on import.

PyArrow keeps an unknown extension only as a field's metadata. An array has no field, and neither
have the values of its tensors, so bfloat16 would come back as plain bytes.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import sys
import time
from typing import Any

pyarrow: Any = importlib.import_module("pyarrow")

# At exit, PyArrow's threads count as done after one such pause in which no type came or went.
_PAUSE_SECONDS = 0.025
_MOST_PAUSES = 40


class DLPackDtype(pyarrow.ExtensionType):  # type: ignore[misc]
    """Fixed-size binary that holds a DLPack dtype, named by JSON `code`, `bits` and `lanes`."""

    # Pickles store this path, so it stays the same in every release.
    __module__ = "colxchg._pyarrow_dtype"

    def __init__(self, storage: Any, settings: bytes) -> None:
        self._settings = settings
        super().__init__(storage, "colxchg.dlpack_dtype")

    def __arrow_ext_serialize__(self) -> bytes:
        return self._settings

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: Any, settings: bytes) -> DLPackDtype:
        _watch_exit()
        return cls(storage, settings)

    # PyArrow's own comparison ignores the settings, and so takes all float8 types for one.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, DLPackDtype) and self._settings == other._settings

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._settings)


@functools.cache
def _watch_exit() -> None:
    atexit.register(_wait_for_threads)


def _wait_for_threads() -> None:
    """Lets PyArrow's threads release their types, which they may do after a read has returned.

    That takes the GIL, and a thread that still waits for it as Python ends aborts the process.
    PyArrow has no call that joins them, but each of its types holds a reference to the class.
    """
    for _ in range(_MOST_PAUSES):
        references = sys.getrefcount(DLPackDtype)
        time.sleep(_PAUSE_SECONDS)
        if sys.getrefcount(DLPackDtype) == references:
            return


# The application may have registered a class of its own.
with contextlib.suppress(KeyError):
    pyarrow.register_extension_type(
        DLPackDtype(pyarrow.binary(2), b'{"code":4,"bits":16,"lanes":1}')
    )
