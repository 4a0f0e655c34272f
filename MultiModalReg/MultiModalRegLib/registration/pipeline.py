"""``register``: from two volumes to a transform and a verdict."""

import time
from typing import Any

import numpy as np

from ..compute import DeviceChoice, Workspace, run_on
from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..geometry.matrices import rotation_degrees
from ..geometry.volume import Volume
from ..preparation.scan import examine
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform, as_linear
from .options import SETTINGS, Options
from .pair import Pair
from .refinement import refine
from .result import Result, Verdict
from .search import search


def register(
    fixed: Volume,
    moving: Volume,
    *,
    initial: Transform | np.ndarray | None = None,
    fixed_mask: Volume | None = None,
    moving_mask: Volume | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **settings: Any,
) -> Result:
    began = time.perf_counter()
    if unknown := sorted(settings.keys() - SETTINGS.keys()):
        raise InputError(f"There is no option {unknown[0]!r}. The options are {', '.join(SETTINGS)}.")
    options = Options(**settings)
    start = as_linear(initial).matrix
    scans = (
        examine(fixed, "fixed", fixed_mask, options.fixed_padding),
        examine(moving, "moving", moving_mask, options.moving_padding),
    )
    report = Progress(progress, cancel)

    def work(workspace: Workspace, device: DeviceChoice) -> Result:
        report(0, f"Preparing on {device.name}")
        pair = Pair(workspace, *scans, options.metric == "nmi", report.check)
        header = pair.pose_of(start)
        local = options.search == "local" or (options.search == "auto" and initial is not None)
        field = search(pair, header, 1, report.part(0.1, 0.7))
        best = 0 if local else int(np.argmax(np.where(field.mirrored, -1, field.scores)))
        summit, stages = refine(pair, field.poses[best], options.model == "affine", report.part(0.7, 1))
        matrix = pair.fixed_to_moving(summit.poses[0])
        report(1, "Done")
        transform = LinearTransform(matrix)
        centre = pair.source.frame_to_ras[:3, 3]
        return Result(
            transform,
            Verdict.CHECK,
            ("The result has not been judged.",),
            None,
            float(np.linalg.norm(transform(centre) - centre)),
            rotation_degrees(matrix),
            float(summit.overlaps[0]),
            options.metric,
            float(summit.values[0]),
            device.name,
            device.reason,
            time.perf_counter() - began,
            options,
            tuple(stages),
        )

    return run_on(options.device, work)
