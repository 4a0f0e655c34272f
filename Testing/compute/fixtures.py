"""Workspaces, and small volumes whose content is known everywhere."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

import MultiModalRegLib as mmr
from MultiModalRegLib.compute.cpu import cpu_workspace
from MultiModalRegLib.compute.cuda import cuda_workspace
from MultiModalRegLib.geometry.matrices import affine
from MultiModalRegLib.preparation.pyramid import Level


@pytest.fixture
def workspace(device):
    with {"cpu": cpu_workspace, "cuda": cuda_workspace}[device]() as opened:
        yield opened


def motion(seed, mm=5.0, degrees=10.0):
    """Exactly that turn about the origin and that shift, in directions that the seed picks."""
    axis, way = (vector / np.linalg.norm(vector) for vector in np.random.default_rng(seed).standard_normal((2, 3)))
    return affine(Rotation.from_rotvec(np.radians(degrees) * axis).as_matrix(), mm * way)


def centred(shape, linear):
    """The ``ijk_to_ras`` that puts the middle of an array at the origin."""
    linear = np.diag(np.broadcast_to(linear, 3)) if np.ndim(linear) < 2 else np.asarray(linear)
    return affine(linear, linear @ (1 - np.array(shape[::-1])) / 2)


def awkward_grid(shape, seed=0, spacing_mm=1.0):
    """Oblique, sheared, left-handed and with three spacings."""
    linear = spacing_mm * np.array([[-1.0, 0.15, 0], [0, 1.2, 0.2], [0, 0, 1.45]])
    return motion(seed, 0, 25) @ centred(shape, linear)


def texture(shape, seed=0, sigma=2.0):
    """Smooth noise from 0 to 1."""
    smooth = gaussian_filter(np.random.default_rng(seed).standard_normal(shape), sigma, mode="wrap")
    return (smooth - smooth.min()) / np.ptp(smooth)


def level_of(workspace, voxels, ijk_to_frame):
    spacing_mm = np.linalg.norm(ijk_to_frame[:3, :3], axis=0)
    return Level(workspace.upload(np.asarray(voxels).astype(np.int16)), ijk_to_frame, spacing_mm / 2)


def deformation(seed=0, reach_mm=2.0, step_mm=6.0):
    """A random B-spline on an oblique, left-handed lattice around the origin, followed by a turn and a stretch."""
    coefficients = np.zeros((11, 12, 13, 3), np.float32)
    coefficients[3:-3, 3:-3, 3:-3] = np.random.default_rng(seed).uniform(-reach_mm, reach_mm, (5, 6, 7, 3))
    matrix = motion(seed, 2, 8) @ np.diag([1.05, 1, 0.9, 1])
    lattice = motion(seed + 1, 0, 25) @ centred(coefficients.shape[:3], step_mm * np.array([-1, 1.2, 1.45]))
    return mmr.DeformableTransform(matrix, coefficients, lattice)
