"""What release 0.1 stored names some classes by their module, so those paths keep working."""

import pickle

import colxchg
import numpy as np
import pyarrow as pa
import pytest


def load_class(module, name):
    return pickle.loads(f"c{module}\n{name}\n.".encode())


def test_pyarrow_pickles_our_extension_type_by_its_first_path():
    array = pa.array(colxchg.from_dlpack(np.ones(2, np.complex64)))
    assert type(array.type) is load_class("colxchg._pyarrow_dtype", "DLPackDtype")
    stored = pickle.dumps(array)
    assert b"colxchg._pyarrow_dtype" in stored and pickle.loads(stored).equals(array)


def test_numba_loads_the_types_in_an_old_cache_index():
    numba = pytest.importorskip("numba")
    pytest.importorskip("colxchg.numba")
    rows = numba.typeof(colxchg.from_arrow(pa.array([{"words": ["a"]}])))
    types = rows, rows.iterator_type, rows.sliced, rows.item, *map(rows.schema.value_type, (1, 2))
    # Protocol 0 stores a path as a line of text, which can be replaced.
    stored = pickle.dumps(types, 0).replace(b"colxchg._numba.types", b"colxchg._numba_types")
    assert b"colxchg._numba_types" in stored and pickle.loads(stored) == types


def test_an_old_pickled_kernel_finds_its_extension():
    extension = pytest.importorskip("colxchg.numba").cuda_extension
    assert type(extension) is load_class("colxchg._numba_cuda", "Extension")
