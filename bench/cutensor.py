"""A strided copy by cuTENSOR 2, if `libcutensor.so.2` is on the loader's path."""

from __future__ import annotations

import ctypes as c
import functools
import math
from collections.abc import Callable

import numpy as np
from cases import Case

# For each element size: a dtype, its cudaDataType_t, and the precision to compute in.
KINDS = {
    2: ("float16", 2, "16F"),
    4: ("float32", 0, "32F"),
    8: ("float64", 1, "64F"),
    16: ("complex128", 5, "64F"),
}
IDENTITY, DEFAULT_ALGORITHM, NO_JIT, SCALAR_TYPE = 1, -1, 0, 1
MOST_ALIGNMENT = 256


@functools.cache
def library() -> c.CDLL | None:
    try:
        return c.CDLL("libcutensor.so.2")
    except OSError:
        return None


def call(name: str, *arguments: object) -> None:
    if status := getattr(library(), "cutensor" + name)(*arguments):
        raise RuntimeError(f"cutensor{name} returned {status}")


@functools.cache
def context() -> c.c_void_p:
    handle = c.c_void_p()
    call("Create", c.byref(handle))
    return handle


def create(name: str, *arguments: object) -> c.c_void_p:
    """Descriptors and plans are small, and are kept until the process ends."""
    made = c.c_void_p()
    call("Create" + name, context(), c.byref(made), *arguments)
    return made


def operand(case: Case, strides: list[int], address: int) -> tuple[c.c_void_p, object]:
    """A descriptor and its modes, the innermost first. It has no mode for a broadcast axis."""
    axes = sorted((stride, axis) for axis, stride in enumerate(strides) if stride)
    steps, modes = zip(*axes, strict=True)
    longs = c.c_int64 * len(modes)
    extents = longs(*(case.shape[mode] for mode in modes))
    kind, alignment = KINDS[case.itemsize][1], math.gcd(address, MOST_ALIGNMENT)
    descriptor = create("TensorDescriptor", len(modes), extents, longs(*steps), kind, alignment)
    return descriptor, (c.c_int32 * len(modes))(*modes)


def can_express(case: Case) -> bool:
    return case.itemsize in KINDS and min(case.src_strides) >= 0


def copier(case: Case, dst: int, src: int) -> Callable[[], None]:
    """Plans the copy, on the legacy stream. It multiplies by one, which may alter a NaN."""
    dst += case.dst_offset * case.itemsize
    src += case.src_offset * case.itemsize
    loaded = library()
    assert loaded
    precision = c.c_void_p.in_dll(loaded, "CUTENSOR_COMPUTE_DESC_" + KINDS[case.itemsize][2])
    reads, writes = operand(case, case.src_strides, src), operand(case, case.dst_strides, dst)
    operation = create("Permutation", *reads, IDENTITY, *writes, precision)
    preference = create("PlanPreference", DEFAULT_ALGORITHM, NO_JIT)
    plan = create("Plan", operation, preference, c.c_uint64(0))
    scalar = c.c_int32()
    attribute = SCALAR_TYPE, c.byref(scalar), c.c_size_t(c.sizeof(scalar))
    call("OperationDescriptorGetAttribute", context(), operation, *attribute)
    dtype = next(name for name, code, _ in KINDS.values() if code == scalar.value)
    one = np.ones(1, dtype).ctypes
    pointers = c.c_void_p(src), c.c_void_p(dst)
    return functools.partial(call, "Permute", context(), plan, one, *pointers, None)
