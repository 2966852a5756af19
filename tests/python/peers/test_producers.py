"""A foreign tensor's library sees colxchg's work: in its stream's order, and in autograd."""

import contextlib

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from samples import needs_gpu, on_each_device

torch = pytest.importorskip("torch")
# About 20 ms: far longer than the host takes to queue a call and the write after it.
DELAY_CYCLES = 40_000_000
# The first round loads kernels and fills pools, which synchronises and would hide a race.
ROUNDS = range(3)
SIDE = 64

WRITES = {
    "copy": lambda out: colxchg.copy(out, np.ones((2, 2), np.float32)),
    "untracked copy": lambda out: colxchg.copy(out, torch.ones_like(out), stream=1, track=False),
    "to_matrix": lambda out: colxchg.to_matrix(np.ones((2, 2)), out=out),
    "a view": lambda out: colxchg.copy(out[1:].detach(), np.ones((1, 2), np.float32)),
    "a column": lambda out: colxchg.copy(colxchg.from_dlpack(out)[1:], np.ones((1, 2), np.float32)),
    "a failure": lambda out: pytest.raises(
        BufferError, colxchg.to_matrix, pa.table({"a": [1, 1], "b": [1, None]}), out=out
    ),
}


def saved_by_autograd(device):
    inputs = torch.zeros(2, 2, device=device)
    return inputs, (inputs * torch.ones(2, 2, device=device, requires_grad=True)).sum()


@on_each_device
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_autograd_sees_a_write(device, write):
    inputs, loss = saved_by_autograd(device)
    write(inputs)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@on_each_device
def test_autograd_sees_no_write_where_there_is_none(device):
    inputs, loss = saved_by_autograd(device)
    colxchg.to_matrix(inputs)
    colxchg.prepare_copy(inputs, inputs.T)
    colxchg.copy(colxchg.from_dlpack(inputs, copy=True), inputs)
    with pytest.raises(ValueError, match="shape"):
        colxchg.to_matrix(np.ones((3, 2)), out=inputs)
    assert inputs._version == 0
    loss.backward()
    with torch.inference_mode():
        frozen = torch.zeros(2, 2, device=device)
        colxchg.copy(frozen, inputs + 1)
    assert frozen.sum() == 4


def ones():
    return torch.ones(SIDE, SIDE, dtype=torch.bool, device="cuda")


def copied(x, **stream):
    out = colxchg.from_dlpack(np.zeros((SIDE, SIDE), np.float32), device="cuda")
    colxchg.copy(out, x, **stream)
    return out


# Each reads `x` on the GPU, and gives something that `to_matrix` takes.
READS = {
    "to_matrix": colxchg.to_matrix,
    "a mapping": lambda x, **stream: colxchg.to_matrix({"x": x}, **stream),
    "from_dlpack": lambda x, **stream: colxchg.from_dlpack(x, copy=True, **stream),
    "copy": copied,
    "from_matrix": colxchg.from_matrix,
    "from_children": lambda x, **stream: colxchg.from_children({"x": x}, copy=True, **stream),
    "from_chunks": lambda x, **stream: colxchg.from_chunks([x], copy=True, **stream),
    "a column": lambda x, **stream: colxchg.to_matrix(colxchg.from_dlpack(x)[:], **stream),
    "a column's move": lambda x, **stream: colxchg.from_dlpack(x).to("cuda_host", **stream),
}


class Torch:
    def __init__(self):
        self.stream = torch.cuda.Stream()

    def current(self):
        return torch.cuda.stream(self.stream)

    def own(self, tensor):
        return tensor


class CuPy(Torch):
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self.native = self.cupy.cuda.Stream(non_blocking=True)
        self.stream = torch.cuda.ExternalStream(self.native.ptr)

    def current(self):
        return self.native

    def own(self, tensor):
        return self.cupy.from_dlpack(tensor)


class Interface(Torch):
    def current(self):
        return contextlib.nullcontext()

    def own(self, tensor):
        described = tensor.__cuda_array_interface__ | {"stream": self.stream.cuda_stream}
        return type("Array", (), {"__cuda_array_interface__": described, "owner": tensor})()


class Unknown(Torch):
    """It orders an export, as DLPack demands, but does not say what its stream is."""

    def own(self, tensor):
        methods = {name: getattr(tensor, name) for name in ("__dlpack__", "__dlpack_device__")}
        return type("Array", (), methods)()


def race(peer, call, busy, **stream):
    """The values that `call` finds in a tensor that holds 7 only in the order of the peer's stream.

    The stream on which the call would run by default, or is told to, is kept busy.
    """
    found = []
    for _ in ROUNDS:
        x = torch.zeros(SIDE, SIDE, device="cuda")
        own = peer.own(x)
        torch.cuda.synchronize()
        with torch.cuda.stream(busy):
            torch.cuda._sleep(2 * DELAY_CYCLES)
        with torch.cuda.stream(peer.stream):
            torch.cuda._sleep(DELAY_CYCLES)
            x.fill_(7)
        with peer.current():
            result = call(own, **stream)
        with torch.cuda.stream(peer.stream):
            x.fill_(-1)
        torch.cuda.synchronize()
        found.append(set(np.asarray(colxchg.to_matrix(result)).ravel()))
    return found


@needs_gpu
@pytest.mark.parametrize("library", [Torch, CuPy, Interface, Unknown])
@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_read_lies_between_the_producer_s_writes(library, read):
    peer, other = library(), torch.cuda.Stream()
    assert race(peer, read, torch.cuda.default_stream()) == [{7}] * len(ROUNDS)
    if library is not Unknown:
        assert race(peer, read, other, stream=other) == [{7}] * len(ROUNDS)


@needs_gpu
def test_without_the_ordering_that_race_is_lost():
    assert race(Torch(), colxchg.to_matrix, torch.cuda.default_stream(), stream=-1)[-1] == {-1}


@needs_gpu
def test_exports_and_second_arguments_are_ordered_too():
    busy, peer, mask = torch.cuda.Stream(), Torch(), ones()

    def to_dlpack(x):
        capsule = colxchg.from_dlpack(x).__dlpack__(stream=busy.cuda_stream, copy=True)
        return colxchg.from_dlpack(capsule, stream=busy)

    def to_arrow(x):
        return colxchg.from_arrow(colxchg.from_dlpack(x.T).__arrow_c_device_array__())

    def beside_another_library(x):
        return colxchg.from_children({"first": first, "x": x}, copy=True)["x"]

    first = Interface().own(torch.zeros(SIDE, device="cuda"))
    first.__cuda_array_interface__["stream"] = busy.cuda_stream
    calls = [to_dlpack, beside_another_library, lambda x: colxchg.from_padded(x, mask, stream=busy)]
    for call in calls:
        assert race(peer, call, busy) == [{7}] * len(ROUNDS)
    assert race(peer, to_arrow, torch.cuda.default_stream()) == [{7}] * len(ROUNDS)


@needs_gpu
@pytest.mark.parametrize("library", [Torch, CuPy, Interface])
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    "write", [colxchg.copy, lambda out, x, **s: colxchg.to_matrix(x, out=out, **s)]
)
def test_a_write_lies_between_the_producer_s_reads(library, named, write):
    peer, busy = library(), torch.cuda.Stream() if named else torch.cuda.default_stream()
    sevens = colxchg.from_dlpack(np.full((SIDE, SIDE), 7, np.float32), device="cuda")
    for slow in [busy, peer.stream] * len(ROUNDS):
        x, before, after = torch.zeros(3, SIDE, SIDE, device="cuda")
        own = peer.own(x)
        torch.cuda.synchronize()
        with torch.cuda.stream(slow):
            torch.cuda._sleep(DELAY_CYCLES)
        with torch.cuda.stream(peer.stream):
            before.copy_(x)
        with peer.current():
            write(own, sevens, stream=busy if named else None)
        with torch.cuda.stream(peer.stream):
            after.copy_(x)
        torch.cuda.synchronize()
        assert (before == 0).all() and (after == 7).all()


@needs_gpu
def test_a_call_on_a_side_stream_does_not_wait_for_the_legacy_one():
    x, side = torch.ones(SIDE, SIDE, device="cuda"), torch.cuda.Stream()
    for _ in ROUNDS:
        torch.cuda.synchronize()
        torch.cuda._sleep(20 * DELAY_CYCLES)
        with torch.cuda.stream(side):
            colxchg.to_matrix(x).wait()
        overtook = not torch.cuda.default_stream().query()
    assert overtook
