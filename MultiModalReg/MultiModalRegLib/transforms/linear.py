"""Rigid and affine transforms."""

from dataclasses import dataclass
from typing import overload

import numpy as np

from ..errors import InputError
from ..geometry.matrices import checked_matrix, map_points
from ..geometry.volume import Volume
from ..io.transforms.parts import Part
from .base import Transform


@dataclass(frozen=True, eq=False)
class LinearTransform(Transform):
    """The map of RAS points by a 4x4 matrix."""

    matrix: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "matrix", checked_matrix(self.matrix, "The transform's matrix"))

    @overload
    def __matmul__(self, first: "LinearTransform | np.ndarray") -> "LinearTransform": ...

    @overload
    def __matmul__(self, first: Transform) -> Transform: ...

    def __matmul__(self, first: Transform | np.ndarray) -> Transform:
        return super().__matmul__(first)

    def _map(self, points: np.ndarray) -> np.ndarray:
        return map_points(self.matrix, points)

    def inverse(self) -> "LinearTransform":
        return LinearTransform(np.linalg.inv(self.matrix))

    def parts(self, like: Volume | None = None) -> list[Part]:
        return [self.matrix]


IDENTITY = LinearTransform(np.eye(4))


def as_transform(transform: Transform | np.ndarray | None) -> Transform:
    """A transform from itself, from its 4x4 matrix, or, for None, the identity."""
    if isinstance(transform, Transform):
        return transform
    return IDENTITY if transform is None else LinearTransform(transform)


def as_linear(transform: Transform | np.ndarray | None) -> LinearTransform:
    """As ``as_transform``, where only a linear one will do."""
    result = as_transform(transform)
    if not isinstance(result, LinearTransform):
        raise InputError("A rigid or affine transform is needed here, not a deformable one.")
    return result
