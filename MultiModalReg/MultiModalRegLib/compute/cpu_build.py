"""The CPU kernels as a shared library: built with the package for every target or, in a checkout, at first use."""

import ctypes
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from ..errors import DeviceError
from .cache import cached_build, find_build
from .cpu_targets import TARGETS, Target, running_target
from .settings import thread_count
from .source import kernel_source

T = TypeVar("T")

PREBUILT = Path(__file__).with_name("prebuilt")
_FLAGS = (
    *("-std=c++17", "-O2", "-shared", "-nostdlib", "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti"),
    *("-fno-math-errno", "-fno-strict-aliasing", "-fno-stack-protector", "-ffp-contract=fast", "-fwrapv", "-w"),
)
_PATIENCE_SECONDS = 300


def load_library() -> ctypes.CDLL:
    """The kernels for the running process."""
    target = running_target()
    if path := prebuilt_library(target):
        try:
            return _load(path)
        except OSError as error:
            raise DeviceError(f"The CPU kernels cannot be loaded ({error}). Allow {path} to run.") from error
    if command := own_compiler():
        command += {"x86_64": [f"-march={target.level}"], "aarch64": ["-mno-outline-atomics"]}.get(target.processor, [])
        return cached_build(repr((command, _FLAGS)), target.suffix, lambda path: compile_library(command, path), _load)
    return _built_by_zig(target, _load)


def prebuilt_library(target: Target) -> Path | None:
    """The library that came with the package, if it was built from the present source."""
    return find_build(PREBUILT, _recipe(target), target.suffix)


def prebuild(folder: Path) -> None:
    """Fill the folder that is shipped as ``PREBUILT``."""
    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(lambda target: _built_by_zig(target, lambda path: shutil.copy(path, folder)), TARGETS))


def own_compiler() -> list[str]:
    """The command that ``CXX`` holds, if any."""
    text = os.environ.get("CXX", "").strip()
    if shutil.which(text):
        return [text]
    try:
        return shlex.split(text.replace("\\", "\\\\") if sys.platform == "win32" else text)
    except ValueError:
        raise DeviceError(f"CXX has a quotation mark that is not closed: {text}") from None


def zig_command(target: Target) -> list[str]:
    """The compiler in the ``ziglang`` wheel, which builds for any target."""
    package = find_spec("ziglang")
    if package is None or package.origin is None:
        raise DeviceError("The CPU kernels need a compiler. Install the Python package ziglang, or set CXX.")
    zig = Path(package.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")
    processor = f"-mcpu={target.level.replace('-', '_') or 'baseline'}"
    # Zig would otherwise spend longer on building its own runtime than on the kernels.
    return [str(zig), "cc", "-target", target.triple, processor, "-g0", "-fno-sanitize=undefined", "-rtlib=none"]


def compile_library(command: list[str], output: Path) -> None:
    """Build ``output``, using its folder as scratch space."""
    folder = output.parent
    (folder / "kernels.cpp").write_text(kernel_source(), encoding="utf-8")
    flags = [*_FLAGS, *{".so": ["-fPIC"], ".dylib": ["-lSystem"], ".dll": []}[output.suffix]]
    try:
        run = subprocess.run(
            [*command, "kernels.cpp", *flags, "-o", output.name],
            cwd=folder,
            env=os.environ | {"ZIG_GLOBAL_CACHE_DIR": str(folder), "ZIG_LOCAL_CACHE_DIR": str(folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = error.strerror if isinstance(error, OSError) else "it did not finish"
        raise DeviceError(
            f"The compiler {command[0]} could not be run ({cause}). Allow it to run, or set CXX to g++ or clang++."
        ) from error
    if run.returncode or not output.exists():
        lines = run.stderr.strip().splitlines() or [f"exit status {run.returncode}"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise DeviceError(
            f"The compiler {command[0]} failed to build the CPU kernels ({cause.strip()}). "
            "Set CXX to a recent g++ or clang++, or unset it to use the ziglang package."
        ) from RuntimeError(run.stderr)


def _built_by_zig(target: Target, load: Callable[[Path], T]) -> T:
    return cached_build(_recipe(target), target.suffix, lambda path: compile_library(zig_command(target), path), load)


def _recipe(target: Target) -> str:
    return repr((target.triple, target.level, _FLAGS))


def _load(path: Path) -> ctypes.CDLL:
    return ctypes.CDLL(str(path))
