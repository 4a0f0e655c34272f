"""Judging a result place by place."""

from dataclasses import dataclass

import numpy as np

from ..deformation.evidence import Evidence
from ..evaluation.local_findings import deformation_findings, error_limit_mm, map_finding, subject_findings
from ..evaluation.uncertainty import Uncertainty, uncertainty_of, unfollowed_part
from ..evaluation.verdict import Finding, Verdict
from ..search.pair import Pair
from .deformation import Deformed, probe


@dataclass(frozen=True, eq=False)
class Assessment:
    uncertainty: Uncertainty
    findings: tuple[Finding, ...]


def assess_linear(pair: Pair, fixed_to_moving: np.ndarray) -> Assessment:
    remedy = "The anatomy differs between the scans. Try the deformable model, or a mask around what matters."
    return _assessed(pair, probe(pair, fixed_to_moving), remedy)


def assess_deformed(pair: Pair, deformed: Deformed) -> Assessment:
    remedy = "Look at the error map, and give landmarks where the scans are apart."
    if deformed.restrained:
        remedy += " A lower stiffness, a finer node spacing or fewer rigid regions may let the deformation follow."
    mapped = _assessed(pair, deformed.evidence, remedy)
    findings = [*mapped.findings, *deformation_findings(deformed.summary)]
    if pair.recipe.same_subject:
        findings += subject_findings(deformed.evidence)
    if deformed.streaked_slices:
        sentence = f"{deformed.streaked_slices} slices show streaks from metal, so they follow the slices around them."
        findings.append((Verdict.GOOD, sentence))
    return Assessment(mapped.uncertainty, tuple(findings))


def _assessed(pair: Pair, evidence: Evidence, remedy: str) -> Assessment:
    """Every result is judged by the motion that it leaves, and a deformation by its whole bound too."""
    uncertainty = uncertainty_of(evidence)
    scale = pair.smaller.scan.size_mm, evidence.voxel_mm, pair.recipe.same_subject
    limit_mm = error_limit_mm(*scale, unfollowed=True)
    finding = map_finding(uncertainty, limit_mm, remedy, unfollowed_part(evidence, uncertainty), not evidence.deformed)
    if evidence.deformed and finding[0] == Verdict.GOOD:
        finding = map_finding(uncertainty, error_limit_mm(*scale), remedy)
    return Assessment(uncertainty, (finding,))
