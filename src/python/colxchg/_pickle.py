"""Pickling. Stored pickles name `load`, so its name, module and existing arguments are fixed."""

from __future__ import annotations

from pickle import PickleBuffer
from typing import TYPE_CHECKING, Any

from . import _arguments, _native
from ._arguments import Device
from ._peers import consumers

if TYPE_CHECKING:
    from ._column import Column


def reduce(column: Column, protocol: int) -> tuple[Any, ...]:
    header, data = (memoryview(part) for part in _native.serialize(column))
    plain = bytes if data.readonly else bytearray
    options = _arguments.POLICIES[column._copy], column._flags, column._fill
    payload = PickleBuffer(data) if protocol >= 5 else plain(data)
    device: Device = column.__dlpack_device__()
    if column.usm_type in ("host", "shared"):
        device = f"oneapi_{column.usm_type}:{device[1]}"
    # Without a consumer, the pickle is one that release 0.1 can load too.
    consumer = () if column._consumer is None else (column._consumer,)
    return load, (bytes(header), payload, device, options, *consumer)


def load(
    header: bytes,
    data: Any,
    device: Device,
    options: tuple[bool | None, int, Any],
    consumer: str | None = None,
) -> Column:
    """The column on the device that it came from, or on the CPU if this process lacks that."""
    copy, flags, fill = options
    if flags & ~sum(_arguments.FLAGS.values()):
        raise ValueError(f"the pickled column has the unknown export flags {flags:#x}")
    column = _native.deserialize(
        _native.from_dlpack(header), _native.from_dlpack(PickleBuffer(data).raw())
    )
    kind, index = _arguments.parse_device(device)
    try:
        present = index < _native.device_count(kind)
    except RuntimeError:
        present = False
    if present:
        column = column.to(device)
    return column._with_options(copy, flags, _arguments.parse_fill(fill), consumers.parse(consumer))
