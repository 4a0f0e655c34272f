"""The search for a pair's pose among all poses."""

import math

import numpy as np

from ..compute.progress import Progress
from ..measures.measures import MEASURES, MutualInformation
from .multistart import SearchStage, best_distinct, multistart
from .prior import Prior
from .starts import starting_poses

# A histogram of few samples needs few bins, and a patch takes 32 samples to say one thing.
SCHEDULES = {
    "mi": (
        SearchStage(MutualInformation(bins=16), finer=0, samples=512, steps=10, survivors=300),
        SearchStage(MutualInformation(bins=16), finer=0, samples=1024, steps=14, survivors=48),
        SearchStage(MutualInformation(bins=32), finer=1, samples=2048, steps=16, survivors=12),
    ),
    "lc2": (
        SearchStage(MEASURES["lc2"], finer=0, samples=2048, steps=8, survivors=160),
        SearchStage(MEASURES["lc2"], finer=0, samples=8192, steps=10, survivors=40),
        SearchStage(MEASURES["lc2"], finer=1, samples=16384, steps=12, survivors=10),
    ),
}
_RIVAL_SEARCH_EFFORT = 0.25


def search(prior: Prior, report: Progress) -> np.ndarray:
    """The optimum that the start leads to, and then the best distinct ones, some of which are mirror images."""
    pair = prior.pair
    effort = _RIVAL_SEARCH_EFFORT if pair.recipe.local else 1
    stages = SCHEDULES[pair.recipe.search_metric]

    def optimise(stage: SearchStage, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        report(stages.index(stage) / len(stages), "Searching")
        optima = pair.optimise(poses, stage.measure, max(pair.coarsest - stage.finer, 0), stage.samples, stage.steps)
        evidence = stage.measure.evidence(optima.values, optima.overlaps, stage.samples)
        return optima.poses, evidence * prior.bounds.admit(optima.poses)

    def select(stage: SearchStage, poses: np.ndarray, scores: np.ndarray) -> list[int]:
        """Near poses, far ones and mirror images each get places, and the start's own optimum always goes on."""
        count, kept = max(round(effort * stage.survivors), 6), [0]
        near, mirrors = prior.near(poses), prior.mirrored(poses)
        for group, share in ((near, 0.3), (~near & ~mirrors, 0.5), (mirrors, 0.2)):
            group[0] = False
            places = math.ceil(share * count)
            kept += best_distinct(poses, scores, group, places, pair.distances_mm, pair.resolutions_mm[-1])
        return kept

    starts = np.concatenate([prior.start[None], prior.bounds.drawn_in(starting_poses(prior, effort))])
    return multistart(starts, stages, optimise, select)
