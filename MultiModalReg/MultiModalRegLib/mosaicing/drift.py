"""How the errors of pairs add up along the way from the first view to each other one."""

import numpy as np

from ..geometry import motions
from .graph import gather_curvature, gather_gradient, relative
from .pose_graph import errors

# Keeps the system solvable where a view hangs on nothing, or on a single point.
_RIDGE = 1e-9


def _squared_motion(points: np.ndarray) -> np.ndarray:
    """For each set of points, the matrix by which ``twist @ matrix @ twist`` is their mean squared displacement."""
    slopes = np.concatenate([np.broadcast_to(np.eye(3), (*points.shape, 3)), -motions.cross_matrix(points)], axis=-1)
    slopes = slopes.reshape(len(points), -1, 6)
    return np.swapaxes(slopes, 1, 2) @ slopes / points.shape[1]


def drifts_mm(
    poses: np.ndarray,
    pairs: np.ndarray,
    measured: np.ndarray,
    weights: np.ndarray,
    shared_points: np.ndarray,
    view_points: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each view's bias and standard error against the first, given each pair's motion as ``measured`` alone.

    The bias is the distance to the pose that fits those motions best, and shows what a strategy or metric got wrong.
    The standard error is that fit's, and grows along a chain even if all neighbours agree.
    ``shared_points`` lie in each pair's overlap, in its first view's frame, and ``view_points`` in each view.
    """
    count = len(poses) - 1
    twists = errors(poses, pairs, measured)[..., None]
    precisions = weights[:, None, None] * _squared_motion(shared_points)
    between = relative(poses, pairs)
    gradient = gather_gradient(len(poses), pairs, between, (precisions @ twists)[..., 0])
    curvature = gather_curvature(len(poses), pairs, between, precisions)
    inverse = np.linalg.inv(curvature[1:, :, 1:].reshape(6 * count, -1) + _RIDGE * np.eye(6 * count))
    steps = (inverse @ gradient[1:].ravel()).reshape(count, 6)
    variance = np.mean(np.swapaxes(twists, 1, 2) @ precisions @ twists) / 6
    covariances = variance * np.einsum("vavb->vab", inverse.reshape(count, 6, count, 6))
    moments = np.stack([steps[:, :, None] * steps[:, None], covariances])
    squares = np.einsum("vab,mvab->mv", _squared_motion(view_points[1:]), moments)
    biases_mm, spreads_mm = np.sqrt(np.pad(squares, [(0, 0), (1, 0)]).clip(0))
    return biases_mm, spreads_mm
