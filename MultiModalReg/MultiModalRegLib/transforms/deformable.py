"""Deformable transforms: a cubic B-spline displacement, followed by a matrix."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..compute import Workspace
from ..geometry.boxes import blank
from ..geometry.matrices import checked_matrix, map_points
from ..geometry.volume import Volume
from ..io.transforms.parts import Part, Spline, checked_finite
from .base import Transform
from .fields import Field
from .warps import Warp, mapped

_RESIDUAL_POINTS = 1 << 14


class DeformableTransform(Transform):
    """The map of an RAS point ``x`` to ``matrix @ (x + u(x))``, where ``u`` is a cubic B-spline.

    ``coefficients`` has the shape (nk, nj, ni, 3) in RAS millimetres, and ``grid_to_ras`` places them. They are not
    copied, nor looked at before they are used.
    """

    def __init__(self, matrix: ArrayLike, coefficients: ArrayLike, grid_to_ras: ArrayLike) -> None:
        self.matrix = checked_matrix(matrix, "The transform's matrix")
        self._given = Spline(np.asarray(coefficients), np.asarray(grid_to_ras))

    def __repr__(self) -> str:
        return f"<DeformableTransform on {'x'.join(map(str, self.coefficients.shape[2::-1]))} points>"

    @cached_property
    def _spline(self) -> Spline:
        checked_finite(self._given.coefficients)
        self._given = self._given.with_zero_rim()
        return self._given

    @property
    def coefficients(self) -> np.ndarray:
        return self._spline.coefficients

    @property
    def grid_to_ras(self) -> np.ndarray:
        return self._spline.ijk_to_ras

    @property
    def domain(self) -> Volume:
        return blank(self.coefficients.shape[:3], self.grid_to_ras)

    def field(self, workspace: Workspace) -> Field:
        return Field(workspace.borrow(self.coefficients), self.grid_to_ras)

    def warp(self) -> Warp:
        return Warp("SPLINE", self.coefficients, self.grid_to_ras, after=self.matrix)

    def followed_by(self, matrix: np.ndarray) -> "DeformableTransform":
        return DeformableTransform(matrix @ self.matrix, self._given.coefficients, self._given.ijk_to_ras)

    def _map(self, points: np.ndarray) -> np.ndarray:
        return mapped(self, points)

    def inverse(self) -> "DeformableTransform":
        return InverseDeformation(self)

    def parts(self, like: Volume | None = None) -> list[Part]:
        return [self._spline, self.matrix]


class InverseDeformation(DeformableTransform):
    """The inverse of a deformation. Points and voxels map exactly; its coefficients are fitted when first needed."""

    def __init__(self, forward: DeformableTransform) -> None:
        self._forward = forward
        self.matrix = checked_matrix(np.linalg.inv(forward.matrix), "The transform's matrix")

    def __repr__(self) -> str:
        return f"<inverse of {self._forward!r}>"

    @cached_property
    def _spline(self) -> Spline:
        from .sampling import fitted_spline

        return fitted_spline(self, matrix=self.matrix)._spline

    @cached_property
    def residual_mm(self) -> float:
        """How far the fitted B-spline, which its file holds, misses the inverse: at worst among many points."""
        grid = self._forward.domain
        ijk = np.random.default_rng(1).uniform(0, grid.size, (_RESIDUAL_POINTS, 3))
        points = map_points(grid.ijk_to_ras, ijk)
        return float(np.linalg.norm(self.fitted(self._forward(points)) - points, axis=1).max())

    @property
    def fitted(self) -> DeformableTransform:
        """The B-spline alone."""
        return DeformableTransform(self.matrix, self.coefficients, self.grid_to_ras)

    @property
    def domain(self) -> Volume:
        return blank(self._forward.coefficients.shape[:3], self._forward.matrix @ self._forward.grid_to_ras)

    def warp(self) -> Warp:
        return self._forward.warp().inverse()

    def inverse(self) -> DeformableTransform:
        return self._forward
