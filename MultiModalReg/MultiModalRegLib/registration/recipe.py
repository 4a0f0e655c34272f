"""Choosing the recipe from what the scans are and what the user asked for."""

import numpy as np

from ..preparation.resolutions import shared_resolutions
from ..preparation.scan import Scan
from ..search.recipe import Recipe
from .options import Options

_DETAILED_VOXELS = 100


def choose_recipe(
    fixed: Scan, moving: Scan, options: Options, *, given_start: bool = False, rigid_regions: bool = False
) -> Recipe:
    """``given_start`` is whether the user gave a start, and ``rigid_regions`` whether any must not be strained."""
    one_ultrasound = fixed.ultrasound != moving.ultrasound
    # An MR can explain an ultrasound image but not the reverse. Otherwise no sample should be wasted.
    sample_moving = moving.ultrasound if one_ultrasound else moving.size_mm < 0.99 * fixed.size_mm
    # LC2 takes the slopes of an MR for interfaces, and equalisation would make slopes of its noise.
    equalised = [0.0 if one_ultrasound and not scan.ultrasound else 0.5 for scan in (fixed, moving)]
    ambiguity = 1.0 if one_ultrasound else _ambiguity(fixed, moving)
    deformable = options.model == "deformable"
    return Recipe(
        fixed_modality=fixed.modality,
        moving_modality=moving.modality,
        same_subject=options.subjects == "same",
        resolutions_mm=shared_resolutions(fixed, moving),
        sampled="moving" if sample_moving else "fixed",
        fixed_equalised=equalised[0],
        moving_equalised=equalised[1],
        # Global MI reaches farthest, but it cannot see what ultrasound shares with other scans.
        search_metric="lc2" if one_ultrasound else "mi",
        scoring_metric="lc2" if one_ultrasound else "lncc",
        confirming_metric=None if one_ultrasound else "mi",
        metric=options.metric,
        ambiguity=ambiguity,
        # A tracked probe is off by much of its small field.
        near_radii=0.7 if one_ultrasound else 0.2 / max(ambiguity, 0.2),
        near_starts=256 if one_ultrasound else 64,
        local=options.search == "local" or (options.search == "auto" and given_start),
        max_shift_mm=_bound(options.max_shift_mm),
        max_turn_degrees=_bound(options.max_turn_degrees),
        # A stretch would strain what must stay rigid, and a doubtful match does not bear six more parameters.
        affine=options.model == "affine" or (deformable and not ambiguity and not rigid_regions),
        deformable=deformable,
        detailed=min(fixed.size_mm, moving.size_mm) > _DETAILED_VOXELS * max(fixed.spacing_mm, moving.spacing_mm),
    )


def _ambiguity(*scans: Scan) -> float:
    """Scans match by chance if the smaller one fits in many places of the larger, or has few voxels."""
    smaller_mm, larger_mm = sorted(scan.size_mm for scan in scans)
    room = np.interp(larger_mm / smaller_mm, [1.8, 2.3], [0, 1])
    coarseness = np.interp(smaller_mm / max(scan.spacing_mm for scan in scans), [14, 22], [1, 0])
    return float(max(room, coarseness))


def _bound(option: str | float) -> float:
    return np.inf if isinstance(option, str) else option
