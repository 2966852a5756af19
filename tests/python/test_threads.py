"""Threads that race for the extension's state; release/check-free-threaded has no GIL."""

import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from colxchg import _native
from samples import run_python

THREADS = 4
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
# With the GIL few interleavings are possible, and few rounds find them.
ROUNDS = 10_000 if IS_FREE_THREADED else 200


@pytest.fixture(autouse=True)
def _switch_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def race(action):
    """The results of threads that start `action(index)` together."""
    start = threading.Barrier(THREADS)

    def run(index):
        start.wait()
        return action(index)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def numbers(column):
    return np.from_dlpack(column).tolist()


@pytest.mark.skipif(not IS_FREE_THREADED, reason="this Python has a GIL")
def test_the_gil_stays_off():
    assert run_python("import sys, colxchg; print(sys._is_gil_enabled())") == "False"
    assert not sys._is_gil_enabled()


@pytest.mark.parametrize(
    ("export", "take"),
    [
        (lambda n: np.array([n]).__dlpack__(max_version=(1, 0)), colxchg.from_dlpack),
        (lambda n: pa.array([n]).__arrow_c_array__(), colxchg.from_arrow),
        (lambda n: pa.array([n]).__arrow_c_device_array__(), colxchg.from_arrow),
        (lambda n: pa.chunked_array([[n]]).__arrow_c_stream__(), colxchg.from_arrow),
    ],
    ids=["dlpack", "array", "device_array", "stream"],
)
def test_exactly_one_thread_takes_a_capsule(export, take):
    capsules = [export(n) for n in range(ROUNDS)]

    def take_all(_):
        taken = []
        for capsule in capsules:
            try:
                taken.append(take(capsule))
            except ValueError as error:
                assert "again" in str(error)
        return taken

    taken = [n for columns in race(take_all) for column in columns for n in numbers(column)]
    assert sorted(taken) == list(range(ROUNDS))


def test_more_producer_types_than_are_remembered():
    plain = [type("Plain", (np.ndarray,), {}) for _ in range(24)]
    masked = [type("Masked", (np.ma.MaskedArray,), {}) for _ in range(24)]

    def import_all(index):
        arrays = [np.array([index]).view(kind) for kind in plain + masked]
        for _ in range(ROUNDS // 40):
            for array in arrays:
                try:
                    found = numbers(colxchg.from_dlpack(array))
                except BufferError:
                    found = "refused"
                assert found == ([index] if type(array) in plain else "refused")

    race(import_all)


def until_it_is_free(action):
    while True:
        try:
            return action()
        except RuntimeError as error:
            assert "one thread at a time" in str(error)


@pytest.mark.parametrize("prefetch", [0, 2])
def test_a_shared_stream_gives_each_batch_once(prefetch):
    stream = colxchg.Stream(pa.chunked_array([[n] for n in range(ROUNDS)]), prefetch=prefetch)

    def read(_):
        batches = iter(lambda: until_it_is_free(lambda: next(stream, None)), None)
        return [n for batch in batches for n in numbers(batch)]

    parts = race(read)
    assert all(part == sorted(part) for part in parts)
    assert sorted(sum(parts, [])) == list(range(ROUNDS))


def test_exactly_one_thread_exports_a_stream():
    streams = [colxchg.Stream(pa.chunked_array([[n]])) for n in range(ROUNDS)]

    def export_all(_):
        capsules = []
        for stream in streams:
            try:
                capsules.append(stream.__arrow_c_stream__())
            except ValueError as error:
                assert "only once" in str(error)
        return capsules

    taken = [numbers(colxchg.from_arrow(each)) for part in race(export_all) for each in part]
    assert sorted(taken) == [[n] for n in range(ROUNDS)]


def test_a_column_has_one_lookup():
    columns = [colxchg.from_arrow(pa.array([[n]])) for n in range(ROUNDS)]
    first, *others = race(lambda _: [_native.lookup_table(column) for column in columns])
    assert others == [first] * (THREADS - 1)


def test_threads_share_a_table_and_an_encoder_and_free_each_other_s_batches():
    rows, live = 10 * ROUNDS, colxchg.counters()["live_bytes"]
    table = colxchg.from_arrow(pa.table({"id": range(rows), "word": ["b", "a"] * (rows // 2)}))
    encoder = colxchg.Encoder({"cells": colxchg.Matrix(["id", "word"], "int64")}, table)

    def read(rank, table=table, encoder=encoder):
        return list(
            colxchg.Batches(table, encoder, 50, shuffle=True, rank=rank, world_size=THREADS)
        )

    ranks = race(read)

    def unpack(rank):
        batches = ranks[rank - 1]
        return [row for _ in range(len(batches)) for row in numbers(batches.pop()["cells"])]

    assert sorted(sum(race(unpack), [])) == [[n, 1 - n % 2] for n in range(rows)]
    del table, encoder, read
    assert colxchg.counters()["live_bytes"] <= live


def test_threads_make_the_first_calls_of_a_process_together():
    code = """
        import threading, colxchg, numpy, pyarrow
        start, results = threading.Barrier(8), []
        def run():
            start.wait()
            array = pyarrow.array(colxchg.from_dlpack(numpy.arange(6)[::-2]))
            table = colxchg.from_arrow({"x": colxchg.from_arrow(array)})
            results.append(numpy.from_dlpack(colxchg.to_matrix(table, "int8")).tolist())
        threads = [threading.Thread(target=run) for _ in range(8)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        print(results)
    """
    assert run_python(code) == str([[[5], [3], [1]]] * 8)
