"""Each way of installing gives a package that works alone, outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = [
    "CMakeLists.txt",
    "pyproject.toml",
    "README.md",
    "cmake",
    "include",
    "kernels",
    "pkgconfig",
    "src",
]
USE = """
import array, importlib.metadata, pickle, sys, colxchg
column = colxchg.from_arrow(colxchg.from_dlpack(array.array("i", [1, 2, 3])))
assert "[2, 3]" in repr(pickle.loads(pickle.dumps(column[1:])))
backward = colxchg.from_dlpack(memoryview(array.array("d", range(6)))[::-2])
arrow = colxchg.from_arrow(backward.__arrow_c_device_array__())
values = array.array("d", [0] * 3)
colxchg.copy(values, colxchg.from_dlpack(arrow.__dlpack__(max_version=(1, 0))))
assert list(values) == [5, 3, 1]
assert colxchg.get_library().startswith(sys.prefix) and "colxchg_copy" in colxchg.get_cdef()
assert importlib.metadata.version("colxchg") == colxchg.__version__
assert all("extra" in need for need in importlib.metadata.requires("colxchg"))
try:
    list(column)
except ImportError as error:
    print(error)
"""
# The optimiser has no part in packaging, and takes most of a build's time.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
    "SKBUILD_CMAKE_BUILD_TYPE": "None",
    "PIP_COMPILE": "0",
}


def run(*command, cwd, **variables):
    result = subprocess.run(
        command, cwd=cwd, env=ENVIRONMENT | variables, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module", autouse=True)
def _index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloads")
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--retries=0", "-d", folder]
    if subprocess.run([*command, "scikit-build-core"], capture_output=True, check=False).returncode:
        pytest.skip("pip cannot fetch the build's requirements")


@pytest.fixture
def clone(tmp_path_factory):
    """Always in one place, so that one build can start from the objects of another."""
    folder = tmp_path_factory.getbasetemp() / "outside" / "clone"
    shutil.rmtree(folder.parent, ignore_errors=True)
    folder.mkdir(parents=True)
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    return folder


def kept_build(clone):
    """Without the last configuration, which would make scikit-build-core drop the objects."""
    build = clone.parents[1] / "build"
    for name in ".skbuild-info.json", "CMakeCache.txt":
        (build / name).unlink(missing_ok=True)
    return {"SKBUILD_BUILD_DIR": str(build)}


def install_and_use(requirement, clone, has_cuda=True, **variables):
    outside = clone.parent
    python = outside / "environment" / "bin" / "python"
    run(sys.executable, "-m", "venv", "--without-pip", outside / "environment", cwd=outside)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        requirement,
        cwd=clone,
        **variables,
    )
    shutil.rmtree(clone)
    assert "numpy; install it" in run(python, "-c", USE, cwd=outside)
    report = run(python, "-m", "colxchg", cwd=outside)
    assert "kernel cache" in report
    assert ("built without CUDA" not in report) == has_cuda


def test_pip_installs_a_clone(clone):
    install_and_use(".", clone, **kept_build(clone))


def test_pip_installs_from_git_for_the_host_alone(clone):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-verify", "-m", "Sources"]):
        run("git", *command, cwd=clone)
    options = "-DCOLXCHG_CUDA=OFF -DCOLXCHG_ONEAPI=OFF"
    install_and_use(f"git+file://{clone}", clone, has_cuda=False, CMAKE_ARGS=options)


def test_a_wheel_has_the_stable_abi_and_cuda_without_a_toolkit(clone):
    variables = kept_build(clone) | {"CMAKE_ARGS": "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON"}
    run(sys.executable, "-m", "pip", "wheel", "-w", "..", ".", cwd=clone, **variables)
    (wheel,) = clone.parent.glob("colxchg-*-cp311-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {"colxchg/py.typed", "colxchg/_native.pyi", "colxchg/include/dlpack/dlpack.h"} <= names
    assert all(name.startswith("colxchg") for name in names)
    install_and_use(wheel, clone)
