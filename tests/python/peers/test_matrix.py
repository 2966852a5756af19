"""Each producer on the host to each consumer that can hold its data, as in docs/libraries.md."""

import itertools

import colxchg
import numpy as np
import pyarrow as pa
import pytest

TENSORS = ("numpy", "torch", "jax")
TABLES = ("pyarrow", "polars", "duckdb", "nanoarrow", "pandas")
ALL = TENSORS + TABLES

# For each kind of data: its values, who can produce it, and who can hold it.
KINDS = {
    "vector": (np.arange(8, dtype=np.int32), ALL, ALL),
    "slice": (np.arange(8, dtype=np.float32), ALL, ALL),
    "strided": (np.arange(8, dtype=np.int32), TENSORS[:2], TENSORS[:2] + TABLES),
    "embeddings": (np.arange(24, dtype=np.float32).reshape(8, 3), ALL, ALL),
    "bool": (np.arange(8) % 3 == 0, ALL, ALL),
    "bfloat16": (np.arange(8, dtype=np.float32), TENSORS[1:], (*TENSORS[1:], "pyarrow", "pandas")),
    "nulls": (pa.array([2**62 + 1, None, 3]), TABLES, TABLES),
    "strings": (pa.array(["a", None, "more than twelve bytes"]), TABLES, TABLES),
    "nested": (pa.array([[{"a": 1}], None, [{"a": None}, {"a": 2}]]), TABLES, TABLES),
}
CUTS = {"slice": slice(3, 7), "strided": slice(None, None, 2)}


def first_value(source):
    """The address of the first value of Arrow data."""
    array = pa.chunked_array(source).chunk(0)
    while pa.types.is_nested(array.type):
        array = array.field(0) if pa.types.is_struct(array.type) else array.flatten()
    is_text = "string" in str(array.type)
    width = 0 if is_text else array.type.bit_width // 8
    return array.buffers()[-1].address + array.offset * width


def produce_tensor(name, module, values, kind):
    cut = CUTS.get(kind, slice(None))
    if name == "numpy":
        return values[cut], values[cut].ctypes.data
    if name == "torch":
        tensor = module.tensor(values, dtype=module.bfloat16 if kind == "bfloat16" else None)[cut]
        return tensor, tensor.data_ptr()
    with module.default_device(module.devices("cpu")[0]):
        array = module.numpy.array(values[cut], "bfloat16" if kind == "bfloat16" else None)
    return array, array.unsafe_buffer_pointer()


def produce_table(name, module, values, kind):
    array = values if isinstance(values, pa.Array) else pa.array(values.ravel())
    if kind == "embeddings":
        array = pa.FixedSizeListArray.from_arrays(array, 3)
    array = array[CUTS.get(kind, slice(None))]
    if name == "duckdb":
        # Each export of a result is a new one, so only the column knows its address.
        column = colxchg.from_arrow(module.from_arrow(pa.table({"x": array})))["x"]
        return column, first_value(column)
    source = {
        "pyarrow": lambda: array,
        "polars": lambda: module.Series(array),
        "nanoarrow": lambda: module.Array(array),
        "pandas": lambda: module.Series(module.arrays.ArrowExtensionArray(array)),
    }[name]()
    column = colxchg.from_arrow(source)
    return column, first_value(column if kind == "strings" else source)


def consume(name, module, column):
    """The values that the consumer sees, and the address of the first."""
    if name == "numpy":
        array = module.from_dlpack(column)
        return array.tolist(), array.ctypes.data
    if name == "torch":
        tensor = module.from_dlpack(column)
        return tensor.tolist(), tensor.data_ptr()
    if name == "jax":
        array = module.numpy.from_dlpack(column.with_options(share_read_only=True))
        return array.tolist(), array.unsafe_buffer_pointer()
    if name == "pandas":
        frame = module.DataFrame(index=range(len(column)))
        frame["x"] = column
        values = [None if module.isna(x) is True else x for x in frame["x"].tolist()]
        values = [x.tolist() if isinstance(x, np.ndarray) else x for x in values]
        return values, frame["x"].to_numpy().ctypes.data
    if name == "duckdb":
        result = pa.table(module.from_arrow(colxchg.from_children({"x": column})))["x"]
        return result.to_pylist(), first_value(result)
    if name == "nanoarrow" and column.type == "string_view":
        pytest.skip("nanoarrow 0.9 crashes on string views, even straight from PyArrow")
    result = {"pyarrow": "array", "polars": "Series", "nanoarrow": "Array"}[name]
    result = getattr(module, result)(column)
    address = first_value([result] if name == "pyarrow" else result)
    if column.type == "bfloat16":
        return list(colxchg.from_arrow(result)), address
    return (result.to_list() if name == "polars" else result.to_pylist()), address


def is_shared(kind, producer, consumer, address):
    """None where the consumer's own rules decide."""
    if consumer in ("duckdb", "pandas"):
        return False
    if consumer == "jax" and address % 64 or consumer == "polars" and kind == "strings":
        return None
    if kind == "bool":
        return (producer in TENSORS) == (consumer in TENSORS)
    return kind != "strided" or consumer in TENSORS


@pytest.mark.parametrize(
    ("kind", "producer", "consumer"),
    [(kind, *pair) for kind, (_, *peers) in KINDS.items() for pair in itertools.product(*peers)],
)
def test_each_producer_reaches_each_consumer(kind, producer, consumer):
    source, target = pytest.importorskip(producer), pytest.importorskip(consumer)
    values = KINDS[kind][0]
    if producer in TENSORS:
        tensor, address = produce_tensor(producer, source, values, kind)
        column = colxchg.from_dlpack(tensor)
    else:
        column, address = produce_table(producer, source, values, kind)
    seen, seen_at = consume(consumer, target, column)
    assert seen == values[CUTS.get(kind, slice(None))].tolist()
    assert is_shared(kind, producer, consumer, address) in (None, seen_at == address)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("order", list(itertools.permutations(range(4))), ids=str)
def test_every_permutation_of_a_slice_goes_to_pandas_and_to_pyarrow_and_back(order, dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.arange(120).to(getattr(torch, dtype)).reshape(2, 3, 4, 5).permute(order)[1:]
    back = torch.from_dlpack(colxchg.from_arrow(pa.array(colxchg.from_dlpack(tensor))))
    assert back.dtype == tensor.dtype and torch.equal(back, tensor)
    assert (back.data_ptr() == tensor.data_ptr()) == (order[0] == 0)
    assert list(colxchg.from_dlpack(tensor)) == tensor.tolist()
    frame = pytest.importorskip("pandas").DataFrame(index=range(len(tensor)))
    frame["x"] = colxchg.from_dlpack(tensor)
    assert [row.tolist() for row in frame["x"]] == tensor.tolist()
