"""The inverse of a field or a thin-plate spline."""

from abc import abstractmethod

import numpy as np

from ..geometry.volume import Volume
from ..io.transforms.parts import Displacements, Inverted, Part, Plate
from .base import Transform
from .grids import grid_around
from .warps import Warp, mapped


class WarpTransform(Transform):
    """A transform that the kernels map, and invert by Newton's method."""

    part: Displacements | Plate | Inverted

    @abstractmethod
    def warp(self) -> Warp: ...

    @property
    @abstractmethod
    def domain(self) -> Volume: ...

    def slicer_parts(self, like: Volume | None = None) -> list[Part]:
        return [self.part]

    def _map(self, points: np.ndarray) -> np.ndarray:
        return mapped(self, points)

    def inverse(self) -> "WarpTransform":
        return InverseTransform(self)


class InverseTransform(WarpTransform):
    def __init__(self, forward: WarpTransform) -> None:
        assert not isinstance(forward.part, Inverted)
        self._forward, self.part = forward, Inverted(forward.part)

    def __repr__(self) -> str:
        return f"<inverse of {self._forward!r}>"

    @property
    def domain(self) -> Volume:
        return grid_around(self._forward.domain, self._forward, "its own grid")

    def warp(self) -> Warp:
        return self._forward.warp().inverse()

    def slicer_parts(self, like: Volume | None = None) -> list[Part]:
        exact = self._forward.slicer_parts(like)[0] is self._forward.part
        return [self.part] if exact else self.parts(like)

    def inverse(self) -> WarpTransform:
        return self._forward
