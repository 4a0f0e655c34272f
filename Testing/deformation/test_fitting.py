"""One grid's kernels, against finite differences and numpy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates
from Testing.compute.fixtures import centred, level_of, texture
from Testing.compute.oracles import BRIGHTEST

from MultiModalRegLib.compute import Buffer
from MultiModalRegLib.deformation.bending import measuring, terms_of
from MultiModalRegLib.deformation.fitting import Fit
from MultiModalRegLib.deformation.grids import Displacement, Grid, reconcile
from MultiModalRegLib.deformation.images import Blocks, Images, Pyramid, equally_sharp
from MultiModalRegLib.deformation.matching import match
from MultiModalRegLib.deformation.schedules import ONE_CONTRAST, Matching
from MultiModalRegLib.geometry.matrices import affine

SHAPE = (36, 40, 44)
FREE = replace(ONE_CONTRAST, strain=0, detail=0, bending=0, sliding=0, edge_offset=0, barrier=0, stiffening=0)


def images_of(workspace, source, target, shift_mm=(0, 0, 0)):
    """The target's content lies ``shift_mm`` from the source's."""
    grids = centred(SHAPE, 1.0), affine(shift=shift_mm) @ centred(SHAPE, 1.0)
    levels = [
        level_of(workspace, BRIGHTEST * voxels, grid) for voxels, grid in zip((source, target), grids, strict=True)
    ]
    return Images(Pyramid(workspace, levels[:1]), Pyramid(workspace, levels[1:]), 1.0, 40.0)


def field_of(workspace, grid, planes):
    field = Displacement.zero(workspace, grid)
    workspace.write(field.planes, np.ascontiguousarray(np.broadcast_to(planes, (3, *grid.shape)), np.float32))
    return field


def smooth_field(grid, reach_mm, seed=0):
    planes = gaussian_filter(np.random.default_rng(seed).standard_normal((3, *grid.shape)), (0, 2, 2, 2))
    return planes * reach_mm / np.abs(planes).max()


def forces_and_value(images, blocks, planes, terms, schedule):
    """Each node's force before the first step, and the measure there."""
    workspace = images.workspace
    fit = Fit(images, blocks, field_of(workspace, blocks.grid, planes), terms, schedule)
    history = fit.run(1)
    forces = Buffer(fit._arguments["forces"], (3, *blocks.grid.shape), np.dtype(np.float32))
    return workspace.download(forces), terms.values(workspace.download(history))[0]


@pytest.mark.parametrize("metric", ["lncc", "lc2", "mi", "nmi"])
def test_forces_point_along_the_finite_differences_of_the_measure(workspace, metric):
    """Gauss-Newton holds each window's regression still, so the direction is exact and the length is not."""
    scan = texture(SHAPE, sigma=2.5)
    images = images_of(workspace, scan, scan**2, (0.9, -0.6, 0.4))
    blocks, terms = Blocks.of(images, 2, 1), terms_of(metric, FREE)
    forces, _ = forces_and_value(images, blocks, 0, terms, FREE)
    steps = 0.2 * np.eye(3).reshape(3, 3, 1, 1, 1)
    ahead, behind = (
        [forces_and_value(images, blocks, sign * step, terms, FREE)[1] for step in steps] for sign in (1, -1)
    )
    slope, force = np.subtract(ahead, behind), forces.sum(axis=(1, 2, 3))
    assert slope @ force / np.linalg.norm(slope) / np.linalg.norm(force) > 0.98


def slopes(planes, grid):
    return [np.diff(planes, axis=3 - axis) / step_mm for axis, step_mm in enumerate(grid.step_mm)]


def strain_energy(planes, grid):
    return sum(np.square(each).sum() for each in slopes(planes, grid)) / 2


def bending_energy(planes, grid):
    laplacian = sum(
        np.diff(each, axis=3 - axis, prepend=0, append=0) / grid.step_mm[axis]
        for axis, each in enumerate(slopes(planes, grid))
    )
    return grid.step_mm[0] ** 2 * np.square(laplacian).sum() / 2


@pytest.mark.parametrize(("term", "energy"), [("strain", strain_energy), ("bending", bending_energy)])
def test_penalties_match_finite_differences(workspace, term, energy):
    flat = np.full(SHAPE, 0.5)
    images, schedule = images_of(workspace, flat, flat), replace(FREE, **{term: 1.0})
    blocks = Blocks.of(images, 4, 1)
    planes, way = smooth_field(blocks.grid, 1), smooth_field(blocks.grid, 1e-3, seed=1)
    forces, _ = forces_and_value(images, blocks, planes, terms_of("lncc", schedule), schedule)
    change = energy(planes + way, blocks.grid) - energy(planes - way, blocks.grid)
    assert -2 * (forces * way).sum() == pytest.approx(change, rel=1e-3)


def test_a_windows_correlation_is_pearsons(workspace):
    source, target = texture(SHAPE, 0, 1), texture(SHAPE, 0, 1) + texture(SHAPE, 1, 1)
    images = images_of(workspace, source, target / 2)
    blocks = Blocks.of(images, 2, 1)
    grid, schedule = blocks.grid, replace(FREE, window_voxels=6)
    with measuring(images, blocks, Displacement.zero(workspace, grid), "lncc", schedule) as fit:
        found = fit.quality().correlation[9, 10, 11]
    i, j, k = np.rint(grid.origin_mm + (11, 10, 9) * grid.step_mm - centred(SHAPE, 1.0)[:3, 3] - 2.5).astype(int)
    window = slice(k, k + 6), slice(j, j + 6), slice(i, i + 6)
    assert found == pytest.approx(np.corrcoef(source[window].ravel(), target[window].ravel())[0, 1], abs=0.02)


@pytest.mark.parametrize("contrast", [lambda scan: scan, lambda scan: 1 - scan, lambda scan: np.cos(5 * scan) ** 2])
def test_the_discrete_search_finds_a_shift_beyond_any_gradient_in_any_contrast(workspace, contrast):
    scan, shift_mm = texture(SHAPE, sigma=1.2), np.array([5, -4, 3])
    forward, backward = match(images_of(workspace, scan, contrast(scan), shift_mm), Matching(40, 6))
    for field, sign in ((forward, 1), (backward, -1)):
        middle = workspace.download(field.planes)[:, 5:-5, 5:-5, 9:-9].reshape(3, -1)
        assert np.abs(middle.T - sign * shift_mm).max() < 0.5


def test_regridding_interpolates_and_fades(workspace):
    own = Grid.over(np.array([[0.0, 0, 0], [30, 20, 25]]), np.array([3.0, 4, 5]))
    planes, grid = smooth_field(own, 3), Grid.over(np.array([[-20.0, -20, -20], [50, 40, 45]]), np.full(3, 2.5))
    found = workspace.download(field_of(workspace, own, planes).on(workspace, grid, 10.0).planes)
    ijk = (grid.origin_mm + np.stack(np.indices(grid.shape)[::-1], -1) * grid.step_mm - own.origin_mm) / own.step_mm
    kept = (1 - np.abs(ijk - ijk.clip(0, own.size - 1)) * own.step_mm / 10).clip(0).prod(axis=-1)
    expected = [
        kept * map_coordinates(plane, np.moveaxis(ijk, -1, 0)[::-1], order=1, mode="nearest") for plane in planes
    ]
    assert np.allclose(found, expected, atol=1e-4)


def test_opposite_displacements_meet_halfway(workspace):
    grid = Grid.over(np.array([[0.0, 0, 0], [20, 20, 20]]), np.full(3, 2.0))
    along_x = np.array([1.0, 0, 0]).reshape(3, 1, 1, 1)
    forward, backward = field_of(workspace, grid, 3 * along_x), field_of(workspace, grid, -along_x)
    gap = grid.planes(workspace, 1)
    reconcile(workspace, forward, backward, gap)
    assert np.allclose(workspace.download(gap), 2)
    assert np.allclose(workspace.download(forward.planes), 2 * along_x)
    assert np.allclose(workspace.download(backward.planes), -2 * along_x)


def test_the_sharper_scan_is_blurred_across_the_others_slices_whichever_axis_that_is(workspace):
    thin = level_of(workspace, BRIGHTEST * texture(SHAPE), centred(SHAPE, 1.0))
    thick = level_of(workspace, BRIGHTEST * texture((6, 40, 44)), centred((6, 40, 44), (1, 1, 6)))
    slices_along_x = affine(np.roll(np.eye(3), 2, axis=0))
    blurred, same = equally_sharp(workspace, thin, thick, slices_along_x)
    assert same is thick and np.allclose(blurred.blur_mm, (3, 0.5, 0.5))
