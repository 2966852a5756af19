"""Parquet and Arrow files, which PyArrow reads, as datasets and as blocks of rows."""

from __future__ import annotations

import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from .file_schemas import common_schema
from .modules import class_names, require

_ARROW_SUFFIXES = ".arrow", ".feather", ".ipc"
# Parquet's types. INT32 also holds narrower integers, and BYTE_ARRAY takes at least its offset.
_WIDTHS = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8, "BYTE_ARRAY": 4}
_OPEN_ARROW_FILES = 64
_PURPOSE = "files are read"


class Block(NamedTuple):
    """`read` gives a table or a reader. With a number of rows, it may stop after so many.

    `size` is about the bytes of its rows once they are read, or 0 if that is unknown.
    """

    name: str
    rows: int
    read: Callable[[int | None], Any]
    size: int = 0


def is_paths(source: object) -> bool:
    paths = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def _in_threads(function: Callable[[Any], Any], items: Any) -> list[Any]:
    """For the footers of files, which may be remote."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, items))


def _absolute(path: Any) -> str:
    text: str = os.fspath(path)
    return text if "://" in text else os.path.abspath(os.path.expanduser(text))


def open_paths(paths: Any, names: Sequence[str] | None) -> Any:
    """The dataset of a file, a folder or a list of files. The named columns get one type in all."""
    pyarrow, ds = require("pyarrow", _PURPOSE), require("pyarrow.dataset", _PURPOSE)
    is_one = isinstance(paths, str | os.PathLike)
    paths = _absolute(paths) if is_one else [_absolute(path) for path in paths]
    listed = ds.dataset(paths, schema=pyarrow.schema([]))
    if not listed.files:
        raise FileNotFoundError(f"{paths} holds no file; pass Parquet or Arrow files")
    is_arrow = listed.files[0].endswith(_ARROW_SUFFIXES)
    kind = ds.IpcFileFormat() if is_arrow else ds.ParquetFileFormat()

    def factory(chosen: list[str], partitioning: Any) -> Any:
        base = paths.rpartition("://")[2] if is_one else None
        options = ds.FileSystemFactoryOptions(base, partitioning)
        return ds.FileSystemDatasetFactory(listed.filesystem, chosen, kind, options)

    # The last is that of the folders named key=value.
    first, *_, named = factory(listed.files, ds.HivePartitioning.discover()).inspect_schemas()

    def opened(chosen: list[str], stored: set[str]) -> tuple[list[Any], Any, list[Any]]:
        """The files, their folders' keys and their schemas. A stored column is no key."""
        keys = pyarrow.schema([key for key in named if key.name not in stored])
        files = list(factory(chosen, ds.HivePartitioning(keys)).finish(keys).get_fragments())
        # Each file keeps its schema once it is read.
        return files, keys, _in_threads(lambda file: file.physical_schema, files)

    files, keys, schemas = opened(listed.files, set(first.names))
    if any(each != schemas[0] for each in schemas):
        # A file of no rows often has other columns or types than the rest, and needs none.
        counts = _in_threads(lambda file: file.count_rows(), files)
        widest = max(files, key=lambda file: len(file.physical_schema))
        files = list(itertools.compress(files, counts)) or [widest]
        stored = {name for file in files for name in file.physical_schema.names}
        if set(named.names) - stored != set(keys.names):
            files, keys, _ = opened([file.path for file in files], stored)
    schema = common_schema(files, names, keys.names)
    for key in keys:
        schema = schema.append(key)
    return ds.FileSystemDataset(files, schema, kind, listed.filesystem)


def has_fixed_size(fields: Iterable[Any]) -> bool:
    is_primitive = require("pyarrow", _PURPOSE).types.is_primitive
    return all(is_primitive(field.type) for field in fields)


def _row_groups(file: Any, schema: Any, names: list[str]) -> list[Block]:
    def read(group: int, rows: int | None) -> Any:
        part = file.subset(row_group_ids=[group])
        if rows is None:
            return part.to_table(schema=schema, columns=names)
        return part.scanner(schema, names, batch_size=rows, batch_readahead=0).head(rows)

    metadata = file.metadata
    prefixes = tuple(f"{name}." for name in names)
    leaves = [
        at
        for at in range(metadata.num_columns)
        if f"{metadata.schema.column(at).path}.".startswith(prefixes)
    ]

    def size(group: int) -> int:
        chunks = map(metadata.row_group(group).column, leaves)
        return sum(
            max(each.total_uncompressed_size, each.num_values * _WIDTHS.get(each.physical_type, 0))
            for each in chunks
        )

    # Only strings, lists and dictionaries differ from the sample.
    is_fixed = has_fixed_size(schema.field(name) for name in names)
    return [
        Block(
            f"{file.path}, row group {each.id}",
            each.num_rows,
            functools.partial(read, each.id),
            0 if is_fixed else size(each.id),
        )
        for each in file.row_groups
    ]


def _arrow_reader(file: Any, fields: tuple[int, ...]) -> tuple[Any, threading.Lock]:
    ipc = require("pyarrow", _PURPOSE).ipc
    options = ipc.IpcReadOptions(included_fields=list(fields or [0]))
    return ipc.open_file(file.open(), options=options), threading.Lock()


def _record_batches(kept_reader: Any, file: Any, schema: Any, names: list[str]) -> list[Block]:
    """A dataset reads an Arrow file only as a whole."""
    pyarrow = require("pyarrow", _PURPOSE)
    keys = require("pyarrow.dataset", _PURPOSE).get_partition_keys(file.partition_expression)
    stored = tuple(at for at, name in enumerate(file.physical_schema.names) if name in names)
    wanted = pyarrow.schema([schema.field(name) for name in names])

    def read(index: int, rows: int | None) -> Any:
        reader, lock = kept_reader(file, stored)
        with lock:
            batch = reader.get_batch(index)[:rows]
        columns = [
            batch[field.name].cast(field.type)
            if field.name in batch.schema.names
            else pyarrow.repeat(pyarrow.scalar(keys.get(field.name), field.type), len(batch))
            for field in wanted
        ]
        return pyarrow.table(columns, wanted)

    # The footer has no counts of rows.
    counter = _arrow_reader(file, stored[:1])[0]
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
    # The batches of one reader share its dictionaries.
    kept_reader = functools.lru_cache(_OPEN_ARROW_FILES)(_arrow_reader)
    splits: dict[str, Callable[..., list[Block]]] = {
        "parquet": _row_groups,
        "arrow": functools.partial(_record_batches, kept_reader),
    }
    split: Callable[..., list[Block]] = splits.get(data.format.default_extname, _whole_file)
    by_file = _in_threads(lambda file: split(file, data.schema, names), data.get_fragments())
    return [block for blocks in by_file for block in blocks]
