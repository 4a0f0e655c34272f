"""The global search: many short ascents, of which ever fewer go on with ever more samples."""

from dataclasses import dataclass, replace

import numpy as np

from ..compute.progress import Progress
from ..metrics.measures import Measure, Parzen
from .pair import Pair
from .starts import starting_poses

_TEAMS_PER_LAUNCH = 4096


@dataclass(frozen=True)
class _Heat:
    finer: int
    """Levels below the coarsest."""
    samples: int
    bins: int
    steps: int
    survivors: int


_HISTOGRAM_HEATS = (_Heat(0, 512, 16, 10, 300), _Heat(0, 1024, 16, 14, 48), _Heat(1, 2048, 32, 16, 12))
_PATCH_HEATS = (_Heat(0, 1024, 0, 10, 200), _Heat(0, 2048, 0, 12, 48), _Heat(0, 8192, 0, 12, 12))


def search(pair: Pair, start: np.ndarray, measure: Measure, effort: float, report: Progress) -> np.ndarray:
    """The optimum that ``start`` leads to, and then the best distinct ones, some of which are mirror images."""
    poses = np.concatenate([start[None], starting_poses(pair, start, effort)])
    heats = _HISTOGRAM_HEATS if isinstance(measure, Parzen) else _PATCH_HEATS
    for number, heat in enumerate(heats):
        report(number / len(heats), "Searching")
        if isinstance(measure, Parzen):
            measure = replace(measure, bins=heat.bins)
        level = max(pair.coarsest - heat.finer, 0)
        batches = [
            pair.climb(poses[first : first + _TEAMS_PER_LAUNCH], measure, level, heat.samples, heat.steps)
            for first in range(0, len(poses), _TEAMS_PER_LAUNCH)
        ]
        poses = np.concatenate([batch.poses for batch in batches])
        scores = np.concatenate([measure.evidence(batch.values, batch.overlaps, heat.samples) for batch in batches])
        poses = poses[[0, *_survivors(pair, poses, scores, max(round(effort * heat.survivors), 6))]]
    return poses


def mirrored(poses: np.ndarray) -> np.ndarray:
    return np.linalg.det(poses[..., :3, :3]) < 0


def _survivors(pair: Pair, poses: np.ndarray, scores: np.ndarray, count: int) -> list[int]:
    """The best distinct poses other than the first, with a quarter of the places for mirror images."""
    mirrors = mirrored(poses)
    kept = []
    for group, places in ((~mirrors, count - count // 4), (mirrors, count // 4)):
        order = np.flatnonzero(group[1:]) + 1
        order = order[np.argsort(-scores[order], kind="stable")][: 3 * places]
        kept += order[_distinct(pair.places(poses[order]), pair.resolutions_mm[-1])][:places].tolist()
    return kept


def _distinct(places: np.ndarray, apart_mm: float) -> np.ndarray:
    """Which places have no earlier one near them."""
    squares = np.square(places).sum(axis=1)
    near = squares[:, None] + squares - 2 * np.einsum("ik,jk->ij", places, places) < apart_mm**2
    return near.argmax(axis=1) == np.arange(len(places)) if len(places) else np.zeros(0, bool)
