"""Finding which views overlap, and how, from the images.

Each view is first tried against its nearest neighbours, from near their given poses. Only views that are then still
apart are tried against more views, then get a wider search, and at last one in every orientation.
"""

from dataclasses import dataclass

import numpy as np

from ..compute.progress import Progress
from ..geometry import motions
from ..geometry.matrices import affine
from ..geometry.rotations import spread_rotations
from ..measures.ascent import Tables, optimise_among
from ..measures.measures import LocalCorrelation
from .graph import closest, components, distances_mm, largest, relative
from .overlaps import Ensemble
from .views import COARSE, MIDDLE

JUDGE = LocalCorrelation(sign=1)
LEAST_CORRELATION = 0.25
_SEEKER = LocalCorrelation(sign=1, patch_voxels=5.0)
_JUDGING_SAMPLES = 6144
_POSES_PER_LAUNCH = 8192
# The evidence of a rival that is always there, though the search may have missed it.
_LEAST_RIVAL = 0.08
_AMBIGUOUS_CORRELATION = 0.5


@dataclass(frozen=True)
class _Round:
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


_ROUNDS = (
    _Round(3, 64, 0.4, 0.28, 1024, 8, 1.9),
    _Round(32, 96, 0.5, 0.25, 1024, 8, 2.1),
    _Round(12, 640, 1.3, 0.25, 2048, 24, 2.1),
    _Round(6, 1536, 0.6, None, 1024, 24, 2.3),
)


@dataclass(frozen=True, eq=False)
class Link:
    pair: tuple[int, int]
    motion: np.ndarray
    evidence: float
    sure: bool
    """False if other poses fit about as well, so that the given poses had to decide."""


def find_links(ensemble: Ensemble, poses: np.ndarray, report: Progress) -> list[Link]:
    count = len(ensemble)
    densities = [view.density for view in ensemble.views]
    judging = ensemble.tables(densities, range(count), MIDDLE, _JUDGING_SAMPLES, JUDGE.patch_voxels)
    # Among views with one header, those taken one after the other come first.
    gaps = np.abs(np.arange(count)[:, None] - np.arange(count))
    apart = distances_mm(poses[:, None], poses, ensemble.radius_mm / 2) / ensemble.radius_mm
    nearness = 1 / (np.maximum(apart, 0.25) + 1e-3 * gaps)
    sure: list[Link] = []
    doubtful: list[Link] = []
    labels = np.arange(count)
    for number, round in enumerate(_ROUNDS):
        wanted = nearness * (labels[:, None] != labels)
        if number:
            wanted[largest(labels)] = 0
        pairs = closest(wanted, round.neighbours)
        pairs = pairs[np.argsort(-nearness[tuple(pairs.T)], kind="stable")]
        if not (total := len(pairs)):
            break
        seeking = ensemble.tables(densities, range(count), COARSE, round.samples, _SEEKER.patch_voxels)
        while len(pairs):
            report((number + 1 - len(pairs) / total) / len(_ROUNDS), "Searching for overlaps")
            batch, pairs = np.split(pairs, [_POSES_PER_LAUNCH // round.starts])
            for link in _match(ensemble, seeking, judging, batch, relative(poses, batch), round):
                (sure if link.sure else doubtful).append(link)
            labels = components(count, pairs_of(sure))
            if number:
                pairs = pairs[labels[pairs[:, 0]] != labels[pairs[:, 1]]]
    return sure + [link for link in doubtful if labels[link.pair[0]] != labels[link.pair[1]]]


def pairs_of(links: list[Link]) -> np.ndarray:
    return np.array([link.pair for link in links], int).reshape(-1, 2)


def _starts(given: np.ndarray, round: _Round, radius_mm: float) -> np.ndarray:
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


def _match(
    ensemble: Ensemble, seeking: Tables, judging: Tables, pairs: np.ndarray, given: np.ndarray, round: _Round
) -> list[Link]:
    radius_mm, cell_mm = ensemble.radius_mm, ensemble.resolutions_mm[COARSE]
    rows = np.arange(len(pairs))

    def optimised(tables: Tables, measure: LocalCorrelation, level: int, starts: np.ndarray) -> tuple[np.ndarray, ...]:
        sources, targets = np.repeat(pairs, starts.shape[1], axis=0).T
        ascent = ensemble.ascent(level, 20, 0.04)
        optima = optimise_among(tables, sources, targets, starts.reshape(-1, 4, 4), measure, ascent)
        # As a likelihood, so that a close fit of a small overlap outweighs a loose fit of a large one.
        evidence = measure.evidence(-np.log1p(-0.95 * optima.values), optima.overlaps, tables.count)
        return optima.poses.reshape(starts.shape), *(each.reshape(len(pairs), -1) for each in (evidence, optima.values))

    found, evidence, _ = optimised(seeking, _SEEKER, COARSE, _starts(given, round, radius_mm))
    # The ascent from the given poses always goes on, and so do the best distinct others.
    finalists = [found[:, 0]]
    for _ in range(round.finalists - 1):
        evidence[distances_mm(found, finalists[-1][:, None], radius_mm) < 1.5 * cell_mm] = -1
        finalists.append(found[rows, evidence.argmax(axis=1)])
    found, evidence, values = optimised(judging, JUDGE, MIDDLE, np.stack(finalists, axis=1))

    best = evidence.argmax(axis=1)
    rivals = distances_mm(found, found[rows, best, None], radius_mm) > 1.5 * cell_mm
    leads = evidence[rows, best] / np.maximum((evidence * rivals).max(axis=1), _LEAST_RIVAL)
    # Views with one header have no given motion that could decide among rivals.
    tracked = (distances_mm(given, np.eye(4), radius_mm) > cell_mm) & (round is _ROUNDS[0])
    stayed = distances_mm(found[:, 0], given, radius_mm) < 2 * cell_mm
    links = []
    for row, (a, b) in enumerate(pairs.tolist()):
        top = best[row]
        if leads[row] >= round.lead and values[row, top] >= LEAST_CORRELATION:
            links.append(Link((a, b), found[row, top], float(evidence[row, top]), sure=True))
        elif tracked[row] and stayed[row] and values[row, 0] >= max(_AMBIGUOUS_CORRELATION, 0.9 * values[row, top]):
            links.append(Link((a, b), found[row, 0], float(evidence[row, 0]), sure=False))
    return links
