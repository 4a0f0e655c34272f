"""What every transform can do."""

from abc import ABC, abstractmethod
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError


class Transform(ABC):
    """A map of RAS points. A registration's transform maps fixed to moving points."""

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """Map RAS points of shape (3,) or (..., 3)."""
        coordinates = np.asarray(points, dtype=np.float64)
        if coordinates.shape[-1:] != (3,):
            raise InputError(f"Points must have the shape (n, 3), not {coordinates.shape}.")
        return self._map(coordinates.reshape(-1, 3)).reshape(coordinates.shape)

    @abstractmethod
    def _map(self, points: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def inverse(self) -> "Transform":
        """The map in the other direction."""

    @abstractmethod
    def save(self, path: str | PathLike[str]) -> None:
        """Write an ITK transform file, which Slicer and SimpleITK read as it is. Replaces the file atomically."""
