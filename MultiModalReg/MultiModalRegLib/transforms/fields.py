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
    to_lattice = rows(np.linalg.inv(field.lattice_to_mm) @ grid_to_mm)
    with workspace.filling(result) as out:
        workspace.launch(
            "jacobian", point_teams(shape), field=field.record, size=shape[::-1], grid_to_lattice=to_lattice, out=out
        )
    return result
