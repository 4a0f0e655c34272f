"""``evaluate``: the checks of AAPM's TG-132, for any transform."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Protocol, runtime_checkable

import numpy as np

from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..geometry.boxes import blank
from ..geometry.matrices import affine
from ..geometry.volume import Volume, checked_volume
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform, as_transform
from . import check_findings
from .labels import Labels, label_pair
from .landmarks import LandmarkErrors, Landmarks, independent_of, landmark_errors
from .structures import StructureErrors, structure_errors
from .tissue import shared_tissue
from .transform_measures import Consistency, JacobianRange, TissueMotion, consistency, jacobian_range, motion_of
from .verdict import Finding, Verdict, judge

_LINEAR_VOXELS, _BENT_VOXELS = 1 << 15, 1 << 21
"""How finely the tissue is sampled. Only a deformation has detail to miss."""
_BOX_VOXELS = 64
_ALL_STEERED = "The landmarks steered the registration, so their error is no independent check and is not given."
_UNMEASURED = "Nothing tells whether the scans are aligned. Give landmarks or labels, or look at the fusion."


@runtime_checkable
class JudgedTransform(Protocol):
    """A registration's result."""

    @property
    def transform(self) -> Transform: ...
    @property
    def verdict(self) -> Verdict: ...
    @property
    def reasons(self) -> Sequence[str]: ...


@dataclass(frozen=True, eq=False)
class Evaluation:
    transform: Transform
    verdict: Verdict
    reasons: tuple[str, ...]
    """Sentences that explain the verdict, the gravest first."""
    tolerance_mm: float
    landmarks: LandmarkErrors | None
    labels: StructureErrors | None
    motion: TissueMotion
    jacobian: JacobianRange
    inverse_consistency: Consistency


def evaluate(
    transform: Transform | np.ndarray | JudgedTransform,
    fixed: Volume | None = None,
    moving: Volume | None = None,
    *,
    landmarks: Landmarks | None = None,
    landmark_labels: Sequence[str] = (),
    labels: Labels | None = None,
    backward: Transform | np.ndarray | None = None,
    fixed_mask: Volume | None = None,
    tolerance_mm: float | None = None,
    device: str = "auto",
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> Evaluation:
    """Measure a transform from fixed to moving RAS, or a ``Result``, whose verdict this can lower but never raise.

    ``landmarks`` are matching RAS points and ``labels`` are label maps or ``Structures``, each as ``(fixed, moving)``.
    ``backward`` is a registration of the same scans with their roles swapped. Motion, Jacobian and inverse consistency
    are taken over the tissue that the scans share, or over ``fixed_mask``.
    """
    judged = transform if isinstance(transform, JudgedTransform) else None
    forward = as_transform(transform.transform if isinstance(transform, JudgedTransform) else transform)
    for volume, name in ((fixed, "fixed volume"), (moving, "moving volume"), (fixed_mask, "fixed mask")):
        if volume is not None:
            checked_volume(volume, name)
    if tolerance_mm is not None and not (isinstance(tolerance_mm, Real) and 0 < tolerance_mm < math.inf):
        raise InputError(f"tolerance_mm must be a number above 0, not {tolerance_mm!r}.")
    report = Progress(progress, cancel)
    steering_ras = getattr(judged, "steering_ras", None)
    all_steered = False
    if landmarks is not None and steering_ras is not None:
        landmarks = independent_of(steering_ras, landmarks)
        all_steered = landmarks is None
    at_points = None if landmarks is None else landmark_errors(forward, landmarks, landmark_labels)
    sides = None if labels is None else label_pair(labels, fixed, moving)
    at_labels = None if sides is None else structure_errors(forward, *sides, fixed, device, report.part(0, 0.8))

    report(0.8, "Measuring the transform")
    grid = fixed or fixed_mask or (sides[0].grid if sides else None)
    tolerance_mm = float(tolerance_mm or check_findings.tolerance_for(grid))
    region = fixed or _blank(grid or _box_for(forward, at_points))
    most_voxels = _LINEAR_VOXELS if isinstance(forward, LinearTransform) else _BENT_VOXELS
    tissue = shared_tissue(forward, region, moving, fixed_mask, most_voxels, device)
    points = tissue.points_ras
    changes = jacobian_range(forward, tissue, device)
    round_trip = consistency(forward, None if backward is None else as_transform(backward), points)

    findings: list[Finding] = []
    if at_points is not None:
        findings += check_findings.landmark_findings(at_points, forward, tolerance_mm)
    if at_labels is not None:
        findings += check_findings.structure_findings(at_labels, tolerance_mm)
    unmeasured = not findings
    if judged is None:
        findings += check_findings.folding_findings(changes)
    if judged is None or backward is not None:
        findings += check_findings.consistency_findings(round_trip, tolerance_mm)
    if judged is not None:
        findings = [finding for finding in findings if finding[0] != Verdict.GOOD]
        findings += [(Verdict.GOOD, _ALL_STEERED)] * all_steered
        findings += [(Verdict(judged.verdict), reason) for reason in judged.reasons]
    elif unmeasured:
        findings.append((Verdict.CHECK, _UNMEASURED))
    verdict, reasons = judge(findings)
    motion = motion_of(forward, points, region.centre_ras)
    report(1, "Done")
    return Evaluation(forward, verdict, tuple(reasons), tolerance_mm, at_points, at_labels, motion, changes, round_trip)


def _blank(grid: Volume) -> Volume:
    """A scan that is the same everywhere, so that all of it counts as tissue."""
    return blank(grid.array.shape, grid.ijk_to_ras)


def _box_for(transform: Transform, landmarks: LandmarkErrors | None) -> Volume:
    """Where to measure without a scan: around the landmarks, else wherever the transform bends, else at the origin."""
    if landmarks is None and transform.domain is not None:
        return transform.domain
    if landmarks is None and not isinstance(transform, LinearTransform):
        raise InputError("The transform does not say where it applies. Give the fixed scan as well.")
    points = np.zeros((1, 3)) if landmarks is None else landmarks.fixed_ras
    centre, step_mm = (points.min(axis=0) + points.max(axis=0)) / 2, np.maximum(np.ptp(points, axis=0), 1) / _BOX_VOXELS
    return blank((_BOX_VOXELS,) * 3, affine(np.diag(step_mm), centre - step_mm * (_BOX_VOXELS - 1) / 2))
