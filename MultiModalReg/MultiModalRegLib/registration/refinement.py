"""From a pose near the optimum to the optimum, coarse to fine."""

import numpy as np

from ..compute.progress import Progress
from ..metrics.ascent import Summits
from ..metrics.measures import Measure
from .pair import Pair
from .result import Stage


def refine(
    pair: Pair, pose: np.ndarray, measure: Measure, affine: bool, report: Progress
) -> tuple[Summits, list[Stage]]:
    stages = []
    first = pair.coarsest if affine else pair.middle
    for level in range(first, -1, -1):
        report(1 - (level + 1) / (first + 1), "Refining")
        samples, tolerance = (1 << 18, 0.003) if level == 0 else (1 << 16, 0.02)
        steps = 48 if affine else 30
        summits = pair.climb(pose[None], measure, level, samples, steps, tolerance=tolerance, affine=affine)
        pose = summits.poses[0]
        assert summits.histories is not None
        values = summits.histories[0, : summits.steps[0]].tolist()
        stages.append(Stage(f"{'Affine' if affine else 'Rigid'}, {pair.resolutions_mm[level]:.2g} mm", tuple(values)))
    return summits, stages
