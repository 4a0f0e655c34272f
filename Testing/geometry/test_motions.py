import numpy as np
import pytest
from scipy.linalg import expm

from MultiModalRegLib.geometry import motions


@pytest.mark.parametrize("angle", [0, 1e-9, 1e-4, 0.3, 2.0, np.pi - 1e-6])
def test_exp_is_the_matrix_exponential_and_log_undoes_it(angle):
    twists = np.random.default_rng(0).normal(0, 30, (20, 6))
    twists[:, 3:] *= angle / np.linalg.norm(twists[:, 3:], axis=1, keepdims=True)
    for (x, y, z, a, b, c), motion in zip(twists, motions.exp(twists), strict=True):
        assert np.allclose(motion, expm([[0, -c, b, x], [c, 0, -a, y], [-b, a, 0, z], [0, 0, 0, 0]]), atol=1e-9)
    assert np.allclose(motions.log(motions.exp(twists)), twists, atol=1e-7)


def test_adjoint_and_inverse():
    first, twist = np.random.default_rng(1).normal(size=(2, 6))
    motion = motions.exp(first)
    assert np.allclose(motion @ motions.exp(twist), motions.exp(motions.adjoint(motion) @ twist) @ motion)
    assert np.allclose(motions.inverse(motion), np.linalg.inv(motion))


def test_mean_balances_the_twists_and_moves_with_the_frame():
    twists = np.random.default_rng(2).normal(size=(8, 6)) * [20, 20, 20, 0.3, 0.3, 0.3]
    some, frame = motions.exp(twists[1:]), motions.exp(5 * twists[0])
    mean = motions.mean(some)
    assert np.allclose(motions.log(np.linalg.inv(mean) @ some).sum(axis=0), 0, atol=1e-7)
    assert np.allclose(motions.mean(frame @ some @ np.linalg.inv(frame)), frame @ mean @ np.linalg.inv(frame))
