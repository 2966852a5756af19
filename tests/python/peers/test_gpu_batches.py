"""Batches on a GPU, beside the streams, graphs and pools of PyTorch, CuPy and JAX."""

import numpy as np
import pyarrow as pa
import pytest
from batch_samples import RAGGED, numbered
from colxchg import Batches, Encoder, Matrix, from_children
from samples import needs_gpu, run_python

pytestmark = needs_gpu
need = pytest.importorskip


@pytest.mark.parametrize("library", ["torch", "cupy", "jax"])
def test_each_format_lies_on_the_gpu(library):
    need(library)
    found, expected = (
        list(Batches(numbered(99), RAGGED, 7, shuffle=True, device=device, format=name))
        for device, name in (("cuda", library), ("cpu", "numpy"))
    )
    for batch, wanted in zip(found, expected, strict=True):
        assert batch["dense"].__dlpack_device__()[0] == 2
        assert batch["dense"].tolist() == wanted["dense"].tolist()
        assert batch["padded"][1].tolist() == wanted["padded"][1].tolist()


@pytest.mark.parametrize("allocator", [None, "torch"])
def test_work_that_is_queued_far_behind_reads_its_own_batch(allocator):
    torch = need("torch")
    table = pa.table({"a": np.arange(1 << 20), "b": np.arange(1 << 20)})
    encoder = Encoder({"x": Matrix(dtype="int64")}, table)
    with torch.cuda.stream(torch.cuda.Stream()):
        keywords = {"device": "cuda", "format": "torch", "memory": 8 << 20, "allocator": allocator}
        seen = torch.zeros(1 << 20, dtype=torch.int64, device="cuda")
        for batch in Batches(table, encoder, 4096, shuffle=True, **keywords):
            torch.cuda._sleep(1_000_000)
            seen.index_add_(0, batch["x"][:, 0], batch["x"][:, 1] + 1)
        assert torch.equal(seen, torch.arange(1, (1 << 20) + 1, device="cuda"))


def test_a_table_that_is_still_being_written_is_waited_for():
    torch = need("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        values = torch.zeros(1000, device="cuda")
        encoder = Encoder({"x": Matrix()}, {"a": [1.0]})
        torch.cuda._sleep(200_000_000)
        table = from_children({"a": values.add_(1)})
        assert (
            sum(batch["x"].sum() for batch in Batches(table, encoder, 10, format="torch")) == 1000
        )


def test_a_graph_capture_is_not_disturbed_and_may_ask_for_batches():
    need("torch")
    code = """
    import time, colxchg, numpy as np, pyarrow as pa, torch
    table = pa.table({"a": np.ones(1 << 22, "f4")})
    encoder = colxchg.Encoder({"x": colxchg.Matrix()}, table)
    batches = colxchg.Batches(
        table, encoder, 4096, shuffle=True, device="cuda", format="torch", memory=1 << 20
    )
    given, total = torch.zeros(4096, 1, device="cuda"), torch.zeros((), device="cuda")
    given.sum()
    graph, iterator = torch.cuda.CUDAGraph(), iter(batches)
    with torch.cuda.graph(graph):
        held = [next(iterator)["x"] for _ in range(500)][-1:]
        total += given.sum()
        for _ in range(100):
            next(iterator)
        time.sleep(0.05)
    for tensor in [*held, *(batch["x"] for batch in iterator)]:
        given.copy_(tensor)
        graph.replay()
    print(int(total) // 4096)
    """
    assert run_python(code) == str(1 + 1024 - 600)
