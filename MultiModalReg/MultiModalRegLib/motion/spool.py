"""Deformations kept on disk, since each can be larger than its frame."""

import io
import pickle
import tempfile
import weakref
from collections.abc import Sequence
from threading import Lock
from typing import overload

from ..transforms.base import Transform
from ..transforms.linear import IDENTITY


class Spool(Sequence[Transform]):
    """Transforms in a nameless temporary file that ends with this object. Each comes back preceded by ``before``."""

    def __init__(self, count: int) -> None:
        self.before: Transform = IDENTITY
        self._places = [-1] * count
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = Lock()
        weakref.finalize(self, self._file.close)

    def put(self, number: int, transform: Transform) -> None:
        self._places[number] = self._file.seek(0, io.SEEK_END)
        pickle.dump(transform, self._file, pickle.HIGHEST_PROTOCOL)

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> Transform: ...
    @overload
    def __getitem__(self, index: slice) -> list[Transform]: ...
    def __getitem__(self, index: int | slice) -> Transform | list[Transform]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        with self._lock:
            self._file.seek(self._places[index])
            return pickle.load(self._file) @ self.before

    def __reduce__(self) -> tuple[type, tuple[list[Transform]]]:
        """Another process gets the transforms themselves."""
        return tuple, (list(self),)
