"""How far to trust each view of a mosaic. Nothing here touches a device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from ..evaluation.verdict import Finding, Verdict
from ..geometry.volume import Volume
from .graph import components
from .matches import THRESHOLDS as MATCHING
from .overlaps import OVERLAP

_MOST_NAMED = 3


@dataclass(frozen=True)
class ViewThresholds:
    large_overlap: float = 0.2
    """Views that share this much must match. A smaller overlap can lack structure."""
    fair_correlation: float = 0.65
    """As a share of what the mosaic's better pairs have, since that depends on the tissue and the probe."""
    least_correlation: float = 0.5
    """The same share, below which a pair does not match."""
    fair_residual: float = 0.6
    """Of the finest resolution. The speckle of well aligned views leaves about half of it."""
    fair_strain: float = 0.55
    """Of the finest resolution, for the median of a view's pairs. Speckle alone gives up to 0.4."""
    fair_drift: float = 0.7
    """Of the finest resolution."""
    most_drift_mm: float = 2.0
    """Coarse voxels do not make a larger drift harmless."""
    most_strain_mm: float = 1.4
    """The same. Strain shows about seven tenths of the error that bent tissue causes."""
    doubtful_strain: float = 0.88
    """Of the fair strain. A view is doubted before its strain is sure enough to bend it by."""
    standard_errors: float = 1.75
    """So many go into a drift, which nine errors in ten then stay under."""


THRESHOLDS = ViewThresholds()


@dataclass(frozen=True, eq=False)
class PairAgreement:
    """How well the overlapping pairs of the placed views fit."""

    pairs: np.ndarray
    overlaps: np.ndarray
    correlations: np.ndarray
    residuals_mm: np.ndarray
    """How far each pair would move if it were aligned alone."""
    strains_mm: np.ndarray
    """How much farther if it could also stretch and shear. That shows tissue that has moved between the two views."""
    drifts_mm: np.ndarray
    """For each view, how far it may be off against the first."""
    resolution_mm: float

    @property
    def view_strains_mm(self) -> np.ndarray:
        """For each view, the median over its large overlaps that match; NaN if it has none."""
        telling = reaching(self.correlations, THRESHOLDS.least_correlation) & (
            self.overlaps >= THRESHOLDS.large_overlap
        )
        pairs, strains_mm = self.pairs[telling], self.strains_mm[telling]
        own = (strains_mm[(pairs == view).any(axis=1)].tolist() for view in range(len(self.drifts_mm)))
        return np.array([median(each) if each else np.nan for each in own])

    @property
    def fair_drift_mm(self) -> float:
        return min(THRESHOLDS.fair_drift * self.resolution_mm, THRESHOLDS.most_drift_mm)

    @property
    def fair_strain_mm(self) -> float:
        return min(THRESHOLDS.fair_strain * self.resolution_mm, THRESHOLDS.most_strain_mm)


def reaching(correlations: np.ndarray, share: float) -> np.ndarray:
    """Which pairs have that share of the correlation that the mosaic's better pairs have."""
    usual = float(np.quantile(correlations, 0.75)) if len(correlations) else 0.0
    return correlations >= max(MATCHING.least_correlation, share * usual)


def view_findings(
    agreement: PairAgreement, unrivalled: np.ndarray, names: Sequence[str], bent: bool = False
) -> Iterator[list[Finding]]:
    """For each placed view. ``unrivalled`` says whether unrivalled matches tie it to the first."""
    pairs, overlaps, residuals_mm = agreement.pairs, agreement.overlaps, agreement.residuals_mm
    matching = reaching(agreement.correlations, THRESHOLDS.least_correlation)
    settled = residuals_mm <= THRESHOLDS.fair_residual * agreement.resolution_mm
    firm = settled & reaching(agreement.correlations, THRESHOLDS.fair_correlation) & (overlaps >= OVERLAP.least)
    held, firmly_held = (components(len(names), pairs[kept]) == 0 for kept in (matching, firm))
    for view, strain_mm in enumerate(agreement.view_strains_mm):
        mine = (pairs == view).any(axis=1)
        large = mine & (overlaps >= THRESHOLDS.large_overlap)
        strained = strain_mm > THRESHOLDS.doubtful_strain * agreement.fair_strain_mm
        failures, doubts = [], [_misshapen(strain_mm, bent)] if strained else []
        if not (mine & matching).any():
            failures.append("It matches no view that it overlaps.")
        elif not held[view]:
            failures.append(f"No chain of matching views ties it to {names[0]}.")
        elif not firmly_held[view] or not (mine & firm).any():
            doubts.append(f"Only weak or small overlaps tie it to {names[0] if view else 'the others'}.")
        if not unrivalled[view]:
            doubts.append("Other poses fit about as well, so the one nearest the given pose was kept.")
        for index in np.flatnonzero(large & ~(matching & settled))[:_MOST_NAMED]:
            fault = f"is {residuals_mm[index]:.1f} mm off" if matching[index] else "does not match it"
            doubts.append(f"It shares {overlaps[index]:.0%} with {names[pairs[index].sum() - view]}, but {fault}.")
        if not (failures or doubts) and (drift_mm := agreement.drifts_mm[view]) > agreement.fair_drift_mm:
            doubts.append(f"Small errors add up on the way from {names[0]}, so it may be {drift_mm:.1f} mm off.")
        if failures or doubts:
            yield [(Verdict.FAILED, each) for each in failures] + [(Verdict.CHECK, each) for each in doubts]
        else:
            count, worst_mm = int((mine & firm).sum()), residuals_mm[mine & firm].max()
            yield [(Verdict.GOOD, f"It agrees with {count} other view{'s' * (count > 1)} to {worst_mm:.2f} mm.")]


def _misshapen(strain_mm: float, bent: bool) -> str:
    differs = f"shape differs from its neighbours' by about {strain_mm:.1f} mm"
    if bent:
        return f"Although it was bent, its {differs}."
    return f"Its {differs}, as after breathing or under the probe's pressure. Try the model deformable."


def view_header_findings(volume: Volume, first_patient: str) -> Iterator[Finding]:
    if volume.patient_id.strip() not in ("", first_patient):
        yield Verdict.CHECK, "Its patient ID differs from the first view's."
    for doubt in volume.doubts:
        yield Verdict.CHECK, doubt
