"""The tests of matrices and padded rows, on and across a GPU. They run under the simulator too."""

import pytest
from samples import needs_gpu
from test_matrices import *  # noqa: F403
from test_matrices import Route

pytestmark = needs_gpu


@pytest.fixture(params=["cuda-cuda", "cpu-cuda", "cuda-cpu"])
def route(request):
    return Route(*request.param.split("-"))
