"""The default method, from a prepared pair to a result. Each stage takes values and returns one."""

from dataclasses import dataclass, replace

import numpy as np

from ..compute import DeviceChoice
from ..compute.progress import Progress
from ..deformation.summary import Deformation
from ..evaluation.linear_findings import (
    bound_findings,
    choice_findings,
    fit_findings,
    header_findings,
    motion_of,
    scale_findings,
    scan_findings,
)
from ..evaluation.verdict import Finding, Verdict, judge
from ..measures.convergence import Stage
from ..search.linear import LinearFit, align
from ..search.pair import Pair, prepare_pair
from ..search.prior import Prior
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform
from .assessment import Assessment, assess_deformed, assess_linear
from .deformation import deform
from .problem import Problem
from .recipe import choose_recipe
from .result import Result
from .steering import steering_findings


@dataclass(frozen=True, eq=False)
class Solution:
    """A transform, how it was found, and how well it fits in each place."""

    transform: Transform
    linear: np.ndarray
    """Its linear part, from fixed to moving RAS."""
    metric: str
    score: float
    stages: tuple[Stage, ...]
    assessment: Assessment
    deformation: Deformation | None = None


def solve(problem: Problem, pair: Pair, device: DeviceChoice, report: Progress) -> Result:
    """``pair`` holds the problem's scans, prepared by its recipe. The result's ``seconds`` is left to the caller."""
    fit, solution = find_transform(problem, pair, report)
    findings, local = linear_findings(problem, pair, fit), list(solution.assessment.findings)
    rival = None if fit.match.rival is None else pair.fixed_to_moving(fit.match.rival)
    beaten = rival is not None and fit.match.choice.margin < 0
    if beaten or judge(findings)[0] == Verdict.FAILED:  # Praise of the local fit presumes that the pose is right.
        local = [finding for finding in local if finding[0] != Verdict.GOOD]
    result = result_of(problem, solution, [*findings, *local], rival, fit.overlap, device)
    if rival is not None and beaten:  # The rival fits better, so it may well be the truth.
        uncertainty = result.uncertainty.of_another(LinearTransform(rival), LinearTransform(solution.linear))
        return replace(result, uncertainty=uncertainty)
    return result


def find_transform(problem: Problem, pair: Pair, report: Progress) -> tuple[LinearFit, Solution]:
    deformable = problem.recipe.deformable
    fit = align(
        Prior(pair, pair.pose_of(problem.start)), _context(problem, pair), report.part(0.1, 0.3 if deformable else 1)
    )
    matrix = pair.fixed_to_moving(fit.pose)
    if not deformable:
        assessment = assess_linear(pair, matrix)
        return fit, Solution(LinearTransform(matrix), matrix, fit.metric, fit.score, tuple(fit.stages), assessment)
    bent = deform(pair, matrix, problem.options, problem.rigid, problem.steering, report.part(0.3, 1))
    score, stages = bent.stages[-1].values[-1], (*fit.stages, *bent.stages)
    return fit, Solution(bent.transform, matrix, bent.metric, score, stages, assess_deformed(pair, bent), bent.summary)


def _context(problem: Problem, pair: Pair) -> Pair | None:
    """The coarse levels of the problem's context."""
    scans = problem.context
    if scans is None or problem.recipe.local:
        return None
    recipe = choose_recipe(*scans, problem.options)
    recipe = replace(recipe, resolutions_mm=recipe.resolutions_mm[-2:], scaled=problem.recipe.scaled)
    return prepare_pair(pair.workspace, *scans, recipe, pair.check)


def linear_findings(problem: Problem, pair: Pair, fit: LinearFit) -> list[Finding]:
    matrix = pair.fixed_to_moving(fit.pose)
    return [
        *fit_findings(pair, fit, problem.start_name),
        *choice_findings(fit, problem.options.model),
        *header_findings(problem.fixed.volume, problem.moving.volume),
        *scan_findings(problem.fixed, problem.moving),
        *bound_findings(fit, problem.recipe, problem.start_name),
        *(scale_findings(matrix @ np.linalg.inv(problem.start)) if problem.recipe.same_subject else ()),
        *(steering_findings(problem.steering, matrix) if problem.steering else ()),
    ]


def result_of(
    problem: Problem,
    solution: Solution,
    findings: list[Finding],
    rival: np.ndarray | None,
    overlap: float,
    device: DeviceChoice,
) -> Result:
    verdict, reasons = judge(findings)
    motion_mm, motion_degrees, moved = motion_of(solution.linear, problem.fixed, problem.moving)
    if solution.deformation is not None:
        moved = f"{moved.removesuffix('.')}, and then bent by {solution.deformation.mean_mm:.1f} mm on average."
    uncertainty = solution.assessment.uncertainty
    if verdict == Verdict.FAILED:  # The pose is no better than any other within the scan.
        uncertainty = uncertainty.plus(min(problem.fixed.size_mm, problem.moving.size_mm))
    return Result(
        transform=_continued(problem, solution.transform),
        verdict=verdict,
        reasons=(*reasons, moved),
        rival=None if rival is None else _continued(problem, LinearTransform(rival)),
        motion_mm=motion_mm,
        motion_degrees=motion_degrees,
        overlap=overlap,
        metric=solution.metric,
        score=solution.score,
        device=device.name,
        device_reason=device.reason,
        seconds=0.0,
        options=problem.options,
        recipe=problem.recipe,
        convergence=solution.stages,
        uncertainty=uncertainty,
        deformation=solution.deformation,
        steering_ras=None if problem.steering is None else problem.steering.fixed_ras,
    )


def _continued(problem: Problem, transform: Transform) -> Transform:
    """From the problem's moving scan on to the user's."""
    return transform if problem.onward is None else problem.onward @ transform
