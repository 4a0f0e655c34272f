"""From a pose near the optimum to the optimum, coarse to fine."""

import numpy as np

from ..compute.progress import Progress
from ..metrics.parzen import Summits
from .pair import Pair
from .result import Stage


def refine(pair: Pair, pose: np.ndarray, affine: bool, report: Progress) -> tuple[Summits, list[Stage]]:
    stages = []
    first = pair.level_near(1 if affine else 0.5)
    for level in range(first, -1, -1):
        report(1 - (level + 1) / (first + 1), "Refining")
        samples = 1 << 17 if level == 0 else 1 << 14
        summits = pair.climb(
            pose[None],
            level,
            samples,
            48 if affine else 30,
            tries=1,
            tolerance=0.003 if level == 0 else 0.02,
            affine=affine,
        )
        pose = summits.poses[0]
        assert summits.histories is not None
        values = summits.histories[0, : summits.steps[0]].tolist()
        stages.append(Stage(f"{'Affine' if affine else 'Rigid'}, {pair.resolutions_mm[level]:.2g} mm", tuple(values)))
    return summits, stages
