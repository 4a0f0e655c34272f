"""``register``: from two volumes to a transform and a verdict."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from ..classic.preset import check_classic, classic_result
from ..compute import DeviceChoice, Workspace, run_on
from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..geometry.volume import Volume
from ..preparation.scan import examine
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform, as_linear
from .deformation import check_node_spacing, deform
from .linear import align
from .metric_choice import deforming_measures
from .options import options_of
from .pair import Pair
from .prior import Prior
from .result import Result
from .rigidity import rigid_regions
from .verdict import (
    choice_findings,
    deformation_findings,
    fit_findings,
    header_findings,
    judge,
    motion_of,
    scale_findings,
)


def register(
    fixed: Volume,
    moving: Volume,
    *,
    initial: Transform | np.ndarray | None = None,
    fixed_mask: Volume | None = None,
    moving_mask: Volume | None = None,
    rigidity_mask: Volume | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **settings: Any,
) -> Result:
    """Align ``moving`` with ``fixed``. The other keywords are the fields of ``Options``.

    ``initial`` maps fixed to moving RAS and replaces the headers' pose as the start. A mask, on any grid, marks the
    voxels that count with non-zero values; ``rigidity_mask`` marks what must not bend, in the fixed volume's space.
    ``progress(fraction, message)`` is called between steps; once ``cancel()`` returns true, ``Cancelled`` is raised.
    """
    began = time.perf_counter()
    options = options_of(settings)
    if classic := options.preset == "classic":
        check_classic(options, rigidity_mask)
    initial_matrix = as_linear(initial).matrix
    stay = options.search == "local" or (options.search == "auto" and initial is not None)
    scans = (
        examine(fixed, "fixed", fixed_mask, options.fixed_padding),
        examine(moving, "moving", moving_mask, options.moving_padding),
    )
    overall = Progress(progress, cancel)
    report = overall.part(0, 0.5 if classic else 1)
    deformable = options.model == "deformable"
    rigid = rigid_regions(fixed, moving, rigidity_mask, options)
    if deformable:
        check_node_spacing(*scans, options, rigid)

    def work(workspace: Workspace, device: DeviceChoice) -> Result:
        report(0, f"Preparing on {device.name}")
        pair = Pair(workspace, *scans, report.check)
        prior = Prior(pair, pair.pose_of(initial_matrix))
        # A stretch would strain what must stay rigid, and a doubtful match does not bear six more parameters.
        affine = options.model == "affine" or (deformable and not prior.doubt and not any(map(len, rigid)))
        fit = align(prior, options.metric, affine, stay, not deformable, report.part(0.1, 0.3 if deformable else 1))
        matrix, metric, stages, rival = pair.fixed_to_moving(fit.pose), fit.metric, fit.stages, fit.outcome.rival
        rival_mm = 0.0 if rival is None else float(pair.distances_mm(rival, fit.pose))
        start = "headers' pose" if initial is None else "initial pose"
        findings = [
            *fit_findings(fit.outcome, fit.overlap, rival_mm, start, pair.detailed and not deformable),
            *choice_findings(fit, options.model),
            *header_findings(fixed, moving),
            *scale_findings(matrix @ np.linalg.inv(initial_matrix)),
        ]
        transform: Transform = LinearTransform(matrix)
        deformation, score = None, fit.score
        if deformable:
            metric, measures = deforming_measures(fit.metric, fit.measure, options.metric == "auto")
            transform, deformation, more = deform(pair, matrix, measures, options, rigid, report.part(0.3, 1))
            stages, score = stages + more, more[-1].values[-1]
        verdict, reasons = judge([*findings, *(deformation_findings(deformation) if deformation else ())])
        motion_mm, motion_degrees, moved = motion_of(matrix, *scans)
        result = Result(
            transform=transform,
            verdict=verdict,
            reasons=(*reasons, moved),
            rival=None if rival is None else LinearTransform(pair.fixed_to_moving(rival)),
            motion_mm=motion_mm,
            motion_degrees=motion_degrees,
            overlap=fit.overlap,
            metric=metric,
            score=score,
            device=device.name,
            device_reason=device.reason,
            seconds=0.0,
            options=options,
            convergence=tuple(stages),
            deformation=deformation,
        )
        if classic:
            result = classic_result(pair, initial_matrix if stay else None, result, findings, overall.part(0.5, 1))
        overall(1, "Done")
        return replace(result, seconds=time.perf_counter() - began)

    return run_on(options.device, work)
