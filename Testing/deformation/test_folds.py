import numpy as np
import pytest
from Testing.deformation.test_fitting import field_of, smooth_field

import MultiModalRegLib as mmr
from MultiModalRegLib.deformation.folds import folds, shrink_to_unfold
from MultiModalRegLib.deformation.grids import Grid
from MultiModalRegLib.deformation.splines import spline_of
from MultiModalRegLib.geometry.matrices import affine
from MultiModalRegLib.transforms.fields import Field, jacobians

GRID = Grid.over(np.array([[0.0, 0, 0], [44, 40, 36]]), np.full(3, 2.0))
NOTHING_RIGID = np.empty((0, 3))


def least_jacobian(workspace, spline):
    """At four points to each step of the lattice."""
    shape = tuple(4 * count for count in spline.coefficients.shape[:3])
    return jacobians(workspace, spline, shape, spline.lattice_to_mm @ affine(np.eye(3) / 4)).min()


def exported(workspace, planes):
    edge_mm = np.abs(planes).max(axis=(1, 2, 3))
    return spline_of(workspace, field_of(workspace, GRID, planes), edge_mm, np.eye(4), NOTHING_RIGID)


def at_nodes(workspace, spline):
    """The spline's displacement, as planes of ``GRID``."""
    transform = mmr.DeformableTransform(np.eye(4), workspace.download(spline.coefficients), spline.lattice_to_mm)
    points = GRID.origin_mm + np.stack(np.indices(GRID.shape)[::-1], -1) * GRID.step_mm
    return np.moveaxis(transform(points) - points, -1, 0)


def test_the_spline_follows_the_nodes_and_ends_in_zeros(workspace):
    planes = smooth_field(GRID, 1.5)
    unfolded = exported(workspace, planes)
    assert not unfolded.smoothed
    assert np.abs(at_nodes(workspace, unfolded.spline) - planes)[:, 1:-1, 1:-1, 1:-1].max() < 0.05
    coefficients = workspace.download(unfolded.spline.coefficients)
    assert np.count_nonzero(coefficients) == np.count_nonzero(coefficients[3:-3, 3:-3, 3:-3])


def test_a_fold_in_one_place_leaves_the_rest_alone(workspace):
    planes = smooth_field(GRID, 1)
    planes[0, 4:7, 4:7, 4:7] += 6
    unfolded = exported(workspace, planes)
    assert unfolded.smoothed and unfolded.kept_share == 1
    assert least_jacobian(workspace, unfolded.spline) > 0
    assert np.abs(at_nodes(workspace, unfolded.spline) - planes)[:, 12:-1, 12:-1, 12:-1].max() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_field_that_folds_everywhere_ends_without_a_fold(workspace, seed):
    planes = smooth_field(GRID, 12, seed) + np.random.default_rng(seed).normal(0, 1, (3, *GRID.shape))
    assert least_jacobian(workspace, exported(workspace, planes).spline) > 0


def test_a_folded_spline_is_shrunk_until_it_folds_nowhere(workspace):
    coefficients = np.zeros((12, 12, 12, 3), np.float32)
    coefficients[3:-3, 3:-3, 3:-3] = np.random.default_rng(0).uniform(-4, 4, (6, 6, 6, 3))
    spline = Field(workspace.upload(coefficients), np.eye(4))
    assert folds(workspace, spline) and least_jacobian(workspace, spline) < 0
    share = shrink_to_unfold(workspace, spline)
    assert np.allclose(workspace.download(spline.coefficients), share * coefficients, atol=1e-5)
    assert 0 < least_jacobian(workspace, spline) < 0.4
