"""The measures of many views against the thesis's table 3.1, and their derivatives against finite differences."""

import numpy as np
import pytest
from Testing.fan_views import prepared, read_level, views_of

from MultiModalRegLib.compute import run_on
from MultiModalRegLib.geometry import motions
from MultiModalRegLib.geometry.matrices import map_points
from MultiModalRegLib.measures.measures import MEASURES
from MultiModalRegLib.mosaicing.compounding import compound_levels
from MultiModalRegLib.mosaicing.graph import relative, twist_scale
from MultiModalRegLib.mosaicing.objectives import CONGEALING_WINDOW, PairSum, VoxelWise
from MultiModalRegLib.mosaicing.views import MIDDLE

MOMENTS = np.array([(0.35, 0.2), (0.4, 0.25), (0.3, 0.15), (0.45, 0.2)])
OFF = motions.exp(np.random.default_rng(0).normal(size=(4, 6)) * [1, 1, 1, 0.02, 0.02, 0.02])


def entropy(stack):
    window = np.exp(-0.5 * ((stack[:, None] - stack) / CONGEALING_WINDOW) ** 2)
    return -np.nanmean(
        np.where(np.isnan(stack), np.nan, np.log(np.nansum(window, axis=1) / counts(stack) + 1e-99)), axis=0
    )


def counts(stack):
    return (~np.isnan(stack)).sum(axis=0)


COSTS = {
    "voxel-variance": lambda stack: np.nanvar(stack, axis=0),
    "voxel-sad": lambda stack: np.nanmean(np.abs(stack - np.nanmean(stack, axis=0)), axis=0),
    "voxel-ncc": lambda stack: -np.nanprod((stack - MOMENTS[:, :1]) / MOMENTS[:, 1:], axis=0),
    "congealing": entropy,
}


@pytest.mark.parametrize("metric", COSTS)
def test_voxel_wise_measures(device, metric):
    def check(workspace, _):
        ensemble, poses = prepared(workspace, views_of(4))
        poses = poses @ OFF
        view, between = ensemble.views[0], np.linalg.inv(poses) @ poses[0]
        tables = ensemble.tables([view.density], [0], MIDDLE, 5000, 0)
        points = workspace.download(view.density.draw(view.levels[MIDDLE], 5000).planes)[:3].T
        levels = [each.levels[MIDDLE] for each in ensemble.views]
        stack = np.array(
            [
                read_level(workspace, *each)
                for each in zip(levels, [map_points(m, points) for m in between], strict=True)
            ]
        )
        met = ~np.isnan(stack[0]) & (counts(stack) > 1)
        stack, points = stack[:, met], points[met]
        objective = VoxelWise(tables, [[0, 1, 2, 3]], np.ones(1), metric, MOMENTS * 32767)
        value, gradient, _ = objective.derivatives(poses)
        assert set(counts(stack)) == {2, 3, 4}
        assert value == pytest.approx(-COSTS[metric](stack).mean(), rel=2e-3)
        assert objective.values(np.array([poses @ OFF, poses]))[1] == pytest.approx(value)

        def weighted(twist):
            """The first view moves through points that stay, each weighted by the number of views there."""
            moved = read_level(workspace, levels[0], map_points(motions.exp(-twist), points))
            own = np.where(np.isnan(moved), stack[0], moved)
            return -np.mean(counts(stack) * COSTS[metric](np.vstack([own, stack[1:]])))

        expected = np.array(
            [(weighted(step) - weighted(-step)) / 2e-4 for step in 1e-4 * np.eye(6) / twist_scale(40.0)]
        )
        assert np.abs(gradient[0] / twist_scale(40.0) - expected).max() < 0.02 * np.abs(expected).max()

    run_on(device, check)


def test_summed_pairs(device):
    def check(workspace, _):
        ensemble, poses = prepared(workspace, views_of(4))
        poses = poses @ OFF
        pairs, overlaps = ensemble.graph(poses)
        regions = ensemble.regions(pairs, poses)
        tables = ensemble.tables(regions, pairs[:, 0], MIDDLE, 4096, 0)
        objective = PairSum(tables, pairs, np.arange(len(pairs)), pairs[:, 1], overlaps, MEASURES["ssd"])
        drawn = [
            workspace.download(region.draw(ensemble.views[a].levels[MIDDLE], 4096, seed=n).planes)
            for n, (region, (a, _)) in enumerate(zip(regions, pairs, strict=True))
        ]

        def squares(poses):
            differences = [
                read_level(workspace, ensemble.views[b].levels[MIDDLE], map_points(motion, planes[:3].T))
                - planes[3] / 32767
                for (_, b), motion, planes in zip(pairs, relative(poses, pairs), drawn, strict=True)
            ]
            return np.where([planes[3] >= 0 for planes in drawn], np.square(differences), np.nan)

        start = squares(poses)
        assert np.isnan(start).mean() < 0.1, "samples outside the region of overlap"
        steps = 1e-4 * (np.eye(24) / np.tile(twist_scale(40.0), 4)).reshape(24, 4, 6)
        slopes = [np.nanmean(squares(poses @ motions.exp(-s)) - squares(poses @ motions.exp(s)), axis=1) for s in steps]
        expected = np.array(slopes) @ overlaps / 2e-4
        value, gradient, _ = objective.derivatives(poses)
        assert value == pytest.approx(-np.nanmean(start, axis=1) @ overlaps, rel=1e-3)
        assert np.abs((gradient / twist_scale(40.0)).ravel() - expected).max() < 0.01 * np.abs(expected).max()
        sets = np.array([poses, poses, poses @ OFF])
        sets[1, 2] = sets[2, 2]
        assert objective.values(sets) == pytest.approx([objective.derivatives(each)[0] for each in sets])

    run_on(device, check)


def test_partial_compounding_is_the_mean_of_the_neighbours(device):
    def check(workspace, _):
        ensemble, poses = prepared(workspace, views_of(4))
        own, *others = (view.levels[MIDDLE] for view in ensemble.views[:3])
        between = np.linalg.inv(poses[1:3]) @ poses[0]
        voxels = workspace.download(compound_levels(workspace, own, others, between).voxels).ravel()
        points = map_points(own.ijk_to_frame, np.argwhere(np.ones(own.voxels.shape))[:, ::-1])
        mean = np.mean(
            [read_level(workspace, level, map_points(m, points)) for level, m in zip(others, between, strict=True)],
            axis=0,
        )
        assert np.nanmax(np.abs(mean * 32767 - voxels)) < 1
        assert voxels[0] == -1

    run_on(device, check)
