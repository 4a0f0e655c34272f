"""Every strategy, measure and optimiser, from poses that are a few millimetres off."""

import pytest
from Testing.fan_views import views_of

import MultiModalRegLib as mmr


def error_mm(device, count=3, **settings):
    phantom = views_of(count, shift_mm=3, degrees=3)
    return phantom.errors_mm(mmr.mosaic(phantom.views, search="local", device=device, **settings).transforms).max()


@pytest.mark.parametrize("strategy", ["sequential", "lie", "semi-simultaneous", "simultaneous"])
@pytest.mark.parametrize("metric", ["lncc", "mi"])
def test_strategies(device, strategy, metric):
    assert error_mm(device, strategy=strategy, metric=metric) < 1


@pytest.mark.parametrize("metric", ["ssd", "sad", "ncc", "cr", "nmi", "voxel-variance", "voxel-sad", "congealing"])
def test_measures(device, metric):
    assert error_mm(device, metric=metric) < 1.2


def test_voxel_wise_correlation_aligns_two_views(device):
    """The product of three or more values is no measure of likeness, as the thesis found."""
    assert error_mm(device, 2, metric="voxel-ncc") < 2


@pytest.mark.parametrize("settings", [{"neighbours": "separate"}, {"metric": "voxel-variance"}])
def test_semi_simultaneous_without_compounding(device, settings):
    assert error_mm(device, strategy="semi-simultaneous", **settings) < 1.2


@pytest.mark.parametrize("optimiser", ["best-neighbour", "simplex", "powell"])
@pytest.mark.parametrize("strategy", ["sequential", "simultaneous"])
def test_optimisers(device, optimiser, strategy):
    assert error_mm(device, 2, optimiser=optimiser, strategy=strategy) < 1
