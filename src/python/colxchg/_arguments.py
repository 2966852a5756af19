"""Parses the arguments that name dtypes, devices, streams and export options."""

from __future__ import annotations

import math
import numbers
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from types import EllipsisType
from typing import Any, Literal, SupportsFloat, SupportsIndex, TypeAlias, TypeVar

from . import _native
from ._peers import sycl_queues

Device: TypeAlias = str | tuple[int, int]
# A handle, or a stream object of PyTorch, CuPy or anything with __cuda_stream__; for oneAPI, a
# dpctl.SyclQueue.
CudaStream: TypeAlias = object
Fill: TypeAlias = SupportsFloat | bytes
Loss: TypeAlias = Literal["range", "fraction", "time", "unknown", "round"]
_Value = TypeVar("_Value")

DEVICE_TYPES: dict[str, int] = {
    "cpu": 1, "cuda": 2, "cuda_host": 3, "opencl": 4, "vulkan": 7, "metal": 8, "vpi": 9,
    "rocm": 10, "rocm_host": 11, "ext_dev": 12, "cuda_managed": 13, "oneapi": 14, "webgpu": 15,
    "hexagon": 16, "maia": 17, "trainium": 18,
}  # fmt: skip
DEVICE_NAMES = {number: name for name, number in DEVICE_TYPES.items()}
# The spellings of oneAPI that ask for a kind of USM, and their COLXCHG_FLAG_USM_ values.
_USM_DEVICES = {"oneapi_device": 256, "oneapi_shared": 512, "oneapi_host": 1024}
_SYCL_QUEUE = 128

# The COLXCHG_FLAG_ values that an export can carry, and the COLXCHG_COPY_ policies in their order.
FLAGS = {
    "share_read_only": 4, "bool8": 8, "count_nulls": 16, "cudf": 32, "push_offsets": 64,
    "cudf_types": 2048,
}  # fmt: skip
POLICIES = (None, False, True)

# The dtypes of new numbers, with DLPack's codes, bits and lanes.
DTYPES = {
    **{f"int{bits}": (0, bits, 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits, 1) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits, 1) for bits in (16, 32, 64)},
    "bfloat16": (4, 16, 1),
    "bool": (6, 8, 1),
    "float8_e4m3fn": (10, 8, 1),
    "float8_e5m2": (12, 8, 1),
}
# DLPack's code for each kind of number in NumPy's spelling.
DTYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
# The dtypes that NumPy has, as the array interfaces spell them.
TYPESTRS = {
    **{f"int{8 * size}": f"i{size}" for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}": f"u{size}" for size in (1, 2, 4, 8)},
    **{f"float{8 * size}": f"f{size}" for size in (2, 4, 8)},
    "complex64": "c8",
    "complex128": "c16",
    "bool": "b1",
}
NO_DTYPE = (0, 0, 0)
# The COLXCHG_ALLOW_ values.
_LOSSES = {"range": 1, "fraction": 2, "time": 4, "unknown": 8, "round": 16}
_PYARROW_FLOATS = {"halffloat": "float16", "float": "float32", "double": "float64"}

_ID_LIMIT = 2**31


def parse_dtype(dtype: Any) -> str:
    """The name of a dtype that is given by name, or as a type of Python or of another library."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.").lower()
    if type(dtype).__module__.startswith("pyarrow"):
        name = _PYARROW_FLOATS.get(name, name)
    elif dtype is float or dtype is int:
        name += "64"
    elif isinstance(dtype, type) and dtype.__module__ == "numpy":
        name = str(sys.modules["numpy"].dtype(dtype))
    if name not in DTYPES:
        raise ValueError(f"dtype is {dtype!r}; choose one of {', '.join(DTYPES)}")
    return name


def dtype_fields(dtype: Any) -> tuple[int, int, int]:
    """DLPack's code, bits and lanes; all zero for None."""
    if dtype is None:
        return NO_DTYPE
    return (type(dtype) is str and DTYPES.get(dtype)) or DTYPES[parse_dtype(dtype)]


def describe_array(tensor: Any) -> dict[str, Any]:
    """What NumPy's and CUDA's array interfaces share."""
    code = TYPESTRS[tensor.type]
    size = int(code[1:])
    address, shape, strides = tensor._view()
    return {
        "version": 3,
        "typestr": ("|" if size == 1 else "<") + code,
        "shape": shape,
        "strides": tuple(step * size for step in strides),
        "data": (address, tensor.read_only),
    }


def choose(what: str, name: str, choices: Mapping[str, _Value]) -> _Value:
    if name not in choices:
        raise ValueError(f"{what} is {name!r}; choose one of {', '.join(choices)}")
    return choices[name]


def parse_allow(allow: Loss | Iterable[Loss] | None) -> int:
    allowed = 0
    for loss in (allow,) if isinstance(allow, str | bool) else () if allow is None else allow:
        allowed |= choose("allow", loss, _LOSSES)
    return allowed


def parse_names(names: Iterable[str] | None) -> tuple[str, ...] | None:
    return None if names is None else (names,) if isinstance(names, str) else tuple(names)


def parse_device(device: Any) -> tuple[int, int]:
    if isinstance(device, tuple) and len(device) == 2:
        kind, index = operator.index(device[0]), operator.index(device[1])
        if 0 < kind < _ID_LIMIT and -1 <= index < _ID_LIMIT:
            return kind, index
    else:
        # A torch.device prints as such a name.
        name, colon, digits = str(device).partition(":")
        name = "oneapi" if name in _USM_DEVICES else name
        if name in DEVICE_TYPES and (not colon or digits.isdecimal() and int(digits) < _ID_LIMIT):
            return DEVICE_TYPES[name], int(digits or 0)
    raise ValueError(
        f"device is {device!r}; spell it as 'cpu', 'cuda', 'cuda:1', 'cuda_host', 'cuda_managed', "
        "'oneapi:0', 'oneapi_shared:0' or a DLPack pair such as (2, 0)"
    )


def parse_target(device: Any) -> tuple[int, int, int]:
    """A device's type and id, and the flags that its spelling implies."""
    flags = _USM_DEVICES.get(device.partition(":")[0], 0) if isinstance(device, str) else 0
    kind, index = parse_device(device)
    return kind, index, flags


def device_name(kind: int, index: int) -> str:
    return "cpu" if kind == DEVICE_TYPES["cpu"] else f"{DEVICE_NAMES.get(kind, kind)}:{index}"


def parse_stream(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        found = stream.__cuda_stream__
        return int((found() if callable(found) else found)[1])
    for name in ("cuda_stream", "ptr"):
        if hasattr(stream, name):
            return int(getattr(stream, name))
    if hasattr(stream, "__index__") and not isinstance(stream, bool):
        return operator.index(stream)
    raise TypeError(f"stream is {stream!r}; pass a CUDA stream, or its handle as an integer")


def parse_any_stream(stream: Any) -> tuple[int, int]:
    """The handle of a CUDA stream or of a SYCL queue, and the flags that say which."""
    if sycl_queues.is_queue(stream):
        return sycl_queues.queue_address(stream), _SYCL_QUEUE
    return parse_stream(stream), 0


def parse_fill(fill: Any) -> Fill | None:
    """Bytes, a 64-bit integer or a float. A number that neither holds exactly is left unchanged."""
    if fill is None or type(fill) in (bytes, float):
        return fill  # type: ignore[no-any-return]
    if getattr(getattr(fill, "dtype", None), "kind", None) in ("m", "M"):
        raise TypeError(f"fill is {fill!r}; pass a time as an integer, in the column's own unit")
    if hasattr(fill, "as_py"):
        return parse_fill(fill.as_py())
    if getattr(fill, "ndim", None) == 0:
        fill = fill.item()
    elif getattr(fill, "size", 1) != 1:
        raise TypeError("fill is an array; pass one number, or a mapping from columns to numbers")
    if hasattr(fill, "__index__"):
        number = int(operator.index(fill))
        if not -(2**63) <= number < 2**64:
            raise ValueError(f"the fill {number} does not fit 64 bits; pass it as a Fraction")
        return number
    if not hasattr(fill, "__float__"):
        raise TypeError(f"fill is {fill!r}; pass a real number, or the bytes of one element")
    try:
        real = float(fill)
    except OverflowError:
        raise ValueError("the fill overflows float64; choose one that fits") from None
    if not issubclass(type(fill), numbers.Number) or real == fill or math.isnan(real):
        return real
    if abs(real) <= 2**64 and (whole := int(fill)) == fill and -(2**63) <= whole < 2**64:
        return whole
    return fill  # type: ignore[no-any-return]


def position(key: SupportsIndex, count: int, what: str) -> int:
    index = operator.index(key)
    if not -count <= index < count:
        raise IndexError(f"there is no {what} {index}: the column has {count}")
    return index % count


def parse_size(name: str, size: SupportsIndex, bits: int) -> int:
    """The library checks its limit of 2^bits, but only on a number that fits 64 bits."""
    number = operator.index(size)
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{name} is {number}; it must be at least 0, and under 2^{bits}")
    return number


def inner_policy(copy: bool | None) -> bool | None:
    """The copy policy of an intermediate step: `copy=True` is left for one other step to meet."""
    return False if copy is False else None


def pack_flags(flags: int = 0, /, **chosen: bool | EllipsisType) -> int:
    for name, value in chosen.items():
        if value is not ...:
            flags = flags | FLAGS[name] if value else flags & ~FLAGS[name]
    return flags


def check_request(requested_schema: object, schema: Callable[[], object]) -> None:
    """Refuses another number of fields. Any other difference is left for the consumer to cast."""
    wanted = None if requested_schema is None else _native.field_count(requested_schema)
    if wanted is not None and (count := _native.field_count(schema())) not in (None, wanted):
        raise ValueError(
            f"requested_schema has {wanted} fields, and the data has {count}; select the columns "
            "first, or request them all"
        )


def refuse_keywords(keywords: dict[str, object]) -> None:
    """Arrow's device methods take any keyword, but only as None."""
    unknown = [name for name, value in keywords.items() if value is not None]
    if unknown:
        raise NotImplementedError(f"the keywords {unknown} are not supported; pass them as None")
