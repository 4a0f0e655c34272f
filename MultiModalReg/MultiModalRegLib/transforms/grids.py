"""Grids without content: volumes whose voxels take no memory."""

from itertools import product

import numpy as np

from ..errors import InputError
from ..geometry.boxes import blank
from ..geometry.matrices import affine, map_points, nearest_orthogonal
from ..geometry.volume import Volume
from .base import Transform
from .linear import LinearTransform

_PROBES = 9
_MAX_GROWTH = 16


def grid_over(points: np.ndarray, axes: np.ndarray, margin: int = 0) -> Volume:
    """The smallest grid with the columns of ``axes`` as steps that holds the points, and ``margin`` more each side."""
    on_grid = points @ np.linalg.inv(axes).T
    size = np.ceil(np.ptp(on_grid, axis=0) - 1e-6).astype(int) + 1 + 2 * margin
    return blank(tuple(size[::-1]), affine(axes, axes @ (on_grid.min(axis=0) - margin)))


def outline(grid: Volume) -> np.ndarray:
    """The RAS centres of a grid's corner voxels."""
    return map_points(grid.ijk_to_ras, list(product(*((0, count - 1) for count in grid.size))))


def square_axes(linear: np.ndarray) -> np.ndarray:
    """Steps as long as the columns of a matrix, and as near to them as perpendicular ones can be."""
    return nearest_orthogonal(linear) * np.linalg.norm(linear, axis=0)


def grid_around(volume: Volume, transform: Transform, name: str = "the volume") -> Volume:
    """A grid that covers the mapped volume, turned like it and as fine."""
    if isinstance(transform, LinearTransform):
        return blank(volume.array.shape, transform.matrix @ volume.ijk_to_ras)
    ijk = np.array(list(product(*(np.linspace(0, count - 1, _PROBES) for count in volume.size))))
    mapped = transform(map_points(volume.ijk_to_ras, ijk))
    if np.isfinite(mapped).all():
        fit = np.linalg.lstsq(np.column_stack([ijk, np.ones(len(ijk))]), mapped, rcond=None)[0][:3].T
        spacing_mm = np.where(volume.size > 1, np.linalg.norm(fit, axis=0), volume.spacing_mm).clip(1e-9)
        axes = nearest_orthogonal(fit) * spacing_mm
        if (np.ptp(mapped @ np.linalg.inv(axes).T, axis=0) + 3).prod() <= _MAX_GROWTH * (volume.size + 3.0).prod():
            return grid_over(mapped, axes, margin=1)
    raise InputError(f"The transform folds or tears {name}. Remove that transform, or harden it first.")
