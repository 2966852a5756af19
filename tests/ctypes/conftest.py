import native
import pytest


@pytest.fixture(params=["host", "gpu", "pinned"])
def route(request):
    """The devices that a column visits, each by a deep copy. The last is the host."""
    if request.param == "host":
        return [native.CPU]
    if not native.gpu_count():
        pytest.skip("no GPU")
    if request.param == "gpu":
        return [native.CUDA, native.CPU]
    return [native.PINNED, native.CUDA, native.CUDA, native.PINNED, native.CPU]
