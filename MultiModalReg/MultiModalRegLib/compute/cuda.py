"""The GPU device: memory, staging and errors, whichever launcher makes the driver calls."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from threading import Lock

import numpy as np

from ..errors import DeviceError
from .cache import cached_build
from .cuda_build import architecture_for, compile_module, nvrtc_release
from .device import Buffer, OutOfMemory, Workspace
from .launchers import Kernel, Launcher, open_launcher
from .nvidia import Card, usable_card
from .source import kernel_arguments, kernel_parts, struct

_BLOCK_BYTES = 64 << 20
_ALIGNMENT = 256
_STAGES, _STAGE_BYTES = 6, 4 << 20
_building = Lock()


class Gpu:
    """A card, with the kernels loaded."""

    def __init__(self, card: Card, launcher: Launcher) -> None:
        self.name, self.launcher = card.name, launcher
        self.kernels: dict[str, Kernel] = {}
        with ThreadPoolExecutor() as pool:
            modules = list(pool.map(partial(_module, card), kernel_parts()))
        with self.current():
            for module, kernels in zip(modules, kernel_parts(), strict=True):
                sizes = {name: struct(kernel_arguments()[name]).itemsize for name in kernels}
                self.kernels |= launcher.load(module, sizes)
            self._staging = launcher.page_locked(_STAGES * _STAGE_BYTES).reshape(_STAGES, _STAGE_BYTES)
        self._staging_lock = Lock()
        self._copiers = ThreadPoolExecutor(_STAGES, thread_name_prefix="MultiModalReg")

    def upload(self, address: int, content: np.ndarray) -> None:
        """Copy bytes to the card. The driver would move them to page-locked memory on one core; this uses several."""
        if len(content) <= _STAGE_BYTES:
            self.launcher.copy_in(address, content)
            return

        def staged(start: int) -> np.ndarray:
            piece = content[start : start + _STAGE_BYTES]
            stage = self._staging[start // _STAGE_BYTES % _STAGES, : len(piece)]
            stage[:] = piece
            return stage

        starts = range(0, len(content), _STAGE_BYTES)
        with self._staging_lock:
            copies = deque(self._copiers.submit(staged, start) for start in starts[:_STAGES])
            try:
                for start in starts:
                    self.launcher.copy_in(address + start, copies.popleft().result())
                    if (later := start + _STAGES * _STAGE_BYTES) < len(content):
                        copies.append(self._copiers.submit(staged, later))
            finally:
                wait(copies)

    @contextmanager
    def current(self) -> Iterator[None]:
        self.launcher.push_context()
        try:
            yield
        finally:
            self.launcher.pop_context()


def _module(card: Card, kernels: list[str]) -> bytes:
    def build(path: Path) -> None:
        card.check_release(nvrtc_release())
        path.write_bytes(compile_module(architecture_for(card.capability), kernels))

    # Machines may share a cache, and a driver cannot load the code of a later release of CUDA.
    return cached_build(repr((card.capability, card.driver[0], kernels)), ".cubin", build, Path.read_bytes)


@cache
def _gpu() -> Gpu:
    return Gpu(usable_card(), open_launcher())


def usable_gpu() -> Gpu:
    """The GPU, or a ``DeviceError`` whose message is a clause that says what is missing."""
    try:
        with _building:
            return _gpu()
    except DeviceError:
        raise
    except ModuleNotFoundError as error:
        raise DeviceError(
            'its packages are not installed (in Slicer, click "Set up GPU support"; elsewhere, add the extra "gpu")'
        ) from error
    except Exception as error:  # Loading a library can raise anything, and none of it may keep the CPU from working.
        cause = next(iter(str(error).strip().splitlines()), "")
        raise DeviceError(f"its libraries do not load ({type(error).__name__}: {cause})") from error


class CudaWorkspace(Workspace):
    """Buffers are cut from a few large blocks, since the driver takes longer to allocate than most kernels to run."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._blocks: list[tuple[int, int]] = []
        self._used: list[int] = []

    def _allocate(self, size: int) -> int:
        size = -(-size // _ALIGNMENT) * _ALIGNMENT
        for index, (block, capacity) in enumerate(self._blocks):
            if self._used[index] + size <= capacity:
                self._used[index] += size
                return block + self._used[index] - size
        capacity = max(size, _BLOCK_BYTES)
        self._blocks.append((self._gpu.launcher.allocate(capacity), capacity))
        self._used.append(size)
        return self._blocks[-1][0]

    def _clear(self, address: int, size: int) -> None:
        self._gpu.launcher.clear(address, size)

    def write(self, buffer: Buffer, array: np.ndarray) -> None:
        self._gpu.upload(buffer.address, array.reshape(-1).view(np.uint8))

    def read(self, buffer: Buffer, array: np.ndarray) -> None:
        self._gpu.launcher.copy_out(buffer.address, array.reshape(-1).view(np.uint8))

    @contextmanager
    def scope(self) -> Iterator[None]:
        used = self._used.copy()
        try:
            yield
        finally:
            self._used = used + [0] * (len(self._blocks) - len(used))

    def _launch(self, kernel: str, arguments: np.ndarray, teams: int, rounds: int) -> None:
        self._gpu.kernels[kernel](arguments, teams, rounds)

    def release(self) -> None:
        while self._blocks:
            self._gpu.launcher.free(self._blocks.pop()[0])


@contextmanager
def cuda_workspace() -> Iterator[Workspace]:
    gpu = usable_gpu()
    workspace = CudaWorkspace(gpu)
    try:
        with gpu.current():
            try:
                yield workspace
            finally:
                workspace.release()
    except gpu.launcher.out_of_memory as error:
        raise OutOfMemory(f"The volumes do not fit in the free memory of the {gpu.name}.") from error
    except gpu.launcher.failure as error:
        raise DeviceError(f"The {gpu.name} failed ({error}). Use the device cpu, or restart.") from error
