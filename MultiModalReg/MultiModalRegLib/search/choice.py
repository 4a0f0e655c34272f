"""Choosing among scored poses, with the start as a prior. Nothing here touches a device."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ChoiceThresholds:
    """Margins are differences of scores, which are logarithms of evidence. Gaps are differences of the evidence."""

    margin: float = 0.15
    """By which a pose must beat a distant one to be rid of it. Full ambiguity doubles it."""
    gap: float = 0.045
    """The same for weak scores, among which chance alone gives a large margin."""
    neighbour_share: float = 0.55
    """Of both that a close pose needs, since it lies on the same slope."""
    neighbour_radii: tuple[float, float] = (0.2, 0.35)
    """Up to where a pose is close, and from where it is distant, as shares of the scan's radius."""
    leaving_share: float = 0.4
    """Of the margin that a pose needs over the best near the start, where scans do not match by chance."""
    upright_margin: float = 0.05
    """By which a pose must beat those in the start's orientation. Headers are seldom wrong about that."""
    rival_cells: float = 1.5
    """Within so many cells of the coarsest level, two optima are one."""
    loose_radii: float = 0.45
    """Where no linear pose fits throughout, optima within this share of the radius are compromises of one match."""
    plausible_overlap: tuple[float, float] = (0.12, 0.5)
    """A start with less than this share of the best overlap is no evidence; without and with full ambiguity."""
    mirror_margin: tuple[float, float] = (0.04, 0.4)
    """By which a mirror image must beat every proper pose to question a header; without and with full ambiguity."""
    subject_factor: float = 3.0
    """Of that margin between two subjects, of whom one may well resemble the other's mirror image."""
    decisive_margin: float = 0.3
    """Wrong optima come in clusters of like scores, so one that leads all distant poses by this is not among them."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """One entry for each pose. The first two are the optima that the start leads to."""

    scores: np.ndarray
    overlaps: np.ndarray
    near: np.ndarray
    """Whether it is near the start."""
    upright: np.ndarray
    """Whether it has about the start's orientation."""
    mirrored: np.ndarray
    distances_mm: np.ndarray
    """From each pose to each."""
    start_overlap: float
    radius_mm: float
    """Of the sampled scan's structure."""
    cell_mm: float
    """Of the coarsest level."""
    overlap_power: float = 0.5
    """The power of the overlap in the evidence."""
    ambiguity: float = 0.0
    """From 0 to 1, how easily the scans match by chance."""
    firm: bool = False
    """Whether the start is as hard to leave as with full ambiguity."""
    local: bool = False
    """Whether only the start's own optima may be chosen."""
    loose: bool = False
    """Whether the scans differ in shape."""
    same_subject: bool = True
    comparable_gaps: bool = True
    """Whether the evidence is on the scale of the gaps, as it is if two measures confirm each other."""

    @property
    def same_mm(self) -> float:
        """Poses within this distance are one match."""
        return max(THRESHOLDS.rival_cells * self.cell_mm, self.loose * THRESHOLDS.loose_radii * self.radius_mm)


@dataclass(frozen=True)
class Choice:
    index: int
    held: bool
    """Whether the result must stay near the start, since the images give too little reason to leave it."""
    rivals: tuple[int, ...]
    """Other poses that fit almost as well or better, from the best on."""
    margin: float
    """The chosen score less the first rival's; infinite without one."""
    mirror_margin: float
    """The best proper pose's score less the best mirror image's, which shows what a wrong match can score."""
    mirrored: bool
    """Whether a mirror image fits clearly better."""
    guessed: bool
    """Whether a quite different pose fits as well, with nothing but chance to decide between them."""
    unvouched: bool
    """Whether scans that easily match by chance end far from the start, so that only the match speaks for the pose."""
    decisive: bool
    """Whether a wider search could not change the choice."""

    @property
    def rival(self) -> int | None:
        return next(iter(self.rivals), None)


THRESHOLDS = ChoiceThresholds()


def select_pose(candidates: Candidates, thresholds: ChoiceThresholds = THRESHOLDS) -> Choice:
    scores, ambiguity, proper = candidates.scores, candidates.ambiguity, ~candidates.mirrored
    needed = thresholds.margin * (1 + ambiguity)

    def lead(index: int, other: int | None) -> float:
        return np.inf if other is None else float(scores[index] - scores[other])

    def graded(clear: float, ambiguous: float) -> float:
        return clear + ambiguity * (ambiguous - clear)

    eligible = np.arange(len(scores)) < 2 if candidates.local else proper
    best = best_of(scores + thresholds.upright_margin * candidates.upright, eligible) or 0
    home = best_of(scores, candidates.near & eligible)
    held = False
    if candidates.start_overlap >= graded(*thresholds.plausible_overlap) * candidates.overlaps.max():
        doubt = 1.0 if candidates.firm else ambiguity
        leaving = thresholds.margin * (1 + doubt)
        home = 0 if home is None and doubt else home
        share = thresholds.leaving_share + doubt * (1 - thresholds.leaving_share)
        convincing = home is None or _gain(candidates, best, home) >= share * leaving
        # A small field finds chance matches, and a chance match is rarely far ahead of the next one.
        convincing &= all(
            lead(best, other) >= doubt * leaving for other in _rivals(candidates, best, thresholds) if doubt
        )
        held = not convincing
    chosen = home if held and home is not None else best
    rivals = _rivals(candidates, chosen, thresholds)
    rival = next(iter(rivals), None)
    distant = best_of(scores, proper & (candidates.distances_mm[chosen] > candidates.radius_mm / 2))
    mirror_margin = lead(best_of(scores, proper) or 0, best_of(scores, ~proper))
    # An aligned header decides among the matches of a small field, and among equal ones such as vertebrae.
    vouched = held and (
        ambiguity > 0 or candidates.firm or distant is None or _gain(candidates, distant, chosen) < needed
    )
    # A mirror image shows what chance gives. A pose that neither beats it nor has the header's word is a guess.
    unlikely = (not candidates.upright[chosen] and rival is not None) or (ambiguity > 0 and not candidates.near[chosen])
    unsupported = unlikely and not held and mirror_margin < needed / 2
    return Choice(
        index=chosen,
        held=bool(held and rival is not None and (ambiguity > 0 or chosen != best)),
        rivals=rivals,
        margin=lead(chosen, rival),
        mirror_margin=mirror_margin,
        mirrored=mirror_margin
        < -graded(*thresholds.mirror_margin) * (1 if candidates.same_subject else thresholds.subject_factor),
        guessed=(not vouched and lead(chosen, distant) < thresholds.margin / 2) or unsupported,
        unvouched=ambiguity >= 1 and not (held or candidates.local or candidates.near[chosen]),
        decisive=rival is None and lead(chosen, distant) >= thresholds.decisive_margin * (1 + ambiguity),
    )


def _gain(candidates: Candidates, index: int, home: int) -> float:
    """By how much a pose matches better than the one near the start. Merely overlapping more is no reason to move."""
    overlaps = candidates.overlaps.clip(1e-6)
    reward = candidates.overlap_power * max(np.log(overlaps[index] / overlaps[home]), 0)
    return float(candidates.scores[index] - candidates.scores[home] - reward)


def _rivals(candidates: Candidates, index: int, thresholds: ChoiceThresholds) -> tuple[int, ...]:
    """The distinct poses that the given one does not clearly beat, from the best on."""
    scores, ambiguity, distances_mm = candidates.scores, candidates.ambiguity, candidates.distances_mm[index]
    close_share = np.interp(ambiguity, [0, 1], [thresholds.neighbour_share, 1])
    shares = np.interp(distances_mm / candidates.radius_mm, thresholds.neighbour_radii, [close_share, 1])
    unbeaten = scores[index] - scores < shares * thresholds.margin * (1 + ambiguity)
    if candidates.comparable_gaps:
        unbeaten |= np.exp(scores[index]) - np.exp(scores) < shares * thresholds.gap
    found = np.flatnonzero(~candidates.mirrored & unbeaten & (distances_mm > candidates.same_mm))
    return tuple(found[np.argsort(-scores[found], kind="stable")].tolist())


def best_of(scores: np.ndarray, among: np.ndarray) -> int | None:
    return int(np.where(among, scores, -np.inf).argmax()) if among.any() else None
