"""Arrow columns from tensors."""

from __future__ import annotations

from typing import Any, Literal

from . import _native
from ._arguments import CudaStream, Device, choose
from ._column import Column
from ._inputs import as_categories, as_column, as_mask, as_vector
from ._peers.pools import Allocator, with_pool

# The COLXCHG_JAGGED_ values.
_TYPES = {"list": 0, "string": 1, "binary": 2}


def _unnest(tensor: Any) -> tuple[object, object, object]:
    """The values, offsets and lengths of PyTorch's nested tensor."""
    if str(tensor.layout) != "torch.jagged" or getattr(tensor, "_ragged_idx", 1) != 1:
        raise BufferError(
            "the nested tensor is not jagged in its second axis; make it with layout=torch.jagged, "
            "and transpose it back"
        )
    return tensor.values(), tensor.offsets(), tensor.lengths()


def from_jagged(
    values: object,
    offsets: object = None,
    *,
    lengths: object = None,
    mask: object = None,
    type: Literal["list", "string", "binary"] | None = None,
    device: Device | None = None,
    copy: bool | None = None,
    stream: CudaStream = None,
    allocator: Allocator = None,
) -> Column:
    """Lists of the rows of any column, sharing them. The offsets are checked where they lie.

    values: a column; or a jagged tensor of PyTorch, which brings its own offsets.
    offsets: where each row starts, and the last ends. int32 gives a list, and any other integer a
        large list.
    lengths: in place of offsets, adding up to the number of values. Both together give a list view.
    mask: false or 0 for each null row.
    type: "string" or "binary" makes the rows of bytes strings. Text must be UTF-8.
    """
    stream = with_pool(stream, allocator)
    if getattr(values, "is_nested", False) is True:
        if offsets is not None or lengths is not None:
            raise TypeError("a nested tensor has its own offsets; pass none")
        values, offsets, lengths = _unnest(values)
    elif offsets is None and lengths is None:
        raise TypeError("pass offsets or lengths")
    offsets, lengths, mask = (
        None if given is None else as_mask(given, stream, copy)
        for given in (offsets, lengths, mask)
    )
    kind = choose("type", type or "list", _TYPES)
    return _native.from_jagged(
        as_column(values, stream, copy), offsets, lengths, mask, kind, device, copy, stream
    )


def from_codes(
    codes: object,
    categories: object,
    *,
    ordered: bool = False,
    device: Device | None = None,
    copy: bool | None = None,
    stream: CudaStream = None,
    allocator: Allocator = None,
) -> Column:
    """A dictionary column that shares its codes. A negative code is a null.

    The categories are any column, or a list of values, and are moved to where the codes lie.
    `ordered` marks their order as meaningful.
    """
    stream = with_pool(stream, allocator)
    values = as_categories(categories, stream, copy)
    return _native.from_codes(as_vector(codes, stream, copy), values, ordered, device, copy, stream)
