"""Copies and casts between tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from . import _native
from ._arguments import CudaStream, Loss, parse_allow, parse_fill
from ._column import Column
from ._inputs import as_column
from ._peers import tables
from ._peers.modules import require
from ._peers.pools import Allocator, with_pool

# The modes of copy.c.
_TRACKED, _UNTRACKED, _PREPARE = range(3)


def _source(src: object) -> object:
    """Arrow data comes in as Arrow, since its own DLPack export takes only plain numbers."""
    return _native.from_arrow(src) if type(src) is not Column and tables.is_table(src) else src


def _exact_array(name: str, terms: Any) -> Any:
    """NumPy makes floats of large integers beside floats, or beside those of another type."""
    numpy = require("numpy", f"a list of {name}s is read")
    array, given = numpy.asarray(terms), numpy.asarray(terms, object)
    if array.dtype.kind != "f" or not any(
        type(number) is int and number != float(number) for number in given.flat
    ):
        return array
    if all(type(number) is int and number >= 0 for number in given.flat):
        return given.astype("uint64")
    raise ValueError(f"the {name}s have an integer that float64 rounds; pass only integers")


def _term(name: str, term: Any, stream: CudaStream) -> object:
    """None, a number or a tensor."""
    if term is None or type(term) is float:
        return term
    if isinstance(term, list | tuple):
        term = _exact_array(name, term)
    if isinstance(term, str | bytes):
        raise TypeError(f"{name} is {term!r}; pass a number or a tensor")
    if hasattr(term, "__dlpack__") or tables.is_table(term):
        column = as_column(term, stream)
        if "t" in (column.format or "")[:1]:
            raise TypeError(f"{name} is {column.type}; pass integers in the unit of the source")
        return column.to_tensor(stream=stream)
    try:
        return parse_fill(term)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{name} is {term!r}; pass a real number of 64 bits, or a tensor"
        ) from None


def _run(
    dst: object,
    src: object,
    stream: CudaStream,
    mode: int,
    cast: bool,
    offset: Any,
    scale: Any,
    allow: Any,
) -> None:
    has_terms = offset is not None or scale is not None
    if has_terms and not cast:
        # Only `cast` lets the dtype change.
        dst, src = to, source = as_column(dst, stream), as_column(src, stream)
        source = source[:0].to_tensor(fill=0) if source.format else source
        if to.type != source.type:
            raise ValueError(f"dst is {to.type} and src is {source.type}; pass cast=True")
    terms = _term("offset", offset, stream), _term("scale", scale, stream)
    allowed = parse_allow(allow)
    _native.copy(dst, _source(src), stream, mode, cast or has_terms, allowed, *terms)


def copy(
    dst: object,
    src: object,
    *,
    cast: bool = False,
    offset: Any = None,
    scale: Any = None,
    allow: Loss | Iterable[Loss] = (),
    stream: CudaStream = None,
    track: bool = True,
    allocator: Allocator = None,
) -> None:
    """Copies each element of `src` to the same index of `dst`, between any layouts and devices.

    Both are Columns, or anything that `from_dlpack` takes, of one shape; `src` may also be Arrow
    data that has a tensor form.

    cast: the dtypes may differ. A loss raises BufferError, naming the first such element.
    offset, scale: an element becomes `(value - offset) * scale`, computed in float64 and rounded
        once. Each is a number, or a tensor that broadcasts to `src` as in NumPy.
    allow: the losses to allow: "range", "fraction", "time" and "round". On a GPU the call waits
        for its check, unless these and the dtypes leave no loss possible.

    Without a `stream`, the copy runs on the current stream of the destination's library, else on
    that of the source's, else on the legacy stream. It is ordered against both libraries' streams.
    A copy into a foreign object other than a CUDA tensor of PyTorch is then complete on return.

    With `track=False` the copy is only queued on `stream`: it waits for nothing, and the caller
    keeps both tensors alive. That can be captured in a CUDA graph, after `prepare_copy`.
    """
    if stream is None:
        if not track:
            raise ValueError("an untracked copy is ordered only by its stream; pass one")
        is_plain = offset is scale is allocator is None and (cast or not allow)
        if is_plain and _native.copy_torch(dst, src, parse_allow(allow) if cast else None):
            return
    mode = _TRACKED if track else _UNTRACKED
    _run(dst, src, with_pool(stream, allocator), mode, cast, offset, scale, allow)


def prepare_copy(
    dst: object,
    src: object,
    *,
    cast: bool = False,
    offset: Any = None,
    scale: Any = None,
    allow: Loss | Iterable[Loss] = (),
) -> None:
    """Compiles and loads the kernel that such a `copy` would run on a GPU. Copies nothing."""
    _run(dst, src, None, _PREPARE, cast, offset, scale, allow)
