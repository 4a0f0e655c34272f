import sys
from subprocess import CalledProcessError

import numpy as np
import pytest
from Testing.compute.drivers import install_driver
from Testing.panel.test_register_tab import choose, run
from Testing.stand_ins import pip

from MultiModalRegLib.compute import DeviceChoice
from MultiModalRegLib.panel import installation, register_tab

PASCAL, HOPPER = (6, 1), (9, 0)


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


def test_a_packaged_extension_downloads_nothing(tab, twin, oracle, monkeypatch, tmp_path):
    monkeypatch.setattr(installation, "prebuilt_library", lambda target: tmp_path / "kernels.so")
    pip.absent.update({"ziglang", "platformdirs", "tqdm"})
    choose(tab, twin(), twin(1))
    run(tab)
    assert oracle.calls and not pip.calls


@pytest.fixture
def click_gpu_button(monkeypatch, tab):
    def click(platform="linux", bindings=None, **driver):
        pip.absent.update({"nvidia-cuda-nvrtc-cu12", "nvidia-cuda-nvrtc"})
        if bindings:
            pip.versions["cuda-bindings"] = bindings
        else:
            pip.absent.add("cuda-bindings")
        with monkeypatch.context() as patch:
            patch.setattr(installation, "missing_packages", list)
            patch.setattr(sys, "platform", platform)
            install_driver(patch, **driver)
            patch.setattr(register_tab, "select_device", lambda _: DeviceChoice("cuda", "A card."))
            run(tab, tab.gpu_button)
        return tab.bar.status.text

    return click


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ({"platform": "darwin"}, "macOS"),
        ({"version": None}, "no NVIDIA card"),
        ({"status": 100}, "no NVIDIA card"),
        ({"version": 11080}, "is for CUDA 11.8, and 12 or later"),
        ({"capability": (3, 5)}, "compute capability 3.5"),
        ({"bindings": "13.0.3", "version": 13000, "capability": PASCAL}, "has installed CUDA 13, but"),
        ({"bindings": "13.0.3", "version": 12040, "capability": HOPPER}, "is for CUDA 12.4, and 13 or later"),
    ],
)
def test_gpu_button_checks_card_and_driver_before_it_downloads(click_gpu_button, machine, message):
    assert message in click_gpu_button(**machine)
    assert not pip.calls


@pytest.mark.parametrize(
    ("machine", "installed"),
    [
        ({"version": 12000, "capability": PASCAL}, ["cuda-bindings", "nvidia-cuda-nvrtc-cu12"]),
        ({"version": 13000, "platform": "win32"}, ["cuda-bindings", "nvidia-cuda-nvrtc-cu12"]),
        ({"version": 13000, "bindings": "12.9.4"}, ["nvidia-cuda-nvrtc-cu12"]),
        ({"version": 13000, "bindings": "13.0.3"}, ["nvidia-cuda-nvrtc"]),
    ],
)
def test_gpu_button_installs_wheels_that_follow_pytorchs_cuda(click_gpu_button, machine, installed):
    assert click_gpu_button(**machine) == "GPU support is ready: A card."
    assert [call["names"] for call in pip.calls] == [installed]
