"""How a list holds its items in memory.

Every record of one schema has the same table, so a list keeps that once and stores only slots.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .models import SHARED_WORDS, WORD, word
from .types import is_lone_record, unwrapped

_SLOT, _NO_SLOT = len(SHARED_WORDS), -1


def stored_type(context: Any, kind: Any) -> Any:
    if is_lone_record(kind):
        return WORD
    if isinstance(kind, types.BaseTuple):
        return ir.LiteralStructType([stored_type(context, each) for each in kind])
    return context.get_data_type(kind)


def store(context: Any, builder: Any, kind: Any, item: Any, place: Any, old: Iterator[Any]) -> Any:
    """`old` are the list's sample records, as `records_in` lists them. Gives the new ones."""
    if isinstance(kind, types.BaseTuple):
        samples = []
        for at, each in enumerate(kind):
            part = builder.extract_value(item, at), cgutils.gep_inbounds(builder, place, 0, at)
            samples += store(context, builder, each, *part, old)
        return samples
    if not is_lone_record(kind):
        context.pack_value(builder, kind, item, place)
        return []
    valid = cgutils.true_bit
    if isinstance(kind, types.Optional):
        optional = context.make_helper(builder, kind, item)
        valid, item = cgutils.as_bool_bit(builder, optional.valid), optional.data
    builder.store(builder.select(valid, builder.extract_value(item, _SLOT), word(_NO_SLOT)), place)
    sample = next(old)
    for at in range(_SLOT):
        choices = (builder.extract_value(each, at) for each in (item, sample))
        sample = builder.insert_value(sample, builder.select(valid, *choices), at)
    return [sample]


def load(context: Any, builder: Any, kind: Any, place: Any, samples: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        parts = [
            load(context, builder, each, cgutils.gep_inbounds(builder, place, 0, at), samples)
            for at, each in enumerate(kind)
        ]
        return context.make_tuple(builder, kind, parts)
    if not is_lone_record(kind):
        return context.unpack_value(builder, kind, place)
    slot = builder.load(place)
    record = builder.insert_value(next(samples), slot, _SLOT)
    if not isinstance(kind, types.Optional):
        return record
    optional = context.make_optional_value(builder, unwrapped(kind), record)
    return builder.insert_value(optional, builder.icmp_signed("!=", slot, word(_NO_SLOT)), 1)
