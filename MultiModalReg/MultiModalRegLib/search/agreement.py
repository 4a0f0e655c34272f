"""How far two transforms of one pair lie apart, where that matters."""

import numpy as np

from ..geometry.matrices import map_points
from .pair import Pair

_LEAST_SHARED_POINTS = 16


def shared_points(pair: Pair, fixed_to_moving: np.ndarray) -> np.ndarray:
    """Points of the source's structure in fixed RAS: those that the target covers, unless they are too few."""
    points = pair.source.density.points
    there, corners = map_points(pair.pose_of(fixed_to_moving), points), pair.target.scan.corners_mm
    covered = ((there >= corners.min(axis=0)) & (there <= corners.max(axis=0))).all(axis=1)
    if covered.sum() >= _LEAST_SHARED_POINTS:
        points = points[covered]
    points = map_points(pair.source.scan.frame_to_ras, points)
    return map_points(np.linalg.inv(fixed_to_moving), points) if pair.swapped else points


def rms_mm(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.sqrt(np.square(first - second).sum(axis=1).mean()))
