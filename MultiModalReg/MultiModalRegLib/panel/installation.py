"""Adding the Python packages that Slicer does not bundle, without replacing any that it has."""

import ctypes
import importlib
import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory
from typing import Any

import slicer.packaging
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..errors import DeviceError

_RESOURCES = Path(__file__).parents[2] / "Resources"
_COMPILER = "ziglang"
# Nodes need no file readers.
_FOR_NODES = {_COMPILER, "platformdirs"}
_BUNDLED = {"numpy", "scipy", "simpleitk", "pydicom", "pillow"}
_CUDA_VERSION = 13


def missing_packages(files: bool = False) -> list[Any]:
    """What registering nodes still needs or, with ``files``, what the command line does."""
    wanted = [
        requirement
        for requirement in slicer.packaging.load_requirements(_RESOURCES / "requirements.txt")
        if (files or requirement.name in _FOR_NODES)
        and not (requirement.name == _COMPILER and os.environ.get("CXX", "").strip())
    ]
    return _missing(wanted)


def ensure_packages(files: bool = False, ask: bool = True) -> None:
    _install(missing_packages(files), ask)


def ensure_gpu_packages() -> None:
    """Install PyCUDA and the kernel compiler, or raise a ``DeviceError`` that lists what stands in the way."""
    missing = _missing(slicer.packaging.load_requirements(_RESOURCES / "requirements-gpu.txt"))
    if sys.platform == "darwin":
        raise DeviceError("NVIDIA GPUs do not work on macOS. MultiModalReg uses the CPU.")
    lacking = _lacking_driver()
    if any(requirement.name == "pycuda" for requirement in missing):
        lacking += _lacking_build_tools()
    if lacking:
        listed = "".join(f"\n- {item}" for item in lacking)
        raise DeviceError(f"GPU support needs:{listed}\nUntil then MultiModalReg uses the CPU.")
    _install([*missing_packages(), *missing], ask=True)


def _missing(requirements: Iterable[Any]) -> list[Any]:
    return [requirement for requirement in requirements if not slicer.packaging.pip_check(requirement)]


def _install(requirements: list[Any], ask: bool) -> None:
    if not requirements:
        return
    names = ", ".join(map(str, requirements))
    with TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("\n".join(_pins(requirements)), encoding="utf-8")
        try:
            slicer.packaging.pip_ensure(
                requirements,
                constraints=constraints,
                prompt_install=ask,
                prompt_restart=ask,
                requester="MultiModalReg",
                skip_in_testing=False,
                show_progress=ask,
            )
        except CalledProcessError as error:
            raise DeviceError(f"pip could not install {names}. Its output is in Slicer's log.") from error
        except RuntimeError as error:
            raise DeviceError(f"MultiModalReg needs {names}, which was not installed ({error}).") from error
    importlib.invalidate_caches()


def _pins(requirements: list[Any]) -> list[str]:
    """Every installed package at its version, so that pip refuses rather than break Slicer or another extension."""
    free = {canonicalize_name(requirement.name) for requirement in requirements} - _BUNDLED
    pins: dict[str, str] = {}
    for package in distributions():
        name = canonicalize_name(package.metadata["Name"] or "")
        with suppress(InvalidRequirement):
            pins.setdefault(name, str(Requirement(f"{name}=={package.version}")))
    return [pin for name, pin in pins.items() if name not in free]


def _lacking_driver() -> list[str]:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return [f"an NVIDIA GPU and its driver, for CUDA {_CUDA_VERSION} or later; no such driver was found"]
    version, count = ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    if version.value < 1000 * _CUDA_VERSION:
        found = f"{version.value // 1000}.{version.value % 1000 // 10}"
        return [f"an NVIDIA driver for CUDA {_CUDA_VERSION} or later; the installed one is for CUDA {found}"]
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return ["an NVIDIA GPU; the driver is installed but finds none"]
    return []


def _lacking_build_tools() -> list[str]:
    """PyCUDA is published as source only."""
    lacking = []
    if not shutil.which("nvcc"):
        lacking.append("the CUDA Toolkit, to build PyCUDA once; nvcc is not on the PATH")
    if sys.platform == "win32":
        if not Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer").is_dir():
            lacking.append("Microsoft's C++ Build Tools, to build PyCUDA once")
    elif not any(shutil.which(compiler) for compiler in ("g++", "c++")):
        lacking.append("a C++ compiler, to build PyCUDA once; g++ is not on the PATH")
    return lacking
