"""Poses that agree best with the measured motions of many pairs."""

from collections import defaultdict

import numpy as np

from ..geometry import motions
from ..geometry.pose_distance import PoseDistance
from .graph import chained, components, forest, gather_curvature, gather_gradient, relative, twist_scale


def errors(poses: np.ndarray, pairs: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """For each pair, the twist from its measured motion to the one that the poses give."""
    return motions.log(motions.inverse(measured) @ relative(poses, pairs))


def _step(
    poses: np.ndarray, pairs: np.ndarray, twists: np.ndarray, precisions: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """One Gauss-Newton step on the sum of ``twist @ precision @ twist``."""
    # The logarithm's derivative, to first order in the error.
    slopes = np.tile(np.eye(6), (len(pairs), 1, 1))
    turn, shift = motions.cross_matrix(twists[:, 3:] / 2), motions.cross_matrix(twists[:, :3] / 2)
    slopes[:, :3, :3] += turn
    slopes[:, 3:, 3:] += turn
    slopes[:, :3, 3:] += shift
    weighted = np.swapaxes(slopes, 1, 2) @ precisions
    between = relative(poses, pairs)
    gradient = gather_gradient(len(poses), pairs, between, (weighted @ twists[..., None])[..., 0])
    curvature = gather_curvature(len(poses), pairs, between, weighted @ slopes)
    side = 6 * np.count_nonzero(free)
    steps = np.zeros((len(poses), 6))
    steps[free] = -np.linalg.solve(curvature[free][:, :, free].reshape(side, side), gradient[free].ravel()).reshape(
        -1, 6
    )
    return poses @ motions.exp(steps)


def normalise(
    poses: np.ndarray, pairs: np.ndarray, measured: np.ndarray, weights: np.ndarray, radius_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Lie normalisation: the poses with the least weighted sum of squared Mahalanobis distances, and the covariance.

    The errors' covariance begins as one that weighs angles by the views' radius, and is then estimated from them.
    """
    free = components(len(poses), pairs) != np.arange(len(poses))
    scale = twist_scale(radius_mm)
    covariance = prior = np.diag(scale**-2.0)
    for round in range(3):
        if round:
            twists = errors(poses, pairs, measured)
            seen = (twists.T * weights) @ twists / weights.sum()
            # A few pairs cannot fix 21 numbers, so the first guess keeps the weight of six pairs.
            covariance = (len(pairs) * seen + 6 * prior * (np.diag(seen) @ scale**2 / 6 + 1e-12)) / (len(pairs) + 6)
        precisions = weights[:, None, None] * np.linalg.inv(covariance)
        for _ in range(4):
            poses = _step(poses, pairs, errors(poses, pairs, measured), precisions, free)
    return poses, covariance


def solve_robustly(
    poses: np.ndarray,
    pairs: np.ndarray,
    measured: np.ndarray,
    weights: np.ndarray,
    radius_mm: float,
    tolerance_mm: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The poses that most pairs agree with, and which those are. A right pair is off by under ``tolerance_mm``."""
    # A pair that closes triangles is right whatever its score, so such pairs give the first guess.
    support = _closed_triangles(pairs, measured, radius_mm, 2 * tolerance_mm)
    tree, labels = forest(len(poses), pairs, np.minimum(support, 2) + weights / (2 * weights.max()))
    poses = chained(poses, pairs[tree], measured[tree])
    free, scale = labels != np.arange(len(poses)), twist_scale(radius_mm)
    twists = errors(poses, pairs, measured)
    # The loss begins so wide that a wrong pair in the tree gives way, and narrows until it counts for nothing.
    width_mm = max(np.linalg.norm(twists * scale, axis=1).max(), tolerance_mm)
    while True:
        robust = weights / (1 + np.square(twists * scale).sum(axis=1) / width_mm**2) ** 2 + 1e-9
        poses = _step(poses, pairs, twists, robust[:, None, None] * np.diag(scale**2), free)
        twists = errors(poses, pairs, measured)
        if width_mm <= tolerance_mm:
            return poses, np.linalg.norm(twists * scale, axis=1) < 2 * tolerance_mm
        width_mm = max(width_mm / 1.4, tolerance_mm)


def _closed_triangles(pairs: np.ndarray, measured: np.ndarray, radius_mm: float, tolerance_mm: float) -> np.ndarray:
    """For each pair, the number of third views by way of which its motion is the same."""
    onward: dict[int, dict[int, int]] = defaultdict(dict)
    for index, (a, b) in enumerate(pairs.tolist()):
        onward[a][b], onward[b][a] = index, index + len(pairs)
    ways = [
        (index, onward[a][c], onward[c][b])
        for index, (a, b) in enumerate(pairs.tolist())
        for c in onward[a].keys() & onward[b].keys()
    ]
    direct, first, second = np.array(ways, int).reshape(-1, 3).T
    both = np.concatenate([measured, motions.inverse(measured)])
    closed = PoseDistance.of_ball(radius_mm)(both[second] @ both[first], measured[direct]) < tolerance_mm
    return np.bincount(direct[closed], minlength=len(pairs))
