"""Pickles, and columns that travel between processes."""

import copy
import pickle

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from samples import ARRAYS, every_layout, rows


@every_layout
@pytest.mark.parametrize("protocol", [2, 5])
def test_chunks_and_slices_of_every_layout_survive(array, protocol):
    for chunks in ([], [array[:0]], [array[3:], array[:0], array[1:4]]):
        chunked = pa.chunked_array(chunks, array.type)
        loaded = pickle.loads(pickle.dumps(colxchg.from_arrow(chunked), protocol))
        assert rows(loaded) == chunked.to_pylist()
        assert (pa.chunked_array(loaded).type, loaded.chunk_count) == (array.type, len(chunks))


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("writable", [False, True])
@pytest.mark.parametrize("key", [np.s_[:], np.s_[::-1, 1:], np.s_[:0], np.s_[1, 1, ...]], ids=str)
def test_tensors_keep_their_shape_and_flag(key, writable, protocol):
    array = np.arange(12, dtype=np.complex64).reshape(3, 4)[key]
    array.flags.writeable = writable
    loaded = pickle.loads(pickle.dumps(colxchg.from_dlpack(array), protocol))
    assert (loaded.type, loaded.shape, loaded.read_only) == ("complex64", array.shape, not writable)
    assert np.array_equal(np.from_dlpack(loaded), array)


def test_buffers_go_out_of_band_and_hold_only_the_visible_slice():
    column = colxchg.from_arrow(pa.array([[str(n)] for n in range(100_000)]))[500:510]
    buffers = []
    stream = pickle.dumps(column, 5, buffer_callback=buffers.append)
    assert len(stream) < 600 and [len(buffer.raw()) <= 256 for buffer in buffers] == [True]
    assert rows(pickle.loads(stream, buffers=buffers)) == rows(column)
    misaligned = memoryview(b"." + buffers[0].raw())[1:]
    assert rows(pickle.loads(stream, buffers=[misaligned])) == rows(column)


def test_a_dense_tensor_is_not_copied_out_of_band():
    array, buffers = np.arange(1000.0), []
    stream = pickle.dumps(colxchg.from_dlpack(array), 5, buffer_callback=buffers.append)
    assert pickle.loads(stream, buffers=buffers).address == array.ctypes.data


def test_metadata_and_export_options_survive():
    table = pa.table({"x": [1, None]}, metadata={"origin": "test"})
    loaded = pickle.loads(pickle.dumps(colxchg.from_arrow(table)))
    assert pa.table(loaded).equals(table, check_metadata=True)
    filled = pickle.loads(pickle.dumps(loaded["x"].with_options(fill=7)))
    assert np.from_dlpack(filled).tolist() == [1, 7]


def test_only_a_deep_copy_copies():
    column = colxchg.from_dlpack(np.arange(3))
    assert copy.copy(column).address == column.address != copy.deepcopy(column).address


def test_damage_and_newer_versions_are_errors():
    load, (header, data, *rest) = colxchg.from_arrow(ARRAYS["string"]).__reduce_ex__(4)
    for cut in range(len(header)):
        with pytest.raises(ValueError, match="damaged"):
            load(header[:cut], data, *rest)
    with pytest.raises(ValueError, match="damaged at its buffer"):
        load(header, data[:100], *rest)
    with pytest.raises(ValueError, match="UTF-8"):
        load(header, data.replace(b"more", b"\xff" * 4), *rest)
    with pytest.raises(ValueError, match="format version 2.*upgrade"):
        load(header[:8] + b"\2" + header[9:], data, *rest)


def test_a_column_from_an_absent_gpu_loads_on_the_cpu():
    load, (header, data, _, options) = colxchg.from_dlpack(b"ab").__reduce_ex__(5)
    loaded = load(header, data, (2, 99), options)
    assert (loaded.device, list(loaded)) == ("cpu", [97, 98])


def test_dask_workers_exchange_nested_columns():
    distributed = pytest.importorskip("distributed")
    table = pa.table(ARRAYS)

    def cut(column):
        import os

        return os.getpid(), column[2:9]

    def double(sent):
        import os

        return sent[0] != os.getpid(), colxchg.from_chunks([sent[1], sent[1][1:]])

    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):  # fmt: skip
        first, second = client.nthreads()
        sent = client.submit(cut, colxchg.from_arrow(table), workers=[first])
        crossed, column = client.submit(double, sent, workers=[second]).result(timeout=120)
    assert crossed and column.chunk_count == 2
    assert pa.table(column).to_pylist() == table[2:9].to_pylist() + table[3:9].to_pylist()
