import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from MultiModalRegLib.geometry.matrices import about, affine, map_points, part_way, rotation_degrees
from MultiModalRegLib.geometry.rotations import from_vectors, spread_rotations, to_vector

VECTORS = st.tuples(*[st.floats(-1.8, 1.8)] * 3)


@given(VECTORS)
@example((0, 0, 0))
@example((0, np.pi, 0))
def test_rotations_agree_with_scipy(vector):
    expected = Rotation.from_rotvec(vector)
    assert np.allclose(from_vectors(np.array([vector]))[0], expected.as_matrix())
    assert np.allclose(Rotation.from_rotvec(to_vector(expected.as_matrix())).as_matrix(), expected.as_matrix())
    stretched = affine(expected.as_matrix() @ np.diag([1.3, 0.8, 1]))
    assert rotation_degrees(stretched) == pytest.approx(np.degrees(expected.magnitude()), abs=1e-6)


@given(VECTORS)
def test_part_way_runs_from_rest_to_the_motion(vector):
    motion = affine(Rotation.from_rotvec(vector).as_matrix() @ np.diag([1.1, 0.9, 1]), (3, 4, 5))
    assert np.allclose(part_way(motion, 0), np.eye(4))
    assert np.allclose(part_way(motion, 1), motion)
    assert rotation_degrees(part_way(motion, 0.25)) == pytest.approx(rotation_degrees(motion) / 4, abs=1e-6)


def test_a_pivot_only_shifts():
    assert np.allclose(map_points(about((1, 2, 3), np.diag([2, -1, 5]), (1, 0, 0)), (1, 2, 3)), (2, 2, 3))


def test_spread_rotations_leave_no_orientation_far_from_one():
    spread = Rotation.from_matrix(spread_rotations(1200)).as_quat()
    wanted = Rotation.from_quat(np.random.default_rng(0).standard_normal((2000, 4))).as_quat()
    assert np.degrees(2 * np.arccos(np.abs(wanted @ spread.T).max(axis=1))).max() < 24
