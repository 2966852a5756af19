"""The example of muon pairs gives the same lists from every library, in every language."""

import ctypes
import subprocess
import sys

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from row_samples import (
    EXAMPLES,
    as_records,
    build_example,
    call,
    needs_numba_cuda,
    on_both,
    random_events,
)
from samples import import_cudf, needs_gpu, rows

pytest.importorskip("numba")
example = pytest.importorskip("muon_pairs")

EVENTS = pa.concat_arrays([random_events(6000)[37:]])
EXPECTED = [example.pair_masses(as_records(event), 8.0) for event in EVENTS.to_pylist()]


def check(masses):
    assert {None, 0, 1, 2} == {None if each is None else len(each) for each in EXPECTED}
    # The difference of cosh and cos cancels, in float32, for muons that are nearly parallel.
    assert masses == [each and pytest.approx(each, rel=1e-3) for each in EXPECTED]


def pair_masses(events, **keywords):
    return colxchg.numba.map_rows(
        example.pair_masses, events, example.MASSES, args=(8.0,), **keywords
    )


@on_both
def test_pyarrow(device):
    check(rows(pair_masses(EVENTS, device=device)))


def test_polars():
    polars = pytest.importorskip("polars")
    check(polars.Series(pair_masses(polars.Series(EVENTS))).to_list())


def test_awkward_goes_in_and_comes_back_without_a_copy():
    awkward = pytest.importorskip("awkward")
    events = awkward.from_arrow(EVENTS)
    pts = np.arange(4.0)
    assert (
        colxchg.from_arrow(awkward.unflatten(pts, [1, 3])).values().to_tensor().address
        == pts.ctypes.data
    )
    masses = pair_masses(events)
    array = masses.to_awkward()
    check(array.to_list())
    addresses = [each.ctypes.data for each in awkward.to_buffers(array)[2].values()]
    assert masses.values().to_tensor().address in addresses
    chosen = np.arange(len(events))[::-3]
    assert pair_masses(events[chosen]).to_awkward().to_list() == array[chosen].to_list()


@needs_numba_cuda
def test_cudf_goes_in_and_comes_back_without_a_copy():
    cudf = import_cudf()
    series = cudf.Series.from_arrow(EVENTS)
    masses = pair_masses(series)
    assert masses.device == "cuda:0"
    result = masses.to_cudf()
    check(result.to_arrow().to_pylist())
    assert (
        colxchg.from_arrow(result).values().to_tensor().address
        == masses.values().to_tensor().address
    )
    assert rows(pair_masses(series[7:140])) == rows(masses)[7:140]
    frame = cudf.DataFrame({"muons": series, "run": np.arange(len(series))})
    kind = pa.struct({"run": pa.int64(), "kind": pa.string()})
    found = colxchg.numba.map_rows(
        lambda row: (row.run, "some" if row.muons else "none"), frame, kind
    )
    expected = [
        {"run": at, "kind": "some" if each else "none"}
        for at, each in enumerate(EVENTS.to_pylist())
    ]
    assert found.to_cudf().to_arrow().to_pylist() == expected


@pytest.fixture
def schema():
    struct = (ctypes.c_int64 * 9)()
    example.MASSES._export_to_c(ctypes.addressof(struct))
    yield struct
    pa.DataType._import_from_c(ctypes.addressof(struct))


def test_c(tmp_path, schema):
    check(
        call(build_example(tmp_path, "muon_pairs").pair_masses, colxchg.from_arrow(EVENTS), schema)
    )


@needs_gpu
def test_cuda_c(schema):
    map_rows = ctypes.CDLL(colxchg.get_library()).colxchg_column_map_rows_nested
    source = (EXAMPLES / "muon_pairs_row.h").read_bytes()
    check(call(map_rows, colxchg.from_arrow(EVENTS, device="cuda"), source, schema, None))


def test_the_script_prints_its_masses():
    printed = subprocess.check_output([sys.executable, EXAMPLES / "muon_pairs.py"], text=True)
    assert printed.split() == ["[89.4]", "[]", "None", "[]", "[]"]
