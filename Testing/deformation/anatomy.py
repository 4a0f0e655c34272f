"""Textured phantoms that move as real anatomy does, with exact answers."""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter
from Testing.compute import oracles
from Testing.compute.fixtures import centred, texture
from Testing.registration.cases import Case, places

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import map_points

SHAPE, VOXEL_MM = (56, 48, 52), 2.5
GRID = mmr.Volume(np.zeros(SHAPE), centred(SHAPE, VOXEL_MM))
POINTS = places(GRID)
RADII_MM = np.hypot(POINTS[..., 0], POINTS[..., 1])


def scan(voxels, seed=0, noise=0.01, modality="MR"):
    voxels = voxels + np.random.default_rng(seed).normal(0, noise, SHAPE)
    return mmr.Volume(voxels.astype(np.float32), GRID.ijk_to_ras, modality=modality)


def tissue(points, seed=0):
    """One endless texture of fine and coarse structure, from about 0 to 1."""
    shape = (80, 64, 64)
    voxels = (texture(shape, seed, 1.2) + texture(shape, seed + 1, 4)) / 2
    return oracles.at(voxels, map_points(np.linalg.inv(centred(shape, VOXEL_MM)), points), 3)


@cache
def still():
    return tissue(POINTS)


@cache
def sliding(slide_mm=16.0, radius_mm=36.0):
    """An organ that slides along a wall that stays. The points keep three voxels from the surface between them."""
    goals = POINTS + (radius_mm > RADII_MM)[..., None] * (0, 0, slide_mm)
    clear = (np.abs(RADII_MM - radius_mm) > 3 * VOXEL_MM) & (RADII_MM < 55) & (np.abs(POINTS[..., 2]) < 40)
    return Case(scan(tissue(goals)), scan(still(), 1), POINTS[clear][::7], goals[clear][::7])


def uptake(lesion_mm, seed):
    """A PET of a body with one hot lesion."""
    body = (RADII_MM < 50) * (0.5 + gaussian_filter(still(), 1))
    lesion = np.linalg.norm(POINTS - (12, -8, 5), axis=-1) < lesion_mm
    counts = np.random.default_rng(seed).poisson(20 * (body + 10 * lesion))
    return mmr.Volume(gaussian_filter(counts.astype(np.float32), 1.2), GRID.ijk_to_ras)


def streaked(seed):
    """A CT whose middle slices cross a metal rod, with streaks of their own."""
    angles = (np.arctan2(POINTS[..., 1], POINTS[..., 0]) % np.pi / np.pi * 59).astype(int)
    rays = gaussian_filter(np.random.default_rng(seed).normal(size=(SHAPE[0], 60)), 1.5, mode="wrap")
    streaks = 500 * np.take_along_axis(rays[:, None] / rays.std(), angles, 2) * np.exp(-RADII_MM / 60)
    rod = np.abs(POINTS[..., 2]) < 25
    voxels = np.where(RADII_MM < 55, 600 * still() - 250, -1000) + rod * streaks
    return scan(np.where(rod & (RADII_MM < 6), 3071, voxels), seed, 10, "CT")
