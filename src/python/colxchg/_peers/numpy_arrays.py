"""The NumPy arrays that DLPack cannot express."""

from __future__ import annotations

import math
import re
import sys
from typing import TYPE_CHECKING, Any

from .. import _arguments, _native
from .modules import class_names, require

if TYPE_CHECKING:
    from .._column import Column

# DLPack's codes of ml_dtypes' types of whole bytes.
_ML_CODES = {
    "bfloat16": 4, "complex32": 5, "float8_e3m4": 7, "float8_e4m3": 8, "float8_e4m3b11fnuz": 9,
    "float8_e4m3fn": 10, "float8_e4m3fnuz": 11, "float8_e5m2": 12, "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}  # fmt: skip
# Its sub-byte types are widened to these, which hold all their values.
_ML_WIDER = {"int": "int8", "uint": "uint8", "float": "float32", "bcomplex": "complex64"}
# For datetime64 and timedelta64, the unit that Arrow has for each of NumPy's.
_ARROW_UNITS = {"s": "s", "ms": "ms", "us": "us", "ns": "ns", "h": "s", "m": "s", "generic": "s"}
_UNITS = {
    "M": _ARROW_UNITS | dict.fromkeys("YMWD", "D"),
    "m": _ARROW_UNITS | dict.fromkeys("WD", "s"),
}


def becomes_arrow(item: object) -> bool:
    dtype: Any = "numpy.ndarray" in class_names(item) and item.dtype  # type: ignore[attr-defined]
    return dtype is not False and (dtype.names is not None or dtype.kind in "mMOSTU")


def _allow(may_copy: bool, reason: str) -> None:
    if not may_copy:
        raise BufferError(
            f'a copy is needed, and the copy policy is "never", as it is for any destination: '
            f"{reason}; allow the copy, or convert the array first"
        )


def _numbers(array: Any, may_copy: bool) -> Column:
    dtype = array.dtype
    is_ml = dtype.type.__module__ == "ml_dtypes"
    if is_ml and dtype.name not in _ML_CODES:
        _allow(may_copy, f"DLPack has no {dtype.name} of a whole byte")
        return _numbers(array.astype(_ML_WIDER[re.split(r"\d", dtype.name)[0]]), may_copy)
    code = _ML_CODES[dtype.name] if is_ml else _arguments.DTYPE_CODES.get(dtype.kind)
    if code is None or dtype.type.__name__.endswith("longdouble"):
        raise BufferError(
            f"neither DLPack nor Arrow has NumPy's dtype {dtype}; use astype() or view() first"
        )
    size = dtype.itemsize
    if any(step % size and n > 1 for step, n in zip(array.strides, array.shape, strict=True)):
        _allow(may_copy, f"the strides {array.strides} are not whole elements of {size} bytes")
        array = array.copy()
    strides = tuple(step // size for step in array.strides)
    address, read_only = array.__array_interface__["data"]
    return _native.from_address(
        array, address, (1, 0), (code, 8 * size), array.shape, strides, read_only, None
    )


def _in_arrow_unit(times: Any, may_copy: bool) -> Any:
    numpy = sys.modules["numpy"]
    unit = _UNITS[times.dtype.kind].get(numpy.datetime_data(times.dtype)[0])
    if unit is None:
        raise BufferError(f"Arrow has no unit for {times.dtype}; choose one with astype()")
    wanted = numpy.dtype(f"{times.dtype.kind}8[{unit}]")
    if wanted == times.dtype and unit != "D" and (may_copy or not numpy.isnat(times).any()):
        return times
    _allow(may_copy, f"Arrow stores these {times.dtype} in another unit, or NaT in a bitmap")
    try:
        converted, known = times.astype(wanted), ~numpy.isnat(times)
    except OverflowError as error:
        # Older versions of NumPy wrap around, which the comparison below finds.
        raise BufferError(f"a {times.dtype} is outside the range of Arrow's type") from error
    limit = 2**31 if unit == "D" else 2**63
    lost = (converted.astype(times.dtype) != times) | (abs(converted.view("int64")) >= limit)
    if (lost & known).any():
        raise BufferError(f"the time {times[lost & known][0]} is outside the range of Arrow's type")
    return converted


def _through_pyarrow(array: Any, may_copy: bool) -> Column:
    pyarrow = require("pyarrow", f"an array of {array.dtype} is read")
    if not array.flags.c_contiguous or array.dtype.kind not in "mM":
        _allow(may_copy, f"Arrow stores this array of {array.dtype} in another form")
    flat = array.ravel()
    if flat.dtype.kind in "SU" and flat.size:
        # PyArrow would cut a string of NumPy's own at its first zero.
        flat = flat.astype(object)
    values = pyarrow.array(_in_arrow_unit(flat, may_copy) if flat.dtype.kind in "mM" else flat)
    for axis in reversed(range(1, array.ndim)):
        rows, kind = math.prod(array.shape[:axis]), pyarrow.list_(values.type, array.shape[axis])
        values = pyarrow.Array.from_buffers(kind, rows, [None], children=[values])
    return _native.from_arrow(values)


def _records(array: Any, may_copy: bool) -> Column:
    if array.ndim > 1:
        raise BufferError(
            f"a table has one axis, but the records have shape {array.shape}; pass array.ravel()"
        )
    policy, names = None if may_copy else False, array.dtype.names
    fields = tuple(_native.from_dlpack(array.reshape(-1)[name], copy=policy) for name in names)
    return _native.compose(fields, None, policy, None, names)


def import_array(array: Any, may_copy: bool) -> Column | None:
    """None if it is not a NumPy array or scalar."""
    if {"numpy.ndarray", "numpy.generic"}.isdisjoint(class_names(array)):
        return None
    array = sys.modules["numpy"].asarray(array)
    if array.dtype.names is not None:
        return _records(array, may_copy)
    if not array.dtype.isnative:
        _allow(may_copy, "the array's bytes are in the other order")
        array = array.astype(array.dtype.newbyteorder("="))
    return (_through_pyarrow if becomes_arrow(array) else _numbers)(array, may_copy)
