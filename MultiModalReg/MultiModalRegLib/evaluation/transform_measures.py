"""What a transform does to the tissue: how it moves it, how it changes its volume, and whether it can be undone."""

import math
from dataclasses import dataclass

import numpy as np

from ..geometry.matrices import affine, map_points, nearest_orthogonal, rotation_degrees
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform
from ..transforms.sampling import jacobian
from .tissue import Tissue

_ROUND_TRIP_POINTS = 1 << 12


@dataclass(frozen=True)
class TissueMotion:
    """How the moving scan is moved onto the fixed one. Shift and rotation are those of the best linear fit."""

    shift_mm: tuple[float, float, float]
    """Towards right, anterior and superior."""
    rotation_degrees: tuple[float, float, float]
    """After the shift, right-handed about those three axes in turn, through ``centre_ras``. NaN for a mirror image."""
    centre_ras: tuple[float, float, float]
    angle_degrees: float
    """Of the three rotations taken as one."""
    mean_mm: float
    """How far the tissue moves, with any deformation."""
    max_mm: float


@dataclass(frozen=True)
class JacobianRange:
    """The volume of tissue in the moving scan over that in the fixed scan."""

    min: float
    max: float
    folded_share: float
    """Of the tissue, where the determinant is not positive."""


@dataclass(frozen=True)
class Consistency:
    """How far points end from where they began, when they are mapped there and back."""

    mean_mm: float
    max_mm: float
    independent: bool
    """Whether the way back was a second registration. Otherwise it was the transform's own inverse."""


def motion_of(transform: Transform, points_ras: np.ndarray, centre_ras: np.ndarray) -> TissueMotion:
    mapped = transform(points_ras)
    matrix = transform.matrix if isinstance(transform, LinearTransform) else _best_matrix(points_ras, mapped)
    turn = nearest_orthogonal(matrix[:3, :3]).T
    angles = (
        math.atan2(turn[2, 1], turn[2, 2]),
        math.atan2(-turn[2, 0], math.hypot(turn[0, 0], turn[1, 0])),
        math.atan2(turn[1, 0], turn[0, 0]),
    )
    distances_mm = np.linalg.norm(mapped - points_ras, axis=1)
    return TissueMotion(
        shift_mm=_triple(centre_ras - map_points(matrix, centre_ras)),
        rotation_degrees=_triple(np.degrees(angles) if np.linalg.det(turn) > 0 else np.full(3, np.nan)),
        centre_ras=_triple(centre_ras),
        angle_degrees=rotation_degrees(matrix),
        mean_mm=float(distances_mm.mean()),
        max_mm=float(distances_mm.max()),
    )


def jacobian_range(transform: Transform, tissue: Tissue, device: str) -> JacobianRange:
    values = jacobian(transform, tissue.marks, device=device).array[tissue.marks.array]
    return JacobianRange(float(values.min()), float(values.max()), float(np.mean(~(values > 0))))


def consistency(transform: Transform, backward: Transform | None, points_ras: np.ndarray) -> Consistency:
    points = points_ras[:: max(1, len(points_ras) // _ROUND_TRIP_POINTS)]
    back = transform.inverse() if backward is None else backward
    distances_mm = np.linalg.norm(back(transform(points)) - points, axis=1)
    return Consistency(float(distances_mm.mean()), float(distances_mm.max()), backward is not None)


def _best_matrix(points: np.ndarray, mapped: np.ndarray) -> np.ndarray:
    """Fitted to the displacements, so that it leaves alone any direction in which the points have no extent."""
    centre, moves = points.mean(axis=0), mapped - points
    change = np.linalg.lstsq(points - centre, moves - moves.mean(axis=0), rcond=1e-9)[0].T
    return affine(np.eye(3) + change, moves.mean(axis=0) - change @ centre)


def _triple(values: np.ndarray) -> tuple[float, float, float]:
    first, second, third = (values + 0.0).tolist()
    return first, second, third
