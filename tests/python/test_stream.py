"""Lazy streams, and the GIL around them."""

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from samples import reader, rows, run_python

either_way = pytest.mark.parametrize("prefetch", [0, 2])


def test_batches_are_read_only_when_asked_for():
    source = reader(4)
    stream = colxchg.Stream(source)
    assert rows(next(stream)["n"]) == [0, 0]
    assert pa.schema(stream) == pa.schema({"n": pa.int64()})
    assert source.read_next_batch()["n"].to_pylist() == [1, 1]
    assert rows(stream.collect()["n"]) == [2, 2, 3, 3]
    assert list(stream) == []


@either_way
def test_a_stream_is_handed_over_once(prefetch):
    stream = colxchg.Stream(reader(3), prefetch=prefetch)
    assert pa.table(stream)["n"].to_pylist() == [0, 0, 1, 1, 2, 2]
    with pytest.raises(ValueError, match="only once"):
        next(stream)


@either_way
@pytest.mark.parametrize("consume", [list, colxchg.from_arrow, pa.table])
def test_a_producer_s_failure_arrives_with_its_text(prefetch, consume):
    with pytest.raises((RuntimeError, OSError), match="the disk is gone"):
        consume(colxchg.Stream(reader(5, fail_at=2), prefetch=prefetch))


@either_way
def test_batches_outlive_a_closed_stream_and_follow_the_copy_policy(prefetch):
    array = np.arange(4)
    for copy in (False, True):
        with colxchg.Stream(colxchg.from_dlpack(array), prefetch=prefetch, copy=copy) as stream:
            batch = next(stream)
        assert rows(batch) == [0, 1, 2, 3]
        assert np.shares_memory(np.from_dlpack(batch), array) != copy


def test_duckdb_and_polars_read_a_prefetching_stream():
    duckdb, polars = pytest.importorskip("duckdb"), pytest.importorskip("polars")
    relation = duckdb.from_arrow(colxchg.Stream(reader(2), prefetch=2))
    assert relation.fetchall() == [(0,), (0,), (1,), (1,)]
    assert polars.DataFrame(colxchg.Stream(reader(4), prefetch=2))["n"].sum() == 12


ENDLESS = """
        import ctypes, itertools, pyarrow as pa, colxchg
        def endless():
            batches = (pa.record_batch({"n": [n]}) for n in itertools.count())
            source = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches)
            return colxchg.Stream(source, prefetch=3)
"""


def test_a_consumer_that_holds_the_gil_does_not_deadlock_with_a_python_producer():
    code = """
        ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.POINTER(ctypes.c_void_p)
        for _ in range(20):
            capsule = endless().__arrow_c_stream__()
            stream = ctypes.pythonapi.PyCapsule_GetPointer(
                ctypes.py_object(capsule), b"arrow_array_stream")
            array = (ctypes.c_int64 * 10)()
            get_next = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(stream[1])
            assert get_next(stream, array) == 0
            ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(array[8])(array)
            del capsule
            endless()
        print(array[0])
    """
    assert run_python(ENDLESS + code) == "1"


def test_the_interpreter_ends_cleanly_with_streams_open():
    code = """
        kept, exported = endless(), endless().__arrow_c_device_stream__()
        print(len(next(kept)))
    """
    assert run_python(ENDLESS + code) == "1"


def test_a_stream_refuses_a_second_reader():
    def batches():
        with pytest.raises(RuntimeError, match="one thread at a time"):
            stream.close()
        yield pa.record_batch({"n": [1]})

    schema = pa.schema({"n": pa.int64()})
    stream = colxchg.Stream(pa.RecordBatchReader.from_batches(schema, batches()))
    assert len(stream.collect()) == 1


def test_a_prefetching_stream_may_be_collected_on_its_own_thread():
    assert (
        run_python("""
        import gc, threading, colxchg, pyarrow as pa
        batch = pa.record_batch({"x": [1]})
        dropped, closed = threading.Event(), threading.Event()
        def batches():
            try:
                dropped.wait()
                gc.collect()
                while True:
                    yield batch
            finally:
                closed.set()
        gc.disable()
        source = pa.RecordBatchReader.from_batches(batch.schema, batches())
        cycle = [colxchg.Stream(source, prefetch=4)]
        cycle.append(cycle)
        del cycle, source
        dropped.set()
        print(closed.wait(60))
    """)
        == "True"
    )


def test_python_exits_while_a_consumer_holds_a_prefetching_stream():
    assert (
        run_python("""
        import time, colxchg, pyarrow as pa
        batch = pa.record_batch({"x": [1]})
        def batches():
            while True:
                time.sleep(0.002)
                yield batch
        source = pa.RecordBatchReader.from_batches(batch.schema, batches())
        reader = pa.RecordBatchReader.from_stream(colxchg.Stream(source, prefetch=1000))
        print(reader.read_next_batch().num_rows)
    """)
        == "1"
    )
