"""The sources of Batches, as a table or as blocks that are opened for each epoch."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from . import _encoder_tables, _native
from ._arguments import CudaStream
from ._column import Column
from ._functions import from_children
from ._inputs import as_column
from ._peers import files, tables
from ._peers.files import Block
from ._peers.modules import class_names, require
from ._stream import Stream, open_source

_SAMPLE_BLOCKS = 8
# Saved states depend on this. More rows mix worse, and fewer take more calls.
_HUGGING_FACE_ROWS = 8192
# These read their rows again each time that they are streamed.
_QUERIES = {
    "polars.LazyFrame",
    "_duckdb.DuckDBPyRelation",
    "duckdb.DuckDBPyRelation",
    "datasets.IterableDataset",
    "pyarrow.FileSystemDataset",
    "pyarrow.UnionDataset",
    "pyarrow.Scanner",
}


class Source(NamedTuple):
    """Either a table, or blocks. One block may have -1 rows, for an unknown number."""

    table: Column | None = None
    blocks: Sequence[Block] = ()
    sample: Column | None = None
    row_bytes: int = 0
    threads: int = 1

    def open(self, block: int) -> object:
        return open_source(self.blocks[block].read(None))


def _present(own: Sequence[str], names: Sequence[str] | None) -> list[str]:
    """If one is missing, the library refuses it and lists the others."""
    return list(names if names is not None and set(names) <= set(own) else own)


def _of_blocks(blocks: list[Block], empty: Any, memory: int) -> Source:
    filled = [block for block in blocks if block.rows]
    sample, size = empty, sum(block.size for block in filled)
    if filled and not files.has_fixed_size(empty.schema):
        # Without their sizes, blocks from end to end are sampled.
        count = 1 if size else min(len(filled), _SAMPLE_BLOCKS)
        chosen = [filled[(2 * at + 1) * len(filled) // (2 * count)] for at in range(count)]
        parts = [block.read(_native.COLXCHG_BATCH_SAMPLE_ROWS // count) for block in chosen]
        sample = require("pyarrow", "blocks are read").concat_tables(parts)
    row_bytes = size // max(sum(block.rows for block in filled), 1)
    sampled = sample.nbytes // len(sample) if len(sample) else 8 * sample.num_columns
    largest = (row_bytes or sampled) * max((block.rows for block in filled), default=0)
    # Each thread holds a block, which may take as much of the host's memory as a window.
    threads = min(_native.thread_count(), max(memory // (largest + 1), 2))
    return Source(None, blocks, _native.from_arrow(sample), row_bytes, threads)


def _of_files(data: Any, names: Sequence[str] | None, memory: int) -> Source:
    chosen = _present(data.schema.names, names)
    empty = data.schema.empty_table().select(chosen)
    return _of_blocks(files.blocks_of(data, chosen), empty, memory)


def _of_hugging_face(data: Any, names: Sequence[str] | None, memory: int) -> Source:
    rows = tables.hugging_face(data)
    rows = rows.select_columns(_present(rows.column_names, names))

    def read(start: int, count: int | None) -> Any:
        # After a shuffle or a filter, each row is a chunk.
        return rows[start : start + (count or _HUGGING_FACE_ROWS)].combine_chunks()

    blocks = [
        Block(
            f"the dataset from its row {start}",
            min(len(rows) - start, _HUGGING_FACE_ROWS),
            functools.partial(read, start),
        )
        for start in range(0, len(rows), _HUGGING_FACE_ROWS)
    ]
    return _of_blocks(blocks, rows[:0], memory)


def _of_callable(opener: Callable[[], Any], names: Sequence[str] | None, rows: int) -> Source:
    def read(_: int | None) -> Any:
        opened = opener()
        if names is not None:
            opened = _encoder_tables.read_batches(opened, names, None)
        # With no table there is no type, and none is needed.
        if not _encoder_tables.is_iterable_of_tables(opened):
            return opened
        rest = iter(opened)
        head = list(itertools.islice(rest, 1))
        return itertools.chain(head, rest) if head else from_children({})

    return Source(blocks=[Block("the source", rows, read)])


def _is_read_once(source: Any) -> bool:
    return isinstance(source, Iterator | Stream) or "pyarrow.RecordBatchReader" in class_names(
        source
    )


def _read_table(source: Any, names: Sequence[str] | None, stream: CudaStream) -> Column:
    if _is_read_once(source):
        raise TypeError(
            f"a {type(source).__name__} can be read only once; pass a function that opens it for "
            "each epoch, or read it into a table"
        )
    if isinstance(source, list | tuple) and not source:
        raise ValueError("the source is an empty list; pass one or more files or tables")
    if names is None:
        return as_column(source, stream)
    if _encoder_tables.is_iterable_of_tables(source):
        return as_column(_encoder_tables.read_batches(source, names, stream), stream)
    return _encoder_tables.read_table(source, names, stream)


def read_source(
    source: Any, names: Sequence[str] | None, length: int | None, memory: int, stream: CudaStream
) -> Source:
    """`names` are the columns to read, or None for all."""
    if files.is_paths(source):
        source = files.open_paths(source, names)
    if files.is_file_dataset(source):
        found = _of_files(source, names, memory)
    elif "datasets.Dataset" in class_names(source):
        found = _of_hugging_face(source, names, memory)
    elif _encoder_tables.is_opener(source) or _QUERIES.intersection(class_names(source)):
        opener = source if _encoder_tables.is_opener(source) else lambda: source
        found = _of_callable(opener, names, -1 if length is None else length)
    else:
        found = Source(_read_table(source, names, stream))
    rows = sum(block.rows for block in found.blocks) if found.table is None else len(found.table)
    if length not in (None, rows):
        raise ValueError(f"length is {length}, and the source has {rows} rows; leave it out")
    return found
