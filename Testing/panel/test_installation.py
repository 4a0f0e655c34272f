import ctypes
import shutil
import sys
from subprocess import CalledProcessError
from types import SimpleNamespace

import numpy as np
import pytest
from Testing.panel.test_register_tab import choose, run
from Testing.stand_ins import pip

from MultiModalRegLib.compute import DeviceChoice
from MultiModalRegLib.panel import register_tab


@pytest.fixture(autouse=True)
def without_cxx(monkeypatch):
    monkeypatch.delenv("CXX", raising=False)


def test_first_use_offers_the_compiler_and_pins_the_rest(tab, twin, oracle):
    pip.absent.update({"ziglang", "platformdirs", "tqdm"})
    choose(tab, twin(), twin(1))
    assert not pip.calls
    for _ in range(2):
        run(tab)
    (call,) = pip.calls
    assert call["names"] == ["platformdirs", "ziglang"] and call["asked"]
    assert f"numpy=={np.__version__}" in call["pins"] and not any(pin.startswith("ziglang") for pin in call["pins"])


@pytest.mark.parametrize(
    ("error", "message"),
    [(RuntimeError("User declined"), "needs ziglang"), (CalledProcessError(1, "pip"), "pip could not install ziglang")],
)
def test_declined_or_failed_installation_is_a_message(tab, twin, oracle, error, message):
    pip.absent.add("ziglang")
    pip.error = error
    choose(tab, twin(), twin(1))
    run(tab)
    assert message in tab.bar.status.text and not oracle.calls


def driver(version, cards):
    def answer(value):
        return lambda pointer: setattr(pointer._obj, "value", value)

    return SimpleNamespace(cuDriverGetVersion=answer(version), cuInit=lambda _: 0, cuDeviceGetCount=answer(cards))


@pytest.fixture
def machine(monkeypatch, tab):
    def set_up(platform="linux", library=None, programs=()):
        def load(name):
            if library is None:
                raise OSError(name)
            return library

        pip.absent.update({"pycuda", "cuda-core"})
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", platform)
            patch.setattr(ctypes, "CDLL", load)
            patch.setattr(shutil, "which", lambda name: name if name in programs else None)
            patch.setattr(register_tab, "select_device", lambda _: DeviceChoice("cuda", "A card."))
            run(tab, tab.gpu_button)
        return tab.bar.status.text

    return set_up


def test_gpu_button_names_everything_that_is_missing(machine):
    assert "macOS" in machine("darwin")
    assert all(part in machine() for part in ("no such driver", "nvcc is not on the PATH", "g++ is not on the PATH"))
    old = machine(library=driver(12040, 1), programs=["nvcc", "g++"])
    assert "is for CUDA 12.4" in old and "nvcc" not in old
    assert "finds none" in machine(library=driver(13000, 0))
    assert not pip.calls


def test_gpu_button_installs_and_then_tries_the_card(machine):
    assert machine(library=driver(13000, 1), programs=["nvcc", "g++"]) == "GPU support is ready: A card."
    assert pip.calls[0]["names"] == ["pycuda", "cuda-core"]
