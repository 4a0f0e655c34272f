"""A multi-start search: many short ascents in rounds. Each round keeps fewer poses and scores them on more samples."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.pose_distance import PoseDistance
from ..measures.measures import Measure

_POSES_PER_LAUNCH = 4096
_SPARE_POSES = 40  # Among the best, some turn out to be one optimum.


@dataclass(frozen=True)
class SearchStage:
    measure: Measure
    finer: int
    """Levels below the coarsest."""
    samples: int
    steps: int
    survivors: int


Optimiser = Callable[[SearchStage, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a stage and poses to the optima that those lead to, and their scores."""
Selector = Callable[[SearchStage, np.ndarray, np.ndarray], Sequence[int]]
"""From a stage, its optima and their scores to the indices of those that go on."""


def multistart(starts: np.ndarray, stages: Iterable[SearchStage], optimise: Optimiser, select: Selector) -> np.ndarray:
    """The optima that survive all stages."""
    poses = starts
    for stage in stages:
        if not len(poses):
            break
        batches = np.split(poses, range(_POSES_PER_LAUNCH, len(poses), _POSES_PER_LAUNCH))
        poses, scores = map(np.concatenate, zip(*(optimise(stage, batch) for batch in batches), strict=True))
        poses = poses[list(select(stage, poses, scores))]
    return poses


def best_distinct(
    poses: np.ndarray, scores: np.ndarray, among: np.ndarray, count: int, distance: PoseDistance, apart_mm: float
) -> list[int]:
    """The indices of up to ``count`` poses marked in ``among``, from the best on, with none close to a better."""
    order = np.flatnonzero(among)
    order = order[np.argsort(-scores[order], kind="stable")][: count + _SPARE_POSES]
    return list(order[distance.distinct(poses[order], apart_mm)][:count])
