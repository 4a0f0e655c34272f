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
    leaving_share: float = 0.25
    """Of the margin that a far pose needs over the best near the start, where scans do not match by chance."""
    rival_cells: float = 1.5
    """Within so many cells of the coarsest level, two optima are one."""
    plausible_overlap: float = 0.5
    """A start with less than this share of the best overlap is no evidence."""
    mirror_margin: float = 0.07
    """A scan beats the mirror image of its own subject by more; two subjects share little but their symmetry."""
    mirror_gap: float = 0.036


@dataclass(frozen=True, eq=False)
class Candidates:
    """One entry for each pose. The first two are the optima that the start leads to."""

    scores: np.ndarray
    overlaps: np.ndarray
    near: np.ndarray
    """Whether it is near the start."""
    mirrored: np.ndarray
    distances_mm: np.ndarray
    """From each pose to each."""
    start_overlap: float
    radius_mm: float
    """Of the sampled scan's structure."""
    cell_mm: float
    """Of the coarsest level."""
    ambiguity: float = 0.0
    """From 0 to 1, how easily the scans match by chance."""
    local: bool = False
    """Whether only the start's own optima may be chosen."""
    comparable_gaps: bool = True
    """Whether the evidence is on the scale of the gaps, as it is if two measures confirm each other."""


@dataclass(frozen=True)
class Choice:
    index: int
    held: bool
    """Whether the result must stay near the start, since the images give too little reason to leave it."""
    rival: int | None
    """Another pose that fits almost as well, or better."""
    margin: float
    """The chosen score less the rival's; infinite without one."""
    mirror_margin: float
    mirror_close: bool
    """Whether a mirror image, which shows what a wrong match can score, fits almost as well."""
    guessed: bool
    """Whether a quite different pose fits as well, with no plausible start to decide between them."""


THRESHOLDS = ChoiceThresholds()


def select_pose(candidates: Candidates, thresholds: ChoiceThresholds = THRESHOLDS) -> Choice:
    scores, ambiguity, proper = candidates.scores, candidates.ambiguity, ~candidates.mirrored
    needed = thresholds.margin * (1 + ambiguity)

    def lead(index: int, other: int | None) -> float:
        return np.inf if other is None else float(scores[index] - scores[other])

    eligible = np.arange(len(scores)) < 2 if candidates.local else proper
    near = candidates.near & eligible
    best, home = best_of(scores, eligible) or 0, best_of(scores, near) or 0
    # A small field finds chance matches, and a chance match is rarely far ahead of the next one.
    convincing = lead(best, home) >= np.interp(ambiguity, [0, 1], [thresholds.leaving_share, 1]) * needed
    convincing &= not ambiguity or lead(best, _rival(candidates, best, thresholds)) >= ambiguity * needed
    plausible = candidates.start_overlap >= thresholds.plausible_overlap * candidates.overlaps.max()
    held = plausible and not convincing and (ambiguity > 0 or near.any())
    chosen = home if held else best
    rival = _rival(candidates, chosen, thresholds)
    distant = best_of(scores, proper & (candidates.distances_mm[chosen] > candidates.radius_mm / 2))
    mirror_margin = lead(chosen, best_of(scores, ~proper))
    mirror_gap = np.exp(scores[chosen]) - np.exp(scores[chosen] - mirror_margin)
    return Choice(
        index=chosen,
        held=bool(held and rival is not None and (ambiguity > 0 or chosen != best)),
        rival=rival,
        margin=lead(chosen, rival),
        mirror_margin=mirror_margin,
        mirror_close=bool(mirror_margin < thresholds.mirror_margin or mirror_gap < thresholds.mirror_gap),
        guessed=not (held or candidates.local) and lead(chosen, distant) < thresholds.margin / 2,
    )


def _rival(candidates: Candidates, index: int, thresholds: ChoiceThresholds) -> int | None:
    """The best distinct pose that the given one does not clearly beat."""
    scores, ambiguity, distances_mm = candidates.scores, candidates.ambiguity, candidates.distances_mm[index]
    close_share = np.interp(ambiguity, [0, 1], [thresholds.neighbour_share, 1])
    shares = np.interp(distances_mm / candidates.radius_mm, thresholds.neighbour_radii, [close_share, 1])
    unbeaten = scores[index] - scores < shares * thresholds.margin * (1 + ambiguity)
    if candidates.comparable_gaps:
        unbeaten |= np.exp(scores[index]) - np.exp(scores) < shares * thresholds.gap
    distinct = distances_mm > thresholds.rival_cells * candidates.cell_mm
    return best_of(scores, ~candidates.mirrored & unbeaten & distinct)


def best_of(scores: np.ndarray, among: np.ndarray) -> int | None:
    return int(np.where(among, scores, -np.inf).argmax()) if among.any() else None
