"""Batches: formats, memory, failures, and how its threads end."""

import gc
import os
import pickle
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from batch_samples import DENSE, IDS, RAGGED, checked_ids, epoch, flat, numbered, write_files
from colxchg import Batches, Encoder, Matrix, Padded, Tensor
from samples import needs_gpu, on_each_device, run_python


@on_each_device
@pytest.mark.parametrize("memory", [None, 5000])
@pytest.mark.parametrize("encoder", [None, DENSE, RAGGED])
def test_batches_that_are_held_outlive_everything(device, memory, encoder):
    batches = Batches(numbered(300), encoder, 16, shuffle=True, memory=memory, device=device)
    held = list(batches)
    epoch(batches)
    del batches
    colxchg.trim()
    assert sorted(flat(map(checked_ids, held))) == list(range(300))
    assert (held[0] if encoder is None else held[0]["id"]).device.startswith(device)


@pytest.mark.parametrize("shuffle", [False, True])
def test_writing_to_a_batch_changes_no_later_epoch(shuffle):
    batches = Batches(numbered(50), IDS, 8, shuffle=shuffle, format="numpy")
    for batch in batches:
        batch["id"][:] = -1
    assert sorted(np.concatenate([batch["id"] for batch in batches])) == list(range(50))


@pytest.mark.parametrize("by_batches", [False, True])
@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_each_format_gives_its_librarys_tensors(library, by_batches):
    pytest.importorskip(library)
    batch = RAGGED(numbered(3), format=library)
    if by_batches:
        batch = next(iter(Batches(numbered(9), RAGGED, 3, format=library)))
    tensors = batch["id"], batch["dense"], *batch["padded"], *batch["jagged"]
    assert all(type(each).__module__.startswith(library) for each in tensors)
    assert [each.tolist() for each in tensors] == [
        [0, 1, 2],
        [[0, 0], [0.5, 1], [1, 2]],
        [[0, 0], [1, 0], [2, 3]],
        [[False, False], [True, False], [True, True]],
        [1, 2, 3],
        [0, 0, 1, 3],
    ]


def test_jax_narrows_no_integer_in_silence():
    pytest.importorskip("jax")
    with pytest.raises(BufferError, match="outside the range of int32"):
        next(iter(Batches({"id": [2**40]}, IDS, 1, format="jax")))


def test_numpy_gets_bfloat16_as_float32():
    encoder = Encoder({"x": Tensor("id", "bfloat16")}, numbered(3))
    assert next(iter(Batches(numbered(3), encoder, 3, format="numpy")))["x"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"batch_size": 0}, ValueError, "batch_size is 0"),
        ({"batch_size": 2.0}, TypeError, "batch_size is 2.0"),
        ({"rank": 2, "world_size": 2}, ValueError, "rank is 2"),
        ({"world_size": 0}, ValueError, "world_size is 0"),
        ({"seed": -1}, ValueError, "seed is -1"),
        ({"memory": "2GB"}, TypeError, "memory is '2GB'"),
        ({"memory": 10}, ValueError, "memory is 10 bytes, and one batch takes about 32"),
        ({"format": "pandas"}, ValueError, "choose one of torch"),
        ({"format": "numpy", "device": "cuda"}, ValueError, "needs device='cpu'"),
        ({"format": "numpy", "encoder": None}, ValueError, "a batch is a table"),
        ({"encoder": {"id": Tensor("id")}}, TypeError, "pass an Encoder"),
        ({"length": 3}, ValueError, "length is 3, and the source has 9 rows"),
        ({"source": {"other": [1]}}, KeyError, 'no column "id"'),
        ({"source": numbered(9).to_reader()}, TypeError, "read only once"),
        ({"source": []}, ValueError, "an empty list"),
        ({"source": [{"id": [1]}, {"id": [1.0]}]}, RuntimeError, "id: float64.*one schema"),
        ({"source": iter([numbered(9)])}, TypeError, "read only once"),
        ({"source": numbered(9).to_reader, "world_size": 2}, BufferError, "length is unknown"),
    ],
)
def test_bad_arguments_are_refused_at_once(keywords, error, message):
    with pytest.raises(error, match=message):
        Batches(**{"source": numbered(9), "encoder": IDS, "batch_size": 4} | keywords)


def test_an_unknown_length_has_no_len():
    batches = Batches(numbered(9).to_reader, IDS, 4)
    with pytest.raises(TypeError, match="length="):
        len(batches)
    assert batches
    assert len(list(batches)) == 3


@pytest.mark.parametrize(("length", "message"), [(8, "at least 9 rows"), (10, "has 9 rows")])
def test_a_wrong_length_is_an_error(length, message):
    with pytest.raises(RuntimeError, match=f"{message}, and was said to have {length}"):
        list(Batches(lambda: numbered(9).to_reader(1), IDS, 4, length=length))


@pytest.mark.parametrize("encoder", [None, IDS])
def test_a_failing_source_raises_in_the_loop_and_can_be_resumed(encoder):
    failures = [OSError("the disk is gone"), KeyError("no such query")]

    def tables():
        yield numbered(900)[:600]
        if failures:
            raise failures.pop()
        yield numbered(900)[600:]

    def opener():
        if len(failures) == 2:
            raise failures.pop()
        return tables()

    batches, seen = Batches(opener, encoder, 10, shuffle=True, memory=4000), []
    for text in "KeyError: 'no such query'", "OSError: the disk is gone":
        iterator = iter(batches)
        for _ in range(2):
            with pytest.raises(RuntimeError, match=f"^the source: .*{text}"):
                seen.extend(map(checked_ids, iterator))
        batches.load_state_dict(batches.state_dict())
    assert seen
    assert sorted(flat(seen + epoch(batches))) == list(range(900))


@on_each_device
@pytest.mark.parametrize("memory", [None, 100_000])
@pytest.mark.parametrize(
    ("output", "value", "message"),
    [(Matrix(["x"]), None, "is null"), (Padded("x", width=2), [1, 2, 3], "is longer than")],
)
def test_a_bad_value_is_named_by_its_place_in_the_source(
    tmp_path, device, memory, output, value, message
):
    values = [1 if value is None else [1]] * 12_000
    values[11_005] = value
    table = pa.table({"x": values})
    encoder = Encoder({"x": output}, table[:1])
    folder = write_files(tmp_path, table, [[5000], [1000, 6000]])
    for source, where in (
        (table, "^.* row 11005"),
        (folder, "001.parquet, row group 1: .* row 5005"),
    ):
        with pytest.raises(BufferError, match=f"{where} {message}"):
            list(Batches(source, encoder, 100, shuffle=True, memory=memory, device=device))


def test_a_resume_encodes_no_earlier_window():
    table = pa.table({"id": [None, *range(1, 1000)]})
    batches = Batches(table, IDS, 10, memory=2000)
    batches.load_state_dict(batches.state_dict() | {"batch": 50})
    assert flat(epoch(batches)) == list(range(500, 1000))


def test_a_function_is_called_once_for_each_epoch_and_read_only_so_far_ahead():
    calls, read = [], []

    def opener():
        calls.append(1)
        for _ in range(100_000):
            read.append(1)
            yield pa.table({"id": range(100)})

    batches = Batches(opener, IDS, 100, memory=20_000)
    assert calls == []
    for count in 1, 2:
        iterator = iter(batches)
        next(iterator)
        time.sleep(0.1)
        assert len(calls) == count
    assert len(read) < 60


@on_each_device
@pytest.mark.parametrize("encoder", ["dense", "padded", None])
def test_ten_times_the_rows_need_no_more_memory(device, encoder):
    memory, rows = 8 << 20, 20_000
    lists = pa.ListArray.from_arrays(np.arange(0, 8 * rows + 1, 8, "i4"), np.arange(8 * rows))
    part = pa.table({"x": pa.FixedSizeListArray.from_arrays(lists.values, 8), "l": lists})
    outputs = {"dense": {"x": Matrix(["x"])}, "padded": {"x": Padded("l")}}
    encoder = encoder and Encoder(outputs[encoder], part)
    counter = "live_bytes" if device == "cpu" else "held_bytes"
    for parts in 8, 80:
        gc.collect()
        colxchg.trim()
        source = colxchg.from_arrow(pa.concat_tables([part] * parts), device=device)
        before, peak, count = colxchg.counters()[counter], 0, 0
        for batch in Batches(source, encoder, 1000, shuffle=True, memory=memory):
            column = batch["x"] if encoder else batch["x"].to_tensor()
            (column[0] if type(column) is tuple else column).__dlpack__()
            count += 1
            peak = max(peak, colxchg.counters()[counter] - before)
        assert count == 20 * parts
        assert 0 < peak <= memory
        del source, batch, column


@pytest.mark.parametrize("suffix", [None, ".parquet", ".arrow"])
def test_short_first_rows_do_not_make_a_large_source_resident(tmp_path, suffix):
    rows = [[] if n < 2560 or n % 100 == 0 else [0] * 50 for n in range(25_600)]
    source = pa.table({"tokens": rows})
    if suffix:
        source = write_files(tmp_path, source, [[2560] * 10], suffix)
    for encoder in None, Encoder({"x": Padded("tokens")}, source):
        batches = Batches(source, encoder, 100, shuffle=True, memory=1 << 20)
        assert 500 < batches.state_dict()["window_rows"] < 1500


@pytest.mark.parametrize("encoder", [None, IDS])
def test_a_function_may_give_no_table(encoder):
    assert list(Batches(list, encoder, 4)) == []


def thread_count():
    return len(os.listdir("/proc/self/task"))


def test_leaving_the_loop_stops_the_threads_and_closes_the_source():
    closed = threading.Event()

    def opener():
        try:
            while True:
                yield numbered(50)
        finally:
            closed.set()

    batches = Batches(opener, None, 10, memory=4000)
    before = thread_count()
    for _ in range(20):
        closed.clear()
        for _ in batches:
            break
        assert closed.is_set()
    assert thread_count() <= before + 3


def test_batches_that_their_source_refers_to_are_collected():
    class Module:
        def open(self):
            return numbered(5)

    module = Module()
    module.batches = Batches(module.open, IDS, 5)
    assert epoch(module.batches) == [[0, 1, 2, 3, 4]]
    reference = weakref.ref(module)
    del module
    gc.collect()
    assert reference() is None


def test_pickled_batches_start_from_the_same_place(tmp_path):
    for source in numbered(50), write_files(tmp_path, numbered(50), [[20, 30]]):
        batches = Batches(source, DENSE, 8, shuffle=True, seed=3, rank=1, world_size=2)
        batches.load_state_dict(batches.state_dict() | {"epoch": 4, "batch": 1})
        assert epoch(pickle.loads(pickle.dumps(batches))) == epoch(batches)


STUCK = """
    import os, signal, threading, time, colxchg, pyarrow as pa
    table, go_on = pa.table({"id": range(1000)}), threading.Event()

    def opener():
        yield table
        go_on.wait()
        yield table

    batches = colxchg.Batches(opener, None, 100, memory=4000)
"""


def test_ctrl_c_ends_a_wait_and_loses_no_batch():
    code = """
    iterator, seen = iter(batches), []
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        seen.extend(iterator)
    except KeyboardInterrupt:
        print(len(seen) == batches.state_dict()["batch"])
    go_on.set()
    print([n for batch in (*seen, *iterator) for n in batch["id"]] == [*range(1000)] * 2)
    """
    assert run_python(STUCK + code) == "True\nTrue"


def test_ctrl_c_in_the_loops_body_does_not_wait_for_a_stuck_source():
    code = """
    try:
        for batch in batches:
            time.sleep(0.2)
            raise KeyboardInterrupt
    except KeyboardInterrupt:
        print("left")
    go_on.set()
    """
    assert run_python(STUCK.replace("4000", "8000") + code) == "left"


def test_ctrl_c_at_any_moment_leaves_the_iterator_whole():
    code = """
    import signal, colxchg, pyarrow as pa
    batches = colxchg.Batches(pa.table({"id": range(4)}), None, 2)

    def interrupt(number, frame):
        if "_batches.py" in frame.f_code.co_filename:
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    counts, hits = set(), 0
    for _ in range(500):
        iterator, seen = iter(batches), []
        signal.setitimer(signal.ITIMER_REAL, 1e-5, 1e-4)
        while True:
            try:
                seen.extend(iterator)
                break
            except KeyboardInterrupt:
                hits += 1
        signal.setitimer(signal.ITIMER_REAL, 0)
        counts.add(len(seen))
    print(counts, hits > 0)
    """
    assert run_python(code) == "{2} True"


@on_each_device
def test_python_may_exit_in_the_middle_of_an_epoch(device):
    code = f"""
    import itertools, colxchg, pyarrow as pa
    table = pa.table({{"id": range(100_000)}})
    encoder = colxchg.Encoder({{"id": colxchg.Tensor("id")}}, table)
    endless = itertools.repeat(table)
    batches = colxchg.Batches(lambda: endless, encoder, 10, device="{device}", memory=10**8)
    iterator = iter(batches)
    print(len(next(iterator)["id"]))
    """
    assert run_python(code) == "10"


def test_a_forked_child_starts_epochs_of_its_own():
    code = """
    import os, warnings, colxchg, pyarrow as pa
    warnings.simplefilter("ignore")
    batches = colxchg.Batches(pa.table({"id": range(100)}), None, 10)
    iterator = iter(batches)
    next(iterator)
    if os.fork() == 0:
        try:
            next(iterator)
        except RuntimeError as error:
            print("fork" in str(error), len(list(batches)), flush=True)
        os._exit(0)
    os.wait()
    print(len(list(iterator)))
    """
    assert run_python(code) == "True 10\n9"


@needs_gpu
@pytest.mark.parametrize("target", ["cuda_host", "cuda_managed"])
def test_batches_go_to_any_kind_of_cuda_memory(target):
    for device in "cpu", "cuda":
        source = colxchg.from_arrow(numbered(90), device=device)
        batches = list(Batches(source, RAGGED, 16, shuffle=True, memory=4000, device=target))
        assert batches[0]["padded"][1].device.startswith(target)
        assert sorted(flat(map(checked_ids, batches))) == list(range(90))


def test_a_second_thread_is_refused_while_the_first_converts_its_batch(monkeypatch):
    def convert(column):
        if not refusals:
            refusals.append(None)
            refusals[0] = pool.submit(next, shared).exception()
        return list(column)

    monkeypatch.setitem(colxchg._peers.formats._CONVERTERS, "numpy", lambda numpy: convert)
    shared, refusals = iter(Batches(numbered(4), IDS, 2, format="numpy")), []
    with ThreadPoolExecutor(1) as pool:
        assert [batch["id"] for batch in shared] == [[0, 1], [2, 3]]
    assert isinstance(refusals[0], RuntimeError) and "one thread at a time" in str(refusals[0])
