"""The CPU device: the compiled kernels, called through ctypes from a pool of threads."""

import ctypes
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock

import numpy as np

from .cpu_build import load_library
from .device import Buffer, OutOfMemory, Workspace
from .settings import thread_count
from .source import record

_ALIGNMENT = 64
_JOBS_PER_THREAD = 24  # Waking a thread takes as long as several small jobs.
_building = Lock()
_library = cache(load_library)


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork. Unbounded, it would grow on a busy machine."""
    return ThreadPoolExecutor(threads, thread_name_prefix="MultiModalReg")


@cache
def _yield_address() -> int | None:
    function = ctypes.CDLL("kernel32").SwitchToThread if sys.platform == "win32" else ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value


class CpuWorkspace(Workspace):
    def __init__(self) -> None:
        with _building:
            self._library = _library()
        self._threads = thread_count()
        self._arrays: list[np.ndarray] = []

    def _allocate(self, size: int) -> int:
        try:
            self._arrays.append(np.empty(size + _ALIGNMENT, np.uint8))
        except MemoryError:
            raise OutOfMemory("The volumes do not fit in memory. Crop or downsample them.") from None
        return -(-self._arrays[-1].ctypes.data // _ALIGNMENT) * _ALIGNMENT

    def _clear(self, address: int, size: int) -> None:
        ctypes.memset(address, 0, size)

    def borrow(self, array: np.ndarray) -> Buffer:
        self._arrays.append(np.require(array, requirements=["C", "A"]))
        return Buffer(self._arrays[-1].ctypes.data, array.shape, array.dtype)

    @contextmanager
    def filling(self, array: np.ndarray) -> Iterator[Buffer]:
        with self.scope():
            yield self.borrow(array)

    def write(self, buffer: Buffer, array: np.ndarray) -> None:
        ctypes.memmove(buffer.address, array.ctypes.data, array.nbytes)

    def read(self, buffer: Buffer, array: np.ndarray) -> None:
        ctypes.memmove(array.ctypes.data, buffer.address, array.nbytes)

    @contextmanager
    def scope(self) -> Iterator[None]:
        kept = len(self._arrays)
        try:
            yield
        finally:
            del self._arrays[kept:]

    def _launch(self, kernel: str, arguments: np.ndarray, teams: int, rounds: int) -> None:
        function = getattr(self._library, kernel)
        queue = record("Queue", yield_thread=_yield_address(), teams=teams, rounds=rounds)

        # Each thread holds the memory, so that an interrupt of the caller cannot free it under a running kernel.
        def work(_held: list[np.ndarray]) -> None:
            function(ctypes.c_void_p(arguments.ctypes.data), ctypes.c_void_p(queue.ctypes.data))

        held = self._arrays.copy()
        threads = min(self._threads, teams, 2 + teams * rounds // _JOBS_PER_THREAD)
        helpers = [_pool(os.getpid(), self._threads).submit(work, held) for _ in range(threads - 1)]
        work(held)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        held.clear()  # A cancelled helper stays in the pool's queue until a thread gets to it.


@contextmanager
def cpu_workspace() -> Iterator[Workspace]:
    workspace = CpuWorkspace()
    with workspace.scope():
        yield workspace
