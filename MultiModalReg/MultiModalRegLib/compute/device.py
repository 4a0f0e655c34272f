"""What the rest of the library asks of a device."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..errors import DeviceError
from .source import constant, kernel_arguments, record

OVERREAD_BYTES = 64
# In the order of the kernels' ``with_type``.
_STORED_TYPES = [np.dtype(name) for name in ("uint8", "int8", "uint16", "int16", "int32", "float32", "float64")]


class OutOfMemory(DeviceError):
    """The work does not fit in the device's memory."""


@dataclass(frozen=True)
class Buffer:
    """An array in device memory. Assigned to a struct's pointer, it gives its address."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __int__(self) -> int:
        return self.address

    def part(self, index: int) -> "Buffer":
        """What indexing an array along its first axis gives."""
        return Buffer(
            self.address + index * math.prod(self.shape[1:]) * self.dtype.itemsize, self.shape[1:], self.dtype
        )


class Workspace(ABC):
    """One call's memory on a device, and its launches. Belongs to the thread that opened it."""

    @abstractmethod
    def _allocate(self, size: int) -> int: ...

    @abstractmethod
    def _clear(self, address: int, size: int) -> None: ...

    @abstractmethod
    def _launch(self, kernel: str, arguments: np.ndarray, teams: int, rounds: int) -> None: ...

    @abstractmethod
    def write(self, buffer: Buffer, array: np.ndarray) -> None:
        """Copy a contiguous array to the start of a buffer."""

    @abstractmethod
    def read(self, buffer: Buffer, array: np.ndarray) -> None:
        """Fill a contiguous array from the start of a buffer, once all launches have ended."""

    @abstractmethod
    def scope(self) -> AbstractContextManager[None]:
        """Buffers made inside the ``with`` block end with it."""

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Buffer:
        shape = tuple(map(int, shape)) if isinstance(shape, tuple) else (int(shape),)
        dtype = np.dtype(dtype)
        return Buffer(self._allocate(math.prod(shape) * dtype.itemsize + OVERREAD_BYTES), shape, dtype)

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Buffer:
        buffer = self.empty(shape, dtype)
        self._clear(buffer.address, math.prod(buffer.shape) * buffer.dtype.itemsize)
        return buffer

    def upload(self, array: np.ndarray) -> Buffer:
        buffer = self.empty(array.shape, array.dtype)
        self.write(buffer, np.ascontiguousarray(array))
        return buffer

    def download(self, buffer: Buffer) -> np.ndarray:
        array = np.empty(buffer.shape, buffer.dtype)
        self.read(buffer, array)
        return array

    def borrow(self, array: np.ndarray) -> Buffer:
        """An array that kernels only gather from; the CPU reads it in place."""
        return self.upload(array)

    @contextmanager
    def filling(self, array: np.ndarray) -> Iterator[Buffer]:
        """A buffer whose content is in the contiguous ``array`` after the block; the CPU writes it in place."""
        with self.scope():
            buffer = self.empty(array.shape, array.dtype)
            yield buffer
            self.read(buffer, array)

    def stored(self, voxels: np.ndarray) -> np.ndarray:
        """The kernels' ``Stored`` struct for an array indexed [k, j, i]."""
        dtype = stored_type(voxels.dtype)
        buffer = self.borrow(voxels.view(dtype) if voxels.dtype == bool else voxels.astype(dtype, copy=False))
        return stored_record(buffer)

    def stacked(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """``stored`` for equally large arrays, joined along k."""
        if len(arrays) == 1:
            return self.stored(arrays[0])
        dtype = stored_type(np.result_type(*{array.dtype for array in arrays}))
        buffer = self.empty((len(arrays), *arrays[0].shape), dtype)
        for index, array in enumerate(arrays):
            self.write(buffer.part(index), np.ascontiguousarray(array, dtype))
        return stored_record(Buffer(buffer.address, (len(arrays) * buffer.shape[1], *buffer.shape[2:]), dtype))

    def launch(self, kernel: str, teams: int, rounds: int = 1, /, **arguments: Any) -> None:
        """Run a kernel. The keywords are the fields of its argument struct."""
        if teams:
            self._launch(kernel, record(kernel_arguments()[kernel], **arguments), int(teams), int(rounds))


def stored_record(buffer: Buffer) -> np.ndarray:
    """The kernels' ``Stored`` struct for voxels that are on the device."""
    return record("Stored", voxels=buffer, type=_STORED_TYPES.index(buffer.dtype), size=buffer.shape[::-1])


def stored_type(dtype: np.dtype) -> np.dtype:
    """The type in which kernels read voxels of the given one."""
    return next((kind for kind in _STORED_TYPES if np.can_cast(dtype, kind)), _STORED_TYPES[-1])


def teams_for_rows(rows: int, row_length: int) -> int:
    """The teams that a kernel's ``for_run`` needs."""
    return -(-int(rows) * (-(-int(row_length) // 8) * 8) // constant("RUN"))
