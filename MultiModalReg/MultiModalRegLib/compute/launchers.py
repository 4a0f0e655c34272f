"""The driver calls that the GPU device needs, through PyCUDA or through NVIDIA's own wheel."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from .source import constant

Kernel = Callable[[np.ndarray, int, int], None]
"""Takes the argument struct, the number of teams and the number of rounds."""


class Launcher(ABC):
    """Works in the first card's primary context, which it shares with other libraries such as PyTorch."""

    name: str
    failure: type[Exception]
    """What any call raises if the driver refuses."""
    out_of_memory: type[Exception]

    @abstractmethod
    def push_context(self) -> None: ...

    @abstractmethod
    def pop_context(self) -> None: ...

    @abstractmethod
    def load(self, module: bytes, argument_sizes: dict[str, int]) -> dict[str, Kernel]:
        """A module's kernels by name. They stay loaded until the process ends."""

    @abstractmethod
    def page_locked(self, size: int) -> np.ndarray:
        """Host memory that the card reads directly. It is never freed."""

    @abstractmethod
    def allocate(self, size: int) -> int: ...

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def clear(self, address: int, size: int) -> None: ...

    @abstractmethod
    def copy_in(self, address: int, content: np.ndarray) -> None: ...

    @abstractmethod
    def copy_out(self, address: int, content: np.ndarray) -> None: ...

    @abstractmethod
    def used_bytes(self) -> int:
        """Of the card's memory, by all processes."""


def open_launcher() -> Launcher:
    """PyCUDA wherever it works. Its import can fail in many ways, as when ``CUDA_PATH`` names a removed toolkit."""
    with suppress(Exception):
        return PyCudaLauncher()
    return BindingsLauncher()


class PyCudaLauncher(Launcher):
    name = "PyCUDA"

    def __init__(self) -> None:
        import pycuda.driver as driver

        self._driver, self.failure, self.out_of_memory = driver, driver.Error, driver.MemoryError
        driver.init()
        self._context = driver.Device(0).retain_primary_context()
        # PyCUDA frees what is no longer referred to.
        self._allocations: dict[int, Any] = {}
        self._modules: list[Any] = []

    def push_context(self) -> None:
        self._context.push()

    def pop_context(self) -> None:
        self._context.pop()

    def load(self, module: bytes, argument_sizes: dict[str, int]) -> dict[str, Kernel]:
        loaded = self._driver.module_from_buffer(module)
        self._modules.append(loaded)
        return {
            name: self._kernel(loaded.get_function(name).prepare(f"{size}si")) for name, size in argument_sizes.items()
        }

    def _kernel(self, function: Any) -> Kernel:
        block = (constant("TEAM_THREADS"), 1, 1)

        def launch(arguments: np.ndarray, teams: int, rounds: int) -> None:
            packed = arguments.tobytes()
            for round in range(rounds):
                function.prepared_call((teams, 1), block, packed, round)

        return launch

    def page_locked(self, size: int) -> np.ndarray:
        return self._driver.pagelocked_empty(size, np.uint8)

    def allocate(self, size: int) -> int:
        allocation = self._driver.mem_alloc(size)
        self._allocations[int(allocation)] = allocation
        return int(allocation)

    def free(self, address: int) -> None:
        self._allocations.pop(address).free()

    def clear(self, address: int, size: int) -> None:
        self._driver.memset_d8(address, 0, size)

    def copy_in(self, address: int, content: np.ndarray) -> None:
        self._driver.memcpy_htod(address, content)

    def copy_out(self, address: int, content: np.ndarray) -> None:
        self._driver.memcpy_dtoh(content, address)

    def used_bytes(self) -> int:
        free, total = self._driver.mem_get_info()
        return total - free


class _DriverError(Exception):
    pass


class _DriverOutOfMemory(_DriverError):
    pass


class BindingsLauncher(Launcher):
    name = "cuda-bindings"
    failure, out_of_memory = _DriverError, _DriverOutOfMemory

    def __init__(self) -> None:
        from cuda.bindings import driver

        self._driver = driver
        _checked(driver.cuInit(0))
        (card,) = _checked(driver.cuDeviceGet(0))
        (self._context,) = _checked(driver.cuDevicePrimaryCtxRetain(card))

    def push_context(self) -> None:
        _checked(self._driver.cuCtxPushCurrent(self._context))

    def pop_context(self) -> None:
        _checked(self._driver.cuCtxPopCurrent())

    def load(self, module: bytes, argument_sizes: dict[str, int]) -> dict[str, Kernel]:
        (loaded,) = _checked(self._driver.cuModuleLoadData(module))
        return {
            name: self._kernel(*_checked(self._driver.cuModuleGetFunction(loaded, name.encode())))
            for name in argument_sizes
        }

    def _kernel(self, function: Any) -> Kernel:
        start, stream, threads = self._driver.cuLaunchKernel, self._driver.CUstream(0), constant("TEAM_THREADS")

        def launch(arguments: np.ndarray, teams: int, rounds: int) -> None:
            # The driver copies the values behind these pointers before each call returns.
            round = ctypes.c_int()
            pointers = (ctypes.c_void_p * 2)(arguments.ctypes.data, ctypes.addressof(round))
            parameters = ctypes.addressof(pointers)
            for number in range(rounds):
                round.value = number
                _checked(start(function, teams, 1, 1, threads, 1, 1, 0, stream, parameters, 0))

        return launch

    def page_locked(self, size: int) -> np.ndarray:
        (address,) = _checked(self._driver.cuMemAllocHost(size))
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def allocate(self, size: int) -> int:
        (address,) = _checked(self._driver.cuMemAlloc(size))
        return int(address)

    def free(self, address: int) -> None:
        _checked(self._driver.cuMemFree(address))

    def clear(self, address: int, size: int) -> None:
        _checked(self._driver.cuMemsetD8(address, 0, size))

    def copy_in(self, address: int, content: np.ndarray) -> None:
        _checked(self._driver.cuMemcpyHtoD(address, content.ctypes.data, content.nbytes))

    def copy_out(self, address: int, content: np.ndarray) -> None:
        _checked(self._driver.cuMemcpyDtoH(content.ctypes.data, address, content.nbytes))

    def used_bytes(self) -> int:
        free, total = _checked(self._driver.cuMemGetInfo())
        return total - free


def _checked(answer: tuple[Any, ...]) -> tuple[Any, ...]:
    """The results of a driver call, which come after its status."""
    if status := answer[0]:
        raise (_DriverOutOfMemory if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else _DriverError)(status.name)
    return answer[1:]
