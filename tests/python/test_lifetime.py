"""References, memory and threads."""

import contextlib
import ctypes
import gc
import pickle
import sys
import threading
import warnings
import weakref

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from samples import resident_bytes


class MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def malloc_bytes():
    """In use, by glibc's `hblkhd` and `uordblks`. Before glibc 2.33 the other measures remain."""
    if not hasattr(ctypes.CDLL(None), "mallinfo2"):
        warnings.warn("malloc's bytes are not counted: this glibc has no mallinfo2", stacklevel=1)
        return 0
    mallinfo2 = ctypes.CFUNCTYPE(MallocInfo)(("mallinfo2", ctypes.CDLL(None)))
    counts = mallinfo2().counts
    return counts[4] + counts[7]


def assert_flat(action, count, watched):
    def state():
        references = [sys.getrefcount(item) for item in (*watched, colxchg.Column)]
        return references, pa.total_allocated_bytes(), colxchg.counters()["live_bytes"]

    for _ in range(2000):
        action()
    before, resident, blocks = state(), resident_bytes(), sys.getallocatedblocks()
    allocated = malloc_bytes()
    for _ in range(count):
        action()
    assert state() == before
    assert malloc_bytes() - allocated < count + (1 << 14)
    assert sys.getallocatedblocks() - blocks < count // 10
    # The smallest leak, of one 16-byte block each time, is more than this. Only a fresh process is
    # so still: Linux fills the huge pages of a sparse heap in the background, by 16 MB in 10 s.
    assert resident_bytes() - resident < 8 * count + (1 << 18)


@pytest.fixture(autouse=True)
def _no_garbage_from_other_tests():
    gc.collect()


def test_a_million_round_trips_leave_memory_and_references_flat():
    array = np.arange(12.0).reshape(3, 4)

    def round_trip():
        capsules = colxchg.from_dlpack(array).__arrow_c_device_array__()
        np.from_dlpack(colxchg.from_arrow(capsules))

    assert_flat(round_trip, 1_000_000, [array])


def test_other_paths_unused_capsules_and_failures_leak_nothing():
    array, raw, nulls, fill = np.arange(8)[::2], bytearray(8), pa.array([1.0, None]), 1e100

    def exercise():
        column = colxchg.from_dlpack(array, copy=False)
        column.__dlpack__(), column.__dlpack__(max_version=(1, 0)), column.__arrow_c_stream__()
        column.__arrow_c_array__(), column.__arrow_c_schema__(), repr(column)
        colxchg.from_arrow(pa.chunked_array(column))
        pickle.loads(pickle.dumps(colxchg.from_children({"x": raw}), 5))
        colxchg.copy(array, colxchg.from_arrow(column))
        colxchg.from_arrow(nulls).to_tensor(fill=fill)
        for source in (array, raw):
            with contextlib.suppress(BufferError):
                colxchg.from_dlpack(source, device="rocm")
        with contextlib.suppress(BufferError):
            colxchg.from_arrow(nulls).__dlpack__()

    assert_flat(exercise, 10_000, [array, raw, nulls, fill])


def test_takes_builders_encoders_and_batches_leak_nothing():
    numbers, words = np.arange(4), pa.array(["a", "a long word of many bytes"])

    def exercise():
        lists = colxchg.from_jagged(numbers, lengths=[1, 3])
        table = colxchg.from_children({"word": colxchg.from_codes([1, 0], words), "list": lists})
        table = table.take([1, 0]).select(["list", "word"]).with_options(consumer="cudf")
        (
            table.__arrow_c_device_array__(),
            colxchg.from_padded(*colxchg.to_padded(lists, dtype="int8")),
        )
        outputs = {"m": colxchg.Matrix("word"), "j": colxchg.Jagged("list", normalize=True)}
        encoder = pickle.loads(pickle.dumps(colxchg.Encoder(outputs, table)))
        list(colxchg.Batches(table, encoder, 1, shuffle=True))
        with contextlib.suppress(IndexError):
            table.take(numbers)

    assert_flat(exercise, 2000, [numbers, words])


def test_an_export_keeps_the_source_alive_and_no_longer():
    array = np.arange(4)
    alive = weakref.ref(array)
    exported = pa.array(colxchg.from_dlpack(array)[1:])
    del array
    assert alive() is not None and exported.to_pylist() == [1, 2, 3]
    del exported
    assert alive() is None


@pytest.mark.parametrize("copies", [False, True])
def test_the_gil_is_dropped_for_a_copy_and_kept_for_sharing(copies):
    source = np.zeros((1024, 1024))
    source = source.T if copies else source
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    colxchg.from_dlpack(source).__arrow_c_array__()
    interval = sys.getswitchinterval()
    # With switches put off, the other thread runs only if this one drops the GIL.
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(2000):
            column = colxchg.from_arrow(colxchg.from_dlpack(source).__arrow_c_array__())
            column.__dlpack__(max_version=(1, 0))
            if ran:
                break
        assert bool(ran) == copies
    finally:
        sys.setswitchinterval(interval)
        other.join()
