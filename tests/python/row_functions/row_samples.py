"""What the tests of user functions share: Numba, its devices, and events with muons."""

import importlib.util
import sys
from pathlib import Path

import colxchg
import numpy as np
import pyarrow as pa
import pytest

# numba-cuda 0.30 uses this name, which NumPy 2.5 removed.
if not hasattr(np, "row_stack"):
    np.row_stack = np.vstack

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
sys.path.append(str(EXAMPLES))

needs_numba_cuda = pytest.mark.skipif(
    not importlib.util.find_spec("numba_cuda") or colxchg.device_count() == 0,
    reason="numba-cuda or a CUDA device is missing",
)
on_both = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_numba_cuda)])


def random_events(count):
    random = np.random.default_rng(7)
    offsets = np.append(0, np.cumsum(random.integers(0, 4, count))).astype(np.int32)
    total = offsets[-1]
    fields = {
        "pt": random.uniform(5, 80, total).astype(np.float32),
        "eta": random.uniform(-2.4, 2.4, total).astype(np.float32),
        "phi": random.uniform(-3.1, 3.1, total).astype(np.float32),
        "charge": random.choice([-1, 1], total).astype(np.int32),
    }
    muons = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    return pa.ListArray.from_arrays(offsets, muons, mask=pa.array(random.random(count) < 0.1))
