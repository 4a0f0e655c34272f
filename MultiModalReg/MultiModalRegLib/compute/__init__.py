"""The two devices, which run one kernel source."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ..errors import DeviceError, InputError
from .cpu import cpu_workspace
from .cuda import cuda_workspace, usable_gpu
from .device import Buffer, OutOfMemory, Workspace
from .nvidia import NoCard
from .settings import configure, thread_count

__all__ = ["Buffer", "DeviceChoice", "Workspace", "configure", "run_on", "select_device"]

T = TypeVar("T")


@dataclass(frozen=True)
class DeviceChoice:
    name: str
    """``cpu`` or ``cuda``."""
    reason: str


def select_device(device: str = "auto") -> DeviceChoice:
    """The device that ``auto``, ``cpu`` or ``cuda`` stands for on this machine, and why."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be 'auto' or 'cpu' or 'cuda', not {device!r}.")
    if device == "cpu":
        return _cpu("as requested")
    try:
        gpu = usable_gpu()
    except DeviceError as error:
        cause = str(error).removesuffix(".")
        if device == "cuda":
            raise DeviceError(f"No GPU can be used: {cause}. Choose the device auto or cpu.") from error
        return _cpu("" if isinstance(error, NoCard) else f"as the GPU cannot be used: {cause}")
    return DeviceChoice("cuda", f"{gpu.name}, {'as requested' if device == 'cuda' else 'the first usable GPU'}.")


def run_on(device: str, work: Callable[[Workspace, DeviceChoice], T]) -> T:
    """Do ``work`` in a workspace that ends with it. Under ``auto``, what does not fit on the GPU runs on the CPU."""
    choice = select_device(device)
    if choice.name == "cuda":
        try:
            with cuda_workspace() as workspace:
                return work(workspace, choice)
        except OutOfMemory:
            if device == "cuda":
                raise
            choice = _cpu("as the volumes do not fit in the GPU's free memory")
    with cpu_workspace() as workspace:
        return work(workspace, choice)


def _cpu(why: str) -> DeviceChoice:
    threads = thread_count()
    name = f"CPU with {threads} thread{'s' * (threads > 1)}"
    return DeviceChoice("cpu", f"{name}, {why}." if why else f"{name}.")
