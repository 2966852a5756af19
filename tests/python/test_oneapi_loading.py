"""What a process is told when it cannot use SYCL. Each case needs a process of its own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import colxchg
import pytest

PLUGIN = next(Path(colxchg.get_library()).parent.glob("libcolxchg_oneapi.so.*"), None)
LINKED = subprocess.check_output(["ldd", PLUGIN], text=True) if PLUGIN else ""
needs_plugin = pytest.mark.skipif(
    not PLUGIN or "not found" in LINKED,
    reason="the oneAPI plug-in was not built, or its SYCL runtime is missing",
)

PRELUDE = """
import ctypes, os, sys
import colxchg

def refusal(action=lambda: colxchg.from_dlpack(bytes(8), device="oneapi")):
    try:
        action()
    except RuntimeError as error:
        return str(error)
    return "it worked"
"""

PASSES_THROUGH = """
class Queue:
    drained = False
    def addressof_ref(self): return 1 << 20
    def submit_barrier(self): raise AssertionError
    def wait(self): self.drained = True

def address(capsule, name):
    get = ctypes.pythonapi.PyCapsule_GetPointer
    get.restype, get.argtypes = ctypes.c_void_p, (ctypes.py_object, ctypes.c_char_p)
    return get(capsule, name)

foreign = colxchg._native.from_address(None, 4096, (14, 3), (0, 32), (4, 2), (2, 1), False, None)
queue = Queue()
table = colxchg.from_children({"a": colxchg.from_dlpack(foreign.__dlpack__(), stream=queue)})
tensor = colxchg.from_dlpack(colxchg.from_arrow(table)[1:]["a"].__dlpack__(max_version=(1, 0)))
assert (tensor.device, tensor.address, tensor.shape) == ("oneapi:3", 4104, (3, 2))
assert queue.drained and table.null_count == 0
print(refusal(lambda: table.to("cpu")))

SYNC_EVENT = 96
capsules = table.__arrow_c_device_array__()
ctypes.c_void_p.from_address(address(capsules[1], b"arrow_device_array") + SYNC_EVENT).value = 8192
class Producer:
    def __arrow_c_device_array__(self, requested_schema=None): return capsules
awaited = colxchg.from_arrow(Producer())
capsules = awaited.__arrow_c_device_array__()
event = ctypes.c_void_p.from_address(address(capsules[1], b"arrow_device_array") + SYNC_EVENT)
assert event.value == 8192
print(refusal(awaited.wait))
"""


def run(code, **environment):
    command = [sys.executable, "-c", PRELUDE + code]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def empty_library(path, *flags):
    command = [
        os.environ.get("CC", "cc"),
        "-shared",
        "-x",
        "c",
        os.devnull,
        "-x",
        "none",
        "-o",
        path,
    ]
    subprocess.run([*command, f"-Wl,-soname,{path.name},--no-as-needed", *flags], check=True)
    return path


def test_without_the_plugin_a_column_passes_through_until_it_is_read_or_awaited(tmp_path):
    read, awaited = run(PASSES_THROUGH, COLXCHG_ONEAPI_DIR=tmp_path).splitlines()
    assert "oneapi:3" in read and "plug-in (libcolxchg_oneapi) is missing" in read
    assert "plug-in (libcolxchg_oneapi) is missing" in awaited


def test_a_missing_runtime_is_named(tmp_path):
    runtime = empty_library(tmp_path / "libsycl.so.19")
    empty_library(tmp_path / "libcolxchg_oneapi.so.19", runtime)
    runtime.unlink()
    assert "no SYCL runtime: libsycl.so.19" in run("print(refusal())", COLXCHG_ONEAPI_DIR=tmp_path)


@needs_plugin
def test_sycl_is_loaded_on_first_need_from_the_package():
    code = """
loaded = lambda name: name in open("/proc/self/maps").read()
colxchg.from_dlpack(bytes(8)).to(None, copy=True)
print(loaded("libsycl"), colxchg.device_count("oneapi") >= 0, loaded("colxchg/libcolxchg_oneapi"))
"""
    assert run(code).split() == ["False", "True", "True"]


@needs_plugin
def test_a_runtime_without_a_device_is_named():
    assert "shows no oneAPI device" in run("print(refusal())", ONEAPI_DEVICE_SELECTOR="opencl:99")


@needs_plugin
def test_another_version_of_the_runtime_is_refused(tmp_path):
    other = empty_library(tmp_path / "libsycl.so.19")
    load = f"ctypes.CDLL('{other}')\n"
    ours = PLUGIN.name.replace("colxchg_oneapi", "sycl")
    before = run(load + "print(refusal())")
    assert "uses libsycl.so.19" in before and f"built for {ours}" in before
    after = run("refusal()\n" + load + "print(refusal())")
    assert f"two SYCL runtimes, {ours} and libsycl.so.19" in after


@needs_plugin
def test_the_plugin_that_suits_the_loaded_runtime_is_chosen(tmp_path):
    shutil.copy(PLUGIN, tmp_path)
    empty_library(tmp_path / "libcolxchg_oneapi.so.19")
    # By its bare name, which says nothing of its version.
    bare = re.search(r"/\S*/libsycl\.so", LINKED)[0]
    code = f"ctypes.CDLL('{bare}')\nprint(refusal())"
    output = run(code, COLXCHG_ONEAPI_DIR=tmp_path)
    assert "it worked" in output or "shows no oneAPI device" in output


@needs_plugin
def test_a_forked_child_refuses_and_can_still_release():
    code = """
if not colxchg.device_count("oneapi"):
    sys.exit(print("no device"))
column = colxchg.from_dlpack(bytes(8), device="oneapi")
if os.fork() == 0:
    print(refusal(lambda: column.to("cpu")), flush=True)
    del column
    os._exit(0)
assert os.wait()[1] == 0 and bytes(column.to("cpu")) == bytes(8)
"""
    output = run(code)
    if "no device" in output:
        pytest.skip("no oneAPI device")
    assert "does not survive fork" in output
