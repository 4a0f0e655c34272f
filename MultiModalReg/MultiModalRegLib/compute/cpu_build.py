"""Compiles the kernels into a shared library for the running process."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..errors import DeviceError
from .cache import cached_build
from .source import kernel_source

_FLAGS = (
    *("-std=c++17", "-O2", "-shared", "-nostdlib", "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti"),
    *("-fno-math-errno", "-fno-strict-aliasing", "-fno-stack-protector", "-ffp-contract=fast", "-fwrapv", "-w"),
)
_SYSTEMS = {"win32": ("windows-gnu", ".dll"), "darwin": ("macos.13.0", ".dylib")}
_PATIENCE_SECONDS = 300


def library_path() -> Path:
    """The compiled kernels, built on first use."""
    system, suffix = _SYSTEMS.get(sys.platform, ("linux-gnu", ".so"))
    processor = "aarch64" if platform.machine().lower() in ("arm64", "aarch64") else "x86_64"
    level = _x86_level() if processor == "x86_64" else ""
    if compiler := os.environ.get("CXX", "").strip():
        command = [compiler] if shutil.which(compiler) else shlex.split(compiler)
        command += [f"-march={level}"] if level else ["-mno-outline-atomics"]
        return cached_build(repr((command, _FLAGS)), suffix, lambda path: compile_library(command, path))
    target = f"{processor}-{system}"
    return cached_build(
        repr((target, level, _FLAGS)), suffix, lambda path: compile_library(zig_command(target, level), path)
    )


def zig_command(target: str, level: str = "") -> list[str]:
    """The ``ziglang`` wheel's compiler for a target such as ``x86_64-macos.13.0``."""
    package = find_spec("ziglang")
    if package is None or package.origin is None:
        raise DeviceError("The CPU kernels need a compiler. Install the Python package ziglang, or set CXX.")
    zig = Path(package.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")
    processor = f"-mcpu={level.replace('-', '_') or 'baseline'}"
    # Zig would otherwise spend longer on building its own runtime than on the kernels.
    return [str(zig), "cc", "-target", target, processor, "-g0", "-fno-sanitize=undefined", "-rtlib=none"]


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


def _x86_level() -> str:
    """The instruction set of this process, which under emulation is not the machine's."""
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    usable = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return "x86-64-v3" if "X86_V3" in usable or {"AVX2", "FMA3"} <= usable else "x86-64-v2"
