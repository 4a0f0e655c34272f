"""The parts of a transform as its files hold them: plain data in RAS millimetres.

A transform is a list of parts, which a point passes in turn. A linear part is a 4x4 matrix.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import InputError
from ...geometry.matrices import affine, checked_matrix, turned
from ..files import LPS_SIGNS

MAX_NODES = 2**27
MAX_LANDMARKS = 4096
RIM_NODES = 3

FLIP = affine(np.diag(LPS_SIGNS))
"""Turns RAS into LPS, and back."""


@dataclass(frozen=True, eq=False)
class Spline:
    """The map of ``x`` to ``x + u(x)``, where ``u`` is a cubic B-spline.

    Between the second and the last but one node of each axis, ``u`` is what
    ``scipy.ndimage.map_coordinates(order=3, prefilter=False)`` makes of the coefficients. Beyond them ITK takes it to
    be zero, while Slicer lets it fade over three cells. The two agree everywhere after ``with_zero_rim``.
    """

    coefficients: np.ndarray
    """Of shape (nk, nj, ni, 3). Kept as float32, and not copied."""
    ijk_to_ras: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "coefficients", _checked_vectors(self.coefficients, 4, "A B-spline"))
        object.__setattr__(self, "ijk_to_ras", checked_matrix(self.ijk_to_ras, "The B-spline's grid"))

    def with_zero_rim(self) -> "Spline":
        """The spline with as many more zero nodes as make its three outer layers zero.

        ITK, Slicer and scipy's ``mode="grid-constant"`` then give the same displacement at every point.
        """
        layers = [np.moveaxis(self.coefficients, axis, 0) for axis in range(3)]
        widths = np.array([(_rim_lacking(stack), _rim_lacking(stack[::-1])) for stack in layers])
        if not widths.any():
            return self
        return Spline(np.pad(self.coefficients, [*widths, (0, 0)]), self.ijk_to_ras @ affine(shift=-widths[::-1, 0]))


@dataclass(frozen=True, eq=False)
class Displacements:
    """The map of ``x`` to ``x + u(x)``, where ``u`` interpolates one vector for each voxel of a grid."""

    vectors: np.ndarray
    """Of shape (nk, nj, ni, 3). Kept as float32, and not copied."""
    ijk_to_ras: np.ndarray
    cubic: bool = False
    """ITK interpolates linearly, and Slicer by Catmull-Rom's cubic."""
    repeats_edge: bool = False
    """Beyond the voxels ITK displaces nothing, while Slicer and FSL go on with the nearest vector."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "vectors", _checked_vectors(self.vectors, 1, "A displacement field"))
        object.__setattr__(self, "ijk_to_ras", checked_matrix(self.ijk_to_ras, "The displacement field's grid"))


@dataclass(frozen=True, eq=False)
class Plate:
    """The thin-plate spline that takes each source landmark to its target."""

    sources: np.ndarray
    targets: np.ndarray
    stiffness: float = 0.0
    """Above zero, the spline only comes near the targets."""

    def __post_init__(self) -> None:
        sources, targets = (np.array(points, np.float64) for points in (self.sources, self.targets))
        if sources.shape != targets.shape or sources.shape[1:] != (3,):
            raise InputError(f"Landmarks must be two arrays of one shape (n, 3), not {sources.shape}, {targets.shape}.")
        if not 4 <= len(sources) <= MAX_LANDMARKS:
            raise InputError(f"A thin-plate spline needs 4 to {MAX_LANDMARKS} landmarks, not {len(sources):,}.")
        object.__setattr__(self, "sources", checked_finite(sources))
        object.__setattr__(self, "targets", checked_finite(targets))
        checked_finite(np.array(self.stiffness))


@dataclass(frozen=True, eq=False)
class Inverted:
    """The inverse of a part, as Slicer stores it."""

    part: Spline | Displacements | Plate


Part = np.ndarray | Spline | Displacements | Plate | Inverted


def in_slicers_way(parts: list[Part]) -> list[Part]:
    """The parts with their displacement fields interpolated as Slicer does."""

    def changed(part: Any) -> Any:
        if isinstance(part, Inverted):
            return Inverted(changed(part.part))
        return replace(part, cubic=True, repeats_edge=True) if isinstance(part, Displacements) else part

    return list(map(changed, parts))


def added(part: Part, matrix: Part) -> list[Part]:
    """The parts of the map that adds a part's displacement of a point to what a matrix makes of that point."""
    if isinstance(matrix, np.ndarray):
        undone = np.linalg.inv(matrix)
        if isinstance(part, np.ndarray):
            return [checked_matrix(matrix + part - np.eye(4), "The sum of its matrices")]
        if isinstance(part, Spline):
            return [replace(part, coefficients=turned(part.coefficients, undone)), matrix]
        if isinstance(part, Displacements):
            return [replace(part, vectors=turned(part.vectors, undone)), matrix]
        if isinstance(part, Inverted) and not isinstance(part.part, Plate):
            forward = added(part.part, matrix)[0]
            assert isinstance(forward, Spline | Displacements)
            return [undone, Inverted(forward)]
    raise InputError("It adds two deformations, which cannot be used. Save it as one displacement field.")


def checked_finite(numbers: np.ndarray) -> np.ndarray:
    if not np.isfinite(numbers).all():
        raise InputError("The transform holds NaN or infinite numbers.")
    return numbers


def checked_size(counts: np.ndarray) -> tuple[int, int, int]:
    """The shape (nk, nj, ni) of a grid that a file claims to hold, given its counts along i, j and k."""
    counts = np.asarray(counts, np.float64)
    if counts.shape != (3,) or not ((counts >= 1) & (counts == np.rint(counts))).all():
        raise InputError("The size of its grid is not three whole numbers. Save it again from its source.")
    if counts.max() > MAX_NODES or counts.prod() > MAX_NODES:
        size = "x".join(f"{count:.0f}" for count in counts)
        raise InputError(f"Its grid has {size} points; the limit is {MAX_NODES:,}. Save it on a coarser grid.")
    i, j, k = map(int, counts)
    return k, j, i


def flipped(vectors: np.ndarray) -> np.ndarray:
    """LPS vectors of shape (..., 3) as RAS, or the other way, in a new float32 array."""
    result = np.empty(vectors.shape, np.float32)
    for axis, sign in enumerate(LPS_SIGNS):  # numpy is slow to broadcast along an axis of three.
        np.multiply(vectors[..., axis], sign, out=result[..., axis])
    return result


def _checked_vectors(vectors: np.ndarray, least: int, what: str) -> np.ndarray:
    result = np.asarray(vectors, np.float32)
    if result.shape[3:] != (3,) or min(result.shape[:3]) < least:
        raise InputError(f"{what} needs the shape (nk, nj, ni, 3), {least} or more on each axis, not {result.shape}.")
    return result


def _rim_lacking(layers: np.ndarray) -> int:
    return next((RIM_NODES - depth for depth in range(RIM_NODES) if layers[depth].any()), 0)
