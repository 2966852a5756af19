"""The tensors of batches, as those of other libraries. They are complete, so no stream waits."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from .modules import require

if TYPE_CHECKING:
    from .._column import Column

Format: TypeAlias = Literal["torch", "numpy", "jax", "cupy"]
Converter: TypeAlias = Callable[["Column"], Any]


def _torch(torch: Any) -> Converter:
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
    "torch": _torch,
    "numpy": _numpy,
    "jax": _jax,
    "cupy": lambda cupy: cupy.from_dlpack,
}
# The kinds of device that a library is limited to.
ONLY_DEVICES = {"numpy": "cpu", "cupy": "cuda"}


def converter(name: str) -> Converter:
    if name not in _CONVERTERS:
        raise ValueError(f"format is {name!r}; choose one of {', '.join(_CONVERTERS)}, or None")
    return _CONVERTERS[name](require(name, f"format={name!r} makes tensors"))
