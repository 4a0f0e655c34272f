import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from Testing.compute import oracles
from Testing.compute.fixtures import awkward_grid, centred, level_of, motion, texture
from Testing.compute.oracles import BRIGHTEST

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import map_points
from MultiModalRegLib.preparation.intensity import intensity_curve
from MultiModalRegLib.preparation.pyramid import gradient_magnitude, ingest, pyramid, shrink
from MultiModalRegLib.preparation.scan import examine

SHAPE = (21, 26, 35)


def scaled(scan, values):
    curve = intensity_curve(scan.values, 0.5)
    return np.interp(values, np.linspace(curve.low, curve.high, len(curve.knots)), curve.knots)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", ">i2", "u4", "i4", "i8", "u8", "f2", "f4", "f8", "?"])
def test_ingest_scales_every_pixel_type(workspace, dtype):
    array = texture(SHAPE) * 120 - (0 if "u" in dtype else 60)
    array = array > 0 if dtype == "?" else array.astype(dtype)
    scan = examine(mmr.Volume(array, np.eye(4)), "fixed")
    assert np.abs(workspace.download(ingest(workspace, scan, 1, 0.5).voxels) - scaled(scan, array)).max() < 0.6


def test_ingest_averages_what_is_measured_in_each_block(workspace):
    array, chance = 100 * texture((20, 26, 36)), np.random.default_rng(0).random((20, 26, 36))
    for limit, value in ((0.5, np.nan), (0.3, -7), (0.1, np.inf)):
        array[chance < limit] = value
    scan = examine(mmr.Volume(array, np.diag([1, 1.5, 4, 1]), padding=-7), "fixed")
    level = ingest(workspace, scan, 4, 0.5)
    blocks = np.ma.array(array, mask=chance < 0.5).reshape(20, 13, 2, 12, 3)
    expected = np.where(blocks.count((2, 4)) >= 3, scaled(scan, blocks.mean((2, 4)).data), -1)
    assert np.abs(workspace.download(level.voxels) - expected).max() < 0.6
    assert np.allclose(map_points(scan.frame_to_ras @ level.ijk_to_frame, (0, 0, 0)), (1, 0.75, 0))


def test_ingest_applies_a_mask_from_another_grid(workspace):
    volume = mmr.Volume(texture(SHAPE), awkward_grid(SHAPE))
    mask = mmr.Volume(texture((7, 8, 9), 1, 1) > 0.4, motion(3, 2, 40) @ centred((7, 8, 9), 1.9))
    scan = examine(volume, "fixed", mask)
    level = ingest(workspace, scan, 1, 0.5)

    def inside(points):
        return oracles.at(np.pad(mask.array, 1), map_points(np.linalg.inv(mask.ijk_to_ras), points) + 1, 0) > 0

    present = workspace.download(level.voxels) >= 0
    assert np.array_equal(present, inside(oracles.grid_points(present.shape, scan.frame_to_ras @ level.ijk_to_frame)))
    assert present.sum() == inside(oracles.grid_points(SHAPE, volume.ijk_to_ras)).sum()


@pytest.mark.parametrize("spacing_mm", [(1, 1, 1), (0.7, 1.3, 6)])
def test_shrink_is_a_gaussian_in_millimetres_that_leaves_out_missing_voxels(workspace, spacing_mm):
    voxels = np.rint(texture(SHAPE, sigma=1) * BRIGHTEST)
    voxels[4:14, 8:20, :15] = -1
    level = level_of(workspace, voxels, centred(SHAPE, spacing_mm))
    small = shrink(workspace, level, 4)
    expected = voxels
    for axis in np.flatnonzero(np.array(spacing_mm[::-1]) < 4):
        step_mm, count = spacing_mm[2 - axis], SHAPE[axis]
        apart_mm = step_mm * (np.arange(count)[:, None] - np.linspace(0, count - 1, small.voxels.shape[axis]))
        weights = np.exp(-0.5 * apart_mm**2 / (4 - step_mm**2 / 4))
        lines = np.moveaxis(expected, axis, -1)
        present = (lines >= 0) @ weights
        means = np.where(present >= 0.4 * weights.sum(axis=0), lines.clip(0) @ weights / present, -1)
        expected = np.moveaxis(means, -1, axis)
    found = workspace.download(small.voxels)
    assert (found < 0).any()
    assert np.array_equal(found < 0, expected < 0)
    assert np.abs(found - expected).max() < 0.005 * BRIGHTEST  # The kernel's Gaussian has no far tails.
    assert (small.spacing_mm <= np.maximum(spacing_mm, 4) + 1e-9).all()


def test_no_level_shifts_the_image(workspace):
    array = np.zeros((45, 61, 70))
    array[20, 33, 31] = 1
    volume = mmr.Volume(gaussian_filter(array, 4), awkward_grid(array.shape))
    scan = examine(volume, "fixed")
    for level in pyramid(workspace, scan, [2.6, 3.7, 6.0], 0):
        voxels = workspace.download(level.voxels)
        points = oracles.grid_points(voxels.shape, scan.frame_to_ras @ level.ijk_to_frame).reshape(-1, 3)
        centre = np.average(points, axis=0, weights=voxels.ravel())
        assert np.allclose(centre, map_points(volume.ijk_to_ras, (31, 33, 20)), atol=0.03)


def test_steepness_is_the_length_of_the_gradient(workspace):
    voxels = np.rint(texture(SHAPE) * BRIGHTEST)
    voxels[5:9, 5:9, 5:9] = -1
    found = gradient_magnitude(workspace, level_of(workspace, voxels, centred(SHAPE, (1, 2, 3))))
    padded, square = np.pad(voxels, 1, constant_values=-1), 0
    for axis, step_mm in enumerate((3, 2, 1)):
        after, before = (np.roll(padded, way, axis)[1:-1, 1:-1, 1:-1] for way in (-1, 1))
        square += ((np.where(after < 0, voxels, after) - np.where(before < 0, voxels, before)) / step_mm) ** 2
    assert np.abs(workspace.download(found.voxels) - np.where(voxels < 0, -1, np.sqrt(square))).max() <= 1.01


def test_a_few_hot_voxels_do_not_squeeze_the_intensities():
    values = np.random.default_rng(0).uniform(0, 1, 20000)
    values[:10] = 1e9
    curve = intensity_curve(values, 0.5)
    assert curve.high < 1
    assert np.allclose(curve.knots, np.linspace(0, BRIGHTEST, len(curve.knots)), atol=0.01 * BRIGHTEST)
    assert (np.diff(curve.knots) >= 0).all()
