"""The search for a pair's pose among all poses."""

import math

import numpy as np

from ..compute.progress import Progress
from ..measures.measures import MEASURES, MutualInformation
from .multistart import SearchStage, best_distinct, multistart
from .prior import Prior
from .recipe import Effort
from .starts import sliding_poses, starting_poses

# A histogram of few samples needs few bins, and a patch takes 32 samples to say one thing.
SCHEDULES = {
    "mi": (
        SearchStage(MutualInformation(bins=16), finer=0, samples=512, steps=10, survivors=300),
        SearchStage(MutualInformation(bins=16), finer=0, samples=1024, steps=14, survivors=48),
        SearchStage(MutualInformation(bins=32), finer=1, samples=2048, steps=16, survivors=12),
    ),
    "lncc": (
        SearchStage(MEASURES["lncc"], finer=0, samples=2048, steps=8, survivors=48),
        SearchStage(MEASURES["lncc"], finer=0, samples=8192, steps=10, survivors=12),
    ),
    "lc2": (
        SearchStage(MEASURES["lc2"], finer=0, samples=2048, steps=8, survivors=160),
        SearchStage(MEASURES["lc2"], finer=0, samples=8192, steps=10, survivors=24),
    ),
}
# Most samples miss the target where little overlaps, so these take more, at little cost.
_PARTIAL_SCHEDULE = (
    SearchStage(MutualInformation(bins=16), finer=0, samples=2048, steps=12, survivors=40),
    SearchStage(MutualInformation(bins=16), finer=1, samples=8192, steps=16, survivors=8),
)
_PARTIAL_OVERLAP = 0.08, 0.55
_LEAST_SURVIVORS = 8
# The shares of the survivors that poses near the start, other upright ones, turned ones and mirror images get.
_PLACES = 0.2, 0.25, 0.4, 0.2


def search(
    prior: Prior, effort: Effort, report: Progress, hints: np.ndarray | None = None, rough: bool = False
) -> np.ndarray:
    """The optimum that the start leads to, and then the best distinct ones, some of which are mirror images.

    ``hints`` are further starts. With ``rough``, the last stage is left out, and more poses remain.
    """
    pair = prior.pair
    stages = SCHEDULES[pair.recipe.search_metric][: -1 if rough else None]

    def optimise(stage: SearchStage, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        report(stages.index(stage) / len(stages), "Searching")
        poses, evidence, _ = _optimised(prior, stage, poses)
        return poses, evidence

    def select(stage: SearchStage, poses: np.ndarray, scores: np.ndarray) -> list[int]:
        count, kept = max(effort.survivors * stage.survivors, _LEAST_SURVIVORS), [0]
        near, mirrors = prior.near(poses), prior.mirrored(poses)
        upright = prior.upright(poses) & ~near & ~mirrors
        for group, share in zip((near, upright, ~(near | upright | mirrors), mirrors), _PLACES, strict=True):
            group[0] = False
            places = math.ceil(share * count)
            kept += best_distinct(poses, scores, group, places, pair.distances_mm, pair.resolutions_mm[-1])
        return kept

    starts = [prior.start[None], prior.bounds.drawn_in(starting_poses(prior, effort))]
    return multistart(np.concatenate(starts if hints is None else [*starts, hints]), stages, optimise, select)


def search_partial_overlaps(prior: Prior) -> np.ndarray:
    """The best upright poses at which the scans share only an end. Beside whole overlaps they would not survive."""
    pair, (least, most) = prior.pair, _PARTIAL_OVERLAP

    def optimise(stage: SearchStage, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        poses, evidence, overlaps = _optimised(prior, stage, poses)
        partial = (overlaps > least) & (overlaps < most) & prior.upright(poses)
        return poses, partial * evidence / np.sqrt(overlaps.clip(least))

    def select(stage: SearchStage, poses: np.ndarray, scores: np.ndarray) -> list[int]:
        return best_distinct(poses, scores, scores > 0, stage.survivors, pair.distances_mm, pair.resolutions_mm[-1])

    return multistart(prior.bounds.drawn_in(sliding_poses(prior)), _PARTIAL_SCHEDULE, optimise, select)


def _optimised(prior: Prior, stage: SearchStage, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The optima that poses lead to, their evidence and their overlaps."""
    pair = prior.pair
    level = max(pair.coarsest - stage.finer, 0)
    # The coarsest level's blur biases a free scale by a tenth. There the starts vary it instead.
    scaled = pair.recipe.scaled and stage.finer > 0
    optima = pair.optimise(poses, stage.measure, level, stage.samples, stage.steps, scaled=scaled)
    evidence = stage.measure.evidence(optima.values, optima.overlaps, stage.samples) * prior.bounds.admit(optima.poses)
    if pair.recipe.scaled:
        evidence *= np.exp(-prior.strain_costs(optima.poses))
    return optima.poses, evidence, optima.overlaps
