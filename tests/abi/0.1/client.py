"""A program written for release 0.1, and the pickles that it stored. Never change it."""

import pickle
from pathlib import Path

import colxchg
import numpy as np
import pyarrow as pa

HERE = Path(__file__).parent

matrix = np.arange(6, dtype=np.int32).reshape(2, 3).T
column = colxchg.from_dlpack(matrix, device="cpu", copy=False)
assert (column.type, column.shape, column.strides) == ("int32", (3, 2), (1, 3))
assert np.shares_memory(np.from_dlpack(column), matrix)
assert column.explain("arrow").reason == "layout"
assert pa.array(column[1:]).to_pylist() == [[1, 4], [2, 5]]
out = np.zeros((3, 2), np.int32)
colxchg.copy(out, column)
assert (out == matrix).all()

table = colxchg.from_children(
    {"n": pa.array([1, None]), "k": pa.array(["x", "y"]).dictionary_encode()}
)
assert table.child_names == ["n", "k"] and table.child("n").null_count == 1
assert list(table["n"].with_options(fill=7).to_tensor()) == [1, 7]
assert list(colxchg.to_matrix(table, "float64", fill={"n": -1})) == [[1, 0], [-1, 1]]
assert list(colxchg.to_matrix_mask(table)) == [[True, True], [False, True]]
assert list(colxchg.categories(table)["k"]) == ["x", "y"]
assert pa.table(colxchg.from_matrix(matrix, ["a", "b"]))["b"].to_pylist() == [3, 4, 5]
try:
    np.from_dlpack(table["n"])
except BufferError:
    pass
else:
    raise AssertionError("a null went into a tensor")

lists = colxchg.from_chunks([pa.array([[1, 2]]), pa.array([[3]])])
values, mask = colxchg.to_padded(lists, width=3, fill=9)
assert list(values) == [[1, 2, 9], [3, 9, 9]]
assert list(colxchg.from_padded(values, mask)) == [[1, 2], [3]]
assert [list(part) for part in colxchg.to_jagged(lists)] == [[1, 2, 3], [0, 2, 3]]
assert [len(batch) for batch in colxchg.Stream(lists, prefetch=1)] == [1, 1]
assert lists.combine_chunks().chunk_count == 1

# The first holds a column of each Arrow layout, and PyArrow wrote the same table to the second.
stored = pickle.loads((HERE / "table.pickle").read_bytes())
assert pa.table(stored).equals(pa.ipc.open_file(HERE / "table.arrow").read_all())
tensor, filled, chunked, from_gpu = pickle.loads((HERE / "others.pickle").read_bytes())
assert (tensor.type, list(tensor)) == ("float32", [[0, 3], [1, 4], [2, 5]])
assert np.from_dlpack(filled).tolist() == [1, 7]
assert [list(chunk) for chunk in chunked.chunks] == [[[1, 2]], [[3]]]
assert list(from_gpu) == [0, 1, 2]
