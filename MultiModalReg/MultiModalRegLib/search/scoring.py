"""Scoring the search's finalists, so that a choice can be made among them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .choice import Candidates, best_of
from .pair import Pair
from .prior import Prior
from .starts import mirror_images, perturbed


@dataclass(frozen=True)
class ScoringSchedule:
    samples: int = 16384
    """Enough that noise in a score stays well under the margins. LC2 fits two channels, and takes four times that."""
    steps: int = 20
    probes: int = 64
    """Around the leader. The coarse search cannot tell apart optima that lie close together, as along a limb."""
    wide_probes: int = 16
    """Those of them that begin on the coarsest level, whose wide basins lead to optima that others hit by luck."""
    probe_spread: float = 0.15
    probe_steps: int = 12
    neighbours: int = 10
    """The probes' optima that are scored in full."""
    wrong_poses: int = 15
    """Around the chosen one, to show what chance gives on these very scans."""
    wrong_spread: float = 0.3


SCHEDULE = ScoringSchedule()


class Scored(NamedTuple):
    poses: np.ndarray
    values: np.ndarray
    """Of the local measure."""
    overlaps: np.ndarray
    scores: np.ndarray
    """The logarithm of the local measure's evidence, joined with the confirming measure's."""


def score_finalists(prior: Prior, found: np.ndarray, rng: np.random.Generator) -> Scored:
    """The optima of the start, of the search's list and of poses around the leader."""
    pair, local, samples = prior.pair, prior.pair.recipe.scoring_measure, _samples(prior.pair)
    first = scored(prior, np.concatenate([prior.start[None], found]), samples, SCHEDULE.steps)
    eligible = np.arange(len(first.poses)) < 2 if pair.recipe.local else ~prior.mirrored(first.poses)
    eligible[2:] &= prior.bounds.admit(first.poses[2:])
    leader = first.poses[best_of(first.scores, eligible)]
    probes, wide = perturbed(pair, leader, rng, SCHEDULE.probes, SCHEDULE.probe_spread), slice(SCHEDULE.wide_probes)
    probes[wide] = pair.optimise(probes[wide], local, pair.coarsest, samples // 4, SCHEDULE.probe_steps).poses
    around = pair.optimise(probes, local, pair.middle, samples // 4, SCHEDULE.probe_steps)
    neighbours = np.concatenate([leader[None], around.poses[np.argsort(-around.values)]])
    neighbours = neighbours[pair.distances_mm.distinct(neighbours, pair.resolutions_mm[-1])]
    mirrors = pair.optimise(mirror_images(pair, leader), local, pair.coarsest, samples // 4, SCHEDULE.steps)
    mirror = mirrors.poses[local.evidence(mirrors.values, mirrors.overlaps, samples // 4).argmax()]
    second = scored(prior, np.concatenate([neighbours[: SCHEDULE.neighbours], mirror[None]]), samples, SCHEDULE.steps)
    both = Scored(*(np.concatenate(each) for each in zip(first, second, strict=True)))
    admitted = prior.bounds.admit(both.poses)
    admitted[:2] = True
    return Scored(*(each[admitted] for each in both))


def candidates_of(prior: Prior, finalists: Scored) -> Candidates:
    pair, poses = prior.pair, finalists.poses
    return Candidates(
        scores=finalists.scores,
        overlaps=finalists.overlaps,
        near=prior.near(poses),
        mirrored=prior.mirrored(poses),
        distances_mm=pair.distances_mm(poses[:, None], poses),
        start_overlap=pair.overlap(prior.start),
        radius_mm=pair.source.density.radius_mm,
        cell_mm=pair.resolutions_mm[-1],
        ambiguity=pair.recipe.ambiguity,
        local=pair.recipe.local,
        comparable_gaps=pair.recipe.confirming_metric is not None,
    )


def strength_of(pair: Pair, pose: np.ndarray, value: float, rng: np.random.Generator) -> float:
    """The local measure's value at a pose, as a multiple of what it is at wrong poses nearby."""
    local = pair.recipe.scoring_measure
    wrong = perturbed(pair, pose, rng, SCHEDULE.wrong_poses, SCHEDULE.wrong_spread)
    chance = np.median(pair.optimise(wrong, local, pair.middle, _samples(pair) // 4).values)
    return float(value / max(chance, local.chance))


def scored(prior: Prior, starts: np.ndarray, samples: int, steps: int = 1) -> Scored:
    """The optima that the starts lead to. One step only measures."""
    pair, local = prior.pair, prior.pair.recipe.scoring_measure
    optima = pair.optimise(starts, local, pair.middle, samples, steps, scaled=pair.recipe.scaled)
    evidence = local.evidence(optima.values, optima.overlaps, samples)
    if confirming := pair.recipe.confirming_measure:
        count = SCHEDULE.samples // 2
        shared = pair.optimise(optima.poses, confirming, pair.middle, count)
        evidence = np.sqrt(evidence * confirming.evidence(shared.values, shared.overlaps, count))
    return Scored(
        optima.poses,
        optima.values,
        optima.overlaps,
        np.log(np.maximum(evidence, 1e-6)) - prior.strain_costs(optima.poses),
    )


def _samples(pair: Pair) -> int:
    return SCHEDULE.samples * (4 if pair.recipe.one_way else 1)
