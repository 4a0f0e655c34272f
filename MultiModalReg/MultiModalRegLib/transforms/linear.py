"""Rigid and affine transforms."""

from dataclasses import dataclass
from os import PathLike

import numpy as np

from ..errors import InputError
from ..geometry.matrices import checked_matrix, map_points
from .base import Transform


@dataclass(frozen=True, eq=False)
class LinearTransform(Transform):
    """The map of RAS points by a 4x4 matrix. ``a @ b`` applies ``b`` first."""

    matrix: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "matrix", checked_matrix(self.matrix, "The transform's matrix"))

    def __matmul__(self, other: "LinearTransform") -> "LinearTransform":
        if not isinstance(other, LinearTransform):
            return NotImplemented
        return LinearTransform(self.matrix @ other.matrix)

    def _map(self, points: np.ndarray) -> np.ndarray:
        return map_points(self.matrix, points)

    def inverse(self) -> "LinearTransform":
        return LinearTransform(np.linalg.inv(self.matrix))

    def save(self, path: str | PathLike[str]) -> None:
        from ..io.transform_files import write_matrix

        write_matrix(self.matrix, path)


def as_linear(transform: Transform | np.ndarray | None) -> LinearTransform:
    """A linear transform from itself, from its 4x4 matrix, or, for None, the identity."""
    if isinstance(transform, LinearTransform):
        return transform
    if isinstance(transform, Transform):
        raise InputError("A rigid or affine transform is needed here, not a deformable one.")
    return LinearTransform(np.eye(4) if transform is None else transform)
