"""The dimuon example gives the same numbers from every producer, in every language."""

import ctypes
import shutil
import subprocess
import sys
from types import SimpleNamespace

import colxchg
import pyarrow as pa
import pytest
from row_samples import EXAMPLES, build_example, call, on_both, random_events
from samples import needs_gpu, rows

pytest.importorskip("numba")
dimuon = pytest.importorskip("dimuon")

EVENTS = random_events(1500)[37:]
EXPECTED = [
    dimuon.dimuon_mass(event and [SimpleNamespace(**muon) for muon in event])
    for event in EVENTS.to_pylist()
]
FLOAT32 = 2 | 32 << 8 | 1 << 16


@pytest.fixture(params=["pyarrow", "pyarrow_large", "polars", "awkward"])
def events(request):
    if request.param == "polars":
        return pytest.importorskip("polars").Series(EVENTS)
    if request.param == "awkward":
        awkward = pytest.importorskip("awkward")
        # Awkward 2.15 misreads the nulls of this slice, so it is given a copy with no offset.
        array = awkward.from_arrow(pa.concat_arrays([EVENTS]))
        assert array.to_list() == EVENTS.to_pylist()
        return array
    if request.param == "pyarrow_large":
        return EVENTS.cast(pa.large_list(dimuon.MUON))
    return EVENTS


def check(masses):
    assert 100 < sum(mass is not None for mass in EXPECTED) < 500
    # The difference of cosh and cos cancels, in float32, for muons that are nearly parallel.
    assert masses == [mass and pytest.approx(mass, rel=1e-4) for mass in EXPECTED]


@on_both
def test_numba(events, device):
    column = colxchg.from_arrow(events, device=device)
    masses = colxchg.numba.map_rows(dimuon.dimuon_mass, column, "float32")
    assert masses.device == column.device
    check(rows(masses))


@pytest.fixture(scope="module")
def example_library(tmp_path_factory):
    return build_example(tmp_path_factory.mktemp("dimuon"), "dimuon")


def test_c(events, example_library):
    check(call(example_library.dimuon_masses, colxchg.from_arrow(events)))


@needs_gpu
def test_cuda_c(events):
    map_rows = ctypes.CDLL(colxchg.get_library()).colxchg_column_map_rows
    source = (EXAMPLES / "dimuon_row.h").read_bytes()
    check(call(map_rows, colxchg.from_arrow(events, device="cuda"), source, FLOAT32, None))


def test_the_accessors_compile_under_nvcc(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")
    source = tmp_path / "kernel.cu"
    source.write_text("""
        #include <colxchg/results.h>
        #include "dimuon_row.h"
        __global__ void masses(const colxchg_node_table *table, int32_t *faults, float *out) {
          const int row = threadIdx.x;
          map_row(colxchg_at(colxchg_rows(table, faults + row), row), out + row);
        }""")
    command = ["nvcc", "-c", f"-I{EXAMPLES}", f"-I{colxchg.get_include()}", source]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_the_script_prints_its_masses():
    printed = subprocess.check_output([sys.executable, EXAMPLES / "dimuon.py"], text=True)
    assert printed.split() == ["89.378", "null", "null", "null", "5.000"]
