"""Adding the Python packages that Slicer does not bundle, without replacing any that it has."""

import importlib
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

from ..compute.cpu_build import own_compiler, prebuilt_library
from ..compute.cpu_targets import running_target
from ..compute.nvidia import Card, usable_card
from ..errors import DeviceError

_RESOURCES = Path(__file__).parents[2] / "Resources"
_BUNDLED = {"numpy", "scipy", "simpleitk", "pydicom", "pillow"}
_GPU_EXTRAS = {12: "gpu", 13: "gpu-cu13"}


def missing_packages(files: bool = False) -> list[Any]:
    """What registering nodes still needs or, with ``files``, what the command line does.

    Nodes need no file readers, so a packaged extension, which brings its kernels, needs nothing for them.
    """
    wanted = _requirements() if files else []
    if not prebuilt_library(running_target()):
        wanted += [*_for_the_cache(), *([] if own_compiler() else _requirements("compiler"))]
    return _missing(dict.fromkeys(wanted))


def ensure_packages(files: bool = False, ask: bool = True) -> None:
    _install(missing_packages(files), ask)


def ensure_gpu_packages() -> None:
    """Install NVIDIA's wheels, or raise a ``DeviceError`` that says what stands in the way before any download."""
    if sys.platform == "darwin":
        raise DeviceError("NVIDIA GPUs do not work on macOS. MultiModalReg uses the CPU.")
    try:
        release = _cuda_release(usable_card())
    except DeviceError as error:
        raise DeviceError(f"No GPU can be used: {error}. MultiModalReg uses the CPU.") from error
    wanted = [*missing_packages(), *_for_the_cache(), *_requirements(_GPU_EXTRAS[release])]
    _install(_missing(dict.fromkeys(wanted)), ask=True)


def conflict() -> str:
    """What to tell the user about an installed package that crashes Slicer, if there is one."""
    if sys.platform != "linux" or not slicer.packaging.pip_check(Requirement("python-gdcm")):
        return ""
    return (
        "The Python package python-gdcm clashes with Slicer's own GDCM and makes Slicer crash. MultiModalReg does not "
        "need it. Close Slicer and, in its folder, run: bin/PythonSlicer -m pip uninstall -y python-gdcm"
    )


def _requirements(extra: str = "") -> list[Any]:
    name = f"requirements-{extra}.txt" if extra else "requirements.txt"
    return slicer.packaging.load_requirements(_RESOURCES / name)


def _for_the_cache() -> list[Any]:
    return [requirement for requirement in _requirements() if requirement.name == "platformdirs"]


def _cuda_release(card: Card) -> int:
    """12, which runs on the most cards, unless another package has installed a part of 13."""
    if not any(map(slicer.packaging.pip_check, _requirements(_GPU_EXTRAS[13]))):
        return 12
    try:
        card.check_release(13)
    except DeviceError as error:
        raise DeviceError(f"another package, such as PyTorch, has installed CUDA 13, but {error}") from None
    return 13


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
