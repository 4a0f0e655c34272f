"""What the error map and a deformation's own figures say of a result."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..deformation.evidence import Evidence
from ..deformation.summary import Deformation
from ..geometry.matrices import map_points
from .uncertainty import Uncertainty
from .verdict import Finding, Verdict


@dataclass(frozen=True)
class LocalThresholds:
    limit_mm: float = 5.0
    """An error that matters in a human scan."""
    limit_share: float = 0.1
    """Of the scan's size. It lowers the limit for a mouse."""
    limit_voxels: float = 3.5
    """Of the shortest side of a voxel. It raises the limit for a coarse scan, which cannot show less."""
    unfollowed_limit_voxels: float = 1.5
    """The same for motion that the model did not follow, which even a coarse scan shows."""
    subjects_factor: float = 3.0
    """Between two subjects no point has an exact counterpart, so the limit is this many times as large."""
    doubtful_share: float = 0.07
    """Of the tissue, which a good result may be expected to leave over the limit. It is a tenth, less a margin."""
    probed_share: float = 0.1
    """The same for a linear result, whose quick probe raises more false alarms."""
    subjects_strain: float = 0.2
    subjects_mismatch: float = 0.2
    """Even under deep breathing a tenth of one subject's tissue is strained less, or else matches very well."""
    off_centre: float = 0.3
    """Doubtful tissue lies to one side if its centre is this many standard deviations from that of all tissue."""


THRESHOLDS = LocalThresholds()
# The patient's, for the negative and the positive direction of S, A and R.
_SIDES = {2: ("bottom", "top"), 1: ("back", "front"), 0: ("left", "right")}


def error_limit_mm(size_mm: float, voxel_mm: float, same_subject: bool, unfollowed: bool = False) -> float:
    """The error from which tissue counts as not aligned, to one or two digits."""
    voxels = THRESHOLDS.unfollowed_limit_voxels if unfollowed else THRESHOLDS.limit_voxels
    limit_mm = max(min(THRESHOLDS.limit_mm, THRESHOLDS.limit_share * size_mm), voxels * voxel_mm)
    limit_mm *= 1 if same_subject else THRESHOLDS.subjects_factor
    return float(round(limit_mm) if limit_mm > 3 else f"{limit_mm:.2g}")


def map_finding(
    uncertainty: Uncertainty, limit_mm: float, remedy: str, part: Uncertainty | None = None, probed: bool = False
) -> Finding:
    """``part`` is judged in place of the whole bound, if given. ``probed`` is whether it rests on a quick probe."""
    chances = (part or uncertainty).chances_over(limit_mm)
    if (share := chances.mean()) > (THRESHOLDS.probed_share if probed else THRESHOLDS.doubtful_share):
        where = _place(uncertainty, chances)
        return (
            Verdict.CHECK,
            f"About {share:.0%} of the tissue, {where}, may be more than {limit_mm:g} mm off. {remedy}",
        )
    return Verdict.GOOD, f"The shared tissue is aligned, in most places to within {uncertainty.median_mm:.2g} mm."


def _place(uncertainty: Uncertainty, chances: np.ndarray) -> str:
    points = map_points(uncertainty.bounds.ijk_to_ras, np.argwhere(uncertainty.tissue)[:, ::-1])
    offsets = (np.average(points, axis=0, weights=chances) - points.mean(axis=0)) / points.std(axis=0).clip(1e-9)
    sides = [
        names[int(offsets[axis] > 0)] for axis, names in _SIDES.items() if abs(offsets[axis]) > THRESHOLDS.off_centre
    ]
    return f"mostly at the patient's {' '.join(sides)}" if sides else "spread over the scan"


def subject_findings(evidence: Evidence) -> Iterator[Finding]:
    """About a deformation between scans that are said to show one subject."""
    tissue = evidence.tissue
    if not tissue.any() or np.percentile(evidence.strain[tissue], 10) < THRESHOLDS.subjects_strain:
        return
    if np.median(evidence.mismatch[tissue]) >= THRESHOLDS.subjects_mismatch:
        yield (
            Verdict.CHECK,
            "Nearly all tissue had to change its shape, as between two subjects. "
            'Is this one subject? If not, set subjects to "different".',
        )


def deformation_findings(deformation: Deformation) -> Iterator[Finding]:
    if deformation.kept_share < 1:
        yield Verdict.CHECK, f"The deformation would have folded, so it was shrunk to {deformation.kept_share:.0%}."
    yield (
        Verdict.GOOD,
        f"Beyond the linear part, the deformation moves tissue by up to {deformation.largest_mm:.1f} mm.",
    )
