"""The report on one registration."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..geometry.volume import Volume, checked_volume
from ..io.files import FilePath
from ..registration.result import Result
from ..transforms.base import Transform
from ..transforms.deformable import DeformableTransform
from ..transforms.linear import LinearTransform
from ..transforms.sampling import jacobian
from .document import Part, Report, assemble, convergence, inputs, pictures
from .overlays import Comparison, diverging
from .page import facts, section, table

Landmarks = tuple[ArrayLike, ArrayLike]
"""Matching RAS points (n, 3) in the fixed and in the moving volume."""


def write_report(
    result: Result,
    fixed: Volume,
    moving: Volume,
    path: FilePath,
    *,
    landmarks: Landmarks | None = None,
    names: Mapping[str, str] | None = None,
) -> None:
    """Write a report as one ``.html`` file, with a ``.json`` file beside it. Existing ones are replaced atomically.

    ``landmarks`` are matching RAS points in the fixed and the moving volume. ``names`` may name ``fixed`` and
    ``moving``.
    """
    volumes = {"fixed": checked_volume(fixed, "fixed volume"), "moving": checked_volume(moving, "moving volume")}
    registration_report(result, volumes, names or {}, landmarks).save(path)


def registration_report(
    result: Result,
    volumes: Mapping[str, Volume],
    names: Mapping[str, str],
    landmarks: Landmarks | None,
    title: str = "",
) -> Report:
    """``volumes`` holds ``fixed``, ``moving`` and any masks."""
    view = Comparison(volumes["fixed"], volumes["moving"], result.transform)
    fusion = "Fixed in blue, moving in orange. Before is where the headers put the volumes."
    squares = "Squares show fixed and moving in turn. After alignment, edges run on from one square to the next."
    overlays = [
        pictures("Fusion", fusion, view.planes, view.fusions()),
        pictures("Checkerboard", squares, view.planes, view.checkerboards()),
    ]
    parts = [
        inputs(volumes, names),
        Part(overlays, {}),
        _alignment(result),
        Part([], {"landmarks": None}) if landmarks is None else _landmarks(result.transform, landmarks),
        _jacobian(result, view),
        convergence(result.convergence),
    ]
    return assemble("registration", result, parts, title)


def landmark_errors(transform: Transform, landmarks: Landmarks) -> dict[str, dict[str, Any]]:
    """The distances between matching points ``before`` and ``after`` the transform, and their statistics."""
    fixed, moving = checked_landmarks(landmarks)
    errors = {}
    for when, points in (("before", fixed), ("after", transform(fixed))):
        each = np.linalg.norm(points - moving, axis=1)
        errors[when] = {"mean_mm": each.mean(), "median_mm": np.median(each), "max_mm": each.max(), "each_mm": each}
    return errors


def checked_landmarks(landmarks: Landmarks) -> tuple[np.ndarray, np.ndarray]:
    """The pairs whose points were both placed. An unplaced point is NaN."""
    fixed, moving = (np.asarray(points, dtype=np.float64) for points in landmarks)
    if fixed.shape[1:] != (3,) or moving.shape[1:] != (3,):
        raise InputError(f"Landmarks must have the shape (n, 3), not {fixed.shape} and {moving.shape}.")
    if len(fixed) != len(moving):
        raise InputError(
            f"There are {len(fixed)} fixed and {len(moving)} moving landmarks. They must pair up in order."
        )
    placed = np.isfinite(fixed + moving).all(axis=1)
    if not placed.any():
        raise InputError("No landmark is placed in both volumes.")
    return fixed[placed], moving[placed]


def _alignment(result: Result) -> Part:
    transform, bend = result.transform, result.deformation
    data = {
        "motion_mm": result.motion_mm,
        "motion_degrees": result.motion_degrees,
        "overlap": result.overlap,
        "metric": result.metric,
        "score": result.score,
        "fixed_to_moving_ras": transform.matrix if isinstance(transform, LinearTransform) else None,
        "rival_fixed_to_moving_ras": None if result.rival is None else result.rival.matrix,
        "deformation": None if bend is None else asdict(bend),
    }
    shown = {
        "Motion": f"{result.motion_mm:.3g} mm and {result.motion_degrees:.1f}°",
        "Overlap": f"{result.overlap:.0%} of the smaller volume",
        "Metric": f"{result.metric} = {result.score:.4g}",
    }
    if bend is not None:
        shown["Deformation"] = (
            f"{bend.mean_mm:.3g} mm on average and {bend.largest_mm:.3g} mm at most, besides the motion"
        )
        shown["Node spacing"] = f"{bend.node_spacing_mm:.3g} mm"
    return Part([section("Alignment", facts(shown))], data)


def _landmarks(transform: Transform, landmarks: Landmarks) -> Part:
    errors = landmark_errors(transform, landmarks)
    rows = (
        (when.capitalize(), *(f"{error[key]:.2f}" for key in ("mean_mm", "median_mm", "max_mm")))
        for when, error in errors.items()
    )
    note = f"Distances within {len(errors['after']['each_mm'])} pairs of points that the registration did not see."
    html = section("Landmark error", table(("", "Mean (mm)", "Median (mm)", "Largest (mm)"), rows), note=note)
    return Part([html], {"landmarks": errors})


def _jacobian(result: Result, view: Comparison) -> Part:
    note = "The volume of tissue in the moving scan over that in the fixed scan."
    bend = result.deformation
    assert isinstance(result.transform, LinearTransform | DeformableTransform)
    value = np.linalg.det(result.transform.matrix)
    if bend is None:
        html = section("Jacobian", facts({"Everywhere": f"{value:.3f}"}), note=note)
        return Part([html], {"jacobian": {"min": value, "max": value}})
    least, greatest = value * bend.least_jacobian, value * bend.greatest_jacobian
    note += f" In tissue it runs from {least:.2f} to {greatest:.2f}. Full blue is half or less, white is no change,"
    note += " and full orange is double or more."
    maps = []
    for plane, shade in zip(view.planes, view.fixed, strict=True):
        (values,) = jacobian(result.transform, Volume(shade[None], plane.pixel_to_ras), device=result.device).array
        maps.append(diverging(np.log2(np.maximum(values, 0.5))) * shade[..., None] ** 0.25)
    html = pictures("Jacobian", note, view.planes, {"Jacobian": view.images(maps)})
    return Part([html], {"jacobian": {"min": least, "max": greatest}})
