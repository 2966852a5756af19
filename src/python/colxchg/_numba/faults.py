"""How compiled code fails: by an exception on the CPU, and by a fault word on a GPU."""

from __future__ import annotations

from typing import Any

from numba.core import cgutils

from .models import WORD, word


class ScratchFullError(MemoryError):
    """A row's lists need more memory than its thread was given."""


# The first three are numbered as COLXCHG_FAULT_.
INDEX, CORRUPT, NULL = 1, 2, 3
STEP, RAISED, LOST, FULL, NULL_RESULT, IMPURE, INEXACT = range(6, 13)
FAULTS: dict[int, tuple[type[Exception], str]] = {
    INDEX: (IndexError, "the index is out of range"),
    CORRUPT: (
        ValueError,
        "an offset, a size or an index in the column is corrupt; column.validate() finds it",
    ),
    NULL: (ValueError, "a field that is not nullable holds a null; declare it nullable"),
    LOST: (ValueError, "the dtype cannot hold a result of the row function; choose another"),
    STEP: (ValueError, "slice step cannot be zero"),
    FULL: (ScratchFullError, "a row's lists do not fit in memory"),
    NULL_RESULT: (ValueError, "the row function gave None for a field that is not nullable"),
    IMPURE: (RuntimeError, "the row function gave two results for one row; it must give one"),
    INEXACT: (
        ValueError,
        "a 64-bit integer shares a variable or a list with another type, and so became a float "
        "that cannot hold it; give them one type, as with np.uint64(0) for 0",
    ),
    RAISED: (
        RuntimeError,
        "the row function raised an exception on the GPU, as it does if it uses None as a value; "
        "run it on the CPU to see which",
    ),
}


def report(builder: Any, fault: Any, code: int) -> None:
    builder.store(word(code), builder.inttoptr(fault, WORD.as_pointer()))


def require(context: Any, builder: Any, fault: Any, holds: Any, code: int) -> None:
    """Raises unless `holds`, and first sets the fault word if there is one."""
    with builder.if_then(builder.not_(holds), likely=False):
        with builder.if_then(cgutils.is_not_null(builder, fault)):
            report(builder, fault, code)
        # numba-cuda keeps the convention with the function, and Numba with the context.
        function = getattr(context, "fndesc", None)
        convention = getattr(function, "call_conv", None) or context.call_conv
        exception, message = FAULTS[code]
        convention.return_user_exc(builder, exception, (message,))
