"""``mosaic``: from ultrasound views to their poses and verdicts."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..compute import DeviceChoice, Workspace, run_on
from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..evaluation.verdict import Finding, Verdict, judge
from ..geometry import motions
from ..geometry.matrices import rotation_degrees
from ..geometry.volume import Volume, checked_volume
from ..measures.convergence import Stage
from ..preparation.scan import Scan
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform, as_linear
from .compounding import check_size
from .graph import components, largest
from .links import find_links, pairs_of
from .options import DIFFERENCE_METRICS, MOSAIC_SETTINGS, MosaicOptions, check_view_count
from .overlaps import Ensemble
from .pose_graph import solve_robustly
from .result import NO_ORIGIN, Mosaic, PairResult, ViewResult
from .strategies import Refinement
from .verdicts import measure_agreement, view_findings
from .views import MIDDLE, View, examine_view, on_one_scale, resolutions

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
    began = time.perf_counter()
    if unknown := sorted(settings.keys() - MOSAIC_SETTINGS.keys()):
        raise InputError(f"There is no option {unknown[0]!r}. The options are {', '.join(MOSAIC_SETTINGS)}.")
    options = MosaicOptions(**settings)
    if isinstance(views, str) or not isinstance(views, Iterable):
        raise InputError(f"mosaic takes a list of volumes, not a {type(views).__name__}.")
    volumes = list(views)
    check_view_count(len(volumes))
    for what, given in (("initial transforms", initial), ("names", names)):
        if given is not None and len(given) != len(volumes):
            raise InputError(f"There are {len(volumes)} views but {len(given)} {what}. Give one for each view.")
    labels = [f"view {number + 1}" for number in range(len(volumes))] if names is None else list(map(str, names))
    starts = np.array([as_linear(each).matrix for each in ([None] * len(volumes) if initial is None else initial)])
    report = Progress(progress, cancel)
    scans = []
    for volume, label, start in zip(volumes, labels, starts, strict=True):
        report.check()
        placed = replace(checked_volume(volume, label), ijk_to_ras=np.linalg.inv(start) @ volume.ijk_to_ras)
        scans.append(examine_view(placed, label))
        if options.spacing != "auto":
            check_size(np.ceil(volume.size * volume.spacing_mm / float(options.spacing)), volume.array.dtype)
    if options.metric in DIFFERENCE_METRICS:
        scans = on_one_scale(scans)
    job = _Job(scans, starts, options, report, on_poses, began)
    return run_on(options.device, job.run)


@dataclass(frozen=True, eq=False)
class _Job:
    scans: Sequence[Scan]
    """With their initial transforms worked into their headers."""
    starts: np.ndarray
    options: MosaicOptions
    report: Progress
    on_poses: PoseCallback | None
    began: float

    @property
    def given(self) -> np.ndarray:
        return np.array([scan.frame_to_ras for scan in self.scans])

    def run(self, workspace: Workspace, device: DeviceChoice) -> Mosaic:
        options, report = self.options, self.report
        resolutions_mm, views = resolutions(self.scans), list[View]()
        for number, scan in enumerate(self.scans):
            report(0.25 * number / len(self.scans), f"Preparing on {device.name}")
            like = views[-1].footprint.fan if views else None
            views.append(View(workspace, scan, resolutions_mm, options.shadows, options.skin, like))
        everyone = Ensemble(workspace, views, resolutions_mm, report.check)
        usable = np.flatnonzero([view.usable for view in views])
        findings: list[list[Finding]] = [
            [(Verdict.FAILED, f"{_NO_OVERLAP if view.usable else _NO_STRUCTURE}, so it is left out.")] for view in views
        ]
        placed, poses, pairs = usable[:0], self.given, []
        convergence: list[Stage] = []
        if len(usable) >= 2:
            kept, found, sure = self._place(everyone.part(usable), poses[usable])
            if len(kept) >= 2:
                placed = usable[kept]
                ensemble = everyone.part(placed)

                def tell(done: float, moved: np.ndarray) -> None:
                    if self.on_poses:
                        self.on_poses(self._transforms(self._anchored(placed, moved)))
                    report(0.55 + 0.35 * done, "Refining")

                tell(0, found)
                found = Refinement(ensemble, options, tell, convergence).run(found)
                poses = self._anchored(placed, found)
                report(0.9, "Judging")
                agreement = measure_agreement(ensemble, found)
                names = [f"view {index + 1}" for index in placed]
                for index, each in zip(placed, view_findings(agreement, sure, names), strict=True):
                    findings[index] = each
                figures = (agreement.overlaps, agreement.correlations, agreement.residuals_mm)
                pairs = list(map(PairResult, *placed[agreement.pairs].T.tolist(), *(each.tolist() for each in figures)))
        results = self._view_results(views, placed, poses, findings)
        if self.on_poses:
            self.on_poses([view.transform for view in results])
        report(1, "Done")
        return Mosaic(
            views=results,
            pairs=tuple(pairs),
            device=device.name,
            device_reason=device.reason,
            seconds=time.perf_counter() - self.began,
            options=options,
            convergence=tuple(convergence),
            footprints=[view.footprint.in_ras(start) for view, start in zip(views, self.starts, strict=True)],
        )

    def _place(self, ensemble: Ensemble, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The largest group of views that hang together, their poses, and which are surely tied to the first."""
        if self.options.search == "local":
            kept = largest(components(len(poses), ensemble.graph(poses)[0]))
            return kept, poses[kept], np.ones(len(kept), bool)
        links = find_links(ensemble, poses, self.report.part(0.25, 0.55))
        pairs, sure = pairs_of(links), np.array([link.sure for link in links], bool)
        if links:
            measured, weights = np.array([link.motion for link in links]), np.array([link.evidence for link in links])
            slack_mm = ensemble.resolutions_mm[MIDDLE]
            poses, agreed = solve_robustly(poses, pairs, measured, weights, ensemble.radius_mm, slack_mm)
            sure &= agreed
        kept = largest(components(len(poses), pairs))
        return kept, poses[kept], components(len(poses), pairs[sure])[kept] == kept[0]

    def _anchored(self, placed: np.ndarray, found: np.ndarray) -> np.ndarray:
        """The poses of all views, with the placed ones moved as a whole so that their anchor is where it was."""
        poses = self.given
        drifts = found @ motions.inverse(poses[placed])
        drift = motions.mean(drifts) if self.options.anchor == "mean" else drifts[0]
        poses[placed] = np.linalg.inv(drift) @ found
        if self.options.anchor == "first":
            poses[placed[0]] = self.scans[placed[0]].frame_to_ras
        return poses

    def _transforms(self, poses: np.ndarray) -> list[LinearTransform]:
        given = self.given
        unmoved = (poses == given).all(axis=(1, 2))[:, None, None]
        return list(map(LinearTransform, np.where(unmoved, self.starts, self.starts @ given @ np.linalg.inv(poses))))

    def _view_results(
        self, views: Sequence[View], placed: np.ndarray, poses: np.ndarray, findings: list[list[Finding]]
    ) -> tuple[ViewResult, ...]:
        patients = [name for scan in self.scans if (name := scan.volume.patient_id.strip())]
        results = []
        for index, (view, transform) in enumerate(zip(views, self._transforms(poses), strict=True)):
            own, footprint = findings[index], view.footprint.in_ras(self.starts[index])
            if view.scan.volume.patient_id.strip() not in ("", *patients[:1]):
                own = [*own, (Verdict.CHECK, "Its patient ID differs from the first view's.")]
            verdict, reasons = judge(own)
            motion = np.linalg.inv(view.scan.frame_to_ras) @ poses[index]
            results.append(
                ViewResult(
                    name=view.scan.name,
                    transform=transform,
                    initial=LinearTransform(self.starts[index]),
                    placed=bool(index in placed),
                    verdict=verdict,
                    reasons=(*reasons, *[f"{NO_ORIGIN}."] * (footprint.origin_ras is None)),
                    motion_mm=float(np.linalg.norm(motion[:3, 3])),
                    motion_degrees=rotation_degrees(motion),
                    beam_origin=footprint.origin_ras,
                )
            )
        return tuple(results)
