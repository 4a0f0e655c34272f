"""How far to trust each view of a mosaic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..evaluation.verdict import Finding, Verdict
from ..measures.ascent import Ascent, optimise_among
from .drift import drifts_mm
from .graph import components, relative
from .matches import THRESHOLDS as MATCHING
from .matches import VIEW_CORRELATION
from .overlaps import OVERLAP, Ensemble
from .views import FINE, MIDDLE

_SAMPLES, _STEPS, _TOLERANCE = 8192, 12, 0.01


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
    fair_drift: float = 0.7
    """Of the finest resolution."""
    most_drift_mm: float = 2.0
    """Coarse voxels do not make a larger error harmless."""
    standard_errors: float = 1.75
    """So many go into a drift, which nine errors in ten then stay under."""


THRESHOLDS = ViewThresholds()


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
    return min(THRESHOLDS.fair_drift * resolution_mm, THRESHOLDS.most_drift_mm)


def _reaching(correlations: np.ndarray, share: float) -> np.ndarray:
    """Which pairs have that share of the correlation that the mosaic's good pairs have."""
    usual = float(np.quantile(correlations, 0.75)) if len(correlations) else 0.0
    return correlations >= max(MATCHING.least_correlation, share * usual)


def measure_agreement(ensemble: Ensemble, poses: np.ndarray) -> Agreement:
    pairs, overlaps = ensemble.graph(poses)
    correlations = residuals_mm = np.empty(0)
    drifts = np.full(len(poses), np.inf)
    if len(pairs):
        between, regions, each = relative(poses, pairs), ensemble.regions(pairs, poses), np.arange(len(pairs))
        tables = ensemble.tables(regions, pairs[:, 0], MIDDLE, _SAMPLES, VIEW_CORRELATION.patch_voxels)
        correlations = optimise_among(tables, each, pairs[:, 1], between, VIEW_CORRELATION, Ascent()).values
        alone = optimise_among(
            tables, each, pairs[:, 1], between, VIEW_CORRELATION, ensemble.ascent(MIDDLE, _STEPS, _TOLERANCE)
        ).poses
        # Measured where the two meet, since a small overlap says little about the far side of a view.
        points = np.array([region.spread_points(32) for region in regions])
        gaps = points @ np.swapaxes((alone - between)[:, :3, :3], 1, 2) + (alone - between)[:, None, :3, 3]
        residuals_mm = np.sqrt(np.square(gaps).sum(axis=2).mean(axis=1))
        if (kept := _reaching(correlations, THRESHOLDS.least_correlation)).any():
            view_points = np.swapaxes(ensemble.probes[:, :3], 1, 2)
            geometry = (overlaps[kept], points[kept], view_points)
            biases, spreads = drifts_mm(poses, pairs[kept], alone[kept], *geometry)
            if np.hypot(biases, THRESHOLDS.standard_errors * spreads).max() > _fair_drift_mm(
                ensemble.resolutions_mm[FINE]
            ):
                # The middle level's own noise can pass for a bias, so a doubt is worth a closer look.
                tables = ensemble.tables(regions, pairs[:, 0], FINE, 2 * _SAMPLES, VIEW_CORRELATION.patch_voxels)
                alone = optimise_among(
                    tables, each, pairs[:, 1], alone, VIEW_CORRELATION, ensemble.ascent(FINE, _STEPS, _TOLERANCE)
                ).poses
                biases, _ = drifts_mm(poses, pairs[kept], alone[kept], *geometry)
            drifts = np.hypot(biases, THRESHOLDS.standard_errors * spreads)
    return Agreement(pairs, overlaps, correlations, residuals_mm, drifts, ensemble.resolutions_mm[FINE])


def view_findings(agreement: Agreement, unrivalled: np.ndarray, names: Sequence[str]) -> Iterator[list[Finding]]:
    """For each placed view. ``unrivalled`` says whether unrivalled matches tie it to the first."""
    pairs, overlaps, correlations = agreement.pairs, agreement.overlaps, agreement.correlations
    matching = _reaching(correlations, THRESHOLDS.least_correlation)
    settled = agreement.residuals_mm <= THRESHOLDS.fair_residual * agreement.resolution_mm
    firm = settled & _reaching(correlations, THRESHOLDS.fair_correlation) & (overlaps >= OVERLAP.least)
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
        if not unrivalled[view]:
            findings.append(
                (Verdict.CHECK, "Other poses fit about as well, so the one nearest the given pose was kept.")
            )
        large = mine & (overlaps >= THRESHOLDS.large_overlap)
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
