"""The installed library, used from outside the checkout after the install has been moved."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import cffi
import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs" / "examples"
CC, CMAKE = os.environ["CC"], os.environ["CMAKE"]


def run(*command, **variables):
    words = [str(word) for word in command]
    result = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run(CMAKE, "--install", os.environ["COLXCHG_BUILD"], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.glob("lib*/**/libcolxchg.so.0"))


def round_trip(library, folder):
    search = str(library.parent / "pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "colxchg", PKG_CONFIG_LIBDIR=search).split()
    run(CC, EXAMPLES / "round_trip.c", "-o", folder / "program", *flags)
    return run(folder / "program", LD_LIBRARY_PATH=str(library.parent))


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="no pkg-config")
def test_a_program_builds_through_pkg_config_alone(library, tmp_path):
    assert "\n0 of " in round_trip(library, tmp_path)


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="no pkg-config")
@pytest.mark.parametrize(("generator", "suffix"), [("TGZ", "tar.gz"), ("DEB", "deb")])
def test_a_program_runs_from_each_package(generator, suffix, tmp_path):
    if suffix == "deb" and not shutil.which("dpkg"):
        pytest.skip("no dpkg")
    settings = Path(os.environ["COLXCHG_BUILD"]) / "CPackConfig.cmake"
    run(Path(CMAKE).with_name("cpack"), "--config", settings, "-G", generator, "-B", tmp_path)
    (package,) = tmp_path.glob(f"colxchg*.{suffix}")
    if suffix == "deb":
        run("dpkg", "--extract", package, tmp_path / "root")
        assert run("dpkg", "--field", package, "Depends").startswith("libc6")
    else:
        shutil.unpack_archive(package, tmp_path / "root")
    assert "\n0 of " in round_trip(next(tmp_path.glob("root/**/libcolxchg.so.0")), tmp_path)


def test_a_program_builds_through_the_cmake_package(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(user C)
        find_package(colxchg 0.1 REQUIRED)
        add_executable(program "{EXAMPLES}/round_trip.c")
        target_link_libraries(program colxchg::colxchg)""")
    run(CMAKE, "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(CMAKE, "--build", tmp_path / "build")
    assert "\n0 of " in run(tmp_path / "build" / "program")


def test_a_program_loads_it_by_dlopen(prefix, library, tmp_path):
    run(CC, EXAMPLES / "loaded.c", f"-I{prefix}/include", "-o", tmp_path / "program", "-ldl")
    assert run(tmp_path / "program", LD_LIBRARY_PATH=str(library.parent)) == "0 3 1 4 2 5\n"


@pytest.mark.parametrize(("compiler", "language"), [(CC, "c99"), ("c++", "c++11")])
def test_the_headers_stand_alone_in_c99_and_cxx(prefix, compiler, language):
    if not shutil.which(compiler):
        pytest.skip(f"no {compiler}")
    flags = [f"-std={language}", "-x", language[:-2], "-Wall", "-Wextra", "-pedantic", "-Werror"]
    headers = [prefix / "include" / "colxchg" / name for name in ("colxchg.h", "results.h")]
    run(compiler, *flags, "-fsyntax-only", f"-I{prefix}/include", *headers)


def test_it_exports_the_header_and_nothing_else_and_needs_only_libc(prefix, library):
    declarations = (prefix / "include" / "colxchg" / "colxchg.cdef").read_text()
    symbols = run("nm", "--dynamic", "--defined-only", library)
    exported = set(re.findall(r" [^A] (\w+)", symbols))
    assert exported == set(re.findall(r"(colxchg_\w+)\(", declarations))
    dynamic = run("readelf", "--dynamic", library)
    assert "NODELETE" in dynamic
    assert "soname: [libcolxchg.so.0]" in dynamic
    needed = set(re.findall(r"Shared library: \[(\w+)", dynamic))
    assert needed <= {"libc", "libdl", "libpthread", "ld"}


def test_cffi_reads_the_declarations(prefix, library):
    ffi = cffi.FFI()
    ffi.cdef((prefix / "include" / "colxchg" / "colxchg.cdef").read_text())
    loaded = ffi.dlopen(str(library))
    assert loaded.colxchg_version() // 1000 % 1000 == loaded.COLXCHG_VERSION_MINOR
    assert ffi.sizeof("colxchg_view") == ffi.sizeof("DLTensor")
    assert ffi.sizeof("struct ArrowDeviceArray") == 128
    assert (loaded.DLPACK_FLAG_BITMASK_IS_COPIED, loaded.ARROW_DEVICE_CUDA) == (2, 2)


def test_a_plain_c_program_finds_the_oneapi_plugin_beside_the_library(prefix, library, tmp_path):
    if not any(Path(os.environ["COLXCHG_BUILD"]).glob("libcolxchg_oneapi.so.*")):
        pytest.skip("the oneAPI plug-in was not built")
    (tmp_path / "count.c").write_text("""
        #include <colxchg/colxchg.h>
        #include <stdio.h>
        int main(void) {
          int32_t count = 0;
          colxchg_error error;
          puts(colxchg_device_count(COLXCHG_DEVICE_ONEAPI, &count, &error) ? error.message : "ok");
        }""")
    run(CC, tmp_path / "count.c", f"-I{prefix}/include", library, "-o", tmp_path / "count")
    output = run(tmp_path / "count", LD_LIBRARY_PATH=str(library.parent))
    assert output == "ok\n" or "shows no oneAPI device" in output
