"""Rotations in bulk."""

from functools import lru_cache

import numpy as np


def from_quaternions(quaternions: np.ndarray) -> np.ndarray:
    """Matrices (n, 3, 3) from quaternions (n, 4) of any length, scalar last."""
    unit = quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)
    cross = np.zeros((len(unit), 3, 3))
    cross[:, [2, 0, 1], [1, 2, 0]], cross[:, [1, 2, 0], [2, 0, 1]] = unit[:, :3], -unit[:, :3]
    return np.eye(3) + 2 * unit[:, 3, None, None] * cross + 2 * cross @ cross


def from_vectors(vectors: np.ndarray) -> np.ndarray:
    """Matrices (n, 3, 3) from rotation vectors (n, 3), whose length is the angle in radians."""
    angles = np.linalg.norm(vectors, axis=1, keepdims=True)
    return from_quaternions(np.hstack([vectors * np.sinc(angles / (2 * np.pi)) / 2, np.cos(angles / 2)]))


def to_vector(rotation: np.ndarray) -> np.ndarray:
    """The rotation vector of one matrix."""
    axis = np.linalg.svd(rotation - np.eye(3))[2][2]
    twist = rotation - rotation.T
    return axis * np.arctan2(axis @ [twist[2, 1], twist[0, 2], twist[1, 0]], np.trace(rotation) - 1)


@lru_cache(8)
def spread_rotations(count: int) -> np.ndarray:
    """Rotations that cover all orientations evenly: Alexa's super-Fibonacci spiral (CVPR 2022). Do not change them."""
    steps = np.arange(count) + 0.5
    inner, outer = np.sqrt(steps / count), np.sqrt(1 - steps / count)
    first, second = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    return from_quaternions(
        np.stack([inner * np.sin(first), inner * np.cos(first), outer * np.sin(second), outer * np.cos(second)], axis=1)
    )
