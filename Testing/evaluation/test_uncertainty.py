"""The error map against true errors, and the verdict that follows from it."""

import pickle
from functools import cache

import numpy as np
import pytest
from scipy.stats import spearmanr
from Testing.deformation.anatomy import GRID, POINTS, scan, still, tissue
from Testing.registration.cases import Case, apart_mm, noise_like

import MultiModalRegLib as mmr

BULGE_RAS = np.array([-25.0, 0, 30])


@cache
def bulged():
    """Tissue at the patient's top left has moved by up to 20 mm."""
    goals = POINTS + np.exp(-np.square((POINTS - BULGE_RAS) / 45).sum(axis=-1))[..., None] * (0, 20, 0)
    inner = (slice(5, -5, 2),) * 3
    return Case(scan(tissue(goals)), scan(still(), 1), POINTS[inner].reshape(-1, 3), goals[inner].reshape(-1, 3))


@cache
def result_of(device, **settings):
    return mmr.register(bulged().fixed, bulged().moving, device=device, **settings)


def bounds_and_errors(result):
    return result.uncertainty(bulged().points), apart_mm(result.transform(bulged().points), bulged().goals)


def test_a_deformation_that_follows_is_good_and_within_its_bound(device):
    result = result_of(device, model="deformable")
    bounds_mm, errors_mm = bounds_and_errors(result)
    assert result.verdict == "good"
    assert np.mean(errors_mm < bounds_mm) > 0.9 and np.median(bounds_mm) < 1.5 * GRID.spacing_mm[0]


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [({"model": "rigid"}, "deformable model"), ({"model": "deformable", "stiffness": 100}, "stiffness")],
)
def test_what_the_model_cannot_follow_is_mapped_and_named(device, settings, remedy):
    result = result_of(device, **settings)
    bounds_mm, errors_mm = bounds_and_errors(result)
    assert np.mean(errors_mm < bounds_mm) > 0.85
    assert np.mean(bounds_mm[errors_mm > 5] > 3) > 0.9
    assert spearmanr(bounds_mm, errors_mm)[0] > 0.6
    assert apart_mm(result.uncertainty.worst_ras, BULGE_RAS) < 20
    assert result.verdict == "check"
    assert "top left, may be more than" in result.reasons[0] and remedy in result.reasons[0]


def test_a_failed_result_has_no_small_bound():
    result = mmr.register(bulged().fixed, noise_like(GRID, 0))
    assert result.verdict == "failed" and result.uncertainty(bulged().points).min() > 50


def test_the_map_has_the_same_values_as_a_volume_and_after_pickling():
    uncertainty = result_of("cpu", model="rigid").uncertainty
    volume = uncertainty.on(GRID)
    assert volume.array.dtype == np.float32 and np.array_equal(volume.ijk_to_ras, GRID.ijk_to_ras)
    assert np.abs(volume.array - uncertainty(POINTS)).mean() < 0.2
    assert np.array_equal(pickle.loads(pickle.dumps(uncertainty))(POINTS), uncertainty(POINTS))


def test_the_bound_grows_beyond_the_scans_and_points_are_checked():
    uncertainty = result_of("cpu", model="rigid").uncertainty
    assert uncertainty([1000, 0, 0]) > uncertainty([200, 0, 0]) + 20
    assert np.isnan(uncertainty([np.nan, 0, 0])) and uncertainty(np.empty((0, 3))).shape == (0,)
    with pytest.raises(mmr.InputError, match="shape"):
        uncertainty([[1, 2]])
