"""The tests of matrices and padded rows, on and across a GPU. They run under the simulator too."""

import colxchg
import numpy as np
import pytest
from samples import needs_gpu
from test_matrices import *  # noqa: F403
from test_matrices import Route
from test_matrix_columns import *  # noqa: F403

pytestmark = needs_gpu


@pytest.fixture(
    params=["cuda-cuda", "cpu-cuda", "cuda-cpu", "cuda_host-cuda_managed", "cuda_managed-cuda_host"]
)
def route(request):
    return Route(*request.param.split("-"))


def test_an_upload_holds_only_its_output_and_the_staging_windows():
    column, output = np.arange(2.0**20), 64 << 20
    colxchg.trim()
    before = colxchg.counters()["held_bytes"]
    matrix = colxchg.to_matrix({str(i): column for i in range(16)}, device="cuda")
    assert output <= colxchg.counters()["held_bytes"] - before <= output + (48 << 20)
    assert matrix[-1:].to("cpu")[0] == [2**20 - 1] * 16
