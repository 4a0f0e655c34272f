"""Checking a B-spline field for folds, and removing them."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ..compute import Workspace
from ..compute.source import constant
from ..geometry.matrices import affine
from ..transforms.fields import Field, jacobians
from .result import Deformation

_LEAST_JACOBIAN = 0.02
_PINCHED = 0.1
_SMOOTHINGS = 8
_SHRINK = 0.85


@dataclass(frozen=True, eq=False)
class Unfolded:
    coefficients: np.ndarray
    jacobians: np.ndarray
    """On the lattice."""
    kept_share: float
    smoothed: np.ndarray
    """The lattice points around which the field was smoothed."""

    def summary(self, node_spacing_mm: float, tissue: np.ndarray, inverted: bool = False) -> Deformation:
        """Over the lattice points in ``tissue``, for the field or its inverse."""
        shifts_mm = np.linalg.norm(self.coefficients[tissue], axis=1) if tissue.any() else np.zeros(1)
        changes = self.jacobians[tissue] if tissue.any() else np.ones(1)
        if inverted:
            changes = 1 / changes
        return Deformation(
            node_spacing_mm,
            mean_mm=float(shifts_mm.mean()),
            largest_mm=float(shifts_mm.max()),
            least_jacobian=float(changes.min()),
            greatest_jacobian=float(changes.max()),
            kept_share=self.kept_share,
            smoothed=bool(self.smoothed[tissue].any()),
        )


def without_folds(workspace: Workspace, field: Field, smoothings: int = _SMOOTHINGS) -> Unfolded:
    """Smooth the field where it comes near a fold, which spares the rest. If that fails, shrink all of it."""
    assert field.coefficients is not None
    coefficients, share = workspace.download(field.coefficients), 1.0
    smoothed = np.zeros(coefficients.shape[:3], bool)
    while True:
        changes, least = _survey(workspace, field, smoothed.shape, thorough=smoothings > 0)
        if least.min() > _LEAST_JACOBIAN:
            return Unfolded(coefficients, changes, share, smoothed)
        if smoothings:
            smoothings -= 1
            smoothed |= least < _PINCHED
            _smooth(coefficients, least < _PINCHED)
        else:
            coefficients *= _SHRINK
            share *= _SHRINK
        workspace.write(field.coefficients, coefficients)


def _survey(
    workspace: Workspace, field: Field, shape: tuple[int, ...], thorough: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The Jacobian at each lattice point, and the least one in the cell that begins there.

    Unless it is ``thorough``, the survey ends at the first fold, which is all that shrinking needs to know.
    """
    changes = least = jacobians(workspace, field, shape, field.lattice_to_mm)
    # A spline cannot dip far between its lattice points, so only a low value there calls for a closer look.
    if changes.min() < 0.3:
        for offset in list(product((0, 1 / 3, 2 / 3), repeat=3))[1:]:
            if not thorough and least.min() <= _LEAST_JACOBIAN:
                break
            least = np.minimum(least, jacobians(workspace, field, shape, field.lattice_to_mm @ affine(shift=offset)))
    return changes, least


def _smooth(coefficients: np.ndarray, pinched: np.ndarray) -> None:
    """Move the coefficients around the pinched points toward their local mean. The outer layers stay zero."""
    from scipy.ndimage import gaussian_filter, maximum_filter

    weights = gaussian_filter(maximum_filter(pinched, 5).astype(np.float32), 1, truncate=2)
    change = gaussian_filter(coefficients, (1, 1, 1, 0), truncate=2) - coefficients
    inner = (slice(constant("RIM"), -constant("RIM")),) * 3
    coefficients[inner] += (weights[..., None] * change)[inner]
