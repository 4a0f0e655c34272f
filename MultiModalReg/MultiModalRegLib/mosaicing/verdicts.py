"""How far to trust each view of a mosaic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..evaluation.verdict import Finding, Verdict
from ..measures.ascent import Ascent, optimise_among
from .drift import drifts_mm
from .graph import components, relative
from .links import JUDGE, LEAST_CORRELATION
from .overlaps import LEAST_OVERLAP, Ensemble
from .views import FINE, MIDDLE

_SAMPLES = 8192
_FAIR_OVERLAP = 0.2
_FAIR_SHARE, _LEAST_SHARE = 0.65, 0.5
# Of the finest resolution.
_FAIR_RESIDUAL, _FAIR_DRIFT = 0.6, 0.7
# Coarse voxels do not make a larger error harmless.
_MOST_DRIFT_MM = 2.0
_STANDARD_ERRORS = 1.75


@dataclass(frozen=True, eq=False)
class Agreement:
    """How well the overlapping pairs of the placed views fit, by local correlation whatever the metric was."""

    pairs: np.ndarray
    overlaps: np.ndarray
    correlations: np.ndarray
    residuals_mm: np.ndarray
    drifts_mm: np.ndarray
    """For each view, how far it may be off against the first."""
    resolution_mm: float


def _fair_drift_mm(resolution_mm: float) -> float:
    return min(_FAIR_DRIFT * resolution_mm, _MOST_DRIFT_MM)


def _reaching(correlations: np.ndarray, share: float) -> np.ndarray:
    """Which pairs have that share of the correlation that the mosaic's good pairs have."""
    usual = float(np.quantile(correlations, 0.75)) if len(correlations) else 0.0
    return correlations >= max(LEAST_CORRELATION, share * usual)


def measure_agreement(ensemble: Ensemble, poses: np.ndarray) -> Agreement:
    pairs, overlaps = ensemble.graph(poses)
    correlations = residuals_mm = np.empty(0)
    drifts = np.full(len(poses), np.inf)
    if len(pairs):
        between, regions, each = relative(poses, pairs), ensemble.regions(pairs, poses), np.arange(len(pairs))
        tables = ensemble.tables(regions, pairs[:, 0], MIDDLE, _SAMPLES, JUDGE.patch_voxels)
        correlations = optimise_among(tables, each, pairs[:, 1], between, JUDGE, Ascent()).values
        alone = optimise_among(tables, each, pairs[:, 1], between, JUDGE, ensemble.ascent(MIDDLE, 12, 0.01)).poses
        # Measured where the two meet, since a small overlap says little about the far side of a view.
        points = np.array([region.spread_points(32) for region in regions])
        gaps = points @ np.swapaxes((alone - between)[:, :3, :3], 1, 2) + (alone - between)[:, None, :3, 3]
        residuals_mm = np.sqrt(np.square(gaps).sum(axis=2).mean(axis=1))
        if (kept := _reaching(correlations, _LEAST_SHARE)).any():
            view_points = np.swapaxes(ensemble.probes[:, :3], 1, 2)
            geometry = (overlaps[kept], points[kept], view_points)
            biases, spreads = drifts_mm(poses, pairs[kept], alone[kept], *geometry)
            if np.hypot(biases, _STANDARD_ERRORS * spreads).max() > _fair_drift_mm(ensemble.resolutions_mm[FINE]):
                # The middle level's own noise can pass for a bias, so a doubt is worth a closer look.
                tables = ensemble.tables(regions, pairs[:, 0], FINE, 2 * _SAMPLES, JUDGE.patch_voxels)
                alone = optimise_among(tables, each, pairs[:, 1], alone, JUDGE, ensemble.ascent(FINE, 12, 0.01)).poses
                biases, _ = drifts_mm(poses, pairs[kept], alone[kept], *geometry)
            drifts = np.hypot(biases, _STANDARD_ERRORS * spreads)
    return Agreement(pairs, overlaps, correlations, residuals_mm, drifts, ensemble.resolutions_mm[FINE])


def view_findings(agreement: Agreement, sure: np.ndarray, names: Sequence[str]) -> Iterator[list[Finding]]:
    """For each placed view. ``sure`` says whether unrivalled matches tie it to the first."""
    pairs, overlaps, correlations = agreement.pairs, agreement.overlaps, agreement.correlations
    matching = _reaching(correlations, _LEAST_SHARE)
    settled = agreement.residuals_mm <= _FAIR_RESIDUAL * agreement.resolution_mm
    firm = settled & _reaching(correlations, _FAIR_SHARE) & (overlaps >= LEAST_OVERLAP)
    held, firmly_held = (components(len(names), pairs[kept]) == 0 for kept in (matching, firm))
    for view in range(len(names)):
        mine = (pairs == view).any(axis=1)
        others = pairs.sum(axis=1) - view
        findings: list[Finding] = []
        if not (mine & matching).any():
            findings.append((Verdict.FAILED, "It matches no view that it overlaps."))
        elif not held[view]:
            findings.append((Verdict.FAILED, f"No chain of matching views ties it to {names[0]}."))
        elif not firmly_held[view] or not (mine & firm).any():
            findings.append(
                (Verdict.CHECK, f"Only weak or small overlaps tie it to {names[0] if view else 'the others'}.")
            )
        if not sure[view]:
            findings.append(
                (Verdict.CHECK, "Other poses fit about as well, so the one nearest the given pose was kept.")
            )
        large = mine & (overlaps >= _FAIR_OVERLAP)
        for index in np.flatnonzero(large & ~(matching & settled))[:3]:
            fault = f"is {agreement.residuals_mm[index]:.1f} mm off" if matching[index] else "does not match it"
            findings.append(
                (Verdict.CHECK, f"It shares {overlaps[index]:.0%} with {names[others[index]]}, but {fault}.")
            )
        if not findings and (drift_mm := agreement.drifts_mm[view]) > _fair_drift_mm(agreement.resolution_mm):
            findings.append(
                (Verdict.CHECK, f"Small errors add up on the way from {names[0]}, so it may be {drift_mm:.1f} mm off.")
            )
        if not findings:
            count = int((mine & firm).sum())
            worst_mm = agreement.residuals_mm[mine & firm].max()
            findings.append(
                (Verdict.GOOD, f"It agrees with {count} other view{'s' * (count > 1)} to {worst_mm:.2f} mm.")
            )
        yield findings
