"""4x4 homogeneous matrices. Functions that say so also take stacks of shape (..., 4, 4)."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .rotations import from_vectors, to_vector

_WORST_CONDITION = 1e8


def checked_matrix(matrix: ArrayLike, what: str) -> np.ndarray:
    """A read-only float64 copy of an invertible affine matrix; ``what`` names it in the error."""
    try:
        result = np.array(matrix, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a 4x4 matrix of numbers, not {type(matrix).__name__}.") from None
    if result.shape != (4, 4):
        raise InputError(f"{what} must be a 4x4 matrix, but its shape is {result.shape}.")
    if not np.isfinite(result).all():
        raise InputError(f"{what} holds NaN or infinite entries.")
    if np.abs(result[3] - (0, 0, 0, 1)).max() > 1e-6:
        raise InputError(f"{what} must end in the row 0 0 0 1. Is it transposed?")
    stretches = np.linalg.svd(result[:3, :3], compute_uv=False)
    if stretches[2] * _WORST_CONDITION <= stretches[0]:
        raise InputError(f"{what} is singular: it flattens space. Check for a zero spacing or two parallel axes.")
    result[3] = (0, 0, 0, 1)
    result.flags.writeable = False
    return result


def checked_points(points: ArrayLike) -> np.ndarray:
    """Points of shape (3,) or (..., 3), as float64."""
    coordinates = np.asarray(points, np.float64)
    if coordinates.shape[-1:] != (3,):
        raise InputError(f"Points must have the shape (n, 3), not {coordinates.shape}.")
    return coordinates


def affine(linear: ArrayLike | None = None, shift: ArrayLike = (0, 0, 0)) -> np.ndarray:
    """The matrix of ``x -> linear @ x + shift``. Takes stacks."""
    linear = np.eye(3) if linear is None else np.asarray(linear)
    shift = np.asarray(shift)
    result = np.zeros((*np.broadcast_shapes(linear.shape[:-2], shift.shape[:-1]), 4, 4))
    result[..., :3, :3] = linear
    result[..., :3, 3] = shift
    result[..., 3, 3] = 1
    return result


def about(pivot: ArrayLike, linear: ArrayLike, shift: ArrayLike = (0, 0, 0)) -> np.ndarray:
    """The matrix that applies ``linear`` around ``pivot``, then shifts. Takes stacks."""
    return affine(linear, np.add(pivot, shift)) @ affine(shift=np.negative(pivot))


def map_points(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Map points of shape (..., 3) by one matrix."""
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def turned(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Vectors of shape (..., 3) under a matrix's linear part, as float32."""
    # Row by row: one long product would wake BLAS's threads, which then spin against those of the kernels.
    return vectors @ np.ascontiguousarray(matrix[:3, :3].T, np.float32)


def determinants(matrices: np.ndarray) -> np.ndarray:
    """Of the linear parts of a stack, several times as fast as ``numpy.linalg.det``."""
    a, b, c, d, e, f, g, h, i = (matrices[..., row, column] for row in range(3) for column in range(3))
    return a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)


def nearest_orthogonal(linear: np.ndarray) -> np.ndarray:
    """The rotation, or reflection, of the polar decomposition. Takes stacks."""
    left, _, right = np.linalg.svd(linear)
    return left @ right


def part_way(motion: np.ndarray, share: float) -> np.ndarray:
    """A share of a motion about the origin: of its turn, of its stretch and of its shift."""
    rotation = nearest_orthogonal(motion[:3, :3])
    stretch = np.eye(3) + share * (rotation.T @ motion[:3, :3] - np.eye(3))
    return affine(from_vectors(share * to_vector(rotation)[None])[0] @ stretch, share * motion[:3, 3])


def rotation_degrees(matrix: np.ndarray) -> float:
    """The angle by which a matrix turns, leaving aside its scale and shear."""
    rotation = nearest_orthogonal(matrix[:3, :3])
    cosine = (np.trace(rotation) - np.sign(np.linalg.det(rotation))) / 2
    return float(np.degrees(np.arctan2(np.linalg.norm(rotation - rotation.T) / np.sqrt(8), cosine)))
