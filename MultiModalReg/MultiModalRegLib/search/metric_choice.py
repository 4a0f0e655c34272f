"""Which measure serves each step, decided from the images."""

from dataclasses import replace

import numpy as np

from ..measures.measures import MEASURES, LocalCorrelation, Measure, MutualInformation
from .pair import Pair
from .refinement import RefinedPose

_SHARED_EDGES = 1.5  # The strength of local correlation from which it is the more precise.
_DRIFTING_VOXELS = 0.05  # Less bias than this leaves MI nothing to gain.
_HIGH_MI = 0.9  # Real scans of two kinds stay below it.
_ONE_SIGN = 0.85  # The share of the match that one sign must explain.


def automatic_metric(pair: Pair, strength: float) -> str:
    """Where the scans share edges, local correlation is more precise than MI and ignores shading."""
    if pair.recipe.one_way:
        return pair.recipe.scoring_metric
    return "lncc" if strength >= _SHARED_EDGES else "mi"


def mi_may_be_better(pair: Pair, local: RefinedPose) -> bool:
    """Whether local correlation drifts with the blur, while one scan's intensities nearly determine the other's.

    That is so for a few flat tissues in thin layers, where a patch sees three of them at once.
    """
    if not pair.coarsest or local.drift_mm < _DRIFTING_VOXELS * pair.resolutions_mm[0]:
        return False
    return bool(pair.optimise(local.pose[None], MutualInformation(), 1, 1 << 16).values[0] >= _HIGH_MI)


def refining_measure(pair: Pair, metric: str, pose: np.ndarray) -> Measure:
    """The metric, held to one sign of correlation where the aligned scans show one. That removes false matches."""
    measure = MEASURES[metric]
    if not isinstance(measure, LocalCorrelation):
        return measure
    signed = [replace(measure, sign=sign) for sign in (0, 1, -1)]
    free, rising, falling = (pair.optimise(pose[None], each, pair.middle, 16384).values[0] for each in signed)
    if measure.gradient_magnitude or max(rising, falling) >= _ONE_SIGN * free:
        return signed[1 if rising >= falling else 2]
    return measure
