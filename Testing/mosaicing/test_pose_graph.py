import numpy as np
import pytest
from scipy.linalg import logm
from scipy.sparse.csgraph import minimum_spanning_tree

from MultiModalRegLib.geometry import motions
from MultiModalRegLib.geometry.pose_distance import PoseDistance
from MultiModalRegLib.mosaicing.graph import chained, forest, relative
from MultiModalRegLib.mosaicing.pose_graph import normalise, solve_robustly


def loop(seed, count=10, reach=2, noise_mm=0.3):
    rng = np.random.default_rng(seed)
    poses = motions.exp(rng.normal(size=(count, 6)) * [30, 30, 30, 0.5, 0.5, 0.5])
    pairs = np.array([sorted((n, (n + step) % count)) for n in range(count) for step in range(1, reach + 1)])
    noise = motions.exp(rng.normal(0, noise_mm, (len(pairs), 6)) / [1, 1, 1, 40, 40, 40])
    return rng, poses, pairs, relative(poses, pairs) @ noise, rng.uniform(0.2, 0.7, len(pairs))


def test_tree_is_the_maximum_spanning_one_and_chains_the_poses():
    _, poses, pairs, _, weights = loop(0)
    matrix = np.zeros((10, 10))
    matrix[tuple(pairs.T)] = -weights
    tree, labels = forest(10, pairs, weights)
    assert weights[tree].sum() == pytest.approx(-minimum_spanning_tree(matrix).sum())
    assert not labels.any()
    assert np.allclose(chained(poses[[0] * 10], pairs[tree], relative(poses, pairs[tree])), poses)


def test_lie_normalisation_minimises_the_weighted_mahalanobis_distances():
    rng, poses, pairs, measured, weights = loop(1, 5, noise_mm=1.5)
    found, covariance = normalise(poses, pairs, measured, weights, 40.0)

    def cost(poses):
        logs = [
            logm(np.linalg.inv(m) @ np.linalg.inv(poses[b]) @ poses[a]).real
            for (a, b), m in zip(pairs, measured, strict=True)
        ]
        twists = np.array([[*log[:3, 3], log[2, 1], log[0, 2], log[1, 0]] for log in logs])
        return weights @ np.einsum("ni,ij,nj->n", twists, np.linalg.inv(covariance), twists)

    least = cost(found)
    for nudge in rng.normal(0, 0.003, (4, 5, 6)) / [1, 1, 1, 40, 40, 40]:
        assert min(cost(found @ motions.exp(nudge)), cost(found @ motions.exp(-nudge))) > least
    assert np.array_equal(found[0], poses[0])


@pytest.mark.parametrize("seed", range(12))
def test_one_wrong_pair_does_no_harm_even_with_the_best_score(seed):
    rng, poses, pairs, measured, weights = loop(seed)
    wrong = rng.integers(len(pairs))
    measured[wrong] @= motions.exp(rng.normal(size=6) * [20, 20, 20, 1, 1, 1])
    weights[wrong] = 1
    found, agreed = solve_robustly(poses[[0] * 10], pairs, measured, weights, 40.0, 4.0)
    assert PoseDistance.of_ball(40.0)(found, poses).max() < 2.5
    assert np.flatnonzero(~agreed).tolist() == [wrong]
