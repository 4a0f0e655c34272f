"""What the linear stages and the headers say of a result."""

from collections.abc import Iterator

import numpy as np

from ..geometry.matrices import map_points, rotation_degrees
from ..geometry.volume import Volume
from ..preparation.scan import Scan
from ..search.linear import LinearFit
from ..search.pair import Pair
from ..search.recipe import Recipe
from .verdict import Finding, Verdict

_LEAST_OVERLAP, _FAIR_OVERLAP = 0.1, 0.3
_LEAST_STRENGTH, _FAIR_STRENGTH, _CLEAR_STRENGTH = 1.12, 1.5, 2.5
_MOST_STRETCH = 1.2
_MANY_INTERPOLATED = 0.25
_KINDS = {"CT": "CT", "MR": "MR", "PT": "PET", "US": "ultrasound"}


def fit_findings(pair: Pair, fit: LinearFit, start: str) -> Iterator[Finding]:
    """What the images say. ``start`` names the starting pose."""
    overlap, match, choice = fit.overlap, fit.match, fit.match.choice
    detailed = pair.recipe.detailed and not pair.recipe.deformable
    if overlap < _LEAST_OVERLAP:
        yield Verdict.FAILED, f"The volumes hardly overlap: {overlap:.0%} of the smaller one is covered."
        return
    if overlap < _FAIR_OVERLAP:
        yield Verdict.CHECK, f"Only {overlap:.0%} of the smaller volume is covered by the other."
    if match.strength < (_CLEAR_STRENGTH if choice.guessed else _LEAST_STRENGTH):
        yield Verdict.FAILED, "The volumes match hardly better than by chance. Do they show the same anatomy?"
    elif match.strength < _FAIR_STRENGTH:
        yield Verdict.CHECK, "The volumes share little structure, so the optimum is weak."
    if match.rival is not None:
        rival_mm = pair.distances_mm(match.rival, fit.pose)
        fits = "better" if choice.margin < 0 else "almost as well"
        kept = f" The evidence is too weak to leave the {start}, so the result stays near it." if choice.held else ""
        yield Verdict.CHECK, f"A rival pose {rival_mm:.3g} mm away fits {fits}.{kept}"
    elif match.strength >= _FAIR_STRENGTH:
        yield Verdict.GOOD, f"The optimum is strong, no rival pose comes close, and the overlap is {overlap:.0%}."
    if choice.mirror_margin < 0:
        yield Verdict.CHECK, "A mirror image fits better. Are left and right swapped in one of the headers?"
    elif detailed and choice.mirror_close:
        yield Verdict.CHECK, "A mirror image fits almost as well, so fine detail does not match. Is it one subject?"


def choice_findings(fit: LinearFit, model: str) -> Iterator[Finding]:
    """Where the user's metric or model does not suit the scans."""
    if fit.disputed_by:
        yield (
            Verdict.CHECK,
            f"The metric {fit.metric} leads away from the rival, which {fit.disputed_by} finds. Try auto.",
        )
    if model == "affine" and not fit.affine:
        yield Verdict.GOOD, "The images do not support a scale or shear, so none was added."


def header_findings(fixed: Volume, moving: Volume) -> Iterator[Finding]:
    identities = {volume.patient_id.strip() for volume in (fixed, moving)}
    if len(identities) == 2 and "" not in identities:
        yield Verdict.CHECK, "The volumes have different patient IDs."
    for name, volume in (("fixed", fixed), ("moving", moving)):
        for doubt in volume.doubts:
            yield Verdict.CHECK, f"About the {name} volume: {doubt}"
        if not volume.oriented:
            yield Verdict.CHECK, f"The {name} volume's file gives no orientation, so left and right may be swapped."


def scan_findings(*scans: Scan) -> Iterator[Finding]:
    """Notes on how the scans were understood."""
    if guessed := [
        f"the {scan.name} scan was taken for {_KINDS[scan.modality]}" for scan in scans if scan.modality_guessed
    ]:
        yield Verdict.GOOD, f"Where no modality is declared, it is guessed: {' and '.join(guessed)}."
    for scan in scans:
        if scan.interpolated_share >= _MANY_INTERPOLATED:
            yield (
                Verdict.GOOD,
                f"About {scan.interpolated_share:.0%} of the {scan.name} scan's slices are interpolated from their "
                "neighbours, so it is less precise across them than its spacing suggests.",
            )
    frames = {_frame_of_reference(scan.volume) for scan in scans}
    if len(frames) == 1 and "" not in frames:
        yield (
            Verdict.GOOD,
            "The two series already share a frame of reference: unless the patient moved between them, "
            "they are aligned as they are.",
        )


def _frame_of_reference(volume: Volume) -> str:
    return str(getattr(volume.source, "tags", {}).get("FrameOfReferenceUID") or "")


def bound_findings(fit: LinearFit, recipe: Recipe, start: str) -> Iterator[Finding]:
    for name in fit.bounds_reached:
        if limit := getattr(recipe, name):
            yield (
                Verdict.CHECK,
                f"The result ends at the bound of {limit:g} {name.rpartition('_')[2]} from the {start}, and the images "
                f"would move it farther. If that is plausible, raise {name}.",
            )


def scale_findings(matrix: np.ndarray) -> Iterator[Finding]:
    stretches = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    worst = stretches[np.abs(np.log(stretches)).argmax()]
    if not 1 / _MOST_STRETCH <= worst <= _MOST_STRETCH:
        yield Verdict.CHECK, f"The transform scales one direction by {worst:.2f}, which is implausible for one subject."


def motion_of(fixed_to_moving: np.ndarray, fixed: Scan, moving: Scan) -> tuple[float, float, str]:
    """How far the smaller scan's centre moves, in millimetres; the turn in degrees; and both as a sentence."""
    smaller = min(fixed, moving, key=lambda scan: scan.size_mm)
    matrix = fixed_to_moving if smaller is fixed else np.linalg.inv(fixed_to_moving)
    centre = smaller.frame_to_ras[:3, 3]
    mm, degrees = float(np.linalg.norm(map_points(matrix, centre) - centre)), rotation_degrees(fixed_to_moving)
    return mm, degrees, f"The moving volume moved by {mm:.1f} mm and {degrees:.1f} degrees."
