"""Inputs that broke other libraries, and the traps of real peers."""

import ctypes
import datetime

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from samples import ArrowArray, rows, run_python, struct_in, versioned


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_negative_strides_are_copied_for_pytorch_and_shared_on_demand(torch):
    array = np.arange(12.0).reshape(3, 4)[:, ::-1]
    column = colxchg.from_dlpack(array)
    assert torch.from_dlpack(column)[0].tolist() == [3, 2, 1, 0]
    assert np.from_dlpack(column, copy=False).ctypes.data == array.ctypes.data


@pytest.mark.parametrize(("ndim", "expected"), [(1, [2, 3, 4, 5]), (0, 2)])
def test_a_byte_offset_survives_an_export_to_pytorch(torch, ndim, expected):
    tensor = versioned(np.arange(64, dtype=np.int32))
    tensor.byte_offset, tensor.shape[0], tensor.ndim = 8, 4, ndim
    assert torch.from_dlpack(colxchg.from_dlpack(tensor.capsule)).tolist() == expected


def test_null_strides_are_row_major():
    tensor = versioned(np.arange(4).reshape(2, 2).T)
    tensor.strides = None
    assert list(colxchg.from_dlpack(tensor.capsule)) == [[0, 1], [2, 3]]


def test_strides_of_unit_and_empty_axes_do_not_force_a_copy():
    image = np.zeros((768, 768), np.uint8)
    odd = np.lib.stride_tricks.as_strided(image, (1, 1, 768, 768), (1, 1, 768, 1))
    shared = colxchg.from_arrow(colxchg.from_dlpack(odd), copy=False)
    assert np.from_dlpack(shared, copy=False).ctypes.data == image.ctypes.data
    empty = np.lib.stride_tricks.as_strided(image, (0, 0, 0), (7, -3, 5))
    assert len(colxchg.from_arrow(colxchg.from_dlpack(empty), copy=False)) == 0


def test_a_write_reaches_a_writable_source_and_read_only_is_kept():
    array = np.zeros(3)
    np.from_dlpack(colxchg.from_dlpack(array))[1] = 5
    assert array.tolist() == [0, 5, 0]
    array.flags.writeable = False
    assert not np.from_dlpack(colxchg.from_dlpack(array)).flags.writeable


@pytest.mark.parametrize("source", ["bytearray(8)", "numpy.zeros(8)"])
def test_the_last_reference_may_go_without_the_gil_or_after_the_interpreter(source):
    code = f"""
        import ctypes, sys, numpy, colxchg
        libc, api = ctypes.CDLL(None), ctypes.pythonapi
        api.PyCapsule_GetPointer.restype = ctypes.c_void_p
        USED = b"used_dltensor_versioned"

        def take(source):
            capsule = ctypes.py_object(colxchg.from_dlpack(source).__dlpack__(max_version=(1, 0)))
            tensor = api.PyCapsule_GetPointer(capsule, USED[5:])
            api.PyCapsule_SetName(capsule, USED)
            return ctypes.c_void_p.from_address(tensor + 16), ctypes.c_void_p(tensor)

        source, thread = {source}, ctypes.c_ulong()
        before = sys.getrefcount(source)
        libc.pthread_create(ctypes.byref(thread), None, *take(source))
        libc.pthread_join(thread, None)
        print(sys.getrefcount(source) - before)
        getattr(libc, "__cxa_atexit")(*take(source), None)
    """
    assert run_python(code) == "0"


def test_a_capsule_is_read_by_its_name_and_not_by_what_was_asked():
    class Eager:
        def __dlpack__(self):
            return np.arange(3).__dlpack__(max_version=(1, 0))

    class Old:
        def __dlpack__(self, **keywords):
            return np.arange(3).__dlpack__()

    eager, old = colxchg.from_dlpack(Eager()), colxchg.from_dlpack(Old())
    assert list(eager) == list(old) == [0, 1, 2]
    assert (eager.read_only, old.read_only) == (False, True)


def test_polars_null_column_is_exported_with_no_buffer():
    polars = pytest.importorskip("polars")
    column = colxchg.from_arrow(polars.DataFrame({"a": [None]}))["a"]
    array = struct_in(column.__arrow_c_array__()[1], "arrow_array", ArrowArray)
    assert (array.length, array.null_count, array.n_buffers) == (1, 1, 0)


def test_field_metadata_and_dictionary_order_survive():
    na = pytest.importorskip("nanoarrow")
    key = na.Schema(na.string(), name="key", nullable=False, metadata={"k": "1"})
    value = na.Schema(na.int8(), name="value", metadata={"v": "2"})
    entries = na.c_schema(na.struct([key, value], nullable=False))
    schema = na.c_schema(na.map_(key, value)).modify(children=[entries])
    fields = na.c_schema(colxchg.from_arrow(na.c_array([], schema))).child(0).children
    assert [dict(field.metadata.items()) for field in fields] == [{b"k": b"1"}, {b"v": b"2"}]
    ordered = pa.array(["b", "a"], pa.dictionary(pa.int8(), pa.string(), ordered=True))
    assert pa.array(colxchg.from_arrow(ordered)).type.ordered


def test_a_released_stream_is_marked_and_not_released_again():
    array = np.arange(3)
    capsule = colxchg.from_dlpack(array).__arrow_c_stream__()
    stream = struct_in(capsule, "arrow_array_stream", type("S", (ctypes.c_void_p * 5,), {}))
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(stream[3])(ctypes.addressof(stream))
    assert stream[3] is None
    with pytest.raises(ValueError, match="released"):
        colxchg.from_arrow(capsule)


def test_strided_and_broadcast_tensors_go_to_arrow():
    assert rows(colxchg.from_dlpack(np.arange(10)[::2])) == [0, 2, 4, 6, 8]
    assert rows(colxchg.from_dlpack(np.broadcast_to(1, 10))) == [1] * 10


def test_a_permuted_fixed_shape_tensor_has_the_specification_s_strides():
    storage = pa.FixedSizeListArray.from_arrays(np.arange(48), 24)
    kind = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=[2, 0, 1])
    tensor = colxchg.from_arrow(pa.ExtensionArray.from_storage(kind, storage)).to_tensor()
    assert (tensor.shape, tensor.strides) == ((2, 4, 2, 3), (24, 1, 12, 4))
    assert list(tensor) == np.arange(48).reshape(2, 2, 3, 4).transpose(0, 3, 1, 2).tolist()


def test_pytorch_s_lazy_flags_are_applied_or_refused(torch):
    conjugate = torch.tensor([1 + 2j, 3 - 4j]).conj()
    assert list(colxchg.from_dlpack(conjugate)) == [1 - 2j, 3 + 4j]
    assert list(colxchg.from_dlpack(conjugate.imag)) == [-2, 4]
    with pytest.raises(BufferError, match="resolve_neg"):
        colxchg.from_dlpack(conjugate.imag, copy=False)
    with pytest.raises(BufferError, match="resolve_conj"):
        colxchg.copy(conjugate, np.zeros(2, np.complex64))


def test_tracked_and_sparse_tensors_are_refused(torch):
    with pytest.raises(BufferError, match="detach"):
        colxchg.from_dlpack(torch.ones(2, requires_grad=True))
    with pytest.raises(BufferError, match="strided"):
        colxchg.from_dlpack(torch.eye(2).to_sparse())


def test_differing_dictionaries_are_merged():
    chunks = [pa.array(words).dictionary_encode() for words in (["a", None, "b"], ["b", "a"])]
    joined = colxchg.from_arrow(pa.chunked_array(chunks)).combine_chunks()
    codes = list(joined.codes())
    assert list(joined) == ["a", None, "b", "b", "a"]
    assert codes[1] is None and codes[0] == codes[4] != codes[2] == codes[3]


def test_a_legacy_capsule_copies_read_only_memory_unless_told_to_share():
    array = pa.array([1, 2, 3])
    column, address = colxchg.from_arrow(array), array.buffers()[1].address
    assert colxchg.from_dlpack(column.__dlpack__()).address != address
    shared = column.with_options(share_read_only=True)
    assert colxchg.from_dlpack(shared.__dlpack__()).address == address
    jax = pytest.importorskip("jax")
    assert jax.numpy.from_dlpack(column).tolist() == [1, 2, 3]


def test_chunks_stay_as_they_are_and_hide_the_array_methods():
    chunked = pa.chunked_array([[1, 2], [3]])
    column = colxchg.from_arrow(chunked)
    assert not hasattr(column, "__arrow_c_array__")
    assert not hasattr(column, "__arrow_c_device_array__")
    assert hasattr(column.combine_chunks(), "__arrow_c_array__")
    assert [c.buffers()[1].address for c in pa.array(column).chunks] == [
        c.buffers()[1].address for c in chunked.chunks
    ]
    assert np.from_dlpack(column).tolist() == [1, 2, 3]
    with pytest.raises(BufferError, match="2 chunks"):
        np.from_dlpack(column, copy=False)
    assert pytest.importorskip("polars").Series(column).to_list() == [1, 2, 3]


def test_nanoarrow_s_chunks_come_by_its_stream():
    nanoarrow = pytest.importorskip("nanoarrow")
    assert colxchg.from_arrow(nanoarrow.Array(pa.chunked_array([[1], [2]]))).chunk_count == 2


def test_pyarrow_may_ask_for_a_type():
    column = colxchg.from_dlpack(np.array([1, 300]))
    assert pa.array(column, type=pa.float32()).equals(pa.array([1, 300], pa.float32()))
    with pytest.raises(pa.ArrowInvalid, match="300"):
        pa.array(column, type=pa.int8())


def test_a_sliced_table_is_a_record_batch():
    batch = pa.record_batch({"a": [1, 2, 3], "b": ["x", None, "z"]})
    assert pa.record_batch(colxchg.from_arrow(batch)[1:]).equals(batch[1:])


@pytest.mark.parametrize(
    "kind", [pa.timestamp("ms"), pa.timestamp("us", "UTC"), pa.duration("s"), pa.date32()], ids=str
)
def test_pandas_gets_times_and_not_their_storage(kind):
    pandas = pytest.importorskip("pandas")
    array = pa.array([1, 2], kind)
    frame = pandas.DataFrame({"n": [0, 1]})
    frame["x"] = colxchg.from_arrow(array)
    seen = [x.date() if kind == pa.date32() else x for x in frame["x"]]
    assert seen == array.to_pylist() and isinstance(seen[0], datetime.date | datetime.timedelta)


def test_pandas_frames_come_in_and_take_embeddings_as_rows():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"n": [1.5, 2.5]})
    assert np.shares_memory(np.from_dlpack(colxchg.from_arrow(frame)["n"]), frame["n"].to_numpy())
    column = colxchg.from_dlpack(np.array([[1, 2], [3, 4]]))
    frame["x"] = column
    assert [row.tolist() for row in frame["x"]] == [[1, 2], [3, 4]]
    assert [row.tolist() for row in pandas.Series(column)] == [[1, 2], [3, 4]]
    assert pandas.DataFrame(column).shape == np.asarray(column).shape == (2, 2)


def test_a_masked_array_is_refused():
    with pytest.raises(BufferError, match="mask"):
        colxchg.from_dlpack(np.ma.array([1, 2, 3], mask=[0, 1, 0]))


def test_rows_keep_their_values_beside_nulls_and_inside_tables(torch):
    tensors = pa.array(colxchg.from_dlpack(torch.arange(6).view(1, 2, 3).transpose(1, 2)))
    numbers = pa.array(colxchg.from_dlpack(torch.tensor([1.5], dtype=torch.bfloat16)))
    for array, row in (tensors, [[0, 3], [1, 4], [2, 5]]), (numbers, 1.5):
        assert list(colxchg.from_arrow(array.take([0, None]))) == [row, None]
        assert list(colxchg.from_children({"x": array})) == [{"x": row}]


def test_a_columns_own_copy_policy_is_kept():
    nullable = colxchg.from_arrow(pa.array([1.0, None]))
    assert list(nullable.to_tensor(fill=np.array(1.5))) == [1.0, 1.5]
    with pytest.raises(BufferError, match="never"):
        nullable.with_options(copy=False).to_tensor(fill=0)
    with pytest.raises(BufferError, match="never"):
        colxchg.from_children(
            {"a": colxchg.from_dlpack(np.arange(4)[::2]).with_options(copy=False)}
        )
