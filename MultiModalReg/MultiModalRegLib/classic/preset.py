"""The classic preset of ``register``. The method cannot tell when it fails, so the default result referees it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..compute.progress import Progress
from ..errors import InputError
from ..geometry.volume import Volume
from ..registration.agreement import rms_mm, shared_points
from ..registration.options import SETTINGS, Options
from ..registration.pair import Pair
from ..registration.result import Result, Verdict
from ..registration.verdict import Finding, deformation_findings, judge, motion_of
from ..transforms.deformable import DeformableTransform
from ..transforms.linear import LinearTransform
from .constants import ClassicConstants
from .passes import ClassicPair

_FIXED_BY_THE_METHOD = ("metric", "node_spacing", "stiffness", "bone")
_LOST_CELLS = 1.5


def check_classic(options: Options, rigidity_mask: Volume | None) -> None:
    """Refuse what the published method does not have."""
    refused = [f"{name} {getattr(options, name)}" for name in _FIXED_BY_THE_METHOD if _changed(options, name)]
    refused += ["model affine"] * (options.model == "affine") + ["search global"] * (options.search == "global")
    refused += ["rigidity mask"] * (rigidity_mask is not None)
    if refused:
        raise InputError(f"The classic preset has no {refused[0]}. Leave that out, or use the default preset.")


def classic_result(
    pair: Pair, start: np.ndarray | None, referee: Result, findings: list[Finding], report: Progress
) -> Result:
    """The method's result from ``start``. ``referee`` is the default's, and ``findings`` are about its linear part."""
    scans = pair.fixed.scan, pair.moving.scan
    passes = "both" if referee.options.model == "deformable" else "rigid"
    own = ClassicPair(pair.workspace, *scans).run(start, passes, ClassicConstants(), report)
    assert isinstance(referee.transform, LinearTransform | DeformableTransform)
    matrix, optimum = own.transform.matrix, referee.transform.matrix
    points = shared_points(pair, optimum)
    apart_mm = rms_mm(own.transform(points), referee.transform(points))
    agrees = apart_mm <= pair.resolutions_mm[0]
    if not agrees:
        # Praise for the referee's optimum says nothing of a result elsewhere, and its doubts are about its own result.
        findings = [(kind, f"The default preset reports: {text}") for kind, text in findings if kind != Verdict.GOOD]
    findings = [*_agreement(pair, apart_mm, referee.verdict, findings), *findings]
    if own.deformation is not None:
        findings += deformation_findings(own.deformation, remedy="")
    verdict, reasons = judge(findings)
    motion_mm, motion_degrees, moved = motion_of(matrix, *scans)
    return replace(
        referee,
        transform=own.transform,
        verdict=verdict,
        reasons=(*reasons, moved),
        rival=referee.rival if agrees else LinearTransform(optimum),
        motion_mm=motion_mm,
        motion_degrees=motion_degrees,
        overlap=pair.overlap(pair.pose_of(matrix)),
        metric="classic",
        score=own.convergence[-1].values[-1],
        convergence=own.convergence,
        deformation=own.deformation,
    )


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
