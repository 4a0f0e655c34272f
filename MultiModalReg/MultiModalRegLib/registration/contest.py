"""Choosing among the optima that the search found, with the starting pose as a prior."""

from dataclasses import dataclass

import numpy as np

from ..measures.measures import Local, Parzen
from .pair import Pair
from .prior import Prior
from .starts import jolted

_SAMPLES = 16384
_STEPS = 20
_NEIGHBOURS, _WIDE_PROBES = 64, 16
_NEEDED_MARGIN = 0.15
_NEEDED_GAP = 0.045
_MIRROR_MARGIN, _MIRROR_GAP = 0.07, 0.036
_RIVAL_CELLS = 1.5
_PLAUSIBLE_OVERLAP = 0.5


@dataclass(frozen=True, eq=False)
class Outcome:
    pose: np.ndarray
    held: bool
    """Whether the result must stay near the start, since the images give too little reason to leave it."""
    strength: float
    """The local measure at the pose, as a multiple of what it is at wrong poses nearby."""
    rival: np.ndarray | None
    """Another pose that fits almost as well, or better."""
    margin: float
    """The logarithm of the pose's score over the rival's; infinite without one."""
    mirror_margin: float
    mirror_close: bool
    """Whether a mirror image, which shows what a wrong match can score, fits almost as well."""
    guessed: bool
    """Whether a quite different pose fits as well, with no plausible start to decide between them."""


def contest(prior: Prior, found: np.ndarray, local: Local, stay: bool) -> Outcome:
    """The pose to refine, from ``search``'s list. With ``stay``, all but its first only serve as rivals."""
    pair, doubt = prior.pair, prior.doubt
    samples = _SAMPLES * (4 if local.steepness else 1)
    rng = np.random.default_rng(0)

    poses, _, _, scores = first = scored(pair, np.concatenate([prior.start[None], found]), local, samples, _STEPS)
    # The coarse search cannot tell apart optima that lie close together, as along a limb.
    leader = poses[_best(scores, np.arange(len(poses)) < 2 if stay else ~prior.mirrored(poses))]
    probes = jolted(pair, leader, rng, _NEIGHBOURS, 0.15)
    # Some begin on the coarsest level, whose wide basins lead to optima that the others would have to hit by luck.
    probes[:_WIDE_PROBES] = pair.climb(probes[:_WIDE_PROBES], local, pair.coarsest, samples // 4, 12).poses
    around = pair.climb(probes, local, pair.middle, samples // 4, 12)
    neighbours = np.concatenate([leader[None], around.poses[np.argsort(-around.values)]])
    second = scored(pair, neighbours[pair.distinct(neighbours)][:10], local, samples, _STEPS)
    poses, values, overlaps, scores = (np.concatenate(both) for both in zip(first, second, strict=True))
    proper = ~prior.mirrored(poses)
    needed = _NEEDED_MARGIN * (1 + doubt)

    def lead(index: int, other: int | None) -> float:
        return np.inf if other is None else float(scores[index] - scores[other])

    def rival_of(index: int) -> int | None:
        """The best distinct pose that is not beaten by the needed margin. A neighbour on the same slope needs less."""
        distances_mm = pair.distances_mm(poses, poses[index])
        shares = np.interp(distances_mm / pair.source.outline.radius_mm, [0.2, 0.35], [0.55 + 0.45 * doubt, 1])
        unbeaten = scores[index] - scores < shares * needed
        if not pair.crosses_ultrasound:
            # Among weak scores, chance alone gives a large ratio.
            unbeaten |= np.exp(scores[index]) - np.exp(scores) < shares * _NEEDED_GAP
        return _best(scores, proper & unbeaten & (distances_mm > _RIVAL_CELLS * pair.resolutions_mm[-1]))

    eligible = np.arange(len(poses)) < 2 if stay else proper
    near = prior.near(poses) & eligible
    best, home = _best(scores, eligible) or 0, _best(scores, near) or 0
    # A small field finds chance matches, and a chance match is rarely far ahead of the next one.
    convincing = lead(best, home) >= (0.25 + 0.75 * doubt) * needed
    convincing &= not doubt or lead(best, rival_of(best)) >= doubt * needed
    plausible = pair.overlap(prior.start) >= _PLAUSIBLE_OVERLAP * overlaps.max()
    held = plausible and not convincing and (doubt > 0 or near.any())
    chosen = home if held else best
    rival = rival_of(chosen)
    wrong = pair.climb(jolted(pair, poses[chosen], rng, 15, 0.3), local, pair.middle, samples // 4)
    distant = _best(scores, proper & (pair.distances_mm(poses, poses[chosen]) > pair.source.outline.radius_mm / 2))
    mirror_margin = lead(chosen, _best(scores, ~proper))
    mirror_gap = np.exp(scores[chosen]) - np.exp(scores[chosen] - mirror_margin)
    return Outcome(
        pose=poses[chosen],
        held=bool(held and rival is not None and (doubt > 0 or chosen != best)),
        strength=float(values[chosen] / max(np.median(wrong.values), local.chance)),
        margin=lead(chosen, rival),
        rival=None if rival is None else poses[rival],
        mirror_margin=mirror_margin,
        mirror_close=bool(mirror_margin < _MIRROR_MARGIN or mirror_gap < _MIRROR_GAP),
        guessed=not (held or stay) and lead(chosen, distant) < _NEEDED_MARGIN / 2,
    )


def scored(pair: Pair, starts: np.ndarray, local: Local, samples: int, steps: int = 1) -> tuple[np.ndarray, ...]:
    """The poses that the starts climb to, with their values, overlaps and scores. One step only measures.

    A score is the logarithm of a local measure's evidence, joined with MI's. The two seldom share a false optimum.
    """
    summits = pair.climb(starts, local, pair.middle, samples, steps)
    evidence = local.evidence(summits.values, summits.overlaps, samples)
    if not pair.crosses_ultrasound:
        shared = pair.climb(summits.poses, Parzen(), pair.middle, _SAMPLES // 2)
        evidence = np.sqrt(evidence * Parzen().evidence(shared.values, shared.overlaps, _SAMPLES // 2))
    return summits.poses, summits.values, summits.overlaps, np.log(np.maximum(evidence, 1e-6))


def _best(scores: np.ndarray, among: np.ndarray) -> int | None:
    return int(np.where(among, scores, -np.inf).argmax()) if among.any() else None
