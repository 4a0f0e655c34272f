"""Whether the images support an affine pose over the rigid one."""

import numpy as np

from ..measures.measures import Measure
from .pair import Pair
from .scoring import scored

_SAMPLES = 1 << 15
_STEPS = 32
# In logarithms of the score: its cost for each squared logarithmic strain, and its noise.
_STRAIN_COST, _NOISE = 4.0, 0.02


def affine_start(pair: Pair, pose: np.ndarray, measure: Measure) -> np.ndarray:
    """The better of the affine optima that the middle and the coarsest level lead to.

    The coarsest level reaches farthest, but a thin scan has too few cells there to hold its shape.
    """

    def optimised(starts: np.ndarray, level: int) -> np.ndarray:
        return pair.optimise(starts, measure, level, _SAMPLES, _STEPS, affine=True).poses

    optima = optimised(np.concatenate([pose[None], optimised(pose[None], pair.coarsest)]), pair.middle)
    return optima[_gains(pair, pose, optima).argmax()]


def is_supported(pair: Pair, rigid: np.ndarray, affine: np.ndarray) -> bool:
    """Whether the affine pose gains enough for its strain.

    Six more parameters always gain a little: along a limb or across a slab, or by fitting a PET's blur to a CT's skin.
    """
    return bool(_gains(pair, rigid, affine[None])[0] > -_NOISE)


def _gains(pair: Pair, rigid: np.ndarray, poses: np.ndarray) -> np.ndarray:
    scores = scored(pair, np.concatenate([rigid[None], poses]), _SAMPLES).scores
    stretches = np.linalg.svd((np.linalg.inv(rigid) @ poses)[:, :3, :3], compute_uv=False)
    return scores[1:] - scores[0] - _STRAIN_COST * np.square(np.log(stretches)).sum(axis=1)
