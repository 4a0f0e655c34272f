import pickle

import numpy as np
import pytest
from Testing.compute import oracles
from Testing.compute.fixtures import awkward_grid, deformation, texture

import MultiModalRegLib as mmr
from MultiModalRegLib.transforms.fields import interpolate

POINTS = np.random.default_rng(0).uniform(-50, 50, (2000, 3))
LIKE = mmr.Volume(np.zeros((9, 10, 11)), awkward_grid((9, 10, 11), 5, 7.3))


def test_points_follow_the_b_spline_inside_and_the_matrix_beyond():
    transform = deformation()
    assert np.allclose(transform(POINTS), oracles.deformed(transform, POINTS), atol=1e-6)
    assert np.allclose(transform([500, 0, 0]), mmr.LinearTransform(transform.matrix)([500, 0, 0]))


def test_jacobian_matches_finite_differences(device):
    transform, points = deformation(), oracles.grid_points(LIKE.array.shape, LIKE.ijk_to_ras)
    expected = np.linalg.det(oracles.slopes(lambda moved: oracles.deformed(transform, moved), points))
    assert np.ptp(expected) > 0.3
    assert np.allclose(mmr.jacobian(transform, LIKE, device=device).array, expected, atol=1e-5)


def test_jacobian_of_a_matrix_is_its_determinant():
    assert np.allclose(mmr.jacobian(np.diag([2, 3, 0.5, 1]), LIKE).array, 3)


def test_interpolation_passes_through_the_values(workspace):
    expected = np.zeros((14, 15, 16, 3), np.float32)
    expected[3:-3, 3:-3, 3:-3] = texture((8, 9, 10, 3), sigma=0.5)
    values = oracles.spline(expected, oracles.grid_points(expected.shape[:3], np.eye(4)))
    found = workspace.empty(expected.shape, np.float32)
    interpolate(workspace, workspace.upload(values.astype(np.float32)), found)
    assert np.allclose(workspace.download(found), expected, atol=1e-3)


@pytest.mark.parametrize("reach_mm", [1, 2.5, 4])
def test_inverse_brings_points_back_and_states_its_fits_residual(reach_mm):
    forward = deformation(reach_mm=reach_mm)
    inverse = forward.inverse()
    assert np.linalg.norm(inverse(forward(POINTS)) - POINTS, axis=1).max() < 1e-3
    assert np.linalg.norm(forward(inverse(POINTS)) - POINTS, axis=1).max() < 1e-3
    missed_mm = np.linalg.norm(inverse.fitted(forward(POINTS)) - POINTS, axis=1).max()
    assert 0.3 * inverse.residual_mm < missed_mm < 1.5 * inverse.residual_mm
    assert inverse.inverse() is forward


@pytest.mark.parametrize("kind", ["linear", "deformable", "inverse"])
def test_points_of_any_shape(kind):
    bent = deformation()
    transform = {"linear": mmr.LinearTransform(bent.matrix), "deformable": bent, "inverse": bent.inverse()}[kind]
    expected = transform(POINTS[:6])
    assert np.allclose(transform(POINTS[0].tolist()), expected[0])
    assert np.allclose(transform(POINTS[:6].reshape(2, 3, 3)), expected.reshape(2, 3, 3))
    assert transform(np.empty((0, 3))).shape == (0, 3)
    assert np.allclose(transform([[np.nan, 0, 0], POINTS[0]]), [[np.nan] * 3, expected[0]], equal_nan=True)
    assert np.array_equal(pickle.loads(pickle.dumps(transform))(POINTS[:6]), expected)
    with pytest.raises(mmr.InputError, match=r"\(n, 3\)"):
        transform(POINTS.T)


def test_linear_transforms_compose_and_invert():
    first, second = (mmr.LinearTransform(deformation(seed).matrix) for seed in (0, 1))
    assert np.allclose((second @ first)(POINTS), second(first(POINTS)))
    assert np.allclose(first.inverse()(first(POINTS)), POINTS)
