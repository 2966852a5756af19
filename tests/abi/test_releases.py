"""Each folder here is a release. What was written for it must work with this build."""

import os
import subprocess
import sys
from pathlib import Path

import colxchg
import pytest
from interface import FACTS

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/client.c"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def test_this_version_is_frozen():
    assert colxchg.__version__.rpartition(".")[0] in [release.name for release in RELEASES]


@each_release
@pytest.mark.parametrize("file", FACTS)
def test_its_interface_is_still_there(release, file):
    assert set((release / file).read_text().splitlines()) - set(FACTS[file]()) == set()


@each_release
@pytest.mark.parametrize("built", ["then", "now"])
def test_its_c_client_runs(release, built, tmp_path):
    """The accessors are inline, so a binary of that time holds those of its own headers."""
    library = Path(colxchg.get_library())
    flags = ["-std=c99", "-I", colxchg.get_include(), library, f"-Wl,-rpath,{library.parent}"]
    if built == "then":
        flags = ["-I", release / "include", *flags]
    compiler = os.environ.get("CC", "cc")
    subprocess.run([compiler, release / "client.c", *flags, "-o", tmp_path / "client"], check=True)
    subprocess.run([tmp_path / "client"], check=True)


@each_release
def test_its_python_client_runs_and_reads_what_it_stored(release):
    subprocess.run([sys.executable, release / "client.py"], check=True)
