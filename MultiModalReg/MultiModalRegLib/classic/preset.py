"""The classic preset of ``register``. The method cannot tell when it fails, so the default result referees it."""

from collections.abc import Iterator

from ..compute import DeviceChoice
from ..compute.progress import Progress
from ..errors import InputError
from ..evaluation.local_findings import deformation_findings
from ..evaluation.verdict import Finding, Verdict, judge
from ..geometry.volume import Volume
from ..registration.assessment import Assessment
from ..registration.options import SETTINGS, Options
from ..registration.pipeline import Solution, find_transform, linear_findings, result_of
from ..registration.problem import Problem
from ..registration.result import Result
from ..search.agreement import rms_mm, shared_points
from ..search.pair import Pair
from .constants import ClassicConstants
from .passes import ClassicPair

_FIXED_BY_THE_METHOD = ("metric", "node_spacing", "stiffness", "bone", "max_shift_mm", "max_turn_degrees")
_LOST_CELLS = 1.5


def check_classic(options: Options, rigidity_mask: Volume | None) -> None:
    """Refuse what the published method does not have."""
    refused = [f"{name} {getattr(options, name)}" for name in _FIXED_BY_THE_METHOD if _changed(options, name)]
    refused += ["model affine"] * (options.model == "affine") + ["search global"] * (options.search == "global")
    refused += ["rigidity mask"] * (rigidity_mask is not None)
    if refused:
        raise InputError(f"The classic preset has no {refused[0]}. Leave that out, or use the default preset.")


def solve_classic(problem: Problem, pair: Pair, device: DeviceChoice, report: Progress) -> Result:
    """The method's result, judged by how far it ends from the default method's."""
    fit, referee = find_transform(problem, pair, report.part(0, 0.5))
    findings = linear_findings(problem, pair, fit)
    referee_verdict, _ = judge([*findings, *referee.assessment.findings])
    own = _solution(problem, pair, referee, report.part(0.5, 1))
    points = shared_points(pair, referee.linear)
    apart_mm = rms_mm(own.transform(points), referee.transform(points))
    rival = None if fit.match.rival is None else pair.fixed_to_moving(fit.match.rival)
    if apart_mm > pair.resolutions_mm[0]:
        # Praise for the referee's optimum says nothing of a result elsewhere, and its doubts are about its own result.
        findings = [(kind, f"The default preset reports: {text}") for kind, text in findings if kind != Verdict.GOOD]
        rival = referee.linear
    findings = [*_agreement(pair, apart_mm, referee_verdict, findings), *findings]
    if own.deformation is not None:
        findings += deformation_findings(own.deformation)
    return result_of(problem, own, findings, rival, pair.overlap(pair.pose_of(own.linear)), device)


def _solution(problem: Problem, pair: Pair, referee: Solution, report: Progress) -> Solution:
    start, passes = problem.start if problem.recipe.local else None, "both" if problem.recipe.deformable else "rigid"
    own = ClassicPair(pair.workspace, problem.fixed, problem.moving).run(start, passes, ClassicConstants(), report)
    score = own.convergence[-1].values[-1]
    assessment = Assessment(referee.assessment.uncertainty.of_another(own.transform, referee.transform), ())
    return Solution(own.transform, own.transform.matrix, "classic", score, own.convergence, assessment, own.deformation)


def _changed(options: Options, name: str) -> bool:
    return bool(getattr(options, name) != SETTINGS[name].default)


def _agreement(pair: Pair, apart_mm: float, referee: Verdict, findings: list[Finding]) -> Iterator[Finding]:
    apart = f"The classic method ended {apart_mm:.3g} mm from the optimum that the default preset finds"
    if apart_mm <= pair.resolutions_mm[0]:
        yield Verdict.GOOD, f"{apart}, which is within a voxel."
    elif apart_mm > _LOST_CELLS * pair.resolutions_mm[-1] and referee == Verdict.GOOD:
        yield Verdict.FAILED, f"{apart}. Start nearer, or use the default preset."
    else:
        yield Verdict.CHECK, f"{apart}."
    if referee != Verdict.GOOD and not any(verdict == referee for verdict, _ in findings):
        yield referee, "The default preset's own deformation is doubtful, so it cannot confirm this one."
