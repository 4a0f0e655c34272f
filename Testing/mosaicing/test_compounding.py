"""Each blend against its formula, on views that scipy resamples."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from Testing.fan_views import views_of

import MultiModalRegLib as mmr
from MultiModalRegLib.compute import run_on
from MultiModalRegLib.geometry.matrices import map_points
from MultiModalRegLib.mosaicing import compounding

FORMULAS = {
    "selection": lambda stack: stack[(~np.isnan(stack)).argmax(axis=0), np.arange(stack.shape[1])],
    "mean": lambda stack: np.nanmean(stack, axis=0),
    "median": lambda stack: np.nanmedian(stack, axis=0),
    "maximum": lambda stack: np.nanmax(stack, axis=0),
    "minimum": lambda stack: np.nanmin(stack, axis=0),
    "geometric": lambda stack: np.exp(np.nanmean(np.log(stack), axis=0)),
}


@cache
def stitched_on(device, dtype=np.float32):
    return mmr.mosaic([replace(view, array=view.array.astype(dtype)) for view in views_of(4).views], device=device)


def repainted(stitched, arrays):
    """The same mosaic with other voxels."""
    footprints = [
        replace(each, scan=replace(each.scan, volume=replace(each.scan.volume, array=array)))
        for each, array in zip(stitched.footprints, arrays, strict=True)
    ]
    return replace(stitched, footprints=footprints)


def warped(stitched, grid, arrays):
    result = []
    for view, transform, array in zip(views_of(4).views, stitched.transforms, arrays, strict=True):
        to_view = np.linalg.inv(view.ijk_to_ras) @ transform.matrix @ grid.ijk_to_ras
        turned = ndimage.affine_transform(
            array.T.astype(float), to_view, output_shape=grid.size, order=1, mode="grid-constant"
        )
        result.append(turned.T)
    return np.array(result)


@cache
def stack_on(device):
    """The views' values where each is wholly inside or outside its fan, and those places."""
    stitched, arrays = stitched_on(device), [view.array for view in views_of(4).views]
    grid = stitched.compound()
    shares = warped(stitched, grid, [array > 0 for array in arrays])
    plain = ((shares < 1e-9) | (shares > 1 - 1e-9)).all(axis=0) & (shares > 0.5).any(axis=0)
    return np.where(shares > 0.5, warped(stitched, grid, arrays), np.nan)[:, plain], plain


@pytest.mark.parametrize("blend", FORMULAS)
def test_blend_is_its_formula(device, blend):
    stack, plain = stack_on(device)
    assert np.mean(np.abs(stitched_on(device).compound(blend).array[plain] - FORMULAS[blend](stack)) > 0.02) < 1e-3


def test_coverage_counts_the_views_and_nothing_is_cut_off(device):
    stack, plain = stack_on(device)
    coverage = stitched_on(device).coverage().array
    assert np.mean(coverage[plain] != (~np.isnan(stack)).sum(axis=0)) < 1e-3
    assert coverage.sum() == pytest.approx(sum(np.count_nonzero(view.array) for view in views_of(4).views), rel=3e-3)


def test_what_only_the_first_view_sees_comes_back_unchanged(device):
    stitched, first = stitched_on(device, np.uint8), views_of(4).views[0]
    volume = stitched.compound()
    back, counts = (
        mmr.resample(each, like=first, interpolation="labels").array for each in (volume, stitched.coverage())
    )
    alone = (counts == 1) & (first.array > 0)
    assert volume.array.dtype == np.uint8
    assert np.array_equal(back[alone], first.array[alone])


def test_feather_shows_no_seam(device):
    gains = [
        (view.array > 0) * np.float32(gain) for view, gain in zip(views_of(4).views, (80, 120, 80, 120), strict=True)
    ]
    stitched = repainted(mmr.mosaic(views_of(4).views, shadows="none", device=device), gains)
    inner = ndimage.binary_erosion(stitched.coverage().array > 0, iterations=4)

    def steps(blend):
        return np.mean(np.abs(np.diff(stitched.compound(blend).array, axis=2))[inner[..., 1:]] > 12)

    assert steps("feather") < 0.1 * steps("mean")


def test_feather_ignores_a_shadow_unless_nothing_else_is_there(device):
    phantom = views_of(4)
    arrays = [
        np.where(shadow, 5, 100) * (view.array > 0) for view, shadow in zip(phantom.views, phantom.shadows, strict=True)
    ]
    stitched = repainted(stitched_on(device), [array.astype(np.float32) for array in arrays])
    feather = stitched.compound()
    shadowed = warped(stitched, feather, phantom.shadows).max(axis=0) > 0.99
    clear = [ndimage.binary_erosion(array == 100, iterations=6) for array in arrays]
    helped = shadowed & (warped(stitched, feather, clear).max(axis=0) > 0.99)
    assert np.quantile(feather.array[helped], 0.03) > 95
    assert stitched.compound("mean").array[helped].mean() < 75
    assert np.allclose(feather.array[shadowed & (stitched.coverage().array == 1)], 5, atol=1)


def test_incidence_weighs_by_the_squared_cosine(device):
    """With a ramp for each view's smoothed echoes, the interface's normal is known everywhere."""
    stitched, normal = stitched_on(device), np.array([1.0, 0, 0])
    ramps = [
        replace(
            each,
            fan=replace(
                each.fan, echoes=np.broadcast_to(500.0 * np.arange(each.fan.echoes.shape[2]), each.fan.echoes.shape)
            ),
        )
        for each in stitched.footprints
    ]
    volume = replace(stitched, footprints=ramps).compound("incidence")
    stack, plain = stack_on(device)
    points = map_points(volume.ijk_to_ras, np.argwhere(plain)[:, ::-1])
    weights = []
    for view, given in zip(stitched.views, views_of(4).views, strict=True):
        beams = view.transform(points) - view.beam_origin
        facing = given.ijk_to_ras[:3, :3] @ normal / given.spacing_mm[0]
        weights.append(0.05 + (beams @ facing) ** 2 / np.square(beams).sum(axis=1))
    expected = np.nansum(stack * weights, axis=0) / (np.array(weights) * ~np.isnan(stack)).sum(axis=0)
    assert np.mean(np.abs(volume.array[plain] - expected) > 0.05) < 1e-3


def test_slabs_join_and_spacing_is_kept(device, monkeypatch):
    stitched = stitched_on(device)
    whole = stitched.compound(spacing=3)
    monkeypatch.setattr(compounding, "_SLAB_VOXELS", 7 * whole.array[0].size)
    assert np.allclose(whole.spacing_mm, 3)
    assert np.mean(np.abs(stitched.compound(spacing=3).array - whole.array) > 0.05) < 1e-3
    with pytest.raises(mmr.InputError, match="too large for memory"):
        stitched.compound(spacing=0.01)


def test_clearance_is_the_euclidean_distance(device):
    region = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(21, 30, 19)), 3) > -0.02
    found = run_on(device, lambda workspace, _: workspace.download(compounding.clearance(workspace, region)))
    assert np.abs(found / 256 - ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1, 1:-1]).max() < 0.003
