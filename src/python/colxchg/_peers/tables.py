"""The tables and columns of other libraries, beyond what their Arrow capsules give."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _native
from . import cudf_inputs, numpy_arrays, pandas_frames
from .modules import class_names, names_above_export

if TYPE_CHECKING:
    from .._column import Column

# The rows of a batch, where the library leaves that to its caller.
_BATCH_ROWS = 65536


class Peer(NamedTuple):
    """`read` and `batches` give what `from_arrow` and `Stream` take, all at once and lazily.

    With `knows_policy`, `read` also takes the copy policy.
    """

    read: Callable[..., Any]
    batches: Callable[[Any], Any] | None = None
    names: Callable[[Any], Iterable[str]] | None = None
    select: Callable[[Any, list[str]], Any] | None = None
    knows_policy: bool = False


def _hugging_face_names(data: Any) -> list[str]:
    """Reads the columns that the dataset's format shows. Refuses a transform, which Arrow skips."""
    if data.format["type"] == "custom":
        raise TypeError("the dataset has a transform, which Arrow cannot see; apply it with map()")
    shown = None if data.format["output_all_columns"] else data.format["columns"]
    return [name for name in data.column_names if shown is None or name in shown]


def hugging_face(data: Any) -> Any:
    # Rows come through the format, since the underlying table ignores shuffles and filters.
    return data.select_columns(_hugging_face_names(data)).with_format("arrow")


def _hugging_face_column(column: Any) -> Any:
    read = _native.from_arrow
    if "datasets.Column" in class_names(column.source):
        return read(column.source)[column.column_name]
    return read(_select_hugging_face(column.source, [column.column_name]))[column.column_name]


def _select_hugging_face(data: Any, names: list[str]) -> Any:
    _hugging_face_names(data)
    return data.with_format(None).select_columns(names)


def _refuse(remedy: str) -> Peer:
    def refuse(source: object) -> None:
        raise TypeError(f"a {type(source).__name__} is not one table; {remedy}")

    return Peer(refuse)


def _polars_select(frame: Any, names: list[str]) -> Any:
    # By position, since Polars takes some names for patterns.
    nth, known = sys.modules["polars"].nth, frame.collect_schema().names()
    return frame.select(nth([known.index(name) for name in names]))


FRAME = Peer(pandas_frames.read_frame)
GPU_FRAME = Peer(cudf_inputs.read_frame, knows_policy=True)
_PEERS = {
    "cudf.DataFrame": GPU_FRAME,
    "cudf.Series": Peer(cudf_inputs.read_column, knows_policy=True),
    "cudf.Index": Peer(cudf_inputs.read_column, knows_policy=True),
    "pylibcudf.Column": Peer(cudf_inputs.read_bare_column, knows_policy=True),
    "pylibcudf.Table": Peer(cudf_inputs.read_bare_table, knows_policy=True),
    "pylibcudf.TableWithMetadata": Peer(cudf_inputs.read_bare_table, knows_policy=True),
    "pandas.DataFrame": FRAME,
    "pandas.Series": Peer(pandas_frames.read_column),
    "pandas.Index": Peer(pandas_frames.read_column),
    "pandas.ExtensionArray": Peer(pandas_frames.read_column),
    "polars.DataFrame": Peer(
        lambda frame: frame.__arrow_c_stream__(),
        names=lambda frame: frame.columns,
        select=lambda frame, names: frame[names],
    ),
    "polars.LazyFrame": Peer(
        lambda frame: frame.collect(),
        lambda frame: frame.collect_batches(),
        lambda frame: frame.collect_schema().names(),
        _polars_select,
    ),
    "pyarrow.Dataset": Peer(
        lambda data: data.scanner().to_reader(),
        names=lambda data: data.schema.names,
        select=lambda data, names: data.scanner(columns=names).to_reader(),
    ),
    "pyarrow.Scanner": Peer(lambda scanner: scanner.to_reader()),
    "pyarrow.Fragment": Peer(lambda fragment: fragment.scanner().to_reader()),
    "pyarrow.RecordBatchFileReader": Peer(lambda file: file.read_all()),
    "pyarrow.ParquetFile": _refuse("pass its read() or iter_batches()"),
    "pyarrow.ParquetDataset": _refuse("pass its read()"),
    "datasets.Dataset": Peer(
        lambda data: hugging_face(data)[:],
        lambda data: hugging_face(data).iter(_BATCH_ROWS) if len(data) else hugging_face(data)[:],
        _hugging_face_names,
        _select_hugging_face,
    ),
    "datasets.IterableDataset": Peer(lambda data: data.with_format("arrow").iter(_BATCH_ROWS)),
    "awkward.Array": Peer(
        lambda array: sys.modules["awkward"].to_arrow(array, extensionarray=False)
    ),
    "datasets.Table": Peer(lambda table: table.table),
    "datasets.Column": Peer(_hugging_face_column),
    "datasets.DatasetDict": _refuse('choose a split, such as data["train"]'),
    "datasets.IterableDatasetDict": _refuse('choose a split, such as data["train"]'),
}
MAPPING = Peer(dict, names=list, select=lambda table, names: {name: table[name] for name in names})
_ARRAY = Peer(lambda array: array)
_RECORDS = _ARRAY._replace(
    names=lambda array: array.dtype.names, select=lambda array, names: array[names]
)


@functools.lru_cache(maxsize=256)
def _peer_of(kind: type) -> Peer | None:
    for name in names_above_export(kind):
        if name == "numpy.ndarray":
            return _ARRAY
        if name in _PEERS:
            return _PEERS[name]
    return MAPPING if issubclass(kind, Mapping) and not offers_arrow(kind) else None


def find(source: Any) -> Peer | None:
    kind: type = type(source)
    peer = _peer_of(kind)
    if peer is not _ARRAY:
        return peer
    if source.dtype.names is not None:
        return _RECORDS
    return _ARRAY if numpy_arrays.becomes_arrow(source) else None


def offers_arrow(item: object) -> bool:
    return (
        hasattr(item, "__arrow_c_array__")
        or hasattr(item, "__arrow_c_stream__")
        or hasattr(item, "__arrow_c_device_array__")
        or hasattr(item, "__arrow_c_device_stream__")
    )


def _offers_tensor(item: Any) -> bool:
    if hasattr(item, "__dlpack__") or hasattr(item, "__cuda_array_interface__"):
        return True
    try:
        memoryview(item).release()
    except TypeError:
        return False
    return True


def is_table(item: object) -> bool:
    """Whether `from_arrow` takes it as one piece of data."""
    return find(item) is not None or offers_arrow(item)


def may_be_batches(item: object) -> bool:
    if isinstance(item, str | os.PathLike):
        raise TypeError(
            f"{item!r} is not data; open a file with its library, such as pyarrow.dataset"
        )
    return isinstance(item, Iterable) and not is_table(item) and not _offers_tensor(item)


def _read_batch(item: Any) -> Column:
    # pandas stores an unnamed index for some frames and not for others.
    if find(item) in (FRAME, GPU_FRAME) and item.index.names == [None]:
        item = item.reset_index(drop=True)
    batch = _native.from_arrow(item) if is_table(item) else None
    if batch is None or batch.format != "+s":
        raise TypeError(
            f"expected record batches or tables, but an item is a {type(item).__name__}; pass "
            "a list of values to pyarrow.array or numpy.array first, chunks to from_chunks, and "
            "columns in a mapping"
        )
    return batch


def export_batches(batches: Iterable[object]) -> object:
    """A stream capsule. The first batch is read now, for its type."""
    iterator = iter(batches)
    for item in iterator:
        first = _read_batch(item)
        break
    else:
        raise ValueError(
            "there is no batch, and so no type; pass a table or a reader, which has a schema"
        )
    reader = _native.Reader(first)
    reader.read(True, None, None, None)
    # It has no chunk, and so keeps no memory alive.
    empty = reader.read(True, None, None, None)

    def convert(item: object) -> Column:
        batch = _read_batch(item)
        try:
            return _native.compose((empty, batch), None, None, None)
        except ValueError:
            raise ValueError(
                f"a batch is {batch.type} on {batch.device}, and the first was {empty.type} on "
                f"{empty.device}; give them one schema and one device"
            ) from None

    return _native.export_iterator(first, iterator, convert)
