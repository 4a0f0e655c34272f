"""``register``: from two volumes to a transform and a verdict."""

import time
from typing import Any

import numpy as np

from ..compute import DeviceChoice, Workspace, run_on
from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..geometry.matrices import map_points, rotation_degrees
from ..geometry.volume import Volume
from ..preparation.scan import examine
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform, as_linear
from .contest import contest
from .deformation import check_node_spacing, deform
from .metric_choice import automatic_metric, judging_measure, refining_measure, searching_measure
from .options import SETTINGS, Options
from .pair import Pair
from .prior import Prior
from .refinement import refine
from .result import Result
from .rigidity import rigid_regions
from .search import search
from .verdict import fit_findings, header_findings, judge, scale_findings

_RIVAL_SEARCH_EFFORT = 0.25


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
    voxels that count with non-zero values. ``progress(fraction, message)`` is called between steps; once
    ``cancel()`` returns true, ``Cancelled`` is raised.
    """
    began = time.perf_counter()
    if unknown := sorted(settings.keys() - SETTINGS.keys()):
        raise InputError(f"There is no option {unknown[0]!r}. The options are {', '.join(SETTINGS)}.")
    options = Options(**settings)
    initial_matrix = as_linear(initial).matrix
    stay = options.search == "local" or (options.search == "auto" and initial is not None)
    scans = (
        examine(fixed, "fixed", fixed_mask, options.fixed_padding),
        examine(moving, "moving", moving_mask, options.moving_padding),
    )
    report = Progress(progress, cancel)
    deformable = options.model == "deformable"
    if deformable:
        check_node_spacing(*scans, options)
    rigid = rigid_regions(fixed, moving, rigidity_mask if deformable else None, deformable and options.bone == "rigid")

    def work(workspace: Workspace, device: DeviceChoice) -> Result:
        report(0, f"Preparing on {device.name}")
        pair = Pair(workspace, *scans, report.check)
        prior = Prior(pair, pair.pose_of(initial_matrix))
        effort = _RIVAL_SEARCH_EFFORT if stay else 1
        found = search(prior, searching_measure(pair), effort, report.part(0.1, 0.7))
        outcome = contest(prior, found, judging_measure(pair), stay)
        metric = automatic_metric(pair, outcome) if options.metric == "auto" else options.metric
        measure = refining_measure(pair, metric, outcome.pose)
        summit, stages = refine(
            pair,
            outcome.pose,
            measure,
            options.model == "affine" or (deformable and 1 and not prior.doubt and not any(map(len, rigid))),
            report.part(0.7, 1),
        )
        pose = prior.restrained(summit.poses[0]) if outcome.held else summit.poses[0]
        matrix = pair.fixed_to_moving(pose)
        transform, deformation = LinearTransform(matrix), None
        if deformable:
            transform, deformation, more = deform(pair, matrix, measure, options, rigid, report)
            stages += more
        overlap = float(summit.overlaps[0])
        rival_mm = 0.0 if outcome.rival is None else float(pair.distances_mm(outcome.rival, pose))
        verdict, reasons = judge(
            [
                *fit_findings(outcome, overlap, rival_mm, "headers' pose" if initial is None else "initial pose"),
                *header_findings(fixed, moving),
                *scale_findings(matrix @ np.linalg.inv(initial_matrix)),
            ]
        )
        centre = pair.smaller.scan.frame_to_ras[:3, 3]
        motion = matrix if pair.smaller is pair.fixed else np.linalg.inv(matrix)
        motion_mm, motion_degrees = float(np.linalg.norm(map_points(motion, centre) - centre)), rotation_degrees(matrix)
        report(1, "Done")
        return Result(
            transform=transform,
            deformation=deformation,
            verdict=verdict,
            reasons=(*reasons, f"The moving volume moved by {motion_mm:.1f} mm and {motion_degrees:.1f} degrees."),
            rival=LinearTransform(pair.fixed_to_moving(outcome.rival)) if outcome.rival is not None else None,
            motion_mm=motion_mm,
            motion_degrees=motion_degrees,
            overlap=overlap,
            metric=metric,
            score=float(summit.values[0]),
            device=device.name,
            device_reason=device.reason,
            seconds=time.perf_counter() - began,
            options=options,
            convergence=tuple(stages),
        )

    return run_on(options.device, work)
