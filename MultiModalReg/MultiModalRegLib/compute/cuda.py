"""The GPU device: PyCUDA loads, allocates and launches in the card's primary context."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from ..errors import DeviceError
from .cache import cached_build
from .cuda_build import compile_cubin
from .device import Buffer, OutOfMemory, Workspace
from .source import constant, kernel_arguments, kernel_parts, struct

_BLOCK_BYTES = 64 << 20
_ALIGNMENT = 256
_STAGES, _STAGE_BYTES = 6, 4 << 20
_building = Lock()


class Gpu:
    """The first visible card, with the kernels loaded."""

    def __init__(self) -> None:
        try:
            import pycuda.driver as driver
        except ModuleNotFoundError as error:
            raise DeviceError("PyCUDA is not installed") from error
        except ImportError as error:
            raise DeviceError(f"PyCUDA cannot load NVIDIA's driver ({error})") from error
        self.driver = driver
        self._staging_lock = Lock()
        self._copiers = ThreadPoolExecutor(_STAGES, thread_name_prefix="MultiModalReg")
        try:
            driver.init()
            card = driver.Device(0)
            self.name: str = card.name()
            architecture = "sm_{}{}".format(*card.compute_capability())
            with ThreadPoolExecutor() as pool:
                paths = list(pool.map(partial(_cubin, architecture), kernel_parts()))
            self._context = card.retain_primary_context()
            with self.current():
                self._staging = driver.pagelocked_empty((_STAGES, _STAGE_BYTES), np.uint8)
                self._modules = [driver.module_from_buffer(path.read_bytes()) for path in paths]
                self.functions = {
                    kernel: module.get_function(kernel).prepare(f"{struct(kernel_arguments()[kernel]).itemsize}si")
                    for module, kernels in zip(self._modules, kernel_parts(), strict=True)
                    for kernel in kernels
                }
        except driver.Error as error:
            raise DeviceError(f"NVIDIA's driver offers no usable GPU ({error})") from error

    def upload(self, address: int, content: np.ndarray) -> None:
        """Copy bytes to the card. The driver would move them to page-locked memory on one core; this uses several."""
        if len(content) <= _STAGE_BYTES:
            self.driver.memcpy_htod(address, content)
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
                    self.driver.memcpy_htod(address + start, copies.popleft().result())
                    if (later := start + _STAGES * _STAGE_BYTES) < len(content):
                        copies.append(self._copiers.submit(staged, later))
            finally:
                wait(copies)

    @contextmanager
    def current(self) -> Iterator[None]:
        self._context.push()
        try:
            yield
        finally:
            self._context.pop()


def _cubin(architecture: str, kernels: list[str]) -> Path:
    def build(path: Path) -> None:
        path.write_bytes(compile_cubin(architecture, kernels))

    return cached_build(repr((architecture, kernels)), ".cubin", build)


@cache
def _gpu() -> Gpu:
    return Gpu()


def usable_gpu() -> Gpu:
    """The GPU, or a ``DeviceError`` whose message is a clause that says what is missing."""
    with _building:
        return _gpu()


class CudaWorkspace(Workspace):
    """Buffers are cut from a few large blocks, since the driver takes longer to allocate than most kernels to run."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._blocks: list[tuple[Any, int]] = []
        self._used: list[int] = []

    def _allocate(self, size: int) -> int:
        size = -(-size // _ALIGNMENT) * _ALIGNMENT
        for index, (block, capacity) in enumerate(self._blocks):
            if self._used[index] + size <= capacity:
                self._used[index] += size
                return int(block) + self._used[index] - size
        capacity = max(size, _BLOCK_BYTES)
        self._blocks.append((self._gpu.driver.mem_alloc(capacity), capacity))
        self._used.append(size)
        return int(self._blocks[-1][0])

    def _clear(self, address: int, size: int) -> None:
        self._gpu.driver.memset_d8(address, 0, size)

    def write(self, buffer: Buffer, array: np.ndarray) -> None:
        self._gpu.upload(buffer.address, array.reshape(-1).view(np.uint8))

    def read(self, buffer: Buffer, array: np.ndarray) -> None:
        self._gpu.driver.memcpy_dtoh(array.reshape(-1).view(np.uint8), buffer.address)

    @contextmanager
    def scope(self) -> Iterator[None]:
        used = self._used.copy()
        try:
            yield
        finally:
            self._used = used + [0] * (len(self._blocks) - len(used))

    def _launch(self, kernel: str, arguments: np.ndarray, teams: int, rounds: int) -> None:
        call, packed = self._gpu.functions[kernel].prepared_call, arguments.tobytes()
        for round in range(rounds):
            call((teams, 1), (constant("TEAM_THREADS"), 1, 1), packed, round)

    def release(self) -> None:
        while self._blocks:
            self._blocks.pop()[0].free()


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
    except gpu.driver.MemoryError as error:
        raise OutOfMemory(f"The volumes do not fit in the free memory of the {gpu.name}.") from error
    except gpu.driver.Error as error:
        raise DeviceError(f"The {gpu.name} failed ({error}). Use the device cpu, or restart.") from error
