"""``correct_motion``: from the frames of a time series to a transform and a verdict for each."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..compute import DeviceChoice, Workspace, run_on
from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..evaluation.verdict import judge
from ..geometry import motions as se3
from ..geometry.time_series import as_time_series
from ..geometry.volume import Volume
from ..registration.options import Options
from ..registration.pipeline import solve
from ..registration.problem import pose_problem
from ..registration.result import Result
from ..search.pair import prepare_pair
from ..transforms.base import Transform
from ..transforms.linear import IDENTITY, LinearTransform
from .nonrigid import NonrigidFit, fit_nonrigidly
from .parameters import framewise_displacement, six_parameters
from .request import MotionRequest, frame_number
from .result import FrameResult, MotionCorrection
from .rigid import RigidFit, fit_rigidly
from .verdicts import input_findings, series_findings


def correct_motion(
    frames: Iterable[Volume],
    reference: int | str | Volume | None = "mean",
    *,
    mask: Volume | None = None,
    reference_mask: Volume | None = None,
    rigidity_mask: Volume | None = None,
    initial: Transform | np.ndarray | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **settings: Any,
) -> MotionCorrection:
    """Align all frames with a reference: their own mean pose, the frame with a number from 0, or another scan.

    ``frames`` is a list of volumes, or what ``read_time_series`` gives. ``mask`` marks what counts in the frames.
    With another scan, ``reference_mask`` marks what counts in it, and ``initial`` maps its RAS to the frames'. The
    other keywords are those of ``register``, for which the reference is fixed and the frames are moving.
    """
    began, report = time.perf_counter(), Progress(progress, cancel)
    options, series = Options.from_keywords(settings), as_time_series(frames)
    number, scan = frame_number(reference, len(series)), reference if isinstance(reference, Volume) else None
    request = MotionRequest(series, number, scan, mask, reference_mask, rigidity_mask, initial, options)

    def work(workspace: Workspace, device: DeviceChoice) -> MotionCorrection:
        report(0, f"Preparing on {device.name}")
        result = _correct(workspace, device, request, report)
        report(1, "Done")
        return replace(result, seconds=time.perf_counter() - began)

    return run_on(options.device, work)


def _correct(workspace: Workspace, device: DeviceChoice, request: MotionRequest, report: Progress) -> MotionCorrection:
    frames, number, rigid_only = request.frames, request.number, request.options.model == "rigid"
    with workspace.scope():
        rigid = fit_rigidly(workspace, device.name, request, report.part(0, 0.9 if rigid_only else 0.1))
    with workspace.scope():
        nonrigid = None if rigid_only else fit_nonrigidly(workspace, device, request, rigid, report.part(0.1, 0.9))
    registration = None
    if request.scan is not None and rigid.scan_motion is None:
        moving = nonrigid.base if nonrigid else rigid.mean.volume
        registration = _register_scan(workspace, device, request, moving, report.part(0.9, 1))

    motions = rigid.motions @ np.linalg.inv(rigid.rest(number))
    if number is not None:
        motions[number] = np.eye(4)  # Exactly, so that the reference keeps its voxels.
    transforms: Sequence[Transform]
    if nonrigid:
        transforms = nonrigid.transforms
        transforms.before = _to_base(nonrigid, number, registration)
    elif registration:
        transforms = tuple(motion @ registration.transform for motion in rigid.motions)
    else:
        transforms = tuple(map(LinearTransform, motions))

    parameters = six_parameters(motions, frames.first.centre_ras)
    results = _frame_results(rigid, nonrigid, motions, parameters)
    own = series_findings([each.verdict for each in results], number, framewise_displacement(parameters))
    verdict, reasons = judge([*own, *input_findings(request, rigid.mean.agreement, registration)])
    return MotionCorrection(
        transforms=transforms,
        verdict=verdict,
        reasons=tuple(reasons),
        frames=results,
        parameters=parameters,
        reference="scan" if request.scan else "mean" if number is None else number,
        grid=request.scan or (frames[number] if number else frames.first),
        registration=registration,
        series=frames,
        mean=rigid.mean.volume,
        device=device.name,
        device_reason=device.reason,
        seconds=0.0,
        options=request.options,
    )


def _to_base(fit: NonrigidFit, number: int | None, registration: Result | None) -> Transform:
    """From the reference's RAS to that of the frame that the others were registered to."""
    if registration:
        return registration.transform
    if number is None:
        return fit.mean_shape.inverse()
    return IDENTITY if number == fit.number else fit.transforms[number].inverse()


def _register_scan(
    workspace: Workspace, device: DeviceChoice, request: MotionRequest, moving: Volume, report: Progress
) -> Result:
    assert request.scan is not None
    problem = pose_problem(
        request.scan,
        moving,
        request.options,
        initial=request.initial,
        fixed_mask=request.reference_mask,
        moving_mask=request.mask,
        rigidity_mask=request.rigidity_mask,
    )
    with workspace.scope():
        pair = prepare_pair(workspace, problem.fixed, problem.moving, problem.recipe, report.check)
        return solve(problem, pair, device, report)


def _frame_results(
    rigid: RigidFit, nonrigid: NonrigidFit | None, motions: np.ndarray, parameters: np.ndarray
) -> tuple[FrameResult, ...]:
    shifts_mm = np.linalg.norm(parameters[:, :3], axis=1).tolist()
    degrees = np.degrees(np.linalg.norm(se3.log(motions)[:, 3:], axis=1)).tolist()
    results = []
    for n, findings in enumerate((nonrigid or rigid).findings):
        verdict, reasons = judge(findings)
        deformation = nonrigid.deformations[n] if nonrigid else None
        score = float(rigid.scores[n])
        results.append(FrameResult(verdict, tuple(reasons), score, shifts_mm[n], degrees[n], deformation))
    return tuple(results)
