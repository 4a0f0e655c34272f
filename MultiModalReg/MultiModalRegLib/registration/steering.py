"""Landmarks that steer a registration: the pose that they give, and which of them disagree with the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from ..errors import InputError
from ..evaluation.landmarks import Landmarks, placed_pairs
from ..evaluation.verdict import Finding, Verdict
from ..geometry.matrices import affine

LEAST_LANDMARKS = 3
_MOST_TRIPLES = 2000
_THINNEST = 0.02
"""Points whose second extent is under this share of their first lie on a line, about which they fix no turn."""
_OUTLIER_RESIDUALS = 4.0


@dataclass(frozen=True, eq=False)
class Steering:
    fixed_ras: np.ndarray
    """The points (n, 3) of the pairs that agree with each other."""
    moving_ras: np.ndarray
    uncertainty_mm: float
    """How well a point can be clicked on these scans."""
    matrix: np.ndarray
    """The fit to those pairs, from fixed to moving RAS."""
    tolerance_mm: float
    """How far a rightly paired landmark may lie from a linear fit."""
    mispaired: tuple[int, ...]
    """The others' places in the lists, from 1 on."""


def checked_pairs(landmarks: Landmarks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices of the placed pairs, their fixed points and their moving points."""
    placed, fixed, moving = placed_pairs(landmarks)
    if len(placed) < LEAST_LANDMARKS:
        raise InputError(
            f"Too few landmarks: a pose needs {LEAST_LANDMARKS} placed pairs, and there are {len(placed)}.",
            public="There are too few steering landmarks.",
        )
    for name, points in (("fixed", fixed), ("moving", moving)):
        if _collinear(points):
            raise InputError(
                f"The {name} landmarks are collinear, so they fix no turn. Add one away from their line.",
                public="The steering landmarks lie on one line.",
            )
    return placed, fixed, moving


def steer(
    indices: np.ndarray, fixed: np.ndarray, moving: np.ndarray, scaled: bool, uncertainty_mm: float, slack_mm: float
) -> Steering:
    """The rigid fit, or with ``scaled`` the similarity, to the pairs that agree, by least median of squares.

    A pair within ``slack_mm`` of the fit always agrees, since the anatomy may differ by that much.
    """
    triples = _triples(len(fixed))
    triples = triples[~(_collinear(fixed[triples]) | _collinear(moving[triples]))]
    if not len(triples):
        raise InputError("The landmarks are nearly collinear, so they fix no turn. Add one away from their line.")
    residuals = _residuals(_fit(fixed[triples], moving[triples], scaled), fixed, moving)
    majority = max(len(fixed) // 2 + 1, LEAST_LANDMARKS)
    typical = np.sort(residuals, axis=1)[:, majority - 1]
    tolerance_mm = max(slack_mm, _OUTLIER_RESIDUALS * uncertainty_mm)
    kept = residuals[typical.argmin()] <= max(tolerance_mm, _OUTLIER_RESIDUALS * typical.min())
    kept[triples[typical.argmin()]] = True
    # Three points extrapolate badly, so the fit to all that agree has the last word.
    kept |= _residuals(_fit(fixed[kept], moving[kept], scaled), fixed, moving) <= tolerance_mm
    mispaired = tuple((indices[~kept] + 1).tolist())
    matrix = _fit(fixed[kept], moving[kept], scaled)
    return Steering(fixed[kept], moving[kept], uncertainty_mm, matrix, tolerance_mm, mispaired)


def steering_findings(steering: Steering, fixed_to_moving: np.ndarray) -> Iterator[Finding]:
    """The pairs that were left out, and whether the others agree with the linear result."""
    if steering.mispaired:
        numbers = ", ".join(map(str, steering.mispaired))
        which = f"pairs {numbers} disagree" if len(steering.mispaired) > 1 else f"pair {numbers} disagrees"
        yield Verdict.CHECK, f"Landmark {which} with the others, and did not count. Look at where it was placed."
    missed_mm = _residuals(fixed_to_moving, steering.fixed_ras, steering.moving_ras).mean()
    if missed_mm > steering.tolerance_mm:
        yield (
            Verdict.CHECK,
            f"The images match best where the landmarks are {missed_mm:.3g} mm apart on average. "
            "Check that both lists mark the same places in the same order.",
        )


def _triples(count: int) -> np.ndarray:
    if comb(count, 3) <= _MOST_TRIPLES:
        return np.array(list(combinations(range(count), 3)))
    return np.random.default_rng(0).integers(count, size=(_MOST_TRIPLES, 3))


def _collinear(points: np.ndarray) -> np.ndarray:
    extents = np.linalg.svd(points - points.mean(axis=-2, keepdims=True), compute_uv=False)
    return extents[..., 1] <= _THINNEST * extents[..., 0]


def _fit(fixed: np.ndarray, moving: np.ndarray, scaled: bool) -> np.ndarray:
    """The least-squares rigid motion (Kabsch), optionally with one scale. Takes stacks."""
    fixed_centre, moving_centre = fixed.mean(axis=-2, keepdims=True), moving.mean(axis=-2, keepdims=True)
    fixed, moving = fixed - fixed_centre, moving - moving_centre
    left, _, right = np.linalg.svd(moving.mT @ fixed)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    linear = left @ right
    if scaled:
        sizes = [np.linalg.norm(points, axis=(-2, -1), keepdims=True) for points in (fixed, moving)]
        linear *= sizes[1] / sizes[0]
    return affine(linear, (moving_centre - fixed_centre @ linear.mT)[..., 0, :])


def _residuals(matrices: np.ndarray, fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    return np.linalg.norm(fixed @ matrices[..., :3, :3].mT + matrices[..., None, :3, 3] - moving, axis=-1)
