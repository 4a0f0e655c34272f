"""``mosaic``: from ultrasound views to their poses and verdicts."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compute import DeviceChoice, Workspace, run_on
from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..evaluation.verdict import Finding, Verdict, judge
from ..geometry.matrices import rotation_degrees
from ..geometry.volume import Volume
from ..measures.convergence import Stage
from ..preparation.ultrasound import Footprint
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform
from .agreement import measure_agreement
from .graph import components, largest
from .matches import find_matches, pairs_of
from .options import MosaicOptions
from .overlaps import Ensemble
from .pose_graph import solve_robustly
from .request import GivenViews, checked_views
from .result import NO_ORIGIN, Mosaic, PairResult, ViewResult
from .strategies import Refinement
from .verdicts import view_findings, view_header_findings
from .views import MIDDLE, prepare_views, view_resolutions

_NO_OVERLAP = "No overlap with the mosaic was found"
_NO_STRUCTURE = "Too little of it is left without its skin and shadows"
PoseCallback = Callable[[Sequence[LinearTransform]], object]


def mosaic(
    views: Iterable[Volume],
    *,
    initial: Sequence[Transform | np.ndarray | None] | None = None,
    names: Sequence[str] | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    on_poses: PoseCallback | None = None,
    **settings: Any,
) -> Mosaic:
    """Align overlapping 3D ultrasound views. The other keywords are the fields of ``MosaicOptions``.

    ``initial`` has a transform from the mosaic's RAS to each view's; without it, the headers give the start.
    ``names`` are what the result calls the views. ``on_poses(transforms)`` is called whenever the views have moved.
    ``progress`` and ``cancel`` are those of ``register``.
    """
    began, report = time.perf_counter(), Progress(progress, cancel)
    given = checked_views(views, initial, names, MosaicOptions.from_keywords(settings), report)

    def work(workspace: Workspace, device: DeviceChoice) -> Mosaic:
        everyone = _prepare(workspace, given, report.part(0, 0.25), f"Preparing on {device.name}")
        alignment = _align(everyone, given, report, on_poses)
        footprints = [view.footprint.in_ras(start) for view, start in zip(everyone.views, given.starts, strict=True)]
        results = _view_results(everyone, given, alignment, footprints)
        if on_poses:
            on_poses([view.transform for view in results])
        report(1, "Done")
        return Mosaic(
            views=results,
            pairs=alignment.pairs,
            device=device.name,
            device_reason=device.reason,
            seconds=time.perf_counter() - began,
            options=given.options,
            convergence=alignment.convergence,
            footprints=footprints,
        )

    return run_on(given.options.device, work)


@dataclass(frozen=True, eq=False)
class _Alignment:
    poses: np.ndarray
    """Of all views."""
    findings: dict[int, list[Finding]]
    """Of those that are placed."""
    pairs: tuple[PairResult, ...] = ()
    convergence: tuple[Stage, ...] = ()


def _prepare(workspace: Workspace, given: GivenViews, report: Progress, message: str) -> Ensemble:
    resolutions_mm, views = view_resolutions(given.scans), []
    report(0, message)
    for view in prepare_views(workspace, given.scans, resolutions_mm, given.options):
        views.append(view)
        report(len(views) / len(given.scans), message)
    return Ensemble(workspace, views, resolutions_mm, report.check)


def _align(everyone: Ensemble, given: GivenViews, report: Progress, on_poses: PoseCallback | None) -> _Alignment:
    usable = np.flatnonzero([view.usable for view in everyone.views])
    if len(usable) < 2:
        return _Alignment(given.poses, {})
    kept, poses, unrivalled = _place(everyone.part(usable), given.poses[usable], given.options, report.part(0.25, 0.55))
    if len(kept) < 2:
        return _Alignment(given.poses, {})
    placed, convergence = usable[kept], list[Stage]()
    ensemble = everyone.part(placed)

    def on_step(done: float, moved: np.ndarray) -> None:
        if on_poses:
            on_poses(given.transforms(given.anchored(placed, moved)))
        report(0.55 + 0.35 * done, "Refining")

    on_step(0, poses)
    overlaps = ensemble.overlaps(poses)
    poses = Refinement(ensemble, given.options, overlaps, on_step, convergence).run(poses)
    report(0.9, "Judging")
    agreement = measure_agreement(ensemble, poses, ensemble.overlaps(poses, overlaps))
    findings = view_findings(agreement, unrivalled, [f"view {index + 1}" for index in placed])
    figures = (agreement.overlaps, agreement.correlations, agreement.residuals_mm, agreement.strains_mm)
    return _Alignment(
        poses=given.anchored(placed, poses),
        findings=dict(zip(placed.tolist(), findings, strict=True)),
        pairs=tuple(map(PairResult, *placed[agreement.pairs].T.tolist(), *(each.tolist() for each in figures))),
        convergence=tuple(convergence),
    )


def _place(
    ensemble: Ensemble, poses: np.ndarray, options: MosaicOptions, report: Progress
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The largest group of views that hang together, their poses, and which unrivalled matches tie to the first."""
    if options.search == "local":
        kept = largest(components(len(poses), ensemble.graph(poses)[0]))
        return kept, poses[kept], np.ones(len(kept), bool)
    matches = find_matches(ensemble, poses, report)
    pairs, unrivalled = pairs_of(matches), np.array([match.unrivalled for match in matches], bool)
    if matches:
        measured, weights = np.array([each.motion for each in matches]), np.array([each.evidence for each in matches])
        tolerance_mm = ensemble.resolutions_mm[MIDDLE]
        poses, agreed = solve_robustly(poses, pairs, measured, weights, ensemble.radius_mm, tolerance_mm)
        unrivalled &= agreed
    kept = largest(components(len(poses), pairs))
    return kept, poses[kept], components(len(poses), pairs[unrivalled])[kept] == kept[0]


def _view_results(
    everyone: Ensemble, given: GivenViews, alignment: _Alignment, footprints: Sequence[Footprint]
) -> tuple[ViewResult, ...]:
    patient = next(filter(None, (scan.volume.patient_id.strip() for scan in given.scans)), "")
    motions = np.linalg.inv(given.poses) @ alignment.poses
    results = []
    for index, (view, transform) in enumerate(zip(everyone.views, given.transforms(alignment.poses), strict=True)):
        left_out = f"{_NO_OVERLAP if view.usable else _NO_STRUCTURE}, so it is left out."
        findings = alignment.findings.get(index, [(Verdict.FAILED, left_out)])
        verdict, reasons = judge([*findings, *view_header_findings(view.scan.volume, patient)])
        origin = footprints[index].origin_ras
        results.append(
            ViewResult(
                name=view.scan.name,
                transform=transform,
                initial=LinearTransform(given.starts[index]),
                placed=index in alignment.findings,
                verdict=verdict,
                reasons=(*reasons, *[f"{NO_ORIGIN}."] * (origin is None)),
                motion_mm=float(np.linalg.norm(motions[index, :3, 3])),
                motion_degrees=rotation_degrees(motions[index]),
                beam_origin=origin,
            )
        )
    return tuple(results)
