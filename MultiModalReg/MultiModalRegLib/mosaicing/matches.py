"""Finding which views overlap, and how, from the images.

Each view is first tried against its nearest neighbours, from near their given poses. Only views that are then still
apart are tried against more views, then get a wider search, and at last one in every orientation.
"""

from dataclasses import dataclass

import numpy as np

from ..compute.progress import Progress
from ..geometry import motions
from ..geometry.matrices import affine
from ..geometry.pose_distance import PoseDistance
from ..geometry.rotations import spread_rotations
from ..measures.ascent import Tables, optimise_among
from ..measures.measures import LocalCorrelation
from ..search.multistart import SearchStage, best_distinct, multistart
from .graph import closest, components, largest, relative
from .overlaps import Ensemble
from .views import COARSE

VIEW_CORRELATION = LocalCorrelation(sign=1)
"""Scores matches and finished mosaics, whatever the metric. Echoes of one tissue rise together."""
_WIDE_CORRELATION = LocalCorrelation(sign=1, patch_voxels=5.0)  # Wider patches reach farther.
_STEPS, _TOLERANCE, _SCORING_SAMPLES = 20, 0.04, 6144  # Enough to rank optima; the strategies refine them.
_STARTS_AT_ONCE = 8192  # Between batches, pairs whose views have been joined meanwhile are dropped.
_CANDIDATE = np.dtype([("pair", int), ("pose", float, (4, 4)), ("correlation", float), ("evidence", float)])


@dataclass(frozen=True)
class MatchThresholds:
    least_correlation: float = 0.25
    """Unrelated tissue reaches nearly this much at its best pose."""
    least_rival: float = 0.08
    """The evidence of a rival that is always there, though the search may have missed it."""
    rival_cells: float = 1.5
    """Within so many cells of the coarsest level, two optima are one."""
    staying_cells: float = 2.0
    """An optimum that near the given pose agrees with the tracker."""
    ambiguous_correlation: float = 0.5
    """What such an optimum needs if it has rivals, as in repeating anatomy."""
    ambiguous_share: float = 0.9
    """Of the best rival's correlation, which it needs too."""


THRESHOLDS = MatchThresholds()


@dataclass(frozen=True)
class SearchRound:
    neighbours: int
    starts: int
    shift: float
    """The spread of the starts, as a share of the views' radius."""
    turn: float | None
    """In radians; None for every orientation."""
    samples: int
    finalists: int
    lead: float
    """How many times the evidence of its best rival a match needs. More tries find better chance matches."""

    @property
    def stages(self) -> tuple[SearchStage, SearchStage]:
        return (
            SearchStage(_WIDE_CORRELATION, finer=0, samples=self.samples, steps=_STEPS, survivors=self.finalists),
            SearchStage(VIEW_CORRELATION, finer=1, samples=_SCORING_SAMPLES, steps=_STEPS, survivors=self.finalists),
        )


_ROUNDS = (
    SearchRound(neighbours=3, starts=64, shift=0.4, turn=0.28, samples=1024, finalists=8, lead=1.9),
    SearchRound(neighbours=32, starts=96, shift=0.5, turn=0.25, samples=1024, finalists=8, lead=2.1),
    SearchRound(neighbours=12, starts=640, shift=1.3, turn=0.25, samples=2048, finalists=24, lead=2.1),
    SearchRound(neighbours=6, starts=1536, shift=0.6, turn=None, samples=1024, finalists=24, lead=2.3),
)


@dataclass(frozen=True, eq=False)
class PairMatch:
    pair: tuple[int, int]
    motion: np.ndarray
    evidence: float
    unrivalled: bool
    """False if other poses fit about as well, so that the given poses had to decide."""


def find_matches(ensemble: Ensemble, poses: np.ndarray, report: Progress) -> list[PairMatch]:
    count, nearness = len(ensemble), _nearness(poses, ensemble.radius_mm)
    tables: dict[SearchStage, Tables] = {}
    unrivalled: list[PairMatch] = []
    ambiguous: list[PairMatch] = []
    labels = np.arange(count)
    for number, round in enumerate(_ROUNDS):
        wanted = nearness * (labels[:, None] != labels)
        if number:
            wanted[largest(labels)] = 0
        pairs = closest(wanted, round.neighbours)
        pairs = pairs[np.argsort(-nearness[tuple(pairs.T)], kind="stable")]
        if not (total := len(pairs)):
            break
        tables = {stage: tables.get(stage) or _whole_views(ensemble, stage) for stage in round.stages}
        while len(pairs):
            report((number + 1 - len(pairs) / total) / len(_ROUNDS), "Searching for overlaps")
            batch, pairs = np.split(pairs, [_STARTS_AT_ONCE // round.starts])
            given = relative(poses, batch)
            optima = _search(ensemble, tables, batch, _starts(given, round, ensemble.radius_mm), round)
            for pair, own, motion in zip(batch.tolist(), optima, given, strict=True):
                if match := _choose(tuple(pair), own, motion, round, ensemble):
                    (unrivalled if match.unrivalled else ambiguous).append(match)
            labels = components(count, pairs_of(unrivalled))
            if number:
                pairs = pairs[labels[pairs[:, 0]] != labels[pairs[:, 1]]]
    return unrivalled + [match for match in ambiguous if labels[match.pair[0]] != labels[match.pair[1]]]


def pairs_of(matches: list[PairMatch]) -> np.ndarray:
    return np.array([match.pair for match in matches], int).reshape(-1, 2)


def _nearness(poses: np.ndarray, radius_mm: float) -> np.ndarray:
    """For all pairs of views. Among views with about one header, those taken one after the other are nearest."""
    gaps = np.abs(np.arange(len(poses))[:, None] - np.arange(len(poses)))
    apart = PoseDistance.of_ball(radius_mm / 2)(poses[:, None], poses) / radius_mm
    return 1 / (np.maximum(apart, 0.25) + 1e-3 * gaps)


def _whole_views(ensemble: Ensemble, stage: SearchStage) -> Tables:
    densities, owners = [view.density for view in ensemble.views], range(len(ensemble))
    return ensemble.tables(densities, owners, COARSE - stage.finer, stage.samples, stage.measure.patch_voxels)


def _starts(given: np.ndarray, round: SearchRound, radius_mm: float) -> np.ndarray:
    """Of shape (pairs, starts, 4, 4)."""
    rng = np.random.default_rng(round.starts)
    shifts = rng.normal(0, round.shift * radius_mm, (round.starts, 3))
    if round.turn is None:
        return np.broadcast_to(affine(spread_rotations(round.starts), shifts), (len(given), round.starts, 4, 4))
    twists = np.hstack([shifts, rng.normal(0, round.turn, (round.starts, 3))])
    twists[0] = 0
    centres = given.copy()
    if round is not _ROUNDS[0]:
        # Poses that put the views far apart still tell on which side to look.
        distances = np.linalg.norm(given[:, :3, 3], axis=1, keepdims=True)
        centres[:, :3, 3] *= radius_mm / np.maximum(distances, radius_mm)
    return centres[:, None] @ motions.exp(twists)


def _search(
    ensemble: Ensemble, tables: dict[SearchStage, Tables], pairs: np.ndarray, starts: np.ndarray, round: SearchRound
) -> list[np.ndarray]:
    """For each pair, its best distinct optima as candidates. The first is the one that its first start leads to."""
    apart_mm = THRESHOLDS.rival_cells * ensemble.resolutions_mm[COARSE]

    def optimise(stage: SearchStage, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sources, targets = pairs[candidates["pair"]].T
        ascent = ensemble.ascent(COARSE - stage.finer, stage.steps, _TOLERANCE)
        optima = optimise_among(tables[stage], sources, targets, candidates["pose"], stage.measure, ascent)
        found = candidates.copy()
        found["pose"], found["correlation"] = optima.poses, optima.values
        # As a likelihood, so that a close fit of a small overlap outweighs a loose fit of a large one.
        found["evidence"] = stage.measure.evidence(-np.log1p(-0.95 * optima.values), optima.overlaps, stage.samples)
        return found, found["evidence"]

    def select(stage: SearchStage, candidates: np.ndarray, evidence: np.ndarray) -> list[int]:
        if stage.finer:
            return list(range(len(candidates)))
        poses, scores = candidates["pose"].reshape(starts.shape), evidence.reshape(len(pairs), -1).copy()
        scores[:, 0] = np.inf
        # Many starts can lead to the best optimum, and its rivals must be among those that are looked at.
        every, many = np.ones(round.starts, bool), max(stage.survivors, round.starts // 2)
        kept = []
        for pair in range(len(pairs)):
            best = best_distinct(poses[pair], scores[pair], every, many, ensemble.distances_mm, apart_mm)
            kept += [pair * round.starts + index for index in best[: stage.survivors]]
        return kept

    candidates = np.zeros(len(pairs) * round.starts, _CANDIDATE)
    candidates["pair"], candidates["pose"] = np.repeat(np.arange(len(pairs)), round.starts), starts.reshape(-1, 4, 4)
    found = multistart(candidates, round.stages, optimise, select)
    return np.split(found, np.flatnonzero(np.diff(found["pair"])) + 1)


def _choose(
    pair: tuple[int, int], optima: np.ndarray, given: np.ndarray, round: SearchRound, ensemble: Ensemble
) -> PairMatch | None:
    """The best of a pair's optima if it has no rival; else the one that the tracker confirms, if any."""
    distances_mm, cell_mm = ensemble.distances_mm, ensemble.resolutions_mm[COARSE]
    first, best = optima[0], optima[optima["evidence"].argmax()]
    rivals = distances_mm(optima["pose"], best["pose"]) > THRESHOLDS.rival_cells * cell_mm
    rival = optima["evidence"].max(where=rivals, initial=THRESHOLDS.least_rival)
    if best["evidence"] >= round.lead * rival and best["correlation"] >= THRESHOLDS.least_correlation:
        return PairMatch(pair, best["pose"], float(best["evidence"]), unrivalled=True)
    # Views with one header have no given motion that could decide among rivals.
    tracked = round is _ROUNDS[0] and distances_mm(given, np.eye(4)) > cell_mm
    stayed = distances_mm(first["pose"], given) < THRESHOLDS.staying_cells * cell_mm
    needed = max(THRESHOLDS.ambiguous_correlation, THRESHOLDS.ambiguous_share * best["correlation"])
    if tracked and stayed and first["correlation"] >= needed:
        return PairMatch(pair, first["pose"], float(first["evidence"]), unrivalled=False)
    return None
