"""Finds the index that pandas stored among a table's columns."""

from __future__ import annotations

import functools
import json
from collections.abc import Container

from .. import _native


@functools.lru_cache(maxsize=16)
def _named_index(metadata: bytes) -> list[str]:
    try:
        return [name for name in json.loads(metadata)["index_columns"] if isinstance(name, str)]
    except (ValueError, KeyError, TypeError):
        return []


def columns(schema: object, names: Container[str]) -> list[str]:
    """`schema` is the capsule of an Arrow schema, whose fields have these `names`."""
    metadata, unnamed = _native.pandas_index(schema)
    named = [name for name in _named_index(metadata) if name in names] if metadata else []
    return list(dict.fromkeys(named + unnamed))
