"""What the linear stages and the headers say of a result."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..geometry.matrices import map_points, rotation_degrees
from ..geometry.volume import Volume
from ..preparation.scan import Scan
from ..search.choice import Choice
from ..search.linear import LinearFit, Match
from ..search.pair import Pair
from ..search.recipe import Recipe
from .verdict import Finding, Verdict


@dataclass(frozen=True)
class VerdictThresholds:
    """Strength is how many times better the scans match than at wrong poses nearby."""

    least_overlap: float = 0.1
    fair_overlap: float = 0.3
    """With less, a small error of angle is a large one at the scan's far end."""
    least_strength: float = 1.12
    """What optimising gives even on noise."""
    fair_strength: float = 1.5
    clear_strength: float = 2.5
    """Unrelated anatomy stays below it, so a weaker match that does not stand out from others is chance."""
    asymmetry: float = 0.06
    """The margin by which a scan at least beats the mirror image of its own subject."""
    least_detail: float = 0.6
    """Of the match, what one subject keeps at twice the resolution. Two subjects keep about half."""
    most_stretch: float = 1.2
    """Beyond any scanner's error of calibration, and beyond breathing."""
    fewest_slices: int = 5
    """The outer two are half cut, and a tilt needs some between them."""
    many_interpolated: float = 0.25


THRESHOLDS = VerdictThresholds()
_KINDS = {"CT": "CT", "MR": "MR", "PT": "PET", "US": "ultrasound"}


def fit_findings(pair: Pair, fit: LinearFit, start: str) -> Iterator[Finding]:
    """What the images say. ``start`` names the starting pose."""
    overlap, match, choice = fit.overlap, fit.match, fit.match.choice
    by_chance = match.strength < (THRESHOLDS.clear_strength if choice.guessed else THRESHOLDS.least_strength)
    if choice.mirrored:
        yield (
            Verdict.FAILED if by_chance else Verdict.CHECK,
            "A mirror image of the moving scan fits clearly better. Are left and right swapped in one of the headers? "
            "Compare a one-sided feature in both scans.",
        )
    if overlap < THRESHOLDS.least_overlap:
        yield (
            Verdict.FAILED,
            f"The scans hardly overlap: {overlap:.0%} of the smaller one is covered. "
            "If they show the same anatomy, give landmarks or an initial transform.",
        )
        return
    if overlap < THRESHOLDS.fair_overlap:
        yield (
            Verdict.CHECK,
            f"Only {overlap:.0%} of the smaller scan is covered by the other. "
            "Look at the shared part, and expect larger errors far from it.",
        )
    if by_chance:
        yield (
            Verdict.FAILED,
            "The scans match hardly better than by chance. Do they show the same anatomy? "
            "If so, give landmarks or an initial transform.",
        )
    elif match.strength < THRESHOLDS.fair_strength:
        yield (
            Verdict.CHECK,
            "The scans show little of the same structure, so the alignment is uncertain. "
            "Look at edges that both show, and give landmarks if they are apart.",
        )
    if match.rival is not None:
        yield Verdict.CHECK, _rival_sentence(float(pair.distances_mm(match.rival, fit.pose)), choice, start)
    elif choice.guessed:
        yield (
            Verdict.CHECK,
            f"This position is far from the {start}, and a mirror image fits there as well, so it may be chance. "
            "Look at it, or give landmarks.",
        )
    elif choice.unvouched:
        yield (
            Verdict.CHECK,
            f"This position is far from the {start}, and so small a field may also fit elsewhere, "
            "such as at another vertebra. Look at it, or give landmarks.",
        )
    elif match.strength >= THRESHOLDS.fair_strength:
        yield Verdict.GOOD, f"The anatomy matches clearly, no rival position comes close, and {overlap:.0%} overlaps."
    # Detail does not match at a pose that a bound holds back.
    if not fit.bounds_reached and _looks_like_two_subjects(pair.recipe, match):
        yield (
            Verdict.CHECK,
            "The outlines match, but fine detail matches no better than in a mirror image, as between two subjects. "
            'Is this one subject? If not, set subjects to "different".',
        )


def _rival_sentence(rival_mm: float, choice: Choice, start: str) -> str:
    fits = "better" if choice.margin < 0 else "almost as well"
    kept = f" The evidence is too weak to leave the {start}, so the result stays near it." if choice.held else ""
    return f"A rival position {rival_mm:.3g} mm away fits {fits}.{kept} Look at both, and try the rival if it is right."


def _looks_like_two_subjects(recipe: Recipe, match: Match) -> bool:
    """Two subjects share their symmetry and little else. Bent anatomy hides its asymmetry too, but keeps its detail."""
    structural = not {recipe.fixed_modality, recipe.moving_modality} & {"PT", "NM", "US"}
    if not (recipe.same_subject and structural) or recipe.ambiguity or match.choice.mirrored:
        return False
    # Two kinds of scan share less detail anyway.
    if match.detail < THRESHOLDS.least_detail and recipe.fixed_modality == recipe.moving_modality:
        return match.choice.mirror_margin < 2 * THRESHOLDS.asymmetry
    return match.choice.mirror_margin < THRESHOLDS.asymmetry and not (recipe.deformable and recipe.detailed)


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
        if (slices := scan.volume.size.min()) < THRESHOLDS.fewest_slices:
            yield Verdict.CHECK, f"The {scan.name} scan has only {slices} slices, so its tilt is uncertain."
        if scan.interpolated_share >= THRESHOLDS.many_interpolated:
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
        bound = f"{getattr(recipe, name):g} {name.rpartition('_')[2]}"
        yield (
            Verdict.CHECK,
            f"The result ends at the bound of {bound} from the {start}, and the images would move it farther. "
            f"If that is plausible, raise {name}.",
        )


def scale_findings(matrix: np.ndarray) -> Iterator[Finding]:
    stretches = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    worst = stretches[np.abs(np.log(stretches)).argmax()]
    if not 1 / THRESHOLDS.most_stretch <= worst <= THRESHOLDS.most_stretch:
        yield (
            Verdict.CHECK,
            f"The transform scales one direction by {worst:.2f}, which is implausible for one subject. "
            'Check the voxel sizes, or set subjects to "different".',
        )


def motion_of(fixed_to_moving: np.ndarray, fixed: Scan, moving: Scan) -> tuple[float, float, str]:
    """How far the smaller scan's centre moves, in millimetres; the turn in degrees; and both as a sentence."""
    smaller = min(fixed, moving, key=lambda scan: scan.size_mm)
    matrix = fixed_to_moving if smaller is fixed else np.linalg.inv(fixed_to_moving)
    centre = smaller.frame_to_ras[:3, 3]
    mm, degrees = float(np.linalg.norm(map_points(matrix, centre) - centre)), rotation_degrees(fixed_to_moving)
    return mm, degrees, f"The moving volume moved by {mm:.1f} mm and {degrees:.1f} degrees."
