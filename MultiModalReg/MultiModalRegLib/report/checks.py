"""A report's sections on the checks of ``evaluate``."""

import math
from dataclasses import asdict

import numpy as np

from ..evaluation.agreement import RegionAgreement
from ..evaluation.checks import Evaluation
from ..evaluation.landmarks import LandmarkErrors
from ..evaluation.structures import StructureErrors
from ..geometry.volume import Volume
from ..transforms.linear import LinearTransform
from ..transforms.sampling import jacobian
from .document import Part, pictures
from .overlays import Comparison, diverging
from .page import Html, facts, folded, section, table, tag

_MOST_ROWS_UNFOLDED = 12


def landmarks(errors: LandmarkErrors | None, tolerance_mm: float) -> Part:
    """Points go by their numbers, since Slicer labels them after their file."""
    if errors is None:
        return Part([], {"landmarks": None})
    data = {
        when: {"mean_mm": each.mean(), "median_mm": np.median(each), "max_mm": each.max(), "each_mm": each}
        for when, each in (("before", errors.before_mm), ("after", errors.after_mm))
    }
    statistics = (
        (when.capitalize(), *(f"{data[when][key]:.2f}" for key in ("mean_mm", "median_mm", "max_mm"))) for when in data
    )
    rows = [
        (
            errors.numbers[n],
            place(errors.fixed_ras[n]),
            f"{errors.before_mm[n]:.2f}",
            _mm(errors.after_mm[n], tolerance_mm),
        )
        for n in np.argsort(-errors.after_mm, kind="stable")
    ]
    each = table(("Landmark", "In the fixed scan (mm)", "Before (mm)", "After (mm)"), rows)
    html = section(
        "Landmark error",
        table(("", "Mean (mm)", "Median (mm)", "Largest (mm)"), statistics),
        folded("Each landmark, the worst first", each, unfold=len(rows) <= _MOST_ROWS_UNFOLDED),
        note=f"The distance within each of {len(rows)} pairs of points. Those over {tolerance_mm:.2g} mm are marked.",
    )
    return Part([html], {"landmarks": {**data, "numbers": errors.numbers}})


def labels(errors: StructureErrors | None, tolerance_mm: float) -> Part:
    if errors is None:
        return Part([], {"labels": None})

    def cells(before: RegionAgreement, after: RegionAgreement) -> list[str]:
        dice = [f"{before.dice:.3f}", f"{after.dice:.3f}"]
        return [*dice, _mm(before.mean_mm), _mm(after.mean_mm, tolerance_mm), _mm(before.p95_mm), _mm(after.p95_mm)]

    header = (
        "Structure",
        "Dice before",
        "after",
        "Mean distance before (mm)",
        "after",
        "95% distance before (mm)",
        "after",
    )
    mean = ("Mean", *cells(errors.mean.before, errors.mean.after))
    rows = [
        (each.name, *cells(each.before, each.after)) for each in sorted(errors.each, key=lambda each: each.after.dice)
    ]
    if len(rows) <= _MOST_ROWS_UNFOLDED:
        tables = [table(header, [*rows, mean] if len(rows) > 1 else rows)]
    else:
        tables = [table(header, [mean]), folded(f"All {len(rows)} structures, the worst first", table(header, rows))]
    note = f"Overlap, and the distance between surfaces. A mean over {tolerance_mm:.2g} mm is marked."
    if errors.unpaired:
        note += f" Only one scan has these, so they are not scored: {', '.join(errors.unpaired)}."
    return Part([section("Labelled structures", *tables, note=note)], {"labels": asdict(errors)})


def motion(evaluation: Evaluation) -> Part:
    moved, round_trip = evaluation.motion, evaluation.inverse_consistency
    linear = isinstance(evaluation.transform, LinearTransform)
    axes = table(
        ("", "Right", "Anterior", "Superior"),
        [
            ("Shift (mm)", *(f"{value:+z.2f}" for value in moved.shift_mm)),
            ("Rotation about that axis (°)", *(f"{value:+z.2f}" for value in moved.rotation_degrees)),
        ],
    )
    way_back = "the backward registration" if round_trip.independent else "the transform's own inverse"
    shown = {
        "The tissue moves": f"{moved.mean_mm:.1f} mm on average and {moved.max_mm:.1f} mm at most"
        + ", with the deformation" * (not linear),
        "Inverse consistency": f"{round_trip.mean_mm:.2f} mm on average and {round_trip.max_mm:.2f} mm at most, "
        f"against {way_back}",
    }
    note = f"How the moving scan is moved: the shift, then the rotations in turn about {place(moved.centre_ras)} mm."
    note += " These are the best linear fit to the deformation." * (not linear)
    data = {"motion": asdict(moved), "inverse_consistency": asdict(round_trip), "tolerance_mm": evaluation.tolerance_mm}
    return Part([section("Motion", axes, facts(shown), note=note)], data)


def volume_change(evaluation: Evaluation, view: Comparison | None, device: str) -> Part:
    changes = evaluation.jacobian
    data = {"jacobian": asdict(changes)}
    note = "The volume of tissue in the moving scan over that in the fixed scan."
    if isinstance(evaluation.transform, LinearTransform):
        return Part([section("Jacobian", facts({"Everywhere": f"{changes.min:.3f}"}), note=note)], data)
    note += f" It runs from {changes.min:.2f} to {changes.max:.2f}."
    if view is None:
        return Part([section("Jacobian", note=note)], data)
    note += " Full blue is half or less, white is no change, and full orange is double or more."
    note += " Red is folded." * bool(changes.folded_share)
    maps = []
    for plane, shade in zip(view.planes, view.fixed, strict=True):
        (values,) = jacobian(evaluation.transform, Volume(shade[None], plane.pixel_to_ras), device=device).array
        tinted = diverging(np.log2(np.maximum(values, 0.5))) * shade[..., None] ** 0.25
        maps.append(np.where(values[..., None] > 0, tinted, (1, 0, 0)))
    return Part([pictures("Jacobian", note, view.planes, {"Jacobian": view.images(maps)})], data)


def place(point_ras: np.ndarray | tuple[float, ...]) -> str:
    """As Slicer's data probe shows a point."""
    return ", ".join(
        f"{ends[int(value < 0)]} {abs(value):.0f}" for ends, value in zip(("RL", "AP", "SI"), point_ras, strict=True)
    )


def _mm(value: float, tolerance_mm: float = math.inf) -> str | Html:
    text = f"{value:.2f}" if math.isfinite(value) else "\N{EN DASH}"
    return tag("mark", text) if value > tolerance_mm else text
