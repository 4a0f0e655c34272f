import numpy as np
from Testing.compute.fixtures import motion

from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.geometry.pose_distance import PoseDistance


def test_it_is_the_root_mean_square_over_the_points():
    points = np.random.default_rng(0).normal((5, -20, 0), (10, 30, 60), (200, 3))
    first, second = motion(0, 20, 30), motion(1, 5, 70) @ np.diag([1.1, 1, 0.8, 1])
    expected = np.sqrt(np.square(map_points(first, points) - map_points(second, points)).sum(axis=1).mean())
    assert np.isclose(PoseDistance.of_points(points)(first, second), expected)


def test_a_ball_is_points_in_all_directions():
    points, pose = 50 * np.vstack([np.eye(3), -np.eye(3)]), motion(0, 20, 30)
    assert np.isclose(PoseDistance.of_ball(50)(pose, np.eye(4)), PoseDistance.of_points(points)(pose, np.eye(4)))


def test_the_first_of_close_poses_is_kept():
    poses = affine(shift=np.outer([0, 1, 10, 11, 30], (1, 0, 0)))
    assert PoseDistance.of_ball(50).distinct(poses, 2).tolist() == [True, False, True, False, True]
