"""What landmarks, labels and a transform's own measures say about it, after the tolerances of AAPM's TG-132."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..geometry.volume import Volume
from ..transforms.base import Transform
from .landmarks import LandmarkErrors
from .structures import StructureErrors
from .transform_measures import Consistency, JacobianRange
from .verdict import Finding, Verdict

USUAL_TOLERANCE_MM = 3.0
"""The upper end of TG-132's 2 to 3 mm."""
_TOLERANCE_OF_SIZE = 0.02
"""A subject under 15 cm, such as a mouse, is held to this share of its length."""
_FAR = 5 / 3
"""In tolerances. No more than a tenth of the landmarks may be this far off: 5 mm as a rule."""
_LOST = 5
"""In tolerances. With half the evidence this far off, the result is of no use."""
_WORSE = 1 / 3
"""In tolerances. A smaller rise of the error may come from how the points were placed."""
_LEAST_DICE = 0.8
"""The lower end of TG-132's 0.8 to 0.9."""
_MOST_NAMED = 3


def tolerance_for(scan: Volume | None) -> float:
    if scan is None:
        return USUAL_TOLERANCE_MM
    length_mm = (scan.size * scan.spacing_mm).max()
    return float(min(USUAL_TOLERANCE_MM, max(_TOLERANCE_OF_SIZE * length_mm, scan.spacing_mm.max())))


def landmark_findings(errors: LandmarkErrors, transform: Transform, tolerance_mm: float) -> Iterator[Finding]:
    """Points are called by their numbers, since Slicer labels them after their file."""
    after, far_mm = errors.after_mm, _FAR * tolerance_mm
    stated = f"{errors.mean_mm:.1f} mm apart on average and {errors.max_mm:.1f} mm at most"
    look = f"Look at landmark {errors.numbers[after.argmax()]} first, and check that both scans mark the same place."
    reversed_mm = np.linalg.norm(transform(errors.moving_ras) - errors.fixed_ras, axis=1).mean()
    if reversed_mm < tolerance_mm < errors.mean_mm:
        look = "They would fit the other way round. Is the transform inverted, or are the two lists swapped?"
    if np.median(after) > _LOST * tolerance_mm:
        yield Verdict.FAILED, f"The landmarks are not aligned: they are {stated}. {look}"
    elif 10 * (far := np.count_nonzero(after > far_mm)) >= len(after):
        yield Verdict.CHECK, f"{far} of {len(after)} landmarks are more than {far_mm:.2g} mm off. {look}"
    elif errors.mean_mm > tolerance_mm:
        yield Verdict.CHECK, f"The landmarks are {stated}; the tolerance is {tolerance_mm:.2g} mm. {look}"
    elif errors.mean_mm > errors.before_mm.mean() + _WORSE * tolerance_mm:
        were = f"{errors.before_mm.mean():.1f} mm"
        yield Verdict.CHECK, f"The landmarks agreed better before: they were {were} and now are {stated}. {look}"
    else:
        yield Verdict.GOOD, f"The landmarks agree: they are {stated}."


def structure_findings(errors: StructureErrors, tolerance_mm: float) -> Iterator[Finding]:
    # A structure that has left the grid is as far off as can be. One that fills it has no surface either, but overlaps.
    distances_mm = np.array(
        [np.nan_to_num(each.after.mean_mm, nan=0 if each.after.dice else np.inf) for each in errors.each]
    )
    dice = np.array([each.after.dice for each in errors.each])
    # A thin structure overlaps little even when its surfaces are within a voxel.
    poor = (distances_mm > tolerance_mm) | ((dice < _LEAST_DICE) & (distances_mm > errors.voxel_mm))
    worst = [errors.each[index].name for index in np.argsort(-distances_mm, kind="stable") if poor[index]]
    stated = f"The mean Dice is {dice.mean():.2f}"
    if np.median(distances_mm) > _LOST * tolerance_mm:
        yield Verdict.FAILED, f"The labelled structures are not aligned. {stated}. Does each set belong to its scan?"
    elif worst:
        count = f"{len(worst)} of {len(poor)} labelled structures match{'es' * (len(worst) == 1)} poorly"
        yield Verdict.CHECK, f"{count}. Look at the outline of {_listed(worst)}. {stated}."
    else:
        yield Verdict.GOOD, f"The labelled structures agree. {stated}."


def folding_findings(jacobian: JacobianRange) -> Iterator[Finding]:
    if jacobian.max <= 0:
        yield Verdict.CHECK, "The transform mirrors the scan. Are left and right swapped in one of the headers?"
    elif jacobian.folded_share:
        share = f"{jacobian.folded_share:.1%}" if jacobian.folded_share >= 0.001 else "under 0.1%"
        yield (
            Verdict.CHECK,
            f"The transform folds {share} of the tissue. Do not carry dose or contours through it there.",
        )


def consistency_findings(consistency: Consistency, tolerance_mm: float) -> Iterator[Finding]:
    if consistency.independent and consistency.mean_mm > tolerance_mm:
        by = f"by {consistency.mean_mm:.1f} mm on average"
        yield Verdict.CHECK, f"The forward and the backward registration disagree {by}, so one of them is off."
    elif not consistency.independent and not consistency.max_mm <= tolerance_mm:
        by = f"by up to {consistency.max_mm:.1f} mm"
        yield Verdict.CHECK, f"The transform cannot be undone everywhere: its inverse misses {by}."


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"label {name}" if name.isdigit() else name for name in names[:_MOST_NAMED])
