import native
import pytest

USM = {
    "device_usm": native.DEVICE_USM,
    "shared_usm": native.SHARED_USM,
    "host_usm": native.HOST_USM,
}


@pytest.fixture(params=["host", "gpu", "pinned", *USM, "usm_and_gpu"])
def route(request):
    """The devices that a column visits, each by a deep copy. The last is the host."""
    if request.param == "host":
        return [native.CPU]
    if "usm" in request.param and not native.device_count(native.DEVICE_USM):
        pytest.skip("no oneAPI device")
    if request.param in USM:
        return [USM[request.param], native.CPU]
    if not native.gpu_count():
        pytest.skip("no GPU")
    if request.param == "gpu":
        return [native.CUDA, native.CPU]
    if request.param == "usm_and_gpu":
        return [native.DEVICE_USM, native.CUDA, native.DEVICE_USM, native.CPU]
    return [native.PINNED, native.CUDA, native.CUDA, native.PINNED, native.CPU]
