"""Pairs of the torso phantom with known answers, made once."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.ndimage import binary_erosion, gaussian_filter
from Testing.compute import oracles
from Testing.compute.fixtures import awkward_grid, centred, motion, texture

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.phantoms.torso import centred_grid, phantom, phantom_pair

SIZE = (72, 54, 64)


@cache
def torso(moving="mr", seed=0, shift_mm=30, degrees=15, **settings):
    return phantom_pair("ct", moving, seed=seed, shift_mm=shift_mm, degrees=degrees, **{"size": SIZE, **settings})


@cache
def scan(contrast, seed=0, size=SIZE):
    return phantom(contrast, size, seed=seed)


def moved(volume, matrix):
    return replace(volume, ijk_to_ras=matrix @ volume.ijk_to_ras)


def places(volume):
    return oracles.grid_points(volume.array.shape, volume.ijk_to_ras)


def apart_mm(first, second):
    return np.linalg.norm(first - second, axis=-1)


def noise_like(volume, seed, sigma=0):
    noise = np.random.default_rng(seed).standard_normal(volume.array.shape, np.float32)
    return mmr.Volume(gaussian_filter(noise, sigma), volume.ijk_to_ras)


def part(contrast, centre_mm, size, spacing_mm, seed=5):
    """A small field of the torso, with a true header."""
    return phantom(contrast, size, affine(shift=centre_mm) @ centred_grid(size, spacing_mm), seed=seed)


def ultrasound_of(volume, centre_mm, side_mm, count=72, seed=0):
    """A fan of speckle among zeros, whose echoes come from the volume's tissue and its interfaces."""
    grid = mmr.Volume(np.zeros((count,) * 3), affine(shift=centre_mm) @ centred_grid(count, side_mm / count))
    tissue = gaussian_filter(oracles.at(volume.array, map_points(np.linalg.inv(volume.ijk_to_ras), places(grid))), 1)
    edges = np.linalg.norm(np.gradient(tissue), axis=0)
    k, j, i = np.indices(tissue.shape) / (count - 1)
    echo = 0.15 + 0.35 * tissue / np.percentile(tissue, 99) + 0.6 * edges / np.percentile(edges, 99)
    speckle = np.hypot(*gaussian_filter(np.random.default_rng(seed).normal(size=(2, *k.shape)), (0, 0.7, 0.7, 0.7)))
    image = 130 * echo * np.exp(-0.6 * k) * (speckle / speckle.mean()) ** 0.6
    fan = (np.maximum(abs(i - 0.5), abs(j - 0.5)) < 0.2 + 0.4 * k) & ((i - 0.5) ** 2 + (j - 0.5) ** 2 + k**2 < 0.95)
    return mmr.Volume((fan * image.clip(1, 255)).astype(np.uint8), grid.ijk_to_ras)


@dataclass(frozen=True)
class Case:
    fixed: mmr.Volume
    moving: mmr.Volume
    points: np.ndarray
    goals: np.ndarray

    def error_mm(self, transform):
        return apart_mm(transform(self.points), self.goals).mean()


@cache
def tissue_points():
    ct = scan("ct")
    return places(ct)[binary_erosion(ct.array > -900)][::13]


@cache
def warped(fixed="ct", moving="mr", reach_mm=7.0):
    """The fixed scan shows the torso through smooth waves; the moving one shows it as it is."""

    def waves(points):
        return points + reach_mm * np.sin(points[..., [1, 2, 0]] / (45, 55, 60) + (0.5, 1.5, 2.5))

    grid, fine = scan(fixed), scan(fixed, 1, (144, 108, 128))
    seen = oracles.at(gaussian_filter(fine.array, 0.6), map_points(np.linalg.inv(fine.ijk_to_ras), waves(places(grid))))
    return Case(
        replace(grid, array=seen.astype(np.float32)),
        scan(moving, 2, (76, 58, 66)),
        tissue_points(),
        waves(tissue_points()),
    )


@cache
def warped_result(device):
    return mmr.register(warped().fixed, warped().moving, model="deformable", device=device)


@cache
def ultrasound_case():
    """A fan 120 mm deep, a few millimetres and degrees off, against an MR of the whole torso."""
    centre_mm, size = (40, -20, -30), (144, 108, 128)
    fan = ultrasound_of(scan("mr", 1, size), centre_mm, 120)
    truth, points = affine(shift=centre_mm) @ motion(0, 7, 6) @ affine(shift=np.negative(centre_mm)), places(fan)
    points = points[fan.array > 0][::50]
    return Case(scan("mr", 0, size), moved(fan, truth), points, map_points(truth, points))


@cache
def textured(reach_mm=5.0):
    """Structure everywhere, in 2 mm voxels and two contrasts, so that the whole warp can be seen."""

    def waves(points):
        return points + reach_mm * np.sin(points[..., [1, 2, 0]] / 28 + (0.5, 1.5, 2.5))

    moving = mmr.Volume(texture((80, 80, 80), sigma=2.5), centred((80, 80, 80), 2))
    grid = mmr.Volume(np.zeros((40, 48, 56)), awkward_grid((40, 48, 56), 0, 1.7))
    seen = oracles.at(moving.array, map_points(np.linalg.inv(moving.ijk_to_ras), waves(places(grid))), 3)
    points = places(grid)[4:-4:3, 4:-4:3, 4:-4:3].reshape(-1, 3)
    return Case(replace(grid, array=np.exp(-2 * seen)), moving, points, waves(points))
