"""The frames of a 4D file, read without holding the others."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from ..errors import InputError
from ..geometry.time_series import too_few_frames
from .files import reading
from .voxels import check_gzip_end, check_length, check_shape, read_into, unpacking

_GATHERED_BYTES = 128 << 20
_PIECE_BYTES = 4 << 20


@dataclass(frozen=True)
class StoredFrames:
    path: Path
    size: tuple[int, ...]
    """Along i, j and k."""
    count: int
    dtype: np.dtype
    deflated: bool
    start: int = 0
    """Where the content starts in the file."""
    offset: int = 0
    """Where the voxels start in the content, once it is unpacked."""
    interleaved: bool = False
    """Whether each voxel's values follow each other, so that every frame is spread over the whole file."""
    _opened_as: tuple[int, int] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_opened_as", self._state())
        check_shape(self.size)
        if self.count < 2:
            raise too_few_frames(max(self.count, 0))
        if self.dtype.kind not in "iuf":
            raise InputError(f"Voxels must be one real number each, but their type is {self.dtype}.")
        check_length(self.path, self.start + self.offset, self.count * self._frame_bytes, deflated=self.deflated)
        if self.deflated:
            check_gzip_end(self.path, self.offset + self.count * self._frame_bytes)

    def read(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """Arrays indexed [k, j, i]."""
        with reading(self.path):
            if self._state() != self._opened_as:  # Such as by its own corrected frames, which would be moved twice.
                raise InputError(
                    "It has changed since it was opened. Read it again.", public="It changed during the run."
                )
            for array in self._gathered(numbers) if self.interleaved else self._in_turn(numbers):
                yield array.astype(self.dtype.newbyteorder("="), copy=False)

    def _state(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    @property
    def _frame_bytes(self) -> int:
        return math.prod(self.size) * self.dtype.itemsize

    def _in_turn(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        with ExitStack() as opened:
            following = self.count
            for number in numbers:
                if number < following:  # Unpacking only goes forward.
                    opened.close()
                    file = opened.enter_context(unpacking(self.path, self.start, self.deflated))
                    origin = file.tell() + self.offset
                file.seek(origin + number * self._frame_bytes)
                array, following = np.empty(self.size[::-1], self.dtype), number + 1
                read_into(file, array)
                if following == self.count:
                    self._finish(file)
                yield array

    def _gathered(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """Each pass over the file gathers as many frames as a fixed amount of memory holds."""
        voxels, group = math.prod(self.size), max(_GATHERED_BYTES // self._frame_bytes, 1)
        step = max(_PIECE_BYTES // (self.count * self.dtype.itemsize), 1)
        for first in range(0, len(numbers), group):
            wanted = list(numbers[first : first + group])
            frames = np.empty((len(wanted), voxels), self.dtype)
            with unpacking(self.path, self.start, self.deflated) as file:
                file.seek(file.tell() + self.offset)
                for voxel in range(0, voxels, step):
                    piece = np.empty((min(step, voxels - voxel), self.count), self.dtype)
                    read_into(file, piece)
                    frames[:, voxel : voxel + step] = piece[:, wanted].T
                self._finish(file)
            yield from (frame.reshape(self.size[::-1]).copy() for frame in frames)

    def _finish(self, file: IO[bytes]) -> None:
        if self.deflated:
            file.read(1)  # Reaching the end makes gzip compare its checksum.


def too_many_axes(size: Sequence[int]) -> InputError:
    return InputError(
        f"The image is {len(size)}D, of size {'x'.join(map(str, size))}, as with several echoes or the components of "
        "a vector. Save one of them as a 4D file, with time as its fourth axis.",
        public="It has more than four axes.",
    )
