"""What jobs share that check a transform: reading the evidence, and an evaluation as figures and as lines."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..evaluation.checks import Evaluation
from ..evaluation.landmarks import placed_pairs
from ..evaluation.uncertainty import Uncertainty
from ..geometry.structures import Structures
from ..geometry.volume import Volume
from ..io.point_files import read_landmarks
from ..io.volumes import read_input
from .failures import concerning

_PAIRED = ("landmarks", "labels", "steering_landmarks")


def check_paired(inputs: Mapping[str, Path]) -> None:
    for what in _PAIRED:
        if (f"fixed_{what}" in inputs) != (f"moving_{what}" in inputs):
            raise InputError(
                f"{what.replace('_', ' ').capitalize()} come in pairs. "
                "Give both the fixed and the moving ones, or neither.",
                public="Landmarks or labels are given for only one scan.",
            )


def read_evidence(inputs: Mapping[str, Path], coordinates: str | None) -> dict[str, Any]:
    """The landmarks and labels among the inputs, as keywords of ``evaluate``."""
    evidence: dict[str, Any] = {}
    if "fixed_landmarks" in inputs:
        evidence["landmarks"] = read_landmarks(inputs["fixed_landmarks"], inputs["moving_landmarks"], coordinates)
        placed_pairs(evidence["landmarks"])
    if "fixed_labels" in inputs:
        evidence["labels"] = tuple(_read_labels(inputs[f"{side}_labels"]) for side in ("fixed", "moving"))
    return evidence


def _read_labels(path: Path) -> Volume | Structures:
    from ..io.structures import holds_structures, read_structures

    with concerning(path):
        return read_structures(path) if holds_structures(path) else read_input(path)


def evaluation_figures(evaluation: Evaluation) -> dict[str, float | str]:
    figures: dict[str, float | str] = {
        "turn_degrees": evaluation.motion.angle_degrees,
        "mean_motion_mm": evaluation.motion.mean_mm,
        "max_motion_mm": evaluation.motion.max_mm,
        "jacobian_min": evaluation.jacobian.min,
        "jacobian_max": evaluation.jacobian.max,
        "inverse_consistency_mm": evaluation.inverse_consistency.mean_mm,
    }
    for axis, shift_mm, degrees in zip(
        "ras", evaluation.motion.shift_mm, evaluation.motion.rotation_degrees, strict=True
    ):
        figures |= {f"shift_{axis}_mm": shift_mm, f"rotation_{axis}_degrees": degrees}
    if (landmarks := evaluation.landmarks) is not None:
        figures |= {"landmark_error_mm": landmarks.mean_mm, "landmark_max_mm": landmarks.max_mm}
    if evaluation.labels is not None:
        mean = evaluation.labels.mean.after
        figures |= {"dice": mean.dice, "surface_distance_mm": mean.mean_mm, "surface_distance_95_mm": mean.p95_mm}
    return figures


def uncertainty_figures(uncertainty: Uncertainty) -> dict[str, float | str]:
    return {
        "uncertainty_mm": uncertainty.median_mm,
        "uncertainty_worst_mm": float(uncertainty(uncertainty.worst_ras)),
        "share_over_5_mm": uncertainty.share_over(5),
    }


def evidence_lines(evaluation: Evaluation) -> Iterator[str]:
    """What the landmarks and the labels say, in a line each."""
    if (points := evaluation.landmarks) is not None:
        yield f"Landmark error: {points.mean_mm:.2f} mm on average, {points.max_mm:.2f} mm at most"
    if evaluation.labels is not None:
        mean = evaluation.labels.mean.after
        yield f"Labels: Dice {mean.dice:.3f} and surfaces {mean.mean_mm:.2f} mm apart, on average"


def evaluation_lines(evaluation: Evaluation) -> Iterator[str]:
    """All the checks, for a terminal."""
    if (points := evaluation.landmarks) is not None:
        rows = [*zip(points.labels, points.before_mm, points.after_mm, strict=True)]
        rows += [("Mean", points.before_mm.mean(), points.mean_mm), ("Largest", points.before_mm.max(), points.max_mm)]
        cells = [(name, f"{before:.2f}", f"{after:.2f}") for name, before, after in rows]
        yield from _aligned([("Landmark", "Before (mm)", "After (mm)"), *cells])
    if (structures := evaluation.labels) is not None:
        table: list[tuple[str, ...]] = [
            ("Structure", "Dice before", "after", "Mean distance before (mm)", "after", "95% before (mm)", "after")
        ]
        for each in (*structures.each, structures.mean):
            before, after = each.before, each.after
            distances = (f"{mm:.2f}" for mm in (before.mean_mm, after.mean_mm, before.p95_mm, after.p95_mm))
            table.append((each.name, f"{before.dice:.3f}", f"{after.dice:.3f}", *distances))
        yield from _aligned(table)
        if structures.unpaired:
            yield f"In one scan only, and not scored: {', '.join(structures.unpaired)}"
    motion, changes, round_trip = evaluation.motion, evaluation.jacobian, evaluation.inverse_consistency
    yield "Shift (mm): R {:+z.2f}, A {:+z.2f}, S {:+z.2f}".format(*motion.shift_mm)
    yield "Rotation (degrees): about R {:+z.2f}, A {:+z.2f}, S {:+z.2f}".format(*motion.rotation_degrees)
    yield f"Motion of the tissue: {motion.mean_mm:.2f} mm on average, {motion.max_mm:.2f} mm at most"
    yield f"Jacobian: {changes.min:.3f} to {changes.max:.3f}"
    way_back = "the backward transform" if round_trip.independent else "its own inverse"
    missed = f"{round_trip.mean_mm:.2f} mm on average, {round_trip.max_mm:.2f} mm at most"
    yield f"Inverse consistency with {way_back}: {missed}"


def _aligned(rows: list[tuple[str, ...]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])])
