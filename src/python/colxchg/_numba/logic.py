"""The truth and the identity of views."""

from __future__ import annotations

import operator
from typing import Any

from numba import extending, types
from numba.core.errors import TypingError

from .types import Sequence, Struct, unwrapped


def _is_view(kind: Any, of: Any = Sequence | Struct) -> bool:
    return isinstance(unwrapped(kind), of)


def _truth(view: Any) -> Any:
    """As in Python, a null is false, and so are 0 and an empty sequence."""

    def of_sequence(view: Any) -> Any:
        return view is not None and len(view) != 0

    def of_struct(view: Any) -> Any:
        return view is not None

    def of_number(view: Any) -> Any:
        return view is not None and view != 0

    if isinstance(view, types.Optional) and isinstance(view.type, types.Number | types.Boolean):
        return of_number
    return of_sequence if _is_view(view, Sequence) else of_struct if _is_view(view) else None


def _negation(view: Any) -> Any:
    def negation(view: Any) -> Any:
        return not bool(view)

    return negation if _truth(view) else None


class _AnyView(types.Type):  # type: ignore[misc]
    """Matches any view, optional or not. The class Optional would match other libraries' too."""

    def __eq__(self, other: object) -> bool:
        return other is self or _is_view(other)

    __hash__ = types.Type.__hash__


def _refuse_identity(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Numba's own answer would always be False."""
    raise TypingError("`is` cannot compare two views of a column; compare their positions")


extending.overload(bool, target="generic")(_truth)
extending.overload(operator.not_, target="generic")(_negation)
extending.lower_builtin(operator.is_, *[_AnyView("colxchg.AnyView")] * 2)(_refuse_identity)
