"""From a pose near the optimum to the optimum, coarse to fine."""

from dataclasses import dataclass

import numpy as np

from ..compute.progress import Progress
from ..measures.convergence import Stage
from ..measures.measures import Measure
from .pair import Pair
from .starts import perturbed


@dataclass(frozen=True)
class RefinementStep:
    samples: int
    rigid_steps: int
    affine_steps: int
    tolerance: float
    """As a share of the resolution."""


_COARSER = RefinementStep(1 << 16, 30, 48, 0.02)
# With fewer samples their noise shows in the result.
_FINEST = RefinementStep(1 << 18, 24, 32, 0.008)
_RESTARTS, _RESTART_SPREAD = 11, 0.12


@dataclass(frozen=True, eq=False)
class RefinedPose:
    measure: Measure
    pose: np.ndarray
    score: float
    drift_mm: float
    """How far the optimum moved between the last two levels. Blur biases a measure by about that much."""
    stages: list[Stage]


def best_nearby(pair: Pair, pose: np.ndarray, measure: Measure) -> np.ndarray:
    """The best of the small optima around a pose. Speckle breaks the one true optimum into many."""
    starts = np.concatenate([pose[None], perturbed(pair, pose, np.random.default_rng(0), _RESTARTS, _RESTART_SPREAD)])
    rough = pair.optimise(starts, measure, pair.middle, _COARSER.samples // 4, 12)
    best = pair.optimise(rough.poses[np.argsort(-rough.values)[:3]], measure, pair.middle, _COARSER.samples, 10)
    return best.poses[best.values.argmax()]


def refine(pair: Pair, pose: np.ndarray, measure: Measure, affine: bool, first: int, report: Progress) -> RefinedPose:
    """Optimise at each level from ``first`` down to the finest."""
    # Two subjects share no detail as fine as their voxels.
    stages, last = [], 0 if pair.recipe.same_subject else max(first - 1, 0)
    for level in range(first, last - 1, -1):
        report(1 - (level + 1) / (first + 1), "Refining")
        step = _COARSER if level else _FINEST
        steps = step.affine_steps if affine else step.rigid_steps
        optima = pair.optimise(pose[None], measure, level, step.samples, steps, tolerance=step.tolerance, affine=affine)
        drift_mm, pose = float(pair.distances_mm(optima.poses[0], pose)), optima.poses[0]
        assert optima.histories is not None
        values = optima.histories[0, : optima.steps[0]].tolist()
        kind, resolution_mm = "affine" if affine else "rigid", pair.resolutions_mm[level]
        stages.append(Stage(f"{kind.capitalize()}, {resolution_mm:.2g} mm", tuple(values), kind, resolution_mm))
    return RefinedPose(measure, pose, float(optima.values[0]), drift_mm, stages)
