"""The search for a pair's pose among all poses."""

import math

import numpy as np

from ..compute.progress import Progress
from ..measures.measures import MEASURES, MutualInformation
from .multistart import SearchStage, best_distinct, multistart
from .prior import Prior
from .starts import sliding_poses, starting_poses

# A histogram of few samples needs few bins, and a patch takes 32 samples to say one thing.
SCHEDULES = {
    "mi": (
        SearchStage(MutualInformation(bins=16), finer=0, samples=512, steps=10, survivors=300),
        SearchStage(MutualInformation(bins=16), finer=0, samples=1024, steps=14, survivors=48),
        SearchStage(MutualInformation(bins=32), finer=1, samples=2048, steps=16, survivors=12),
    ),
    **{
        name: (
            SearchStage(MEASURES[name], finer=0, samples=2048, steps=8, survivors=survivors),
            SearchStage(MEASURES[name], finer=0, samples=8192, steps=10, survivors=survivors // 4),
            SearchStage(MEASURES[name], finer=1, samples=16384, steps=12, survivors=10),
        )
        for name, survivors in (("lc2", 160), ("lncc", 60))
    },
}
_RIVAL_SEARCH_EFFORT = 0.25


def search(prior: Prior, report: Progress, hints: np.ndarray | None = None, rough: bool = False) -> np.ndarray:
    """The optimum that the start leads to, and then the best distinct ones, some of which are mirror images.

    ``hints`` are further starts. With ``rough``, the last stage is left out, and more poses remain.
    """
    pair = prior.pair
    stages = SCHEDULES[pair.recipe.search_metric][: -1 if rough else None]
    effort = _RIVAL_SEARCH_EFFORT if pair.recipe.local else 1

    def optimise(stage: SearchStage, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        report(stages.index(stage) / len(stages), "Searching")
        level = max(pair.coarsest - stage.finer, 0)
        optima = pair.optimise(poses, stage.measure, level, stage.samples, stage.steps, scaled=pair.recipe.scaled)
        evidence = stage.measure.evidence(optima.values, optima.overlaps, stage.samples)
        if pair.recipe.scaled:
            evidence *= np.exp(-prior.strain_costs(optima.poses))
        return optima.poses, evidence * prior.bounds.admit(optima.poses)

    def select(stage: SearchStage, poses: np.ndarray, scores: np.ndarray) -> list[int]:
        """Each kind of pose gets places, and the start's own optimum always goes on."""
        count, kept = max(round(effort * stage.survivors), 6), [0]
        near, upright, mirrors = prior.near(poses), prior.upright(poses), prior.mirrored(poses)
        groups = (near, 0.2), (upright & ~near & ~mirrors, 0.25), (~upright & ~near & ~mirrors, 0.4), (mirrors, 0.2)
        for group, share in groups:
            group[0] = False
            places = math.ceil(share * count)
            kept += best_distinct(poses, scores, group, places, pair.distances_mm, pair.resolutions_mm[-1])
        return kept

    starts = [prior.start[None], prior.bounds.drawn_in(starting_poses(prior, pair.recipe.starts))]
    if hints is not None:
        return multistart(np.concatenate([*starts, hints]), stages, optimise, select)
    survivors = multistart(np.concatenate(starts), stages[:1], optimise, select)
    # Where little overlaps, the first stage would have too few samples. Ultrasound lies within the other scan.
    sliding = [] if pair.recipe.one_way else [prior.bounds.drawn_in(sliding_poses(prior))]
    return multistart(np.concatenate([survivors, *sliding]), stages[1:], optimise, select)
