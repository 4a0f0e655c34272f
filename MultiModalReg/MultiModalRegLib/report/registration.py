"""The report on one registration, or on the evaluation of any transform."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from ..errors import InputError
from ..evaluation.checks import Evaluation, evaluate
from ..evaluation.labels import Labels
from ..evaluation.landmarks import Landmarks
from ..geometry.volume import Volume, checked_volume
from ..io.files import FilePath
from ..registration.result import Result
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform
from . import checks
from .document import Part, Report, assemble, convergence, inputs, pictures, run_facts
from .error_map import error_map
from .overlays import Comparison
from .page import facts, section


def write_report(
    result: Result | Evaluation,
    fixed: Volume,
    moving: Volume,
    path: FilePath,
    *,
    landmarks: Landmarks | None = None,
    labels: Labels | None = None,
    names: Mapping[str, str] | None = None,
    title: str = "",
) -> None:
    """Write a report as one ``.html`` file, with a ``.json`` file beside it. Existing ones are replaced atomically.

    ``landmarks`` and ``labels`` check a ``Result`` as in ``evaluate``, and may lower the verdict that is shown.
    ``title`` names the case, and ``names`` may name ``fixed`` and ``moving``.
    """
    volumes = {"fixed": checked_volume(fixed, "fixed volume"), "moving": checked_volume(moving, "moving volume")}
    if not isinstance(result, Result | Evaluation):
        raise InputError(f"write_report takes the result of register or evaluate, not {type(result).__name__}.")
    view = Comparison(fixed, moving, result.transform)
    if isinstance(result, Result):
        checked = evaluate(result, fixed, moving, landmarks=landmarks, labels=labels, device=result.device)
        registration_report(result, checked, view, volumes, names or {}, title).save(path)
    elif landmarks is None and labels is None:
        evaluation_report(result, view, volumes, names or {}, title).save(path)
    else:
        raise InputError("An evaluation has its landmarks and labels already. Give them to evaluate.")


def registration_report(
    result: Result,
    evaluation: Evaluation,
    view: Comparison,
    volumes: Mapping[str, Volume],
    names: Mapping[str, str],
    title: str,
) -> Report:
    """``volumes`` holds ``fixed``, ``moving`` and any masks and labels."""
    parts = [
        _fusion(view),
        _rival(result, volumes),
        error_map(result.uncertainty, view, evaluation.tolerance_mm),
        *_checks(evaluation, view, result.device),
        _fit(result),
        inputs(volumes, names),
        convergence(result.convergence),
        run_facts(result),
    ]
    return assemble("registration", evaluation, parts, title)


def evaluation_report(
    evaluation: Evaluation,
    view: Comparison | None,
    volumes: Mapping[str, Volume],
    names: Mapping[str, str],
    title: str,
    device: str = "auto",
) -> Report:
    """Without a view of both scans it has no pictures."""
    parts = [_fusion(view)] if view else []
    parts += _checks(evaluation, view, device)
    return assemble("evaluation", evaluation, [*parts, inputs(volumes, names), run_facts(None)], title)


def _fusion(view: Comparison) -> Part:
    note = "Fixed in blue, moving in orange. Before is where the headers put the volumes."
    return Part([pictures("Fusion", note, view.planes, view.fusions())], {})


def _checks(evaluation: Evaluation, view: Comparison | None, device: str) -> list[Part]:
    transform, tolerance_mm = evaluation.transform, evaluation.tolerance_mm
    note = "Squares show fixed and moving in turn. After alignment, edges run on from one square to the next."
    squares = [pictures("Checkerboard", note, view.planes, view.checkerboards())] if view else []
    return [
        checks.landmarks(evaluation.landmarks, tolerance_mm),
        checks.labels(evaluation.labels, tolerance_mm),
        checks.motion(evaluation),
        checks.volume_change(evaluation, view, device),
        Part(squares, {"fixed_to_moving_ras": _matrix_of(transform)}),
    ]


def _rival(result: Result, volumes: Mapping[str, Volume]) -> Part:
    if result.rival is None:
        return Part([], {"rival_fixed_to_moving_ras": None})
    note = "Another pose fits about as well. Compare it with After above. If it is the better, start again from it."
    view = Comparison(volumes["fixed"], volumes["moving"], result.rival)
    html = pictures("Rival pose", note, view.planes, {"Rival": view.fusions()["After"]})
    return Part([html], {"rival_fixed_to_moving_ras": _matrix_of(result.rival)})


def _matrix_of(transform: Transform) -> np.ndarray | None:
    return transform.matrix if isinstance(transform, LinearTransform) else None


def _fit(result: Result) -> Part:
    bend = result.deformation
    data = {
        "motion_mm": result.motion_mm,
        "motion_degrees": result.motion_degrees,
        "overlap": result.overlap,
        "metric": result.metric,
        "score": result.score,
        "deformation": None if bend is None else asdict(bend),
    }
    shown = {
        "Overlap": f"{result.overlap:.0%} of the smaller volume",
        "Metric": f"{result.metric} = {result.score:.4g}",
    }
    if bend is not None:
        shown["Deformation alone"] = f"{bend.mean_mm:.3g} mm on average and {bend.largest_mm:.3g} mm at most"
        shown["Node spacing"] = f"{bend.node_spacing_mm:.3g} mm"
    return Part([section("Fit", facts(shown))], data)
