"""Python's built-in functions over sequences, where Numba's own do not serve views and nulls."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from numba import extending, types

from .numbers import exactness_check
from .types import BYTES, Sequence, Strided, unwrapped

# Numba omits an argument only if it has a plain default.
_NO_DEFAULT = "no default"
_require_exact = exactness_check(types.float64)


def smallest(items: Any, key: Any = None, default: Any = _NO_DEFAULT) -> Any:
    """`min` with keywords, for compiled code alone."""
    raise NotImplementedError


def largest(items: Any, key: Any = None, default: Any = _NO_DEFAULT) -> Any:
    """`max` with keywords, for compiled code alone."""
    raise NotImplementedError


def _is_sequence(kind: Any) -> bool:
    """On the CPU, a function that gives one number builds Numba's own lists."""
    return isinstance(unwrapped(kind), Sequence | types.List)


def _item_of(kind: Any) -> Any:
    kind = unwrapped(kind)
    return unwrapped(kind.item if isinstance(kind, Sequence) else getattr(kind, "dtype", None))


def _is_absent(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.Omitted | types.NoneType)


def _truth_finder(sought: bool) -> Callable[..., Any]:
    def overload(items: Any) -> Any:
        def find(items: Any) -> Any:
            for item in items:
                if (item is not None and bool(item)) == sought:
                    return sought
            return not sought

        return find if _is_sequence(items) else None

    return overload


def _sum(items: Any, start: Any = 0) -> Any:
    # Numba adds an int64 and a uint64 as int64.
    has_start = isinstance(start, types.Type) and not isinstance(start, types.Omitted)
    is_unsigned = not has_start and _item_of(items) == types.uint64

    def add_up(items: Any, start: Any = 0) -> Any:
        total = types.uint64(0) if is_unsigned else start
        for item in items:
            total = total + item
        return total

    return add_up if _is_sequence(items) else None


def _extreme_finder(is_better: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def overload(items: Any, key: Any = None, default: Any = _NO_DEFAULT) -> Any:
        has_key = not _is_absent(key)
        has_default = isinstance(default, types.Type) and not isinstance(default, types.Omitted)
        # Numba gives a float where the default is one, or is signed beside a uint64.
        may_round = isinstance(default, types.Float) or (
            isinstance(default, types.Integer)
            and default.signed
            and _item_of(items) == types.uint64
        )

        def find(items: Any, key: Any = None, default: Any = _NO_DEFAULT) -> Any:
            if len(items) == 0:
                if has_default:
                    return default
                raise ValueError("min() or max() of an empty sequence; give it default=")
            best = items[0]
            score = key(best) if has_key else best
            for position in range(1, len(items)):
                item = items[position]
                own = key(item) if has_key else item
                if is_better(own, score):
                    best, score = item, own
            if may_round:
                _require_exact(best)
            return best

        return find if _is_sequence(items) else None

    return overload


def _contains(items: Any, value: Any) -> Any:
    def contains(items: Any, value: Any) -> Any:
        for item in items:
            if item is None:
                if value is None:
                    return True
            # Numba compares an int64 with a uint64 as floats.
            elif (
                value is not None
                and item == value
                and (item - value == 0 if are_integers else True)
            ):
                return True
        return False

    are_integers = all(
        isinstance(each, types.Integer) for each in (_item_of(items), unwrapped(value))
    )
    is_part_of_text = unwrapped(items) == BYTES and not isinstance(unwrapped(value), types.Integer)
    return contains if isinstance(unwrapped(items), Sequence) and not is_part_of_text else None


def _element(tensor: Any, index: Any) -> Any:
    if not isinstance(tensor, Strided) or not isinstance(index, types.BaseTuple):
        return None
    if not all(isinstance(unwrapped(each), types.Integer) for each in index):
        return None

    def last(tensor: Any, index: Any) -> Any:
        return tensor[index[0]]

    def further(tensor: Any, index: Any) -> Any:
        return tensor[index[0]][index[1:]]

    return last if len(index) == 1 else further


def _shape(tensor: Any) -> Any:
    def definition(typing: Any, tensor: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            extents = [
                builder.extract_value(args[0], at) for at in (3, *range(6, 4 + 2 * tensor.rank, 2))
            ]
            return context.make_tuple(builder, signature.return_type, extents)

        return types.UniTuple(types.int64, tensor.rank)(tensor), emit

    read = extending.intrinsic(definition)

    def shape(tensor: Any) -> Any:
        return read(tensor)

    return shape


for _function, _overload in (
    (any, _truth_finder(True)),
    (all, _truth_finder(False)),
    (sum, _sum),
    (min, _extreme_finder(operator.lt)),
    (max, _extreme_finder(operator.gt)),
    (smallest, _extreme_finder(operator.lt)),
    (largest, _extreme_finder(operator.gt)),
    (operator.contains, _contains),
    (operator.getitem, _element),
):
    extending.overload(_function, target="generic")(_overload)
extending.overload_attribute(Strided, "shape", target="generic")(_shape)
