"""How the cost of each operation grows with the number of columns and of chunks.

Ten times as many should cost about ten times as much. A quadratic step would show as 100. Every run
starts with cold caches and a heap that is already mapped, which would otherwise favour small sizes.
"""

from __future__ import annotations

import argparse
import ctypes
import gc
import pickle
import time
from collections.abc import Callable
from itertools import pairwise

import colxchg
import numpy as np
import pyarrow as pa
from colxchg import Column, _native

COUNTS, ROWS, REPEATS = (1_000, 10_000, 100_000), 4, 3

# Larger than a last-level cache.
EVICTOR = np.ones(128 << 20, np.uint8)
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4

Operations = dict[str, Callable[[], object]]


def numbers(count: int, device: str) -> list[Column]:
    """Columns with a null, each of which has an owner of its own."""
    array = pa.array([*range(ROWS - 1), None], pa.int32())
    return [colxchg.from_arrow(array, device=device) for _ in range(count)]


def words(count: int, device: str) -> list[Column]:
    """Columns whose dictionaries all differ, and have one value in common."""
    values = pa.array([text for number in range(count) for text in ("common", str(number))])
    codes = pa.array([row % 2 for row in range(ROWS)], pa.int32())
    return [
        colxchg.from_arrow(
            pa.DictionaryArray.from_arrays(codes, values[2 * number : 2 * number + 2]),
            device=device,
        )
        for number in range(count)
    ]


def for_any_shape(table: Column, dictionaries: Column) -> Operations:
    pickled = pickle.dumps(table, protocol=5)
    stream = [] if table.device == "cpu" else [None]
    return {
        "slice": lambda: table[1:-1],
        "copy": lambda: table.to(None, copy=True),
        "validate": table.validate,
        "pickle": lambda: pickle.dumps(table, protocol=5),
        "unpickle": lambda: pickle.loads(pickled),
        "stream out and in": lambda: colxchg.Stream(colxchg.Stream(table)).collect(),
        "prefetch": lambda: list(colxchg.Stream(table, prefetch=4)),
        "to_matrix": lambda: colxchg.to_matrix(table, fill=0),
        "to_matrix of dictionaries": lambda: colxchg.to_matrix(dictionaries),
        # A lookup is cached on its Column, so each run takes a new one.
        "lookup": lambda: _native.lookup_table(table.combine_chunks()[1:], *stream),
    }


def for_columns(count: int, device: str) -> Operations:
    names = [f"column {number}" for number in range(count)]
    children = numbers(count, device)
    table = colxchg.from_children(children, names)
    dictionaries = colxchg.from_children(words(count, device), names)
    shifted = colxchg.from_children([dictionaries.child(n - 1) for n in range(count)], names)
    tables, mixed = colxchg.from_chunks([table] * 2), colxchg.from_chunks([dictionaries, shifted])
    matrix = colxchg.from_dlpack(np.zeros((ROWS, count), np.float32), device=device)
    exports = [table.__arrow_c_device_array__() for _ in range(REPEATS)]

    class Exported:
        def __arrow_c_device_array__(self, requested_schema: object = None) -> object:
            return exports.pop()

    return {
        "import": lambda: colxchg.from_arrow(Exported()),
        "export": table.__arrow_c_device_array__,
        "from_children": lambda: colxchg.from_children(children, names),
        "from_children, then a child by name": lambda: colxchg.from_children(children, names)[
            names[-1]
        ],
        "each child by name": lambda: [table[name] for name in names if name in table],
        "from_chunks": lambda: colxchg.from_chunks([table, colxchg.from_children(children, names)]),
        "combine_chunks": tables.combine_chunks,
        "combine_chunks of dictionaries": mixed.combine_chunks,
        "to_matrix by names": lambda: colxchg.to_matrix(
            table, columns=names, fill=dict.fromkeys(names, 0)
        ),
        "from_matrix": lambda: colxchg.from_matrix(matrix, names, nan_is_null=True),
        **for_any_shape(table, dictionaries),
    }


def for_chunks(count: int, device: str) -> Operations:
    chunks = numbers(count, device)
    column = colxchg.from_chunks(chunks)
    shifted = colxchg.from_chunks([column[1:], column[:1]])
    table = colxchg.from_children({"a": column, "b": column})
    dictionaries = colxchg.from_chunks(words(count, device))
    source = pa.chunked_array([pa.array(range(ROWS))] * count)
    return {
        "import": lambda: colxchg.from_arrow(source, device=device),
        "export": lambda: pa.chunked_array(column),
        "from_chunks": lambda: colxchg.from_chunks(chunks),
        "from_children": lambda: colxchg.from_children([column, shifted]),
        "a child by name": lambda: table["b"],
        "each chunk": lambda: table.chunks,
        "a slice of each chunk": lambda: [
            table[row : row + 1] for row in range(0, len(table), ROWS)
        ],
        "combine_chunks": table.combine_chunks,
        "combine_chunks of dictionaries": dictionaries.combine_chunks,
        "to_tensor": lambda: column.to_tensor(fill=0),
        **for_any_shape(table, dictionaries),
    }


def seconds(operation: Callable[[], object]) -> float:
    """The least CPU time, so that other processes do not count. Releasing the result does."""
    times = []
    for _ in range(REPEATS):
        EVICTOR[::64] += 1
        start = time.process_time()
        operation()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--counts", type=int, nargs="+", default=COUNTS)
    arguments = parser.parse_args()
    gc.disable()
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)
    ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
    colxchg.set_thread_count(1)
    for title, prepare in ("Columns", for_columns), ("Chunks", for_chunks):
        times: dict[str, list[float]] = {}
        for count in arguments.counts:
            for name, operation in prepare(count, arguments.device).items():
                times.setdefault(name, []).append(seconds(operation))
        print(f"\n| {title} | " + " | ".join(f"{n:,}" for n in arguments.counts) + " | Growth |")
        print("|---" * (len(arguments.counts) + 2) + "|")
        for name, row in times.items():
            growth = ", ".join(f"{larger / smaller:.1f}" for smaller, larger in pairwise(row))
            print(f"| {name} | " + " | ".join(f"{1e3 * t:.2f} ms" for t in row) + f" | {growth} |")


if __name__ == "__main__":
    main()
