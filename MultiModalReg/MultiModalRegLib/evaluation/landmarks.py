"""The target registration error: how far matching points lie apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..transforms.base import Transform

Landmarks = tuple[ArrayLike, ArrayLike]
"""Matching RAS points (n, 3) in the fixed and in the moving volume. A point that is not placed is NaN."""


@dataclass(frozen=True, eq=False)
class LandmarkErrors:
    """For each pair whose points are both placed, their distance in the moving scan."""

    numbers: np.ndarray
    """Each pair's place in the fixed list, counted from 1."""
    labels: tuple[str, ...]
    fixed_ras: np.ndarray
    moving_ras: np.ndarray
    before_mm: np.ndarray
    after_mm: np.ndarray

    @property
    def mean_mm(self) -> float:
        return float(self.after_mm.mean())

    @property
    def max_mm(self) -> float:
        return float(self.after_mm.max())


def landmark_errors(transform: Transform, landmarks: Landmarks, labels: Sequence[str] = ()) -> LandmarkErrors:
    """``labels`` are those of the fixed points. A point without one is called by its number."""
    placed, fixed, moving = placed_pairs(landmarks)
    names = tuple((labels[index] if index < len(labels) else "") or str(index + 1) for index in placed)
    before_mm, after_mm = (np.linalg.norm(points - moving, axis=1) for points in (fixed, transform(fixed)))
    return LandmarkErrors(placed + 1, names, fixed, moving, before_mm, after_mm)


def placed_pairs(landmarks: Landmarks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices of the pairs whose points were both placed, their fixed points and their moving points."""
    try:
        fixed, moving = (np.asarray(points, dtype=np.float64) for points in landmarks)
    except (TypeError, ValueError):
        raise InputError("Give the landmarks as two arrays of numbers: (fixed_points, moving_points).") from None
    if fixed.shape[1:] != (3,) or moving.shape[1:] != (3,):
        raise InputError(f"Landmarks must have the shape (n, 3), not {fixed.shape} and {moving.shape}.")
    if len(fixed) != len(moving):
        raise InputError(
            f"There are {len(fixed)} fixed and {len(moving)} moving landmarks. They must pair up in order.",
            public="The two lists of landmarks differ in length.",
        )
    placed = np.flatnonzero(np.isfinite(fixed + moving).all(axis=1))
    if not placed.size:
        raise InputError("No landmark is placed in both volumes.")
    return placed, fixed[placed], moving[placed]


def independent_of(steering_ras: np.ndarray, landmarks: Landmarks) -> Landmarks | None:
    """The landmarks with those unplaced that steered a registration, or None if all did."""
    placed, fixed, _ = placed_pairs(landmarks)
    steered = np.isclose(fixed[:, None], steering_ras, rtol=0, atol=1e-3).all(axis=2).any(axis=1)
    if steered.all():
        return None
    points = np.array(landmarks[0], np.float64)
    points[placed[steered]] = np.nan
    return points, landmarks[1]
