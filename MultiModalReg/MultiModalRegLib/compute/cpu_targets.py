"""The systems and processors that the CPU kernels are built for."""

import platform
import sys
import sysconfig
from dataclasses import dataclass

import numpy as np

# For each system, the end of zig's name for it and the suffix of its libraries.
_SYSTEMS = {"linux": ("linux-gnu", ".so"), "darwin": ("macos.13.0", ".dylib"), "win32": ("windows-gnu", ".dll")}
_PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}


@dataclass(frozen=True)
class Target:
    system: str
    """As in ``sys.platform``."""
    processor: str
    level: str = ""
    """On x86-64, the instruction set. ``x86-64-v3`` has AVX2."""

    @property
    def triple(self) -> str:
        return f"{self.processor}-{_SYSTEMS[self.system][0]}"

    @property
    def suffix(self) -> str:
        return _SYSTEMS[self.system][1]


TARGETS = [
    Target(system, *processor)
    for system in _SYSTEMS
    for processor in (("x86_64", "x86-64-v2"), ("x86_64", "x86-64-v3"), ("aarch64", ""))
]
"""Those whose kernels come with the package."""


def running_target() -> Target:
    """That of this process, which under emulation is not the machine's."""
    machine = sysconfig.get_platform().removeprefix("win-") if sys.platform == "win32" else platform.machine()
    processor = _PROCESSORS.get(machine.lower(), machine.lower())
    system = sys.platform if sys.platform in _SYSTEMS else "linux"
    return Target(system, processor, _x86_level() if processor == "x86_64" else "")


def _x86_level() -> str:
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    usable = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return "x86-64-v3" if "X86_V3" in usable or {"AVX2", "FMA3"} <= usable else "x86-64-v2"
