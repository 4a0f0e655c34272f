"""SSD, SAD, NCC and the correlation ratio against their formulas and against finite differences."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from Testing.fan_views import read_level

import MultiModalRegLib as mmr
from MultiModalRegLib.compute import run_on
from MultiModalRegLib.geometry import motions
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.measures.ascent import Ascent, optimise
from MultiModalRegLib.measures.measures import MEASURES
from MultiModalRegLib.phantoms.torso import phantom_pair
from MultiModalRegLib.preparation.pyramid import Level
from MultiModalRegLib.preparation.samples import Samples

POSE = motions.exp(np.array([0.8, -0.5, 0.6, 0.03, -0.02, 0.04]))
RADIUS_MM = 9.0


def correlation_ratio(u, v):
    bins = np.minimum((u * 32).astype(int), 31)
    means = np.bincount(bins, v) / np.maximum(np.bincount(bins), 1)
    return means[bins].var() / v.var()


FORMULAS = {
    "ssd": lambda u, v: -np.mean((u - v) ** 2),
    "sad": lambda u, v: -np.mean(np.abs(u - v)),
    "ncc": lambda u, v: np.corrcoef(u, v)[0, 1],
    "cr": correlation_ratio,
}


def scene(workspace, count):
    rng = np.random.default_rng(0)
    field = gaussian_filter(rng.standard_normal((40, 40, 40)), 2.5)
    voxels = ((field - field.min()) / np.ptp(field) * 32767).astype(np.int16)
    level = Level(workspace.upload(voxels), affine(shift=[-19.5] * 3), np.ones(3))
    points = rng.uniform(-11, 11, (count, 3)).astype(np.float32)
    own = (0.9 * read_level(workspace, level, points) + rng.uniform(0, 0.1, count)).astype(np.float32)
    planes = np.vstack([points.T, own * np.float32(32767)])
    planes[3, ::7] = -1
    return level, Samples(workspace.upload(planes), RADIUS_MM), points[planes[3] >= 0], own[planes[3] >= 0]


@pytest.mark.parametrize("count", [2048, 5000])
@pytest.mark.parametrize("metric", FORMULAS)
def test_value_is_the_formula(device, metric, count):
    def check(workspace, _):
        level, samples, points, own = scene(workspace, count)
        found = optimise(
            workspace, samples, [level], np.array([POSE, affine(shift=[99, 0, 0])]), MEASURES[metric], Ascent()
        )
        expected = FORMULAS[metric](own, read_level(workspace, level, map_points(POSE, points)))
        assert found.values[0] == pytest.approx(expected, rel=2e-4)
        assert found.overlaps.tolist() == pytest.approx([len(points) / count, 0])
        assert found.values[1] < found.values[0]

    run_on(device, check)


@pytest.mark.parametrize("metric", FORMULAS)
def test_gradient_matches_finite_differences(device, metric):
    def check(workspace, _):
        level, samples, points, own = scene(workspace, 5000)

        def value(step):
            pose = POSE @ motions.exp(step / [1, 1, 1, RADIUS_MM, RADIUS_MM, RADIUS_MM])
            return FORMULAS[metric](own, read_level(workspace, level, map_points(pose, points)))

        expected = np.array([(value(step) - value(-step)) / 2e-4 for step in 1e-4 * np.eye(6)])
        found = optimise(workspace, samples, [level], POSE[None], MEASURES[metric], Ascent()).gradients[0, :6]
        assert np.abs(found - expected).max() < 3e-3 * np.abs(expected).max()

    run_on(device, check)


@pytest.mark.parametrize("count", [2048, 5000])
@pytest.mark.parametrize("metric", FORMULAS)
def test_ascent_finds_the_optimum(device, metric, count):
    def check(workspace, _):
        level, samples, *_ = scene(workspace, count)
        found = optimise(workspace, samples, [level], POSE[None], MEASURES[metric], Ascent(20, 1.5, 0.002))
        assert np.abs(motions.log(found.poses[0]) * [1, 1, 1, 9, 9, 9]).max() < 0.15

    run_on(device, check)


@pytest.fixture(scope="module")
def two_cts():
    return phantom_pair("ct", "ct", seed=1, shift_mm=15, degrees=8)


@pytest.mark.parametrize("metric", FORMULAS)
def test_register_takes_them(device, two_cts, metric):
    result = mmr.register(two_cts.fixed, two_cts.moving, metric=metric, search="local", device=device)
    assert result.metric == metric
    assert np.linalg.norm(result.transform(two_cts.points) - two_cts.truth(two_cts.points), axis=1).mean() < 0.5


def test_they_do_not_bend():
    with pytest.raises(mmr.InputError, match="rigid and affine"):
        mmr.Options(model="deformable", metric="ssd")
