"""Choosing the recipe from what the scans are and what the user asked for."""

import numpy as np

from ..preparation.resolutions import shared_resolutions
from ..preparation.scan import Scan
from ..search.recipe import Effort, Recipe
from .options import Options


def choose_recipe(
    fixed: Scan,
    moving: Scan,
    options: Options,
    *,
    given_start: bool = False,
    rigid_regions: bool = False,
    context: bool = False,
) -> Recipe:
    """``given_start`` is whether the user gave a start, and ``rigid_regions`` whether any must not be strained.

    ``context`` is whether a search on more of the scans than counts will suggest poses.
    """
    one_ultrasound = fixed.ultrasound != moving.ultrasound
    # An MR can explain an ultrasound image but not the reverse. Otherwise no sample should be wasted.
    sample_moving = moving.ultrasound if one_ultrasound else moving.size_mm < 0.99 * fixed.size_mm
    # LC2 takes the slopes of an MR for interfaces, and equalisation would make slopes of its noise.
    equalised = [0.0 if one_ultrasound and not scan.ultrasound else 0.5 for scan in (fixed, moving)]
    ambiguity = 1.0 if one_ultrasound else _ambiguity(fixed, moving)
    deformable = options.model == "deformable"
    local = options.search == "local" or (options.search == "auto" and given_start)
    guided = context and not local
    exact = options.subjects == "same" and not ambiguity
    different = options.subjects == "different"
    # A stretch would strain what must stay rigid, and change the volume of a tracer's uptake. A doubtful match does
    # not bear six more parameters.
    stretchable = different or not (ambiguity or fixed.emission or moving.emission)
    affine = options.model == "affine" or (deformable and stretchable and not rigid_regions)
    resolutions_mm = shared_resolutions(fixed, moving)
    return Recipe(
        fixed_modality=fixed.modality,
        moving_modality=moving.modality,
        same_subject=options.subjects == "same",
        resolutions_mm=resolutions_mm,
        sampled="moving" if sample_moving else "fixed",
        fixed_equalised=equalised[0],
        moving_equalised=equalised[1],
        # Global MI reaches farthest, but it cannot see what ultrasound shares with other scans, and needs an outline.
        search_metric="lc2" if one_ultrasound else "lncc" if guided else "mi",
        scoring_metric="lc2" if one_ultrasound else "lncc",
        confirming_metric=None if one_ultrasound else "mi",
        metric=options.metric,
        ambiguity=ambiguity,
        # A tracked probe is off by much of its small field.
        near_radii=0.7 if one_ultrasound else 0.2,
        efforts=_efforts(local, guided, one_ultrasound, ambiguity, exact),
        # Where the right pose matches far better than any other, a small overlap is proof enough.
        overlap_power=0.2 if exact else 0.5,
        local=local,
        max_shift_mm=_bound(options.max_shift_mm),
        max_turn_degrees=_bound(options.max_turn_degrees),
        affine=affine,
        scaled=affine and (different or (not deformable and ambiguity < 1)),
        deformable=deformable,
        detailed=exact
        and len(resolutions_mm) > 2
        and not any(scan.emission or scan.ultrasound for scan in (fixed, moving)),
    )


def _efforts(local: bool, guided: bool, one_ultrasound: bool, ambiguity: float, exact: bool) -> tuple[Effort, ...]:
    if local:
        return (Effort(near=64 if one_ultrasound else 16, upright=50, turned=300, survivors=0.25, probes=48),)
    if guided:
        first = Effort(near=48, upright=160, turned=0, survivors=1, probes=24)
        return first, Effort(near=48, upright=640, turned=600, survivors=3, probes=24)
    if one_ultrasound:
        first = Effort(near=192, upright=64, turned=64, survivors=0.25, probes=24)
        return first, Effort(near=64, upright=136, turned=1100, survivors=0.5, probes=0)
    if ambiguity > 0.5:
        return (Effort(near=64, upright=200, turned=1200, survivors=0.8, probes=48),)
    first = Effort(near=32, upright=100, turned=200, survivors=0.2, probes=24)
    return first, Effort(near=32, upright=100, turned=1200, survivors=0.8, probes=40, partial=exact)


def _ambiguity(*scans: Scan) -> float:
    """Scans match by chance if the smaller one fits in many places of the larger, or has few voxels."""
    smaller_mm, larger_mm = sorted(scan.size_mm for scan in scans)
    room = np.interp(larger_mm / smaller_mm, [1.8, 2.3], [0, 1])
    coarseness = np.interp(smaller_mm / max(scan.spacing_mm for scan in scans), [14, 22], [1, 0])
    return float(max(room, coarseness))


def _bound(option: str | float) -> float:
    return np.inf if isinstance(option, str) else option
