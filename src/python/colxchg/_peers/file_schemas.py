"""One schema for several files, whose writers pick their own widths, units and dictionaries."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any

from . import pandas_index
from .modules import require

_PURPOSE = "files are read"


def _widened(kind: Any, has_others: bool) -> Any:
    """`has_others` says whether some file has the column in another type."""
    pyarrow = require("pyarrow", _PURPOSE)
    is_dictionary = pyarrow.types.is_dictionary(kind)
    if has_others:
        kind = kind.value_type if is_dictionary else kind
        views = {
            pyarrow.string_view(): pyarrow.large_string(),
            pyarrow.binary_view(): pyarrow.large_binary(),
        }
        return views.get(kind, kind)
    if not is_dictionary or kind.bit_width >= 32:
        return kind
    # Together the files may have more values than the indices of one can count.
    return pyarrow.dictionary(pyarrow.int32(), kind.value_type, kind.ordered)


def _common_field(name: str, kinds: dict[Any, tuple[Any, Any]]) -> Any:
    """`kinds` has a field and a file for each of the column's types."""
    pyarrow = require("pyarrow", _PURPOSE)
    alone = [
        pyarrow.schema([field.with_type(_widened(kind, len(kinds) > 1)).with_nullable(True)])
        for kind, (field, _) in kinds.items()
    ]
    try:
        (common,) = pyarrow.unify_schemas(alone, promote_options="permissive")
        # PyArrow cannot decode every dictionary.
        for kind in filter(pyarrow.types.is_dictionary, kinds) if len(kinds) > 1 else ():
            pyarrow.nulls(1, kind).cast(common.type)
    except pyarrow.ArrowException as error:
        found = ", and ".join(f"{kind} in {file.path}" for kind, (_, file) in kinds.items())
        raise TypeError(f'the column "{name}" is {found}; write it in one type') from error
    return common


def _stored_index(file: Any) -> list[str]:
    schema = file.physical_schema
    return pandas_index.columns(schema.__arrow_c_schema__(), schema.names)


def common_schema(files: Sequence[Any], names: Sequence[str] | None, keys: Collection[str]) -> Any:
    """Each column of `names`, or else any, must be in every file, unless it is a folder's key."""
    pyarrow = require("pyarrow", _PURPOSE)
    schemas = [file.physical_schema for file in files]
    if len(files) == 1:
        return pyarrow.schema(
            [field.with_nullable(True) for field in schemas[0]], schemas[0].metadata
        )
    wanted = set(names or ())

    @functools.cache
    def holder(name: str) -> Any:
        """The first file that has a column, other than as an index that is not asked for."""
        having = (file for file in files if name in file.physical_schema.names)
        return next((f for f in having if name in wanted or name not in _stored_index(f)), None)

    fields: dict[str, dict[Any, tuple[Any, Any]]] = {}
    for file, schema in zip(files, schemas, strict=True):
        for field in schema:
            if names is None or field.name in wanted or field.name not in fields:
                fields.setdefault(field.name, {}).setdefault(field.type, (field, file))
    for file, schema in zip(files, schemas, strict=True):
        own = {*schema.names, *keys}
        for name in [name for name in fields if name not in own]:
            if (other := holder(name)) is None:
                # pandas stores an index only if it is no range, as after dropna().
                del fields[name]
            elif names is None or name in wanted:
                raise KeyError(
                    f'{file.path} has no column "{name}", which {other.path} has; rename or add '
                    "it, or pass a pyarrow.dataset with a schema, which reads it as nulls"
                )
    return pyarrow.schema([_common_field(*each) for each in fields.items()], schemas[0].metadata)
