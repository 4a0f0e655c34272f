"""How far to trust each frame's pose, and the series."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..evaluation.verdict import Finding, Verdict
from ..geometry.headers import mask_doubts
from ..registration.result import Result
from .request import MotionRequest
from .template import Fits
from .tracking import RULES

_WEAK_SCORE = 0.15
_MOST_DRIFT = 0.3
_NEIGHBOURS = 5  # On each side. Uptake and contrast change the score gradually.
_DROP = 0.6
_LEAST_AGREEMENT = 0.5
_MOST_NAMED = 12

_BORROWED = "so it takes its neighbours' pose."
_PLACED = [(Verdict.GOOD, "The frame matches the others.")]


def frame_findings(fits: Fits, blank: np.ndarray) -> list[list[Finding]]:
    placed = fits.scores >= RULES.placed
    scores = fits.scores[placed]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(scores, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)
    dropped = np.zeros(len(fits), bool)
    dropped[placed] = scores < _DROP * np.median(windows, axis=1)
    weak = (fits.scores < _WEAK_SCORE) | (fits.drifts > _MOST_DRIFT)
    cases = (
        (blank, Verdict.FAILED, f"The frame is empty or constant, {_BORROWED}"),
        (~placed, Verdict.FAILED, f"The frame matches the others hardly better than by chance, {_BORROWED}"),
        (dropped, Verdict.CHECK, "The frame matches far worse than those around it. Did the subject move during it?"),
        (weak, Verdict.CHECK, "The frame has little signal, so its pose may be off by half a voxel or more."),
    )
    findings = [_PLACED] * len(fits)
    for marked, verdict, sentence in reversed(cases):
        for number in np.flatnonzero(marked):
            findings[number] = [(verdict, sentence)]
    return findings


def series_findings(verdicts: Sequence[Verdict], reference: int | None, displacements: np.ndarray) -> Iterator[Finding]:
    failed, doubted = (
        [n for n, each in enumerate(verdicts) if each == kind] for kind in (Verdict.FAILED, Verdict.CHECK)
    )
    placed = len(verdicts) - len(failed)
    if placed < 2 or placed < len(failed):
        yield Verdict.FAILED, f"Only {placed} of {len(verdicts)} frames could be placed. Do they show one subject?"
    if failed:
        takes = "takes its" if len(failed) == 1 else "take their"
        yield Verdict.CHECK, f"{_named(failed)} could not be placed, and {takes} neighbours' pose."
    if reference in failed:
        yield Verdict.CHECK, "The reference is among them, so its pose is that of its neighbours as well."
    if doubted:
        yield Verdict.CHECK, f"{_named(doubted)} should be checked."
    if not failed and not doubted:
        yield Verdict.GOOD, f"All {placed} frames were placed."
    largest = int(np.nanargmax(displacements))
    yield (
        Verdict.GOOD,
        f"The framewise displacement is {np.nanmean(displacements):.2f} mm on average, and largest at frame "
        f"{largest} with {displacements[largest]:.2f} mm.",
    )


def input_findings(request: MotionRequest, agreement: float, registration: Result | None) -> Iterator[Finding]:
    # Each of a few frames makes up much of their mean, and so matches it whatever it shows.
    if agreement < _LEAST_AGREEMENT and request.options.model == "rigid":
        yield Verdict.CHECK, "No two frames match closely. They are very noisy, or the subject moved during them."
    first = request.frames.first
    for doubt in first.doubts:
        yield Verdict.CHECK, f"About the frames: {doubt}"
    for doubt in mask_doubts(first, request.mask) if request.mask else ():
        yield Verdict.CHECK, f"About the mask: {doubt}"
    if registration is not None:
        yield registration.verdict, f"Against the reference scan: {' '.join(registration.reasons)}"
    elif request.scan is not None:  # It was placed as a frame.
        for doubt in request.scan.doubts:
            yield Verdict.CHECK, f"About the reference scan: {doubt}"


def _named(numbers: list[int]) -> str:
    """Such as "Frames 0 to 3 and 17"."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    names = [name for run in runs for name in (map(str, run) if len(run) < 3 else [f"{run[0]} to {run[-1]}"])]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"others, {len(numbers)} in all,"]
    return (
        f"Frame {names[0]}"
        if len(numbers) == 1
        else "Frames " + " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    )
