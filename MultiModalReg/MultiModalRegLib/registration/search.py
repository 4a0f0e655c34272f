"""The global search: many short ascents, of which ever fewer go on with ever more samples."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..compute.progress import Progress
from ..measures.measures import Measure, Parzen
from .prior import Prior
from .starts import starting_poses

_POSES_PER_LAUNCH = 4096


@dataclass(frozen=True)
class _Heat:
    finer: int
    """Levels below the coarsest."""
    samples: int
    bins: int
    steps: int
    survivors: int


_HISTOGRAM_HEATS = (_Heat(0, 512, 16, 10, 300), _Heat(0, 1024, 16, 14, 48), _Heat(1, 2048, 32, 16, 12))
_PATCH_HEATS = (_Heat(0, 2048, 0, 8, 160), _Heat(0, 8192, 0, 10, 40), _Heat(1, 16384, 0, 12, 10))


def search(prior: Prior, measure: Measure, effort: float, report: Progress) -> np.ndarray:
    """The optimum that the start leads to, and then the best distinct ones, some of which are mirror images."""
    pair = prior.pair
    poses = np.concatenate([prior.start[None], starting_poses(prior, effort)])
    heats = _HISTOGRAM_HEATS if isinstance(measure, Parzen) else _PATCH_HEATS
    for number, heat in enumerate(heats):
        report(number / len(heats), "Searching")
        if isinstance(measure, Parzen):
            measure = replace(measure, bins=heat.bins)
        level = max(pair.coarsest - heat.finer, 0)
        batches = [
            pair.climb(poses[first : first + _POSES_PER_LAUNCH], measure, level, heat.samples, heat.steps)
            for first in range(0, len(poses), _POSES_PER_LAUNCH)
        ]
        poses = np.concatenate([batch.poses for batch in batches])
        scores = np.concatenate([measure.evidence(batch.values, batch.overlaps, heat.samples) for batch in batches])
        poses = poses[[0, *_survivors(prior, poses, scores, max(round(effort * heat.survivors), 6))]]
    return poses


def _survivors(prior: Prior, poses: np.ndarray, scores: np.ndarray, count: int) -> list[int]:
    """The best distinct poses but the first. Near ones, far ones and mirror images each get places."""
    pair, near, mirrors = prior.pair, prior.near(poses), prior.mirrored(poses)
    kept = []
    for group, share in ((near, 0.3), (~near & ~mirrors, 0.5), (mirrors, 0.2)):
        places = math.ceil(share * count)
        order = np.flatnonzero(group[1:]) + 1
        order = order[np.argsort(-scores[order], kind="stable")][: places + 40]
        kept += order[pair.distinct(poses[order])][:places].tolist()
    return kept
