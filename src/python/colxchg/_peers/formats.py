"""An encoder's results as the tensors of other libraries."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from .._arguments import DEVICE_TYPES, Device, parse_device
from .modules import require

if TYPE_CHECKING:
    from .._column import Column

Format: TypeAlias = Literal["torch", "numpy", "jax", "cupy"]
Converter: TypeAlias = Callable[["Column"], Any]


def _torch_unordered(torch: Any) -> Converter:
    """Asking PyTorch for its stream would take most of a small batch's time."""
    from_dlpack = torch.from_dlpack
    return lambda column: from_dlpack(column.__dlpack__(stream=-1))


def _numpy(numpy: Any) -> Converter:
    # asarray widens the floats that NumPy lacks.
    return lambda column: (
        numpy.asarray if column.type.startswith(("bfloat", "float8")) else numpy.from_dlpack
    )(column)


def _jax(jax: Any) -> Converter:
    def convert(column: Column) -> Any:
        # Unless it is set to use 64 bits, JAX would narrow them with no check.
        if column.type.endswith("64") and not jax.config.jax_enable_x64:
            column = column.to_tensor(dtype=column.type.replace("64", "32"))
        return jax.dlpack.from_dlpack(column)

    return convert


_CONVERTERS: dict[str, Callable[[Any], Converter]] = {
    "torch": lambda torch: torch.from_dlpack,
    "numpy": _numpy,
    "jax": _jax,
    "cupy": lambda cupy: cupy.from_dlpack,
}
# The libraries that have one kind of device.
_ONLY_DEVICES = {"numpy": "cpu", "cupy": "cuda"}


def device_for(name: str | None, device: Device | None) -> Device | None:
    only = _ONLY_DEVICES.get(name or "")
    if only is None or device is None:
        return only or device
    if (parse_device(device)[0] == DEVICE_TYPES["cpu"]) != (only == "cpu"):
        raise ValueError(f"format={name!r} needs device={only!r}, and it is {device!r}")
    return device


def converter(name: str, are_complete: bool) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """With `are_complete`, no stream needs to wait for the results."""
    if name not in _CONVERTERS:
        raise ValueError(f"format is {name!r}; choose one of {', '.join(_CONVERTERS)}, or None")
    make = _torch_unordered if name == "torch" and are_complete else _CONVERTERS[name]
    convert = make(require(name, f"format={name!r} makes tensors"))
    return lambda results: {
        key: tuple(map(convert, each)) if type(each) is tuple else convert(each)
        for key, each in results.items()
    }
