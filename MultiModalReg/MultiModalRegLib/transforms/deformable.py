"""Deformable transforms: a smooth displacement, followed by a matrix."""

from functools import cached_property
from itertools import product
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from ..compute import Workspace, run_on
from ..geometry.matrices import affine, map_points, nearest_orthogonal
from ..geometry.volume import Volume, checked_volume
from ..io.spline_files import Spline, write_spline
from .base import Transform
from .fields import Field, inverse_coefficients, jacobians, turned
from .linear import as_linear

_RESIDUAL_POINTS = 1 << 14
_REFINED_UP_TO = 1 << 22
_POLISHED_MM = 1e-4
_POLISHING_STEPS = 30


class DeformableTransform(Transform):
    """The map of an RAS point ``x`` to ``matrix @ (x + u(x))``, where ``u`` is a cubic B-spline.

    ``coefficients`` has the shape (nk, nj, ni, 3) in RAS millimetres, and ``grid_to_ras`` places them.
    """

    def __init__(self, matrix: ArrayLike, coefficients: ArrayLike, grid_to_ras: ArrayLike) -> None:
        self._spline = Spline(np.asarray(matrix), np.asarray(coefficients), np.asarray(grid_to_ras)).with_zero_rim()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {'x'.join(map(str, self.coefficients.shape[2::-1]))} points>"

    @property
    def matrix(self) -> np.ndarray:
        return self._spline.matrix

    @property
    def coefficients(self) -> np.ndarray:
        return self._spline.coefficients

    @property
    def grid_to_ras(self) -> np.ndarray:
        return self._spline.ijk_to_ras

    def field(self, workspace: Workspace) -> Field:
        return Field(workspace.borrow(self.coefficients), self.grid_to_ras)

    def _map(self, points: np.ndarray) -> np.ndarray:
        from scipy.ndimage import map_coordinates

        kji = map_points(np.linalg.inv(self.grid_to_ras), points).T[::-1]
        shifts = [
            map_coordinates(part, kji, float, 3, prefilter=False) for part in np.moveaxis(self.coefficients, 3, 0)
        ]
        return map_points(self.matrix, points + np.transpose(shifts))

    def inverse(self) -> "DeformableTransform":
        return InverseTransform(self)

    def save(self, path: str | PathLike[str]) -> None:
        write_spline(self._spline, path)


class InverseTransform(DeformableTransform):
    """The inverse of a deformation. Points map exactly; its file and resampling use a B-spline fitted to it."""

    def __init__(self, forward: DeformableTransform, workspace: Workspace | None = None) -> None:
        self._forward = forward
        carried = forward.matrix @ forward.grid_to_ras
        axes = nearest_orthogonal(carried[:3, :3]) * np.linalg.norm(carried[:3, :3], axis=0)
        if forward.coefficients.size <= _REFINED_UP_TO:
            axes /= 1.5  # Where the deformation compresses, its inverse has finer detail.
        corners = list(product(*((0, count - 1) for count in forward.coefficients.shape[2::-1])))
        box = map_points(carried, corners) @ np.linalg.inv(axes).T
        grid_to_ras = affine(axes, axes @ box.min(axis=0))
        shape = tuple(np.ceil(np.ptp(box, axis=0)[::-1] - 1e-6).astype(int) + 1)
        undone = np.linalg.inv(forward.matrix)

        def fit(workspace: Workspace, _: object = None) -> np.ndarray:
            return inverse_coefficients(workspace, forward.field(workspace), shape, undone @ grid_to_ras)

        super().__init__(undone, turned(fit(workspace) if workspace else run_on("auto", fit), carried), grid_to_ras)

    @cached_property
    def residual_mm(self) -> float:
        """How far the fitted B-spline fails to bring a point back, at worst among many points of its box."""
        ijk = np.random.default_rng(0).uniform(0, self._forward.coefficients.shape[2::-1], (_RESIDUAL_POINTS, 3))
        points = map_points(self._forward.grid_to_ras, ijk)
        return float(np.linalg.norm(self.fitted(self._forward(points)) - points, axis=1).max())

    def fitted(self, points: np.ndarray) -> np.ndarray:
        """Map points of shape (n, 3) by the B-spline alone."""
        return super()._map(points)

    def _map(self, points: np.ndarray) -> np.ndarray:
        goal = self.fitted(points)
        result, open_ = goal.copy(), np.arange(len(points))
        # The fit is nearly the inverse, so what it misses on the way back is nearly the correction.
        for step in range(_POLISHING_STEPS):
            correction = goal[open_] - self.fitted(self._forward(result[open_]))
            result[open_] += correction * (1 if step < 3 else 0.5)
            open_ = open_[np.abs(correction).max(axis=1) > _POLISHED_MM]
            if not open_.size:
                break
        return result

    def inverse(self) -> DeformableTransform:
        return self._forward


def jacobian(transform: Transform | np.ndarray, like: Volume, *, device: str = "auto") -> Volume:
    """The local change of volume on the grid of ``like``: above 1 where the moving anatomy is the larger."""
    shape = checked_volume(like, "reference volume").array.shape
    if isinstance(transform, DeformableTransform):
        values = run_on(device, lambda space, _: jacobians(space, transform.field(space), shape, like.ijk_to_ras))
        values *= np.linalg.det(transform.matrix)
    else:
        values = np.full(shape, np.linalg.det(as_linear(transform).matrix), np.float32)
    return Volume(values, like.ijk_to_ras, oriented=like.oriented)
