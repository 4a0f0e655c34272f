"""``mosaic``: from ultrasound views to their poses and verdicts."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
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
from .nonrigid import BentView, against_rest, at_rest, bend_views, bending_findings
from .options import MosaicOptions
from .overlaps import Ensemble
from .pose_graph import solve_robustly
from .request import GivenViews, checked_views
from .result import NO_ORIGIN, Mosaic, PairResult, ViewResult, ViewTransform
from .strategies import Refinement
from .verdicts import PairAgreement, view_findings, view_header_findings
from .views import MIDDLE, prepare_views, view_resolutions

_NO_OVERLAP = "No overlap with the mosaic was found"
_NO_STRUCTURE = "Too little of it is left without its skin and shadows"
PoseCallback = Callable[[Sequence[ViewTransform]], object]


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
        bends = given.options.model == "deformable"
        rigid = report.part(0, 0.3 if bends else 1)
        everyone = _prepare(workspace, given, rigid.part(0, 0.25), f"Preparing on {device.name}")
        alignment = _align(everyone, given, rigid.part(0.25, 1), on_poses)
        if alignment and bends:
            alignment = _bend(everyone, alignment, given.options, report.part(0.3, 1))
        footprints = [view.footprint.in_ras(start) for view, start in zip(everyone.views, given.starts, strict=True)]
        results = _view_results(everyone, given, alignment, footprints)
        if on_poses:
            on_poses([view.transform for view in results])
        report(1, "Done")
        return Mosaic(
            views=results,
            pairs=_pair_results(alignment) if alignment else (),
            device=device.name,
            device_reason=device.reason,
            seconds=time.perf_counter() - began,
            options=given.options,
            convergence=tuple(alignment.convergence) if alignment else (),
            footprints=footprints,
        )

    return run_on(given.options.device, work)


@dataclass(frozen=True, eq=False)
class _Alignment:
    """Of the placed views, numbered among themselves."""

    placed: np.ndarray
    """Their places among all views."""
    poses: np.ndarray
    unrivalled: np.ndarray
    agreement: PairAgreement
    convergence: list[Stage]
    bent: dict[int, BentView] = field(default_factory=dict)


def _prepare(workspace: Workspace, given: GivenViews, report: Progress, message: str) -> Ensemble:
    resolutions_mm, views = view_resolutions(given.scans), []
    report(0, message)
    for view in prepare_views(workspace, given.scans, resolutions_mm, given.options):
        views.append(view)
        report(len(views) / len(given.scans), message)
    return Ensemble(workspace, views, resolutions_mm, report.check)


def _align(everyone: Ensemble, given: GivenViews, report: Progress, on_poses: PoseCallback | None) -> _Alignment | None:
    """Rigidly. None if no two views overlap."""
    usable = np.flatnonzero([view.usable for view in everyone.views])
    if len(usable) < 2:
        return None
    kept, poses, unrivalled = _place(everyone.part(usable), given.poses[usable], given.options, report.part(0, 0.45))
    if len(kept) < 2:
        return None
    placed, convergence = usable[kept], list[Stage]()
    ensemble = everyone.part(placed)

    def on_step(done: float, moved: np.ndarray) -> None:
        if on_poses:
            on_poses(given.transforms(placed, given.anchored(placed, moved)))
        report(0.45 + 0.4 * done, "Refining")

    on_step(0, poses)
    overlaps = ensemble.overlaps(poses)
    poses = Refinement(ensemble, given.options, overlaps, on_step, convergence).run(poses)
    report(0.9, "Judging")
    agreement = measure_agreement(ensemble, poses, ensemble.overlaps(poses, overlaps))
    return _Alignment(placed, given.anchored(placed, poses), unrivalled, agreement, convergence)


def _bend(everyone: Ensemble, rigid: _Alignment, options: MosaicOptions, report: Progress) -> _Alignment:
    ensemble, poses = everyone.part(rigid.placed), rigid.poses
    bent = bend_views(ensemble, poses, rigid.agreement, options, report.part(0, 0.9))
    report(0.9, "Judging")
    shaped = at_rest(ensemble, poses, bent)
    stages = [replace(bent[view].stage, name=f"Bending view {rigid.placed[view] + 1}") for view in sorted(bent)]
    agreement = measure_agreement(shaped, poses, shaped.overlaps(poses))
    return replace(rigid, agreement=agreement, convergence=rigid.convergence + stages, bent=bent)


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


def _pair_results(alignment: _Alignment) -> tuple[PairResult, ...]:
    agreement = alignment.agreement
    figures = (agreement.overlaps, agreement.correlations, agreement.residuals_mm, agreement.strains_mm)
    return tuple(map(PairResult, *alignment.placed[agreement.pairs].T.tolist(), *(each.tolist() for each in figures)))


def _findings(everyone: Ensemble, alignment: _Alignment) -> Iterator[tuple[int, list[Finding]]]:
    """Each placed view's, with its place among all views."""
    agreement, placed = alignment.agreement, alignment.placed.tolist()
    names = [f"view {index + 1}" for index in placed]
    for view, findings in enumerate(view_findings(agreement, alignment.unrivalled, names, bool(alignment.bent))):
        if view in alignment.bent:
            findings += bending_findings(agreement, alignment.bent, view, everyone.views[placed[view]].scan)
        yield placed[view], findings


def _view_results(
    everyone: Ensemble, given: GivenViews, alignment: _Alignment | None, footprints: Sequence[Footprint]
) -> tuple[ViewResult, ...]:
    placed, poses = (alignment.placed, alignment.poses) if alignment else (np.empty(0, int), given.poses[:0])
    findings = dict(_findings(everyone, alignment)) if alignment else {}
    bent_views = {int(placed[view]): bent for view, bent in alignment.bent.items()} if alignment else {}
    patient = next(filter(None, (scan.volume.patient_id.strip() for scan in given.scans)), "")
    motions = np.linalg.inv(given.poses) @ given.with_poses(placed, poses)
    results = []
    for index, (view, rigid) in enumerate(zip(everyone.views, given.transforms(placed, poses), strict=True)):
        left_out = (Verdict.FAILED, f"{_NO_OVERLAP if view.usable else _NO_STRUCTURE}, so it is left out.")
        verdict, reasons = judge([*findings.get(index, [left_out]), *view_header_findings(view.scan.volume, patient)])
        origin, bent = footprints[index].origin_ras, bent_views.get(index)
        results.append(
            ViewResult(
                name=view.scan.name,
                transform=rigid if bent is None else bent.transform.followed_by(rigid.matrix),
                initial=LinearTransform(given.starts[index]),
                placed=index in findings,
                verdict=verdict,
                reasons=(*reasons, *[f"{NO_ORIGIN}."] * (origin is None)),
                motion_mm=float(np.linalg.norm(motions[index, :3, 3])),
                motion_degrees=rotation_degrees(motions[index]),
                beam_origin=origin,
                deformation=None if bent is None else bent.summary,
                uncertainty=None if bent is None else against_rest(bent, everyone.views[placed[0]], poses[0]),
            )
        )
    return tuple(results)
