"""Columns as the objects of NumPy and PyArrow, which are imported only when they are asked for."""

from __future__ import annotations

import importlib
import math
import sys
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from .. import _arguments, _native
from .modules import require, version

if TYPE_CHECKING:
    from .._column import Column

# Arrow's formats of times that NumPy holds exactly. A time zone would be lost, so it has none.
_UNITS = {"s": "s", "m": "ms", "u": "us", "n": "ns"}
_TIMES = (
    {f"ts{letter}:": f"datetime64[{unit}]" for letter, unit in _UNITS.items()}
    | {f"tD{letter}": f"timedelta64[{unit}]" for letter, unit in _UNITS.items()}
    | {"tdD": "datetime64[D]", "tdm": "datetime64[ms]"}
)
# The formats that may enclose a tensor extension's values. In a struct, the data is child 0.
_TENSOR_LEVELS = ("+w:", "+l", "+L", "+v", "+s")
WIDE_INTEGERS = {"_pli128": True, "_plu128": False}


def _require(name: str, column: Column) -> Any:
    if version(name):
        return sys.modules[name]
    return require(name, f"the values of a column of {column.type} are read")


class _OneArray:
    """Offers only the capsules, so that PyArrow does not call __arrow_array__ again."""

    def __init__(self, column: Column) -> None:
        self.__arrow_c_array__ = column.__arrow_c_array__


def to_pyarrow(column: Column, wanted: Any) -> Any:
    pyarrow = _require("pyarrow", column)
    several = column.chunk_count > 1
    array = pyarrow.chunked_array(column) if several else pyarrow.array(_OneArray(column))
    return array if wanted is None or array.type == wanted else array.cast(wanted)


def to_awkward(column: Column) -> Any:
    return _require("awkward", column).from_arrow(to_pyarrow(column, None))


def leaf_format(column: Column) -> str:
    """The format beneath any fixed-size lists, or an extension's lists; empty for a tensor."""
    column = column[:0] if column.format else column
    in_tensor = False
    while True:
        in_tensor |= column._has_tensor_extension
        if not (column.format or "").startswith(_TENSOR_LEVELS if in_tensor else "+w:"):
            break
        column = column.child(0)
    return column.format or ""


def _host_tensor(column: Column, copy: bool | None) -> Column | None:
    """None if the rows are not numbers of one shape, or have a null that nothing fills."""
    try:
        column.explain()
    except BufferError:
        return None
    return column.to_tensor(device="cpu", copy=copy)


def _read_tensor(tensor: Column, copy: bool | None) -> Any:
    numpy = _require("numpy", tensor)
    narrow = (
        tensor.type == "bfloat16" or tensor.type.startswith("float8") and "x" not in tensor.type
    )
    if not narrow:
        # NumPy accepts negative strides, and copy=False exports them without a copy.
        return numpy.from_dlpack(tensor.with_options(copy=False))
    if copy is False:
        raise ValueError(f"NumPy has no {tensor.type}, and widening it to float32 is a copy")
    bits = 16 if tensor.type == "bfloat16" else 8
    raw = numpy.from_dlpack(
        _native.from_address(
            tensor, tensor.address or 0, (1, 0), (1, bits), tensor.shape, tensor.strides, True, None
        )
    )
    if bits == 8:
        return raw.view(getattr(_require("ml_dtypes", tensor), tensor.type)).astype(numpy.float32)
    return numpy.asarray(raw.astype(numpy.uint32) << 16).view(numpy.float32)


def _numbers(column: Column, leaf: str, copy: bool | None) -> Any:
    if leaf.startswith("+") or leaf.startswith("t") and leaf not in _TIMES:
        return None
    tensor = _host_tensor(column, copy)
    return None if tensor is None else _read_tensor(tensor, copy)


def _decode(value: Any, kind: Any) -> Any:
    """Turns the bare storage that PyArrow gives for tensors and their dtypes into their values."""
    pyarrow = sys.modules["pyarrow"]
    extension = getattr(kind, "extension_name", None)
    if value is None:
        return None
    if extension == "colxchg.dlpack_dtype":
        one = pyarrow.ExtensionArray.from_storage(kind, pyarrow.array([value], kind.storage_type))
        return to_list(_native.from_arrow(one).to_tensor())[0]
    if extension == "arrow.fixed_shape_tensor":
        numpy = importlib.import_module("numpy")
        flat = numpy.fromiter(_decode(value, kind.storage_type), object)
        return (
            flat.reshape(kind.shape).transpose(kind.permutation or range(len(kind.shape))).tolist()
        )
    if pyarrow.types.is_struct(kind):
        return {field.name: _decode(value[field.name], field.type) for field in kind}
    if pyarrow.types.is_map(kind):
        return [(_decode(key, kind.key_type), _decode(item, kind.item_type)) for key, item in value]
    if pyarrow.types.is_dictionary(kind) or pyarrow.types.is_run_end_encoded(kind):
        return _decode(value, kind.value_type)
    if hasattr(kind, "value_field"):
        return [_decode(item, kind.value_type) for item in value]
    return value


def _wide_integers(column: Column) -> list[int | None]:
    is_signed = WIDE_INTEGERS[column.format or ""]
    rows = to_list(column.values().to_tensor(fill=0))
    return [
        int.from_bytes(row, sys.byteorder, signed=is_signed) if valid else None
        for row, valid in zip(rows, to_list(column.validity()), strict=True)
    ]


def to_list(column: Column) -> list[Any]:
    column = column._with_options(None, 0, None, "pyarrow")
    leaf = leaf_format(column)
    if column.format in WIDE_INTEGERS:
        return _wide_integers(column)
    # A tensor that carries its own shape is shown as the record that it is.
    is_record = column.format == "+s"
    numbers = None if is_record or leaf.startswith("t") else _numbers(column, leaf, None)
    if numbers is None and column._has_tensor_extension and len(column) > 1 and not is_record:
        # The rows that hold no null still get their shape.
        return [to_list(column[row : row + 1])[0] for row in range(len(column))]
    if numbers is None:
        array = to_pyarrow(column, None)
        rows = list(array.to_pylist())
        return (
            [_decode(row, array.type) for row in rows] if "extension<" in str(array.type) else rows
        )
    return list(numbers.tolist()) if numbers.ndim else [numbers.item()]


def as_rows(array: Any) -> Any:
    """One object for each row of an array of several axes, as a pandas column must be.

    A matrix of one column, as a model's predictions are, gives its numbers.
    """
    if array.shape[1:] == (1,):
        return array[:, 0]
    if array.ndim < 2:
        return array
    return sys.modules["numpy"].fromiter(array, object, len(array))


def _round_to_odd(value: Decimal) -> float:
    """Rounds to odd, so that NumPy's cast to a narrower float does not round twice."""
    nearest = float(value)
    if nearest == value or not math.isfinite(nearest) or nearest / math.ulp(nearest) % 2:
        return nearest
    return math.nextafter(nearest, math.inf if value > nearest else -math.inf)


def _cells(value: Any, dtype: Any) -> Any:
    """Python values as NumPy must get them to lose nothing in a cast to `dtype`."""
    if isinstance(value, list):
        return [_cells(item, dtype) for item in value]
    if isinstance(value, dict | tuple):
        raise BufferError(f"a struct or a map cannot have the dtype {dtype}; take its children")
    if value is None and dtype.kind not in "fcmM" and not hasattr(dtype, "na_object"):
        raise BufferError(
            f"the column has a null, which the dtype {dtype} cannot hold; ask for objects, or give "
            "numbers a fill"
        )
    if isinstance(value, Decimal) and dtype.kind == "f" and dtype.itemsize < 8:
        return _round_to_odd(value)
    # NumPy would treat a pandas time as a datetime, and drop its nanoseconds.
    return getattr(value, "asm8", value) if dtype.kind in "mM" else value


def to_numpy(column: Column, dtype: Any, copy: bool | None) -> Any:
    numpy = _require("numpy", column)
    copy = _arguments.POLICIES[column._copy] if copy is None else bool(copy)
    leaf = leaf_format(column)
    try:
        array = _numbers(column, leaf, copy)
    except BufferError as error:
        # NumPy's protocol has another exception than DLPack's for a refused copy.
        if copy is False:
            raise ValueError(str(error)) from error
        raise
    if array is None:
        if copy is False:
            raise ValueError(f"this column of {column.type} becomes objects, which is a copy")
        array = numpy.fromiter(column, object, len(column))
        if dtype is not None and numpy.dtype(dtype).kind != "O":
            return numpy.array(_cells(list(array), numpy.dtype(dtype)), dtype)
    elif leaf in _TIMES:
        wide = numpy.asarray(array, numpy.int64, copy=_arguments.inner_policy(copy))
        array = wide.view(_TIMES[leaf])
    return (
        array if dtype is None else numpy.asarray(array, dtype, copy=_arguments.inner_policy(copy))
    )
