"""What every transform can do."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..geometry.matrices import checked_points
from ..geometry.volume import Volume
from ..io.files import FilePath

if TYPE_CHECKING:
    from ..io.transforms.parts import Part
    from .warps import Warp


class Transform(ABC):
    """A map of RAS points. A registration's transform maps fixed to moving points. ``a @ b`` applies ``b`` first.

    A subclass needs only ``_map`` and ``inverse``.
    """

    __array_ufunc__ = None  # Lets ``matrix @ transform`` reach ``__rmatmul__``.

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """Map RAS points of shape (3,) or (..., 3)."""
        coordinates = checked_points(points)
        return self._map(coordinates.reshape(-1, 3)).reshape(coordinates.shape)

    def __matmul__(self, first: "Transform | np.ndarray") -> "Transform":
        from .chain import chained

        return chained([first, self]) if isinstance(first, Transform | np.ndarray) else NotImplemented

    def __rmatmul__(self, second: np.ndarray) -> "Transform":
        from .chain import chained

        return chained([self, second]) if isinstance(second, np.ndarray) else NotImplemented

    @abstractmethod
    def _map(self, points: np.ndarray) -> np.ndarray:
        """Map float64 points of shape (n, 3)."""

    @abstractmethod
    def inverse(self) -> "Transform":
        """The map in the other direction."""

    @property
    def steps(self) -> tuple["Transform", ...]:
        """The transforms that a point passes in turn. Only a chain has several."""
        return (self,)

    @property
    def domain(self) -> Volume | None:
        """A grid that covers the points that the transform bends, and is fine enough to follow it; None if unknown."""
        return None

    def warp(self) -> "Warp | None":
        """How the kernels can map its points. With None, ``_map`` does so on the host."""
        return None

    def parts(self, like: Volume | None = None) -> "list[Part]":
        """The map in forms that both SimpleITK and Slicer know. By default a B-spline is fitted to it."""
        from .sampling import fitted_spline

        return fitted_spline(self, like).parts()

    def slicer_parts(self, like: Volume | None = None) -> "list[Part]":
        """As ``parts``, with the further forms that only Slicer knows."""
        return self.parts(like)

    def save(self, path: FilePath, like: Volume | None = None) -> None:
        """Write an ITK transform file, which Slicer and SimpleITK read as it is. Replaces the file atomically.

        What ITK has no form for is fitted by a B-spline over the volume ``like``, or else over its own ``domain``.
        """
        from ..io.transform_files import check_transform_name, write_parts

        check_transform_name(path)
        write_parts(self.parts(like), path)
