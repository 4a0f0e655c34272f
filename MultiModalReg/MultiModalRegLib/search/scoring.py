"""Scoring the search's finalists, so that a choice can be made among them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..geometry.matrices import affine
from .choice import Candidates, best_of
from .multistart import best_distinct
from .pair import Pair
from .prior import Prior
from .starts import perturbed, symmetric_poses


@dataclass(frozen=True)
class ScoringSchedule:
    samples: int = 16384
    """Enough that noise in a score stays well under the margins. A quarter of them give a rough score."""
    weak_factor: int = 4
    """LC2 fits two channels to speckle, and takes so many times the samples."""
    steps: int = 14
    rough_steps: int = 12
    fine_steps: int = 6
    tolerance: float = 0.05
    """Of the resolution. So near its optimum, a score no longer changes."""
    probe_spread: float = 0.15
    """Of the probes around the leader. The search cannot tell apart optima that lie close, as along a limb."""
    shortlist: int = 4
    """So many poses around the leader are scored in full, and so many far from it."""
    window: float = 0.45
    """A pose whose rough score is farther behind the leader's cannot turn out a rival."""
    wrong_poses: int = 15
    """Around the chosen one, to show what chance gives on these very scans."""
    wrong_spread: float = 0.3


SCHEDULE = ScoringSchedule()


class Scored(NamedTuple):
    poses: np.ndarray
    values: np.ndarray
    """Of the local measure, at the middle level."""
    fine_values: np.ndarray
    """The same one level finer, where that is scored."""
    overlaps: np.ndarray
    scores: np.ndarray
    """The mean logarithm of each measure's evidence, less the cost of any strain."""

    def joined(self, other: "Scored") -> "Scored":
        return Scored(*(np.concatenate(both) for both in zip(self, other, strict=True)))


def score_finalists(
    prior: Prior, found: np.ndarray, probes: int, rng: np.random.Generator, known: Scored | None = None
) -> Scored:
    """The optima of the start, and the best among those of the search's list and of poses around the leader.

    ``known`` are the finalists of an earlier search, to which these are added.
    """
    pair, few = prior.pair, _samples(prior.pair) // 4
    rough = scored(prior, np.concatenate([prior.start[None], found]), few, SCHEDULE.rough_steps)
    eligible = ~prior.mirrored(rough.poses) & prior.bounds.admit(rough.poses) & (not pair.recipe.local)
    eligible[:2] = True
    leader = rough.poses[best_of(rough.scores, eligible)]
    if probes:
        starts = _probes(pair, leader, rough.poses[rough.scores.argmax()], probes, rng)
        rough = rough.joined(scored(prior, starts, few, SCHEDULE.rough_steps))
    lowest = rough.scores[: len(eligible)][eligible].max() - SCHEDULE.window
    if known is None:
        return score_fully(prior, rough.poses[[0, 1, *_shortlist(prior, rough, lowest, rough.poses[:2])]])
    more = _shortlist(prior, rough, lowest, known.poses)
    return known.joined(score_fully(prior, rough.poses[more])) if more else known


def _probes(pair: Pair, leader: np.ndarray, best: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Around the leader, and symmetric to it. If the best pose of all is a mirror image, symmetric to that too."""
    around = perturbed(pair, leader, rng, count, SCHEDULE.probe_spread)
    if pair.recipe.scaled:
        around = around @ affine(np.exp(rng.normal(0, SCHEDULE.probe_spread / 2, (count, 1, 1))) * np.eye(3))
    # Some begin on the coarsest level, whose wide basins lead to optima that the others would have to hit by luck.
    wide = np.concatenate(
        [*(symmetric_poses(pair, pose) for pose in np.unique([leader, best], axis=0)), around[: count // 4]]
    )
    optima = pair.optimise(wide, pair.recipe.scoring_measure, pair.coarsest, _samples(pair) // 8, SCHEDULE.rough_steps)
    distinct = optima.poses[pair.distances_mm.distinct(optima.poses, pair.resolutions_mm[-1])]
    return np.concatenate([distinct, around[count // 4 :]])


def _shortlist(prior: Prior, rough: Scored, lowest: float, listed: np.ndarray) -> list[int]:
    """Of the poses that are not ``listed`` yet: the best that score over ``lowest``, and the best near the start."""
    pair, poses, scores, apart_mm = prior.pair, rough.poses, rough.scores, prior.pair.resolutions_mm[-1]
    new = prior.bounds.admit(poses) & (pair.distances_mm(poses[:, None], listed) > apart_mm).all(axis=1)
    close, mirrored = new & (scores > lowest), prior.mirrored(poses)
    distant = pair.distances_mm(poses, poses[best_of(scores, ~mirrored)]) > pair.source.density.radius_mm / 2
    groups = [(close & ~mirrored & side, SCHEDULE.shortlist) for side in (~distant, distant)]
    groups += [(close & mirrored, 1), (new & prior.near(poses), 1)]
    kept = [best_distinct(poses, scores, group, count, pair.distances_mm, apart_mm) for group, count in groups]
    return list(dict.fromkeys(index for indices in kept for index in indices))


def score_fully(prior: Prior, starts: np.ndarray) -> Scored:
    return scored(prior, starts, _samples(prior.pair), SCHEDULE.steps, fine=prior.pair.recipe.detailed)


def scored(prior: Prior, starts: np.ndarray, samples: int, steps: int = 1, fine: bool = False) -> Scored:
    """The optima that the starts lead to. One step only measures.

    With ``fine``, the next finer level counts too. A wrong pose can match an outline, but not the detail inside it.
    """
    pair, recipe = prior.pair, prior.pair.recipe
    local = recipe.scoring_measure
    ascent: dict[str, Any] = {"tolerance": SCHEDULE.tolerance, "scaled": recipe.scaled}
    optima = finer = pair.optimise(starts, local, pair.middle, samples, steps, **ascent)
    evidence = [local.evidence(optima.values, optima.overlaps, samples)]
    if confirming := recipe.confirming_measure:
        count = SCHEDULE.samples // 2
        shared = pair.optimise(optima.poses, confirming, pair.middle, count)
        evidence.append(confirming.evidence(shared.values, shared.overlaps, count))
    if fine and pair.middle:
        finer = pair.optimise(optima.poses, local, pair.middle - 1, samples, SCHEDULE.fine_steps, **ascent)
        evidence.append(local.evidence(finer.values, finer.overlaps, samples))
    scores = np.log(np.maximum(evidence, 1e-6)).mean(axis=0) - prior.strain_costs(optima.poses)
    # Evidence grows as the square root of the overlap. Under a tenth, it is not let off.
    scores += (recipe.overlap_power - 0.5) * np.log(optima.overlaps.clip(0.1))
    return Scored(optima.poses, optima.values, finer.values, optima.overlaps, scores)


def candidates_of(prior: Prior, finalists: Scored) -> Candidates:
    pair, poses = prior.pair, finalists.poses
    return Candidates(
        scores=finalists.scores,
        overlaps=finalists.overlaps,
        near=prior.near(poses),
        upright=prior.upright(poses),
        mirrored=prior.mirrored(poses),
        distances_mm=pair.distances_mm(poses[:, None], poses),
        start_overlap=prior.overlap,
        radius_mm=pair.source.density.radius_mm,
        cell_mm=pair.resolutions_mm[-1],
        overlap_power=pair.recipe.overlap_power,
        ambiguity=pair.recipe.ambiguity,
        firm=prior.firm,
        local=pair.recipe.local,
        loose=pair.recipe.loose,
        same_subject=pair.recipe.same_subject,
        comparable_gaps=pair.recipe.confirming_metric is not None,
    )


def chance_near(pair: Pair, pose: np.ndarray, rng: np.random.Generator) -> float:
    """What the local measure is at wrong poses nearby."""
    local = pair.recipe.scoring_measure
    wrong = perturbed(pair, pose, rng, SCHEDULE.wrong_poses, SCHEDULE.wrong_spread)
    return float(max(np.median(pair.optimise(wrong, local, pair.middle, _samples(pair) // 4).values), local.chance))


def _samples(pair: Pair) -> int:
    return SCHEDULE.samples * (SCHEDULE.weak_factor if pair.recipe.one_way else 1)
