"""Parquet and Arrow files, which PyArrow reads, as datasets and as blocks of rows."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from .modules import class_names, require

_ARROW_SUFFIXES = ".arrow", ".feather", ".ipc"
_PURPOSE = "files are read"


class Block(NamedTuple):
    """`read` gives a table or a reader. With a number of rows, it may stop after so many."""

    name: str
    rows: int
    read: Callable[[int | None], Any]


def is_paths(source: object) -> bool:
    paths = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def _in_threads(function: Callable[[Any], Any], items: Any) -> list[Any]:
    """For the footers of files, which may be remote."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, items))


def _common_schema(schemas: list[Any], names: Sequence[str] | None) -> Any:
    """Each writer picks its own integer widths, time units and dictionaries."""
    pyarrow = require("pyarrow", _PURPOSE)
    fields: dict[str, dict[Any, Any]] = {}
    for schema in schemas:
        for field in schema:
            if names is None or field.name in names or field.name not in fields:
                fields.setdefault(field.name, {})[field.type] = field.with_nullable(True)
    common = []
    for kinds in fields.values():
        plain = [
            field.with_type(kind.value_type)
            if len(kinds) > 1 and pyarrow.types.is_dictionary(kind)
            else field
            for kind, field in kinds.items()
        ]
        alone = [pyarrow.schema([field]) for field in plain]
        common += pyarrow.unify_schemas(alone, promote_options="permissive")
    return pyarrow.schema(common, schemas[0].metadata)


def open_paths(paths: Any, names: Sequence[str] | None) -> Any:
    """The dataset of a file, a folder or a list of files. The named columns get one type in all."""
    pyarrow, dataset = require("pyarrow", _PURPOSE), require("pyarrow.dataset", _PURPOSE).dataset
    is_one = isinstance(paths, str | os.PathLike)
    paths = os.fspath(paths) if is_one else [os.fspath(path) for path in paths]
    files = dataset(paths, schema=pyarrow.schema([])).files
    if not files:
        raise FileNotFoundError(f"{paths} holds no file; pass Parquet or Arrow files")
    kind = "ipc" if files[0].endswith(_ARROW_SUFFIXES) else "parquet"
    data = dataset(paths, format=kind, partitioning="hive")
    fragments = list(data.get_fragments())
    schemas = _in_threads(lambda file: file.physical_schema, fragments)
    schema = _common_schema([data.schema, *schemas], names)
    return type(data)(fragments, schema, data.format, data.filesystem)


def _row_groups(file: Any, schema: Any, names: list[str]) -> list[Block]:
    def read(group: int, rows: int | None) -> Any:
        part = file.subset(row_group_ids=[group])
        if rows is None:
            return part.to_table(schema=schema, columns=names)
        return part.scanner(schema, names, batch_size=rows, batch_readahead=0).head(rows)

    return [
        Block(f"{file.path}, row group {each.id}", each.num_rows, functools.partial(read, each.id))
        for each in file.row_groups
    ]


def _record_batches(file: Any, schema: Any, names: list[str]) -> list[Block]:
    """A dataset reads an Arrow file only as a whole."""
    pyarrow = require("pyarrow", _PURPOSE)
    keys = require("pyarrow.dataset", _PURPOSE).get_partition_keys(file.partition_expression)
    stored = [at for at, name in enumerate(file.physical_schema.names) if name in names]
    wanted = pyarrow.schema([schema.field(name) for name in names])

    def reader(fields: list[int]) -> Any:
        options = pyarrow.ipc.IpcReadOptions(included_fields=fields or [0])
        return pyarrow.ipc.open_file(file.open(), options=options)

    def read(index: int, rows: int | None) -> Any:
        batch = reader(stored).get_batch(index)[:rows]
        columns = [
            batch[field.name].cast(field.type)
            if field.name in batch.schema.names
            else pyarrow.repeat(pyarrow.scalar(keys.get(field.name), field.type), len(batch))
            for field in wanted
        ]
        return pyarrow.table(columns, wanted)

    # The footer has no counts of rows.
    counter = reader(stored[:1])
    return [
        Block(f"{file.path}, batch {at}", len(counter.get_batch(at)), functools.partial(read, at))
        for at in range(counter.num_record_batches)
    ]


def _whole_file(file: Any, schema: Any, names: list[str]) -> list[Block]:
    def read(rows: int | None) -> Any:
        scanner = file.scanner(schema, names)
        return scanner.to_reader() if rows is None else scanner.head(rows)

    return [Block(file.path, file.count_rows(), read)]


def is_file_dataset(source: Any) -> bool:
    if "pyarrow.FileSystemDataset" not in class_names(source):
        return False
    try:
        source.get_fragments()
    except ValueError:
        # It has a filter, so its files do not show its rows.
        return False
    return True


def blocks_of(data: Any, names: list[str]) -> list[Block]:
    split = {"parquet": _row_groups, "arrow": _record_batches}.get(
        data.format.default_extname, _whole_file
    )
    by_file = _in_threads(lambda file: split(file, data.schema, names), data.get_fragments())
    return [block for blocks in by_file for block in blocks]
