"""Lists as padded or jagged rows, and padded rows as lists."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

from . import _native
from ._arguments import (
    NO_DTYPE,
    CudaStream,
    Device,
    Fill,
    Loss,
    choose,
    dtype_fields,
    parse_allow,
    parse_fill,
    parse_size,
)
from ._builders import from_jagged
from ._column import Column
from ._copy import copy
from ._inputs import as_categories, as_column, as_vector
from ._peers.pools import Allocator, with_pool

Side: TypeAlias = Literal["left", "right"]
# One tensor; for lists of structs, one for each field.
Values: TypeAlias = Any

# The COLXCHG_SIDE_ values.
_SIDES = {"right": 1, "left": 2}
_WIDTH_BITS = 54


class _Zero(int):
    """The default fill, which pads, but hides no null that the mask cannot show."""


class _Bool(str):
    """The default dtype of a mask, which gives way to that of `out`."""


_ZERO, _BOOL = _Zero(), _Bool("bool")


def _field_names(lists: Column) -> list[str] | None:
    """None unless the items are structs."""
    if not (lists.format or "").startswith(("+l", "+L", "+v", "+w", "+m")):
        return None
    items = lists._slice(0, 0)._child(0, None, None)
    if items.format != "+s" or items._has_tensor_extension:
        return None
    names = items.child_names
    if len(set(names)) < len(names):
        raise BufferError(f"the items' fields {names} repeat a name; make their names distinct")
    return names


def _fields(
    names: list[str] | None,
    dtype: Any,
    allow: Any,
    fill: Any,
    categories: Any,
    out: Any,
    stream: CudaStream,
) -> tuple[Any, ...]:
    allowed = parse_allow(allow)
    if names is None:
        known = None if categories is None else as_categories(categories, stream)
        return ((0, dtype_fields(dtype), allowed, parse_fill(fill), known, out),)
    choices = {"dtype": dtype, "fill": fill, "categories": categories, "out": out}
    for what, given in choices.items():
        if isinstance(given, Mapping) and (unknown := given.keys() - set(names)):
            raise KeyError(f"{what} names {unknown.pop()!r}, and the items' fields are {names}")
        if what in ("categories", "out") and not isinstance(given, Mapping | None):
            raise TypeError(f"the items are structs, so {what} is a mapping from their fields")
    fields = []
    for index, name in enumerate(names):
        dtype, fill, categories, out = (
            given.get(name) if isinstance(given, Mapping) else given for given in choices.values()
        )
        fields.append((index, *_fields(None, dtype, allow, fill, categories, out, stream)[0][1:]))
    return tuple(fields)


def _as_lists(lists: object, stream: CudaStream) -> Column:
    is_nested = getattr(lists, "is_nested", False) is True
    return from_jagged(lists, stream=stream) if is_nested else as_column(lists, stream)


def _pair(out: Any) -> tuple[Any, Any]:
    if not isinstance(out, tuple | list):
        return out, None
    if len(out) != 2:
        raise ValueError(f"out has {len(out)} items; pass the values, or both results")
    return out[0], out[1]


def padding_fields(
    width: int | None, max_width: int | None, multiple_of: int, side: Side, truncate: bool | Side
) -> tuple[int, int, bool, int, int, int]:
    """The first fields of colxchg_padded_options."""
    cut = choose("truncate", truncate, _SIDES) if isinstance(truncate, str) else bool(truncate)
    if multiple_of < 1:
        raise ValueError(f"multiple_of is {multiple_of}; pass 1 or more")
    if max_width == 0 and width is None:
        width, max_width, multiple_of = 0, None, 1
    return (
        choose("side", side, _SIDES),
        cut,
        width is not None,
        parse_size("width", width or 0, _WIDTH_BITS),
        parse_size("max_width", max_width or 0, _WIDTH_BITS),
        parse_size("multiple_of", multiple_of, _WIDTH_BITS),
    )


def _results(names: list[str] | None, made: tuple[Column, ...]) -> tuple[Values, Column]:
    return made[0] if names is None else dict(zip(names, made, strict=False)), made[-1]


def to_padded(
    lists: object,
    *,
    dtype: Any = None,
    mask_dtype: Any = _BOOL,
    width: int | None = None,
    max_width: int | None = None,
    multiple_of: int = 1,
    fill: Fill | Mapping[str, Fill] = _ZERO,
    side: Side = "right",
    truncate: bool | Side = False,
    categories: Any = None,
    allow: Loss | Iterable[Loss] = (),
    device: Device | None = None,
    out: Any = None,
    stream: CudaStream = None,
    allocator: Allocator = None,
) -> tuple[Values, Column]:
    """Lists as a tensor of shape (rows, width, ...), and a mask that is 0 for padding and nulls.

    The items are numbers, vectors, lists of one length or dictionaries. Structs of those give a
    dict with a tensor for each field; `dtype`, `fill`, `categories` and `out` then take such
    mappings.

    dtype: the items' own by default. `categories` and `allow` are as in `to_matrix`.
    mask_dtype: bool or any number, such as the int64 of an attention mask.
    width: by default the longest row's, rounded up to `multiple_of` and then capped by `max_width`.
    fill: for padding and nulls; the column's own option is not used. A null inside an item, which
        the mask cannot show, raises BufferError unless a fill is passed.
    side: where the padding goes.
    truncate: the side on which a longer row is cut; True means the right. Otherwise it raises
        BufferError.
    out: a writable tensor for the values, or a pair for them and the mask. It sets the default
        width and dtypes.
    """
    stream = with_pool(stream, allocator)
    source = _as_lists(lists, stream)
    names, (values_out, mask_out) = _field_names(source), _pair(out)
    made = _native.convert_lists(
        source,
        _fields(
            names, dtype, allow, None if fill is _ZERO else fill, categories, values_out, stream
        ),
        device,
        stream,
        *padding_fields(width, max_width, multiple_of, side, truncate),
        NO_DTYPE if mask_dtype is _BOOL else dtype_fields(mask_dtype),
        mask_out,
    )
    return _results(names, made)


def to_jagged(
    lists: object,
    *,
    dtype: Any = None,
    fill: Fill | Mapping[str, Fill] | None = None,
    categories: Any = None,
    allow: Loss | Iterable[Loss] = (),
    device: Device | None = None,
    out: Any = None,
    stream: CudaStream = None,
    allocator: Allocator = None,
) -> tuple[Values, Column]:
    """The concatenated items of lists, and `len + 1` int64 offsets that start at 0.

    The items and the arguments are as in `to_padded`. Nulls raise BufferError without a `fill`.
    With one, a null item takes it, and a null row is empty. The values of `out` may have spare rows
    at their end.
    """
    stream = with_pool(stream, allocator)
    source = _as_lists(lists, stream)
    names, (values_out, offsets_out) = _field_names(source), _pair(out)
    fields = _fields(names, dtype, allow, fill, categories, values_out, stream)
    values, offsets = _results(names, _native.convert_lists(source, fields, device, stream))
    if offsets_out is None:
        return values, offsets
    copy(offsets_out, offsets, cast=True, stream=stream)
    return values, as_column(offsets_out, stream)


def from_padded(
    values: object,
    mask: object = None,
    *,
    lengths: object = None,
    device: Device | None = None,
    stream: CudaStream = None,
    allocator: Allocator = None,
) -> Column:
    """A large list of the items of each row of `values`, whose shape is (rows, width, ...).

    Pass a `mask` of bools or integers, which is 0 for padding, or the `lengths` of rows that are
    padded on the right.
    """
    if (mask is None) == (lengths is None):
        raise TypeError("pass a mask or lengths, and not both")
    stream = with_pool(stream, allocator)
    kept = as_vector(lengths, stream) if mask is None else as_categories(mask, stream)
    if kept.format is not None and len(kept):
        kept = kept.to_tensor(stream=stream)
    if kept.format is None and kept.ndim != (2 if lengths is None else 1):
        wanted = "lengths must be a vector" if mask is None else "the mask must be a matrix"
        raise ValueError(f"{wanted}, and its shape is {kept.shape}")
    return _native.from_padded(as_column(values, stream), kept, device, stream)
