"""B-spline displacement fields on a device."""

from dataclasses import dataclass

import numpy as np

from ..compute import Buffer, Workspace
from ..compute.source import constant, record, rows


@dataclass(frozen=True, eq=False)
class Field:
    """Cubic B-spline coefficients of shape (nk, nj, ni, 3), whose three outer layers are zero."""

    coefficients: Buffer | None
    """None for no displacement."""
    lattice_to_mm: np.ndarray
    """Places the lattice in the space whose millimetres the coefficients are."""

    @property
    def record(self) -> np.ndarray:
        per_mm = np.linalg.inv(self.lattice_to_mm[:3, :3]).ravel()
        if self.coefficients is None:
            return record("Field", per_mm=per_mm)
        return record("Field", coefficients=self.coefficients, size=self.coefficients.shape[2::-1], per_mm=per_mm)


def point_teams(shape: tuple[int, ...]) -> int:
    """The teams that a kernel's ``for_points`` needs."""
    return -(-int(np.prod(shape[:3])) // constant("POINTS"))


def interpolate(workspace: Workspace, values: Buffer, coefficients: Buffer) -> None:
    """Set ``coefficients`` to those of the B-spline through ``values``, which are overwritten."""
    buffers = [values.address, coefficients.address]
    workspace.launch("interpolate", point_teams(values.shape), 3, buffers=buffers, size=values.shape[2::-1])


def jacobians(workspace: Workspace, field: Field, shape: tuple[int, ...], grid_to_mm: np.ndarray) -> np.ndarray:
    """The Jacobian determinant of ``x + u(x)`` on a grid of the shape (nk, nj, ni)."""
    result = np.empty(shape, np.float32)
    with workspace.filling(result) as out:
        _survey(workspace, "jacobian", field, grid_to_mm, out)
    return result


def inverse_coefficients(
    workspace: Workspace, field: Field, shape: tuple[int, ...], grid_to_mm: np.ndarray
) -> np.ndarray:
    """The B-spline, on a lattice of the given shape and place, of the displacement that undoes the field's.

    Its coefficients are in steps of the field's lattice.
    """
    steps = np.empty((*shape, 3), np.float32)
    with workspace.filling(steps) as coefficients:
        values = workspace.empty(steps.shape, np.float32)
        _survey(workspace, "invert", field, grid_to_mm, values)
        interpolate(workspace, values, coefficients)
    return steps


def turned(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Vectors of shape (..., 3) under a matrix's linear part, as float32."""
    # Row by row: one long product would wake BLAS's threads, which then spin against those of the kernels.
    return vectors @ np.ascontiguousarray(matrix[:3, :3].T, np.float32)


def _survey(workspace: Workspace, kernel: str, field: Field, grid_to_mm: np.ndarray, out: Buffer) -> None:
    to_lattice = rows(np.linalg.inv(field.lattice_to_mm) @ grid_to_mm)
    size = out.shape[2::-1]
    workspace.launch(kernel, point_teams(size), field=field.record, size=size, grid_to_lattice=to_lattice, out=out)
