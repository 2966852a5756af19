"""Columns as the arguments of numba-cuda's kernels."""

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from row_samples import needs_numba_cuda
from samples import LISTS, rows, run_python

numba = pytest.importorskip("numba")
extension = pytest.importorskip("colxchg.numba")
pytestmark = [needs_numba_cuda, pytest.mark.filterwarnings("ignore:.*Grid size")]


@pytest.fixture(scope="module")
def cuda():
    return pytest.importorskip("numba.cuda")


@pytest.fixture(scope="module")
def lengths(cuda):
    @cuda.jit
    def kernel(column, out):
        position = cuda.grid(1)
        if position < len(out):
            row = column[position]
            out[position] = -1 if row is None else len(row)

    return kernel


@pytest.mark.parametrize("device", ["cuda", "cuda_host", "cuda_managed"])
def test_a_kernel_takes_a_column_and_compiles_once(cuda, lengths, device):
    for lists in LISTS, LISTS[2:6]:
        out = cuda.device_array(len(lists), np.int64)
        lengths[1, 32](colxchg.from_arrow(pa.array(lists), device=device), out)
        assert list(out.copy_to_host()) == [-1 if row is None else len(row) for row in lists]
    assert len(lengths.signatures) == 1


def test_a_kernel_raises_for_an_index_out_of_range(cuda, lengths):
    column = colxchg.from_arrow(pa.array(LISTS), device="cuda")
    with pytest.raises(IndexError, match="out of range"):
        lengths[1, 32](column, cuda.device_array(len(LISTS) + 1, np.int64))


def count(column, out):
    out[0] = len(column) + len(column[out[0]])


@pytest.mark.parametrize("launch", ["brackets", "forall", "named", "signature"])
def test_every_way_to_launch_takes_a_column_and_raises(cuda, launch):
    column = colxchg.from_arrow(pa.array([[1], [2, 3]]), device="cuda")
    named = {"extensions": [extension.cuda_extension]}
    if launch == "signature":
        run = cuda.jit((numba.typeof(column), numba.int64[::1]), **named)(count)[1, 1]
        with pytest.raises(TypeError, match="another type"):
            run(colxchg.from_arrow(pa.array([[0.5]]), device="cuda"), np.zeros(1, np.int64))
    elif launch == "forall":
        run = cuda.jit(**named)(count).forall(1, tpb=1)
    else:
        run = cuda.jit(**named if launch == "named" else {})(count)[1, 1]
    out = cuda.to_device(np.ones(1, np.int64))
    run(column, out)
    assert out.copy_to_host()[0] == 4
    with pytest.raises(IndexError, match="out of range"):
        run(column, out)


def test_columns_go_in_tuples_and_leave_other_handlers_alone(cuda):
    class Doubling:
        def prepare_args(self, ty, val, **_):
            return ty, 2 * val if isinstance(val, float) else val

    @cuda.jit(extensions=[Doubling()])
    def kernel(pair, scale, out):
        out[0] = scale * (pair[0][-1] + len(pair[1][0]))

    pair = tuple(colxchg.from_arrow(pa.array(v), device="cuda") for v in ([1, 2], ["abc"]))
    out = cuda.device_array(1, np.float64)
    kernel[1, 1](pair, 1.5, out)
    assert out.copy_to_host()[0] == 15


@pytest.mark.parametrize("launch", ["forall", "signature", "fixed handlers"])
def test_a_kernel_that_must_name_the_handler_is_told_so(cuda, launch):
    column = colxchg.from_arrow(pa.array([[1]]), device="cuda")
    if launch == "forall":
        run = cuda.jit(count).forall(1, tpb=1)
    elif launch == "signature":
        run = cuda.jit((numba.typeof(column), numba.int64[::1]))(count)[1, 1]
    else:
        run = cuda.jit(extensions=())(count)[1, 1]
    with pytest.raises(NotImplementedError, match=r"extensions=\[colxchg.numba.cuda_extension\]"):
        run(column, np.zeros(1, np.int64))


def test_a_kernel_refuses_several_chunks(cuda, lengths):
    column = colxchg.from_arrow(pa.chunked_array([[[1]], [[2]]]), device="cuda")
    with pytest.raises(BufferError, match="one chunk"):
        lengths[1, 32](column, cuda.device_array(1, np.int64))


def test_a_kernel_from_numbas_disk_cache_takes_a_column(tmp_path):
    (tmp_path / "kernels.py").write_text(
        "from numba import cuda\n@cuda.jit(cache=True)\n"
        "def last(column, out):\n    out[0] = column[-1][-1]\n"
    )
    script = f"""
import sys, warnings
warnings.simplefilter("ignore")
sys.path.append({str(tmp_path)!r})
import numpy as np, pyarrow as pa
vars(np).setdefault("row_stack", np.vstack)
import kernels, colxchg.numba
out = np.zeros(1)
kernels.last[1, 1](colxchg.from_arrow(pa.array([[1], [2, 3]]), device="cuda"), out)
print(out[0], len(kernels.last.stats.cache_hits))
"""
    assert [run_python(script), run_python(script)] == ["3.0 0", "3.0 1"]


def test_a_first_launch_takes_a_tensor_as_a_column():
    script = """
import warnings
warnings.simplefilter("ignore")
import numpy as np
vars(np).setdefault("row_stack", np.vstack)
import colxchg.numba
from numba import cuda
def last(column, out):
    out[0] = column[2]
out = np.zeros(1)
cuda.jit(last)[1, 1](colxchg.from_dlpack(np.arange(3.0), device="cuda"), out)
try:
    cuda.jit(last)[1, 1](colxchg.from_dlpack(np.arange(3.0), device="cuda")[:2], out)
except IndexError:
    print(out[0])
"""
    assert run_python(script) == "2.0"


def test_a_fault_that_numba_raises_itself_does_not_reach_the_next_launch(cuda):
    column = colxchg.from_arrow(pa.array([[1]]), device="cuda")
    with pytest.raises(IndexError, match="out of range"):
        cuda.jit(debug=True, opt=False)(count)[1, 1](column, cuda.to_device(np.ones(1, np.int64)))
    assert rows(extension.map_rows(lambda row: len(row), column, int)) == [1]


def test_each_target_refuses_the_memory_of_the_other(cuda, lengths):
    column = colxchg.from_arrow(pa.array(LISTS))
    with pytest.raises(BufferError, match=r"to\('cuda'\)"):
        lengths[1, 32](column, cuda.device_array(1, np.int64))
    with pytest.raises(BufferError, match=r"to\('cpu'\)"):
        numba.njit(lambda column: len(column))(column.to("cuda"))


def test_corrupt_offsets_raise(cuda):
    offsets = cuda.to_device(np.array([0, 2**30, 2], np.int32))
    array = pa.array([[1], [2]])
    column = colxchg.from_arrow(array, device="cuda")
    address = column.offsets().to_tensor().address
    interface = {**offsets.__cuda_array_interface__, "data": (address, False)}
    cuda.from_cuda_array_interface(interface).copy_to_device(offsets)
    with pytest.raises(ValueError, match="corrupt"):
        extension.map_rows(lambda row: len(row), column, int)


@pytest.mark.parametrize("mapped", [False, True])
def test_work_on_another_stream_is_waited_for(cuda, lengths, mapped):
    torch = pytest.importorskip("torch")
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    tensor, out = torch.zeros(64, dtype=torch.int64, device="cuda"), cuda.device_array(64, np.int64)

    def same(row):
        return row

    @cuda.jit
    def copy(column, out):
        out[cuda.grid(1)] = column[cuda.grid(1)]

    # The first round compiles, which would give the producer time to finish.
    for value in 1, 2, 3:
        torch.cuda.synchronize()
        with torch.cuda.stream(producer):
            torch.cuda._sleep(100_000_000)
            column = colxchg.from_dlpack(tensor.fill_(value), stream=producer)
        if mapped:
            assert rows(extension.map_rows(same, column, int, stream=consumer)) == [value] * 64
        else:
            copy[1, 64, cuda.external_stream(consumer.cuda_stream)](column, out)
            assert list(out.copy_to_host()) == [value] * 64


def test_decorated_functions_serve_both_devices(cuda):
    array = pa.array([1, 2, 3])
    for decorate in numba.njit, cuda.jit(device=True):
        function = decorate(lambda row: row * 2)
        for device in "cpu", "cuda":
            column = colxchg.from_arrow(array, device=device)
            assert rows(extension.map_rows(function, column, int)) == [2, 4, 6]
