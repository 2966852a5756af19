"""What only a fresh process can show."""

import os
import subprocess
import sys
from pathlib import Path

import native
import pytest

COPY = """
import native, pyarrow as pa
column = native.from_pyarrow(pa.array(["a", None])).move(native.CUDA)
assert column.to_pyarrow().to_pylist() == ["a", None]
print(*(native.library.colxchg_counter(c) for c in (native.COMPILES, native.DISK_HITS)))
"""


def run(script, **variables):
    return subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


@pytest.mark.skipif(not native.gpu_count(), reason="no GPU")
def test_a_second_process_compiles_nothing(tmp_path):
    outputs = [run(COPY, COLXCHG_CACHE_DIR=str(tmp_path)).stdout for _ in range(2)]
    assert outputs == ["2 0\n", "0 2\n"]


@pytest.mark.skipif(not native.gpu_count(), reason="no GPU")
def test_a_kernel_without_nvrtc_is_an_error_that_names_the_remedy():
    assert "RuntimeError: no NVRTC" in run(COPY, COLXCHG_NVRTC="/nonexistent").stderr


def test_host_work_loads_no_driver_starts_no_thread_and_prints_nothing():
    result = run("""
import os, native, pyarrow as pa
array = pa.array([["a"], None])
threads = len(os.listdir("/proc/self/task"))
column = native.from_pyarrow(array).move(native.CPU, copy=native.ALWAYS)
column.validate()
native.call("trim")
assert column.to_pyarrow().equals(array)
assert len(os.listdir("/proc/self/task")) == threads
maps = open("/proc/self/maps").read()
assert "libcuda" not in maps and "libnvrtc" not in maps
""")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
