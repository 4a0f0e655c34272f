"""Building the one kernel source for every target, and what users see when that goes wrong."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

import MultiModalRegLib as mmr
from MultiModalRegLib.compute import cache as kernel_cache
from MultiModalRegLib.compute import cpu_build, cuda_build, settings
from MultiModalRegLib.compute.cache import cached_build
from MultiModalRegLib.compute.cpu_targets import Target, running_target
from MultiModalRegLib.compute.nvidia import OLDEST_CARD
from MultiModalRegLib.compute.source import kernel_arguments, kernel_parts, kernel_source, struct

BUILD_WITH_ANOTHER = """
import os, sys, time
from pathlib import Path
from MultiModalRegLib.compute.cache import cached_build

def build(path):
    path.write_text("half")
    Path(sys.argv[1], str(os.getpid())).touch()
    while len(os.listdir(sys.argv[1])) < 2:
        time.sleep(0.01)
    path.write_text("whole " + sys.argv[2])

print(cached_build("recipe", ".so", build, Path.read_text))
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "_cache_dir", None)
    monkeypatch.setenv("MULTIMODALREG_CACHE", str(tmp_path / "kernel cache é"))
    monkeypatch.delenv("CXX", raising=False)
    return tmp_path / "kernel cache é"


def layout_assertions():
    """C++ that compiles only if each struct lies in memory as Python takes it to."""
    package = "".join(path.read_text("utf-8") for path in Path(mmr.__file__).parent.rglob("*.py"))
    checks = []
    for name in {*kernel_arguments().values(), *re.findall(r'\b(?:struct|record)\(\s*"(\w+)"', package)}:
        layout = struct(name)
        checks.append(f"sizeof({name}) == {layout.itemsize}")
        checks += [f"__builtin_offsetof({name}, {field}) == {layout.fields[field][1]}" for field in layout.names]
    return "".join(f"static_assert({check});\n" for check in checks)


@pytest.mark.skipif(sys.platform == "darwin", reason="There is no NVRTC for macOS.")
def test_nvrtc_compiles_every_kernel_for_the_oldest_supported_card():
    oldest = cuda_build.architecture_for(OLDEST_CARD[cuda_build.nvrtc_release()])
    with ThreadPoolExecutor() as pool:
        cubin = b"".join(pool.map(lambda kernels: cuda_build.compile_module(oldest, kernels), kernel_parts()))
    assert len(kernel_arguments()) == kernel_source().count("\nKERNEL(")
    assert [name for name in kernel_arguments() if f".text.{name}\0".encode() not in cubin] == []


@pytest.mark.skipif(sys.platform == "darwin", reason="There is no NVRTC for macOS.")
def test_nvrtc_failure_is_one_line():
    with pytest.raises(mmr.DeviceError, match=r"\ANVRTC could not compile the kernels for sm_10 [^\n]+\Z"):
        cuda_build.compile_module("sm_10")


@pytest.mark.skipif(sys.platform == "darwin", reason="There is no NVRTC for macOS.")
def test_a_card_newer_than_nvrtc_gets_ptx():
    assert cuda_build.architecture_for((9, 0)) == "sm_90"
    ptx = cuda_build.compile_module(cuda_build.architecture_for((99, 0)), ["ingest"])
    assert b".entry ingest(" in ptx and ptx.endswith(b"\0")


@pytest.mark.parametrize(
    ("target", "magic"),
    [(Target("win32", "aarch64"), b"MZ"), (Target("darwin", "x86_64", "x86-64-v2"), b"\xcf\xfa\xed\xfe\x07")],
    ids=["windows-arm", "macos-intel"],
)
def test_cpu_kernels_link_for_other_systems_with_pythons_layouts(tmp_path, monkeypatch, target, magic):
    """Two that differ most from the usual. Building a wheel, as CI does, links all."""
    monkeypatch.setattr(cpu_build, "kernel_source", lambda: kernel_source() + layout_assertions())
    cpu_build.compile_library(cpu_build.zig_command(target), tmp_path / f"kernels{target.suffix}")
    library = (tmp_path / f"kernels{target.suffix}").read_bytes()
    assert library.startswith(magic)
    assert [name for name in kernel_arguments() if f"{name}\0".encode() not in library] == []


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("missing", "could not be run"), ("blocked", "could not be run"), ("failing", "failed .*error: no such flag")],
)
def test_an_unusable_compiler_is_named(cache, tmp_path, monkeypatch, fault, cause):
    script = tmp_path / "compiler.py"
    if fault != "missing":
        script.write_text("import sys; sys.exit('note\\nerror: no such flag\\nmore')")
    monkeypatch.setenv("CXX", f"'{sys.executable}' '{script}'" if fault == "failing" else f"'{script}'")
    with pytest.raises(mmr.DeviceError, match=rf"\AThe compiler .*{cause}.*CXX.*\Z"):
        cpu_build.load_library()
    assert list(cache.iterdir()) == []


def test_a_missing_ziglang_is_named(cache, monkeypatch):
    monkeypatch.setattr(cpu_build, "find_spec", lambda name: None)
    with pytest.raises(mmr.DeviceError, match="Install the Python package ziglang"):
        cpu_build.load_library()


def test_a_path_in_cxx_keeps_its_backslashes_on_windows(monkeypatch):
    monkeypatch.setenv("CXX", r'"C:\Program Files\LLVM\clang++.exe" -IC:\include')
    monkeypatch.setattr(cpu_build, "sys", SimpleNamespace(platform="win32"))
    assert cpu_build.own_compiler() == [r"C:\Program Files\LLVM\clang++.exe", r"-IC:\include"]


def test_prebuilt_kernels_need_neither_compiler_nor_cache_and_are_never_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu_build, "TARGETS", [running_target()])
    monkeypatch.setattr(cpu_build, "PREBUILT", tmp_path)
    cpu_build.prebuild(tmp_path)
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(kernel_cache, "cache_folder", None)
    assert all(hasattr(cpu_build.load_library(), name) for name in kernel_arguments())
    monkeypatch.setattr(kernel_cache, "kernel_source", lambda: kernel_source() + "// edited")
    assert cpu_build.prebuilt_library(running_target()) is None


def test_a_temporary_folder_stands_in_for_a_cache_that_cannot_be_written(cache):
    cache.write_text("A file is in the way.")
    assert cached_build("unwritable", ".so", lambda path: path.write_text("code"), Path.read_text) == "code"


def test_a_temporary_folder_stands_in_for_a_cache_whose_programs_may_not_run(cache):
    def load(path):
        if path.parent == cache:
            raise OSError("failed to map segment from shared object")
        return path

    assert cached_build("noexec", ".so", Path.touch, load).exists()


def test_with_no_usable_folder_at_all_the_remedy_is_named(cache):
    with pytest.raises(mmr.DeviceError, match="MULTIMODALREG_CACHE"):
        cached_build("nowhere", ".so", Path.touch, Path.mkdir)


@pytest.mark.parametrize("damaged", [b"", b"co", b"c0de"])
def test_a_build_is_reused_until_it_is_damaged(cache, damaged):
    builds = []

    def built(recipe="recipe"):
        return cached_build(recipe, ".so", lambda path: builds.append(path.write_bytes(b"code")), Path)

    assert built() == built()
    assert len(builds) == 1
    built().write_bytes(damaged)
    assert built().read_bytes() == b"code"
    assert len(builds) == 2
    assert built("other flags") != built()


def test_configure_sets_the_cache_folder(cache, tmp_path):
    mmr.configure(cache_dir=tmp_path / "mine")
    assert cached_build("recipe", ".so", Path.touch, Path).parent == tmp_path / "mine"


@pytest.mark.parametrize("contents", [("a", "a"), ("a", "b")])
def test_two_processes_build_at_once(cache, tmp_path, contents):
    (tmp_path / "started").mkdir()
    environment = os.environ | {"PYTHONPATH": str(Path(mmr.__file__).parents[1])}
    command = [sys.executable, "-c", BUILD_WITH_ANOTHER, tmp_path / "started"]
    processes = [subprocess.Popen([*command, c], env=environment, stdout=subprocess.PIPE, text=True) for c in contents]
    try:
        assert [process.communicate(timeout=60)[0] for process in processes] == [f"whole {c}\n" for c in contents]
    finally:
        for process in processes:
            process.kill()
    assert {path.read_text() for path in cache.iterdir()} == {f"whole {content}" for content in contents}
