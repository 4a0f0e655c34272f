"""The global search: many short ascents, of which ever fewer go on with ever more samples."""

from dataclasses import dataclass

import numpy as np

from ..compute.progress import Progress
from ..metrics.parzen import Summits
from .pair import Pair
from .starts import starting_poses


@dataclass(frozen=True)
class _Heat:
    resolution: float
    """As a share of the coarsest."""
    samples: int
    bins: int
    steps: int
    survivors: int


@dataclass(frozen=True, eq=False)
class Field:
    """Distinct optima and their scores. The first is the one that the header pose leads to."""

    poses: np.ndarray
    scores: np.ndarray
    overlaps: np.ndarray
    values: np.ndarray

    @property
    def mirrored(self) -> np.ndarray:
        return np.linalg.det(self.poses) < 0


def search(pair: Pair, header: np.ndarray, effort: float, report: Progress) -> Field:
    heats = [
        _Heat(*h)
        for h in [(1, 512, 16, 10, 300), (1, 1024, 16, 14, 48), (0.5, 2048, 32, 16, 10), (0.5, 8192, 32, 16, 10)]
    ]
    poses = starting_poses(pair, header, effort)
    anchor = header
    for number, heat in enumerate(heats):
        report(number / len(heats), "Searching")
        summits = pair.climb(
            np.concatenate([anchor[None], poses]),
            pair.level_near(heat.resolution),
            heat.samples,
            heat.steps,
            bins=heat.bins,
        )
        scores = score(pair, summits, heat.samples, heat.bins)
        kept = _survivors(pair, summits.poses, scores, heat.survivors)
        anchor, poses = summits.poses[0], summits.poses[kept]
    kept = np.r_[0, kept]
    return Field(summits.poses[kept], scores[kept], summits.overlaps[kept], summits.values[kept])


def score(pair: Pair, summits: Summits, samples: int, bins: int) -> np.ndarray:
    """Shared information, less what chance gives so few samples, and discounted where little overlaps."""
    information = summits.values - pair.normalised
    chance = 0.06 * bins**2 / np.maximum(summits.overlaps * samples, 1) / (5 if pair.normalised else 1)
    return np.maximum(information - chance, 0) * summits.overlaps**0.5


def _survivors(pair: Pair, poses: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """The best distinct poses other than the first, with a quarter of the places for mirror images."""
    mirrored = np.linalg.det(poses[:, :3, :3]) < 0
    kept = []
    for group, places in ((~mirrored, count - count // 4), (mirrored, count // 4)):
        order = np.flatnonzero(group[1:]) + 1
        order = order[np.argsort(-scores[order], kind="stable")][: 4 * places]
        kept += _distinct(pair, poses, order, places)
    return np.array(kept, int)


def _distinct(pair: Pair, poses: np.ndarray, order: np.ndarray, count: int) -> list[int]:
    places = pair.places(poses[order])
    free = np.ones(len(order), bool)
    kept: list[int] = []
    for rank in range(len(order)):
        if free[rank] and len(kept) < count:
            kept.append(order[rank])
            free &= np.square(places - places[rank]).sum(axis=1) > pair.resolutions_mm[-1] ** 2
    return kept
