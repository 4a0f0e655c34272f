"""Whether the images support an affine pose over the rigid one."""

import numpy as np

from ..measures.measures import Measure
from .prior import Prior
from .scoring import scored

_SAMPLES = 1 << 15
_STEPS = 32
_NOISE = 0.02  # Of a score on so many samples.


def affine_start(prior: Prior, pose: np.ndarray, measure: Measure) -> np.ndarray:
    """The better of the affine optima that the middle and the coarsest level lead to.

    The coarsest level reaches farthest, but a thin scan has too few cells there to hold its shape.
    """
    pair = prior.pair

    def optimised(starts: np.ndarray, level: int) -> np.ndarray:
        return pair.optimise(starts, measure, level, _SAMPLES, _STEPS, affine=True).poses

    optima = optimised(np.concatenate([pose[None], optimised(pose[None], pair.coarsest)]), pair.middle)
    return optima[scored(prior, optima, _SAMPLES).scores.argmax()]


def tempered(prior: Prior, similar: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """The best pose on the way from a scaled to an affine one. Little holds a short scan's length but its strain."""
    shares = np.linspace(0, 1, 5)[:, None, None]
    poses = scored(prior, similar + shares * (affine - similar), _SAMPLES // 2, _STEPS // 4)
    return poses.poses[poses.scores.argmax()]


def is_supported(prior: Prior, rigid: np.ndarray, affine: np.ndarray) -> bool:
    """Whether the affine pose gains enough for its strain."""
    scores = scored(prior, np.array([rigid, affine]), _SAMPLES).scores
    return bool(scores[1] > scores[0] - _NOISE)
