"""Sources of numbered rows for Batches, and what their batches hold."""

import itertools

import numpy as np
import pyarrow as pa
from colxchg import Encoder, Jagged, Matrix, Padded, Tensor
from pyarrow import parquet

WORDS = ["ant", "bee", "cat", "more than twelve bytes"]


def numbered(count):
    """Every column follows from the row's number."""
    ids = range(count)
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "half": pa.array([None if n % 7 == 3 else n / 2 for n in ids], pa.float64()),
            "word": pa.array([WORDS[n % 4] for n in ids], pa.string()),
            "tokens": pa.array([list(range(n, n + n % 5)) for n in ids], pa.list_(pa.int32())),
        }
    )


IDS = Encoder({"id": Tensor("id")}, numbered(4))
_DENSE = {"id": Tensor("id"), "dense": Matrix(["half", "word"], fill=-1)}
DENSE = Encoder(_DENSE, numbered(4))
RAGGED = Encoder({"padded": Padded("tokens"), **_DENSE, "jagged": Jagged(["tokens"])}, numbered(4))


def on_host(column):
    return np.asarray(column.to("cpu")).tolist()


def checked_ids(batch):
    """The numbers of a batch's rows, once all else is seen to belong to them."""
    if not isinstance(batch, dict):
        table = pa.table(batch.to("cpu"))
        table.validate(full=True)
        ids = table["id"].to_pylist()
        assert table["word"].to_pylist() == [WORDS[n % 4] for n in ids]
        assert table["tokens"].to_pylist() == [list(range(n, n + n % 5)) for n in ids]
        return ids
    ids = on_host(batch["id"])
    if "dense" in batch:
        assert on_host(batch["dense"]) == [[-1 if n % 7 == 3 else n / 2, n % 4] for n in ids]
    if "padded" in batch:
        lists = [list(range(n, n + n % 5)) for n in ids]
        width = max(map(len, lists))
        values, mask = map(on_host, batch["padded"])
        assert values == [row + [0] * (width - len(row)) for row in lists]
        assert mask == [[at < len(row) for at in range(width)] for row in lists]
        items, offsets = map(on_host, batch["jagged"])
        assert [items[start:end] for start, end in itertools.pairwise(offsets)] == lists
    return ids


def epoch(batches, count=None):
    return [checked_ids(batch) for batch in itertools.islice(batches, count)]


def flat(lists):
    return [item for each in lists for item in each]


def write_files(folder, table, sizes, suffix=".parquet"):
    """`sizes` has the rows of each row group of each file."""
    writer = parquet.ParquetWriter if suffix == ".parquet" else pa.ipc.new_file
    folder.mkdir(exist_ok=True)
    start = 0
    for number, groups in enumerate(sizes):
        with writer(folder / f"{number:03}{suffix}", table.schema) as file:
            for size in groups:
                rows = table[start : start + size].combine_chunks()
                empty = pa.RecordBatch.from_pylist([], table.schema)
                file.write_batch(rows.to_batches()[0] if size else empty)
                start += size
    assert start == len(table)
    return folder
