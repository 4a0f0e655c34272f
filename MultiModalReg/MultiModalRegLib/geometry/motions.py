"""Rigid motions as the Lie group SE(3). A twist is a shift in mm and then a rotation vector. All take stacks."""

import numpy as np

from .matrices import affine

_GENERATORS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)


def cross_matrix(vectors: np.ndarray) -> np.ndarray:
    """The matrix that takes ``x`` to ``vector x x``."""
    return (vectors @ _GENERATORS).reshape(*vectors.shape, 3)


def _series(turns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rotation of a rotation vector, and the mean of all rotations on the way to it."""
    angles = np.maximum(np.linalg.norm(turns, axis=-1), 1e-5)[..., None, None]
    cross = cross_matrix(turns)
    square = cross @ cross
    first, second = np.sin(angles) / angles, 2 * (np.sin(angles / 2) / angles) ** 2
    return np.eye(3) + first * cross + second * square, np.eye(3) + second * cross + (1 - first) / angles**2 * square


def exp(twists: np.ndarray) -> np.ndarray:
    rotations, means = _series(twists[..., 3:])
    return affine(rotations, (means @ twists[..., :3, None])[..., 0])


def log(motions: np.ndarray) -> np.ndarray:
    """The twist of the smallest angle that gives each motion."""
    r = motions[..., :3, :3]
    trace = np.trace(r, axis1=-2, axis2=-1)
    # Four times the outer product of the quaternion with itself: its largest row is precise at any angle.
    outer = np.empty((*trace.shape, 4, 4))
    outer[..., :3, :3] = r + np.swapaxes(r, -1, -2) + (1 - trace)[..., None, None] * np.eye(3)
    outer[..., 3, :3] = outer[..., :3, 3] = r.reshape(*trace.shape, 9) @ _GENERATORS.T
    outer[..., 3, 3] = 1 + trace
    largest = np.diagonal(outer, axis1=-2, axis2=-1).argmax(axis=-1)
    quaternions = np.take_along_axis(outer, largest[..., None, None], axis=-2)[..., 0, :]
    axes, cosines = quaternions[..., :3], quaternions[..., 3:]
    sines = np.maximum(np.linalg.norm(axes, axis=-1, keepdims=True), 1e-300)
    turns = np.copysign(2 * np.arctan2(sines, np.abs(cosines)), cosines) * (axes / sines)
    shifts = np.linalg.solve(_series(turns)[1], motions[..., :3, 3:])[..., 0]
    return np.concatenate([shifts, turns], axis=-1)


def inverse(motions: np.ndarray) -> np.ndarray:
    back = np.swapaxes(motions[..., :3, :3], -1, -2)
    return affine(back, -(back @ motions[..., :3, 3:])[..., 0])


def adjoint(motions: np.ndarray) -> np.ndarray:
    """The 6x6 matrix for which ``motion @ exp(twist) == exp(adjoint @ twist) @ motion``."""
    result = np.zeros((*motions.shape[:-2], 6, 6))
    result[..., :3, :3] = result[..., 3:, 3:] = motions[..., :3, :3]
    result[..., :3, 3:] = cross_matrix(motions[..., :3, 3]) @ motions[..., :3, :3]
    return result


def mean(motions: np.ndarray) -> np.ndarray:
    """The Fréchet mean of a list of motions: the one from which their twists sum to zero."""
    result = motions[0]
    for _ in range(100):
        step = log(inverse(result) @ motions).mean(axis=0)
        result = result @ exp(step)
        if np.abs(step).max() < 1e-10:
            break
    return result
