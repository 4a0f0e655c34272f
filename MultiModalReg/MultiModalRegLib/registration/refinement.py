"""From a pose near the optimum to the optimum, coarse to fine."""

from dataclasses import dataclass

import numpy as np

from ..compute.progress import Progress
from ..measures.measures import Measure
from .pair import Pair
from .result import Stage


@dataclass(frozen=True, eq=False)
class Refinement:
    measure: Measure
    pose: np.ndarray
    score: float
    drift_mm: float
    """How far the optimum moved between the last two levels. Blur biases a measure by about that much."""
    stages: list[Stage]


def refine(pair: Pair, pose: np.ndarray, measure: Measure, affine: bool, first: int, report: Progress) -> Refinement:
    """Climb at each level from ``first`` down to the finest."""
    stages = []
    for level in range(first, -1, -1):
        report(1 - (level + 1) / (first + 1), "Refining")
        samples, tolerance = (1 << 18, 0.003) if level == 0 else (1 << 16, 0.02)
        steps = 48 if affine else 30
        summits = pair.climb(pose[None], measure, level, samples, steps, tolerance=tolerance, affine=affine)
        drift_mm, pose = float(pair.distances_mm(summits.poses[0], pose)), summits.poses[0]
        assert summits.histories is not None
        values = summits.histories[0, : summits.steps[0]].tolist()
        stages.append(Stage(f"{'Affine' if affine else 'Rigid'}, {pair.resolutions_mm[level]:.2g} mm", tuple(values)))
    return Refinement(measure, pose, float(summits.values[0]), drift_mm, stages)
