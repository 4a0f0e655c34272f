"""How well the placed views of a mosaic fit each other, by local correlation whatever the metric was."""

from dataclasses import replace

import numpy as np

from ..measures.ascent import Ascent, Tables, optimise_among
from .drift import drifts_mm
from .graph import relative
from .matches import VIEW_CORRELATION
from .overlaps import Ensemble, Overlaps
from .verdicts import THRESHOLDS, PairAgreement, reaching
from .views import FINE, MIDDLE

_SAMPLES, _STEPS, _TOLERANCE = 8192, 12, 0.02  # Speckle leaves several times the error that these do.
_SHARED_POINTS = 32


def measure_agreement(ensemble: Ensemble, poses: np.ndarray, overlaps: Overlaps) -> PairAgreement:
    """Each pair is aligned alone, rigidly and then with strain. The less that moves it, the better it agrees."""
    pairs, resolution_mm = overlaps.pairs, ensemble.resolutions_mm[FINE]
    unknown = np.full(len(poses), np.inf)
    if not len(pairs):
        none = np.empty(0)
        return PairAgreement(pairs, none, none, none, none, unknown, resolution_mm)
    between, each = relative(poses, pairs), np.arange(len(pairs))
    # Measured where the two meet, since a small overlap says little about the far side of a view.
    points = np.array([region.spread_points(_SHARED_POINTS) for region in overlaps.regions])

    def drawn(level: int, count: int) -> Tables:
        return ensemble.tables(overlaps.regions, pairs[:, 0], level, count, VIEW_CORRELATION.patch_voxels)

    def aligned(tables: Tables, starts: np.ndarray, ascent: Ascent) -> tuple[np.ndarray, np.ndarray]:
        """The motions that the pairs end at, and their correlations at the start."""
        optima = optimise_among(tables, each, pairs[:, 1], starts, VIEW_CORRELATION, ascent)
        assert optima.histories is not None
        return optima.poses, optima.histories[:, 0].astype(np.float64)

    tables, ascent = drawn(MIDDLE, _SAMPLES), ensemble.ascent(MIDDLE, _STEPS, _TOLERANCE)
    alone, correlations = aligned(tables, between, ascent)
    strained, _ = aligned(tables, alone, replace(ascent, affine=True))
    residuals_mm, strains_mm = _apart_mm(points, alone, between), _apart_mm(points, strained, alone)
    agreement = PairAgreement(pairs, overlaps.shares, correlations, residuals_mm, strains_mm, unknown, resolution_mm)
    if not (kept := reaching(correlations, THRESHOLDS.least_correlation)).any():
        return agreement
    geometry = (overlaps.shares[kept], points[kept], np.swapaxes(ensemble.probes[:, :3], 1, 2))
    biases_mm, errors_mm = drifts_mm(poses, pairs[kept], alone[kept], *geometry)
    errors_mm *= THRESHOLDS.standard_errors
    if np.hypot(biases_mm, errors_mm).max() > agreement.fair_drift_mm:
        # The middle level's own noise can pass for a bias, so a doubt is worth a closer look.
        alone, _ = aligned(drawn(FINE, 2 * _SAMPLES), alone, ensemble.ascent(FINE, _STEPS, _TOLERANCE))
        biases_mm, _ = drifts_mm(poses, pairs[kept], alone[kept], *geometry)
    return replace(agreement, drifts_mm=np.hypot(biases_mm, errors_mm))


def _apart_mm(points: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair, the root mean square distance between its points under two motions."""
    gaps = points @ np.swapaxes((first - second)[:, :3, :3], 1, 2) + (first - second)[:, None, :3, 3]
    return np.sqrt(np.square(gaps).sum(axis=2).mean(axis=1))
