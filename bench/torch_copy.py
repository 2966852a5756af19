"""PyTorch's routes for a strided copy, on the host or on a GPU. Each returns its result."""

from __future__ import annotations

from functools import partial

import cases
import torch
from cases import NAMES, Case
from race import Routes

FLOATS = {2: torch.bfloat16, 4: torch.float32, 8: torch.float64}


def destination(case: Case, buffer: torch.Tensor) -> torch.Tensor:
    elements = buffer[case.dst_offset * case.itemsize : case.dst_size * case.itemsize]
    return elements.view(getattr(torch, NAMES[case.itemsize])).as_strided(
        case.shape, case.dst_strides
    )


def source(case: Case, buffer: torch.Tensor) -> tuple[torch.Tensor, list[int]]:
    """PyTorch has no negative strides, so this is a view with none, and the axes to flip."""
    flips = [axis for axis, stride in enumerate(case.src_strides) if stride < 0]
    first = case.src_offset + sum((case.shape[a] - 1) * case.src_strides[a] for a in flips)
    elements = buffer[first * case.itemsize : case.src_size * case.itemsize]
    strides = [abs(stride) for stride in case.src_strides]
    return elements.view(getattr(torch, NAMES[case.itemsize])).as_strided(
        case.shape, strides
    ), flips


def copy(to: torch.Tensor, view: torch.Tensor, flips: list[int]) -> torch.Tensor:
    return to.copy_(view.flip(flips) if flips else view)


def eager(case: Case, dst: torch.Tensor, src: torch.Tensor) -> Routes:
    """`contiguous` is `copy_` into a new tensor, so it is only tried where it saves a copy."""
    routes: Routes = {}
    for form in cases.forms(case):
        to, (view, flips) = destination(form, dst), source(form, src)
        name = f"of {form.itemsize} bytes"
        if flips and to.is_contiguous():
            routes[f"flip {name}"] = partial(lambda v, f: v.flip(f).contiguous(), view, flips)
        else:
            routes[f"copy_ {name}"] = partial(copy, to, view, flips)
        # The host transposes a matrix on one thread, unless it has a third axis.
        if not to.is_cuda and to.ndim == 2 and view.stride(0) == 1:
            more = [axis + 1 for axis in flips]
            routes[f"copy_ {name}, with three axes"] = partial(copy, to[None], view[None], more)
    return routes


def compiled(case: Case, dst: torch.Tensor, src: torch.Tensor) -> Routes:
    """A kernel for this shape alone. Inductor generates none for complex numbers."""
    if case.itemsize == 16:
        return {}
    torch.compiler.reset()
    kernel = torch.compile(copy, dynamic=False, fullgraph=True)
    # Detached, they are plain inputs to the compiler and not views of a buffer of bytes.
    view, flips = source(case, src)
    to = destination(case, dst)
    # Its vector transposes for the host are written for floats.
    if not to.is_cuda and case.itemsize in FLOATS:
        to, view = to.view(FLOATS[case.itemsize]), view.view(FLOATS[case.itemsize])
    return {"torch.compile": partial(kernel, to.detach(), view.detach(), flips)}
