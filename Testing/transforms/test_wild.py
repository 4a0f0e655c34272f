"""A harsh deformation is inverted, resampled through and saved as exactly as a gentle one."""

from functools import cache

import numpy as np
import pytest
from Testing.compute import oracles
from Testing.io.outside_readers import mapped_by_itk, mapped_by_mrml
from Testing.transforms.wild import wild_deformation

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.transforms.sampling import displacements


@cache
def wild():
    return wild_deformation((48, 52, 56), 3, steps=7)


def scattered(transform, count):
    return map_points(
        transform.grid_to_ras, np.random.default_rng(0).uniform(-2, transform.domain.size + 2, (count, 3))
    )


def test_it_is_harsh():
    changes = mmr.jacobian(wild(), wild().domain).array
    assert 0 < changes.min() < 0.08 and changes.max() > 10
    assert np.linalg.norm(wild().coefficients, axis=-1).max() > 40


def test_forward_then_inverse_at_scattered_points():
    points = scattered(wild(), 100_000)
    assert np.linalg.norm(wild().inverse()(wild()(points)) - points, axis=1).max() < 0.002


def test_the_inverse_on_a_grid(device):
    grid = wild().inverse().domain
    points = oracles.grid_points(grid.array.shape, grid.ijk_to_ras)
    found = points + displacements(wild().inverse(), grid, device)
    assert np.linalg.norm(wild()(found) - points, axis=-1).max() < 0.002


@pytest.mark.parametrize("voxel_mm", [0.3, 4])
def test_resampling_on_grids_finer_and_coarser_than_the_lattice(device, voxel_mm):
    source = affine(20 * np.eye(3), (-200, -200, -200))
    coordinate = mmr.Volume(oracles.grid_points((21, 21, 21), source)[..., 0].astype(np.float32), source)
    like = mmr.Volume(np.zeros((20, 20, 21)), affine(voxel_mm * np.eye(3), np.full(3, -10 * voxel_mm)))
    expected = wild()(oracles.grid_points(like.array.shape, like.ijk_to_ras))[..., 0]
    assert np.allclose(mmr.resample(coordinate, wild(), like, device=device).array, expected, atol=2e-3)


def test_the_file_holds_single_precision_and_maps_alike_elsewhere(tmp_path):
    wild().save(tmp_path / "t.h5")
    assert (tmp_path / "t.h5").stat().st_size < 1.02 * wild().coefficients.nbytes
    points = scattered(wild(), 500)
    for reader in (mapped_by_itk, mapped_by_mrml):
        assert np.linalg.norm(reader(tmp_path / "t.h5", points) - wild()(points), axis=1).max() < 1e-3


def test_nothing_is_read_before_it_is_used():
    coefficients = np.broadcast_to(np.float32(np.nan), (4000, 4000, 4000, 3))
    back = mmr.DeformableTransform(np.eye(4), coefficients, np.eye(4)).inverse()
    assert np.array_equal((np.diag([2, 2, 2, 1]) @ back.inverse()).matrix, np.diag([2, 2, 2, 1]))
    with pytest.raises(mmr.InputError, match="NaN"):
        mmr.DeformableTransform(np.eye(4), coefficients[:5, :5, :5], np.eye(4))([0, 0, 0])


def test_a_fold_still_gives_a_point_that_maps_to_the_goal():
    folded = mmr.DeformableTransform(np.eye(4), np.random.default_rng(0).normal(0, 0.9, (9, 9, 9, 3)), np.eye(4))
    assert mmr.jacobian(folded, folded.domain).array.min() < 0
    goals = scattered(folded, 5000)
    assert np.mean(np.linalg.norm(folded(folded.inverse()(goals)) - goals, axis=1) < 1e-3) > 0.995
