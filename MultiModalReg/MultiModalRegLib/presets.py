"""``register``: from two volumes to a transform and a verdict, by the method that the preset names."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .classic.preset import check_classic, solve_classic
from .compute import DeviceChoice, Workspace, run_on
from .compute.progress import CancelCallback, Progress, ProgressCallback
from .geometry.volume import Volume
from .registration.options import Options
from .registration.pipeline import solve
from .registration.problem import pose_problem
from .registration.result import Result
from .search.pair import prepare_pair
from .transforms.base import Transform


def register(
    fixed: Volume,
    moving: Volume,
    *,
    initial: Transform | np.ndarray | None = None,
    landmarks: tuple[ArrayLike, ArrayLike] | None = None,
    fixed_mask: Volume | None = None,
    moving_mask: Volume | None = None,
    rigidity_mask: Volume | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **settings: Any,
) -> Result:
    """Align ``moving`` with ``fixed``. The other keywords are the fields of ``Options``.

    ``initial`` is any transform from fixed to moving RAS, and replaces the headers' pose as the start. ``landmarks``
    are matching fixed and moving RAS points; they give the start if ``initial`` does not, and pull a deformation.
    A mask, on any grid, marks the voxels that count with non-zero values; ``rigidity_mask`` marks what must not bend,
    in the fixed volume's space.
    ``progress(fraction, message)`` is called between steps; once ``cancel()`` returns true, ``Cancelled`` is raised.
    """
    began, report = time.perf_counter(), Progress(progress, cancel)
    options = Options.from_keywords(settings)
    if classic := options.preset == "classic":
        check_classic(options, rigidity_mask)
    problem = pose_problem(
        fixed,
        moving,
        options,
        initial=initial,
        landmarks=landmarks,
        fixed_mask=fixed_mask,
        moving_mask=moving_mask,
        rigidity_mask=rigidity_mask,
    )

    def work(workspace: Workspace, device: DeviceChoice) -> Result:
        report(0, f"Preparing on {device.name}")
        pair = prepare_pair(workspace, problem.fixed, problem.moving, problem.recipe, report.check)
        result = (solve_classic if classic else solve)(problem, pair, device, report)
        report(1, "Done")
        return replace(result, seconds=time.perf_counter() - began)

    return run_on(options.device, work)
