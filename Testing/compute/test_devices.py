import os
import re
import subprocess
import sys
import weakref
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from Testing.compute.drivers import install_driver

import MultiModalRegLib as mmr
from MultiModalRegLib import compute
from MultiModalRegLib.compute import cpu, cuda, launchers, settings
from MultiModalRegLib.compute.device import OutOfMemory
from MultiModalRegLib.compute.nvidia import usable_card
from MultiModalRegLib.phantoms.torso import mr_ct_pair

WITHOUT_A_GPU = """
import sys
sys.modules.update(dict.fromkeys(["SimpleITK", "pydicom", "nibabel", "vtk", "PIL"]))
import MultiModalRegLib as mmr
from MultiModalRegLib.phantoms.torso import mr_ct_pair
pair = mr_ct_pair(size=24)
result = mmr.register(pair.fixed, pair.moving, model="deformable")
print(result.device, result.device_reason)
try:
    mmr.register(pair.fixed, pair.moving, device="cuda")
except mmr.DeviceError as error:
    print(error)
"""


@pytest.fixture(autouse=True)
def unconfigured(monkeypatch):
    monkeypatch.setattr(settings, "_threads", None)
    monkeypatch.delenv("MULTIMODALREG_THREADS", raising=False)


def test_without_a_gpu_or_file_readers_auto_just_says_cpu_and_cuda_is_refused():
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1", "PYTHONPATH": str(Path(mmr.__file__).parents[1])}
    automatic, refusal = subprocess.check_output([sys.executable, "-c", WITHOUT_A_GPU], env=environment).splitlines()
    assert re.fullmatch(rb"cpu CPU with \d+ threads?\.", automatic)
    assert refusal.startswith(b"No GPU can be used: ")
    assert refusal.endswith(b"Choose the device auto or cpu.")


@pytest.fixture
def unopened_gpu(monkeypatch):
    monkeypatch.setattr(cuda, "_gpu", cuda._gpu.__wrapped__)


def break_imports(monkeypatch, errors):
    """Importing each named package raises its error."""

    def find_spec(name, *_):
        if name in errors:
            raise errors[name]

    for name in [name for name in sys.modules if name.partition(".")[0] in errors]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(sys, "meta_path", [SimpleNamespace(find_spec=find_spec), *sys.meta_path])


@pytest.mark.parametrize(
    ("driver", "error", "cause"),
    [
        ({"status": 803}, None, "does not start (CUDA error 803)"),
        ({"version": 11040}, None, "is for CUDA 11.4"),
        ({}, ModuleNotFoundError("cuda"), 'add the extra "gpu"'),
        ({}, FileNotFoundError("v11.2\\bin"), "do not load (FileNotFoundError: v11.2"),
        ({}, RuntimeError("first\nsecond"), "do not load (RuntimeError: first)"),
    ],
)
def test_no_fault_of_a_gpu_library_keeps_auto_from_the_cpu(monkeypatch, unopened_gpu, driver, error, cause):
    install_driver(monkeypatch, **driver)
    break_imports(monkeypatch, {"pycuda": error, "cuda": error})
    choice = mmr.select_device()
    assert choice.name == "cpu" and cause in choice.reason
    with pytest.raises(mmr.DeviceError, match=re.escape(cause)):
        mmr.select_device("cuda")


def test_a_broken_pycuda_gives_way_to_nvidias_wheel(monkeypatch):
    break_imports(monkeypatch, {"pycuda": FileNotFoundError("CUDA_PATH names a toolkit that is gone")})
    monkeypatch.setattr(launchers, "BindingsLauncher", lambda: "the wheel")
    assert launchers.open_launcher() == "the wheel"


@pytest.mark.gpu
def test_both_launchers_give_the_same_bits(monkeypatch):
    pytest.importorskip("pycuda")
    pair, mapped = mr_ct_pair(size=48), []
    for launcher in (launchers.PyCudaLauncher, launchers.BindingsLauncher):
        monkeypatch.setattr(cuda, "_gpu", cache(lambda launcher=launcher: cuda.Gpu(usable_card(), launcher())))
        mapped.append(mmr.register(pair.fixed, pair.moving, model="deformable", device="cuda").transform(pair.points))
    assert np.array_equal(*mapped)


def test_what_does_not_fit_on_the_gpu_runs_on_the_cpu_unless_the_gpu_was_asked_for(monkeypatch):
    @contextmanager
    def full():
        raise OutOfMemory("Full.")
        yield

    monkeypatch.setattr(compute, "usable_gpu", lambda: SimpleNamespace(name="Card"))
    monkeypatch.setattr(compute, "cuda_workspace", full)
    assert mmr.select_device().name == "cuda"
    choice = compute.run_on("auto", lambda _, choice: choice)
    assert choice.name == "cpu"
    assert "do not fit" in choice.reason
    with pytest.raises(mmr.DeviceError, match="Full"):
        compute.run_on("cuda", lambda _, choice: choice)


def test_threads_follow_the_affinity_then_the_environment_then_configure(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 4, 5}, raising=False)
    assert "3 threads" in mmr.select_device("cpu").reason
    monkeypatch.setenv("MULTIMODALREG_THREADS", " 7 ")
    assert "7 threads" in mmr.select_device("cpu").reason
    mmr.configure(threads=np.int64(1))
    assert "1 thread," in mmr.select_device("cpu").reason


@pytest.mark.parametrize("count", [0, -1, 1.5, "many", 5000])
def test_an_unusable_thread_count_is_refused(monkeypatch, count):
    with pytest.raises(mmr.InputError, match="threads must be a whole number"):
        mmr.configure(threads=count)
    monkeypatch.setenv("MULTIMODALREG_THREADS", str(count))
    with pytest.raises(mmr.InputError, match="MULTIMODALREG_THREADS"):
        mmr.select_device("cpu")


def test_buffers_outlive_the_scopes_inside_theirs(workspace):
    array = np.arange(1001, dtype=np.int16)
    kept = workspace.upload(array[::-1])
    for _ in range(3):
        with workspace.scope():
            assert not workspace.download(workspace.zeros(5000, np.float32)).any()
            workspace.upload(np.ones(5000, np.float32))
    assert np.array_equal(workspace.download(kept), array[::-1])


def test_helper_threads_that_never_start_keep_no_memory(monkeypatch):
    waiting = []
    busy = SimpleNamespace(submit=lambda *job: waiting.append(job) or Future())
    monkeypatch.setattr(cpu, "_pool", lambda *_: busy)
    monkeypatch.setattr(settings, "_threads", 2)
    volume = mmr.Volume(np.ones((40, 40, 40), np.float32), np.eye(4))
    result = weakref.ref(mmr.resample(volume, np.diag([0.9, 0.9, 0.9, 1]), like=volume, device="cpu").array)
    assert waiting and result() is None


def test_a_request_beyond_all_memory_is_a_device_error(device):
    with pytest.raises(mmr.DeviceError, match="do not fit"):
        compute.run_on(device, lambda workspace, _: workspace.empty(1 << 50, np.uint8))


@pytest.mark.parametrize("size", [(4 << 20) + 1, (61 << 20) + 123])
def test_large_uploads_arrive_whole(workspace, size):
    content = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    assert np.array_equal(workspace.download(workspace.upload(content)), content)
