"""Choosing among the optima that the search found, with the starting pose as a prior."""

from dataclasses import dataclass

import numpy as np

from ..geometry.matrices import part_way
from ..metrics.measures import Local, Parzen
from .pair import Pair
from .search import mirrored
from .starts import jolted

_SAMPLES = 16384
_RIVAL_CELLS = 1.5
_PLAUSIBLE_OVERLAP = 0.5


@dataclass(frozen=True, eq=False)
class Outcome:
    pose: np.ndarray
    leash_mm: float
    """How far the result may be from the start. Finite only if the images gave too little reason to leave it."""
    strength: float
    """The local measure at the pose, as a multiple of what it is at wrong poses nearby."""
    margin: float
    """The logarithm of the pose's score over the best other pose's; negative if that one fits better."""
    needed_margin: float
    rival: np.ndarray | None
    mirror_margin: float


def contest(pair: Pair, start: np.ndarray, found: np.ndarray, local: Local, stay: bool) -> Outcome:
    """The pose to refine, from ``search``'s list. With ``stay``, the others only serve as rivals."""
    summits = pair.climb(np.concatenate([start[None], found]), local, pair.middle, _SAMPLES, 20)
    poses, proper = summits.poses, ~mirrored(summits.poses)
    scores = _scores(pair, poses, summits.values, summits.overlaps, local)
    doubt = _doubt(pair)
    needed = 0.08 + 0.22 * doubt
    leash_mm = pair.source.outline.radius_mm * 0.2 / max(doubt, 0.2)
    near = pair.distances_mm(poses, start) <= leash_mm
    near[2:] &= proper[2:] & (not stay)

    def rival_of(index: int) -> int | None:
        apart = pair.distances_mm(poses, poses[index]) > _RIVAL_CELLS * pair.resolutions_mm[-1]
        return _best(scores, proper & apart)

    def margin_over(index: int, other: int | None) -> float:
        return np.inf if other is None else float(scores[index] - scores[other])

    best = _best(scores, np.arange(len(poses)) < 2 if stay else proper) or 0
    home = _best(scores, near) or 0
    plausible = (
        pair.climb(start[None], Parzen(), pair.coarsest, 1024).overlaps[0]
        >= _PLAUSIBLE_OVERLAP * summits.overlaps.max()
    )
    # A small field finds chance matches, and a chance match is rarely far ahead of the next one.
    convincing = margin_over(best, home) >= needed and (
        not doubt or margin_over(best, rival_of(best)) >= doubt * needed
    )
    held = plausible and not convincing and (doubt > 0 or near.any())
    chosen = home if held else best
    rival = rival_of(chosen)
    margin = margin_over(chosen, rival)
    nearby = pair.climb(
        jolted(pair, poses[chosen], np.random.default_rng(0), 15, 0.3), local, pair.middle, _SAMPLES // 4
    )
    strength = summits.values[chosen] / max(np.median(nearby.values), local.chance)
    return Outcome(
        poses[chosen],
        leash_mm if held and margin < needed else np.inf,
        float(strength),
        margin,
        needed,
        None if rival is None else poses[rival],
        margin_over(chosen, _best(scores, ~proper)),
    )


def leashed(pair: Pair, pose: np.ndarray, start: np.ndarray, leash_mm: float) -> np.ndarray:
    """The pose, or the point on the way to it at which the leash ends."""
    distance_mm = float(pair.distances_mm(pose, start))
    return pose if distance_mm <= leash_mm else start @ part_way(np.linalg.inv(start) @ pose, leash_mm / distance_mm)


def _scores(pair: Pair, poses: np.ndarray, values: np.ndarray, overlaps: np.ndarray, local: Local) -> np.ndarray:
    """Logarithms of the evidence for each pose. Outlines fool MI and edges fool local measures, but seldom alike."""
    evidence = local.evidence(values, overlaps, _SAMPLES)
    if not pair.source.scan.ultrasound:
        shared = pair.climb(poses, Parzen(), pair.middle, _SAMPLES // 2)
        evidence = np.sqrt(evidence * Parzen().evidence(shared.values, shared.overlaps, _SAMPLES // 2))
    return np.log(np.maximum(evidence, 1e-6))


def _doubt(pair: Pair) -> float:
    """From 0 to 1, how easily the smaller scan matches by chance: it fits in many places, or has few voxels."""
    sizes_mm = sorted(side.scan.size_mm for side in (pair.source, pair.target))
    room = np.interp(sizes_mm[1] / sizes_mm[0], [1.8, 2.3], [0, 1])
    coarseness = np.interp(sizes_mm[0] / pair.resolutions_mm[0], [14, 22], [1, 0])
    return float(max(room, coarseness))


def _best(scores: np.ndarray, among: np.ndarray) -> int | None:
    return int(np.where(among, scores, -np.inf).argmax()) if among.any() else None
