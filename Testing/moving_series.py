"""Time series whose motion is known. They are moved with scipy, not with the library."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import about, map_points

# The frames of a usual dynamic PET.
PET_SECONDS = np.array([5] * 6 + [10] * 3 + [20] * 3 + [60] * 4 + [150] * 4 + [300] * 4)


@dataclass
class Simulation:
    frames: list
    motions: np.ndarray
    """From the subject at rest to each frame."""
    points: np.ndarray
    """In the subject at rest."""

    def errors_mm(self, transforms, reference=None):
        """The mean error of each frame. Without the ``reference`` frame's number, transforms start from rest."""
        start = self.points if reference is None else map_points(self.motions[reference], self.points)
        return np.array(
            [
                np.linalg.norm(transform(start) - map_points(motion, self.points), axis=1).mean()
                for transform, motion in zip(transforms, self.motions, strict=True)
            ]
        )


def rigid(volume, shift_mm=(0, 0, 0), degrees=(0, 0, 0)):
    return about(volume.centre_ras, Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift_mm)


def random_motions(volume, count, mm, degrees, seed=0):
    """Up to so much on each axis, each independent of the one before. The first is at rest."""
    draws = np.random.default_rng(seed).uniform(-1, 1, (count, 2, 3))
    draws[0] = 0
    return np.array([rigid(volume, mm * shift, degrees * turn) for shift, turn in draws])


def moved(volume, motion, order=3, mode="constant"):
    """The voxels that the scanner sees after the subject's motion."""
    to_rest = np.linalg.inv(volume.ijk_to_ras) @ np.linalg.inv(motion) @ volume.ijk_to_ras
    return ndimage.affine_transform(volume.array.T.astype(np.float32), to_rest, order=order, mode=mode).T.copy()


def tissue_points(volume):
    kji = np.argwhere(volume.array > volume.array.mean())
    return map_points(volume.ijk_to_ras, kji[:: max(1, len(kji) // 500), ::-1])


def copies(volume, motions, noise=0.02, seed=0, **interpolation):
    """Moved copies, with noise as a share of the tissue's mean."""
    random, sigma = np.random.default_rng(seed), noise * volume.array[volume.array > volume.array.mean()].mean()
    arrays = (moved(volume, motion, **interpolation) for motion in motions)
    noisy = (array + sigma * random.standard_normal(array.shape, np.float32) for array in arrays)
    return Simulation([mmr.Volume(array, volume.ijk_to_ras) for array in noisy], motions, tissue_points(volume))


def uptake(minutes):
    """Activity after an injection at 10 s: in blood, in tissue that washes out, and in tissue that traps the tracer."""
    since = np.maximum(minutes - 1 / 6, 0)
    blood = 120 * since * np.exp(-5 * since) + (1 - np.exp(-5 * since)) * (0.6 * np.exp(-since / 8) + 0.4)
    washed = 3 * (1 - np.exp(-2 * since)) * (0.8 * np.exp(-since / 6) + 0.2)
    trapped = 0.7 * (1 - np.exp(-2 * since)) + 3.5 * (1 - np.exp(-since / 25))
    return np.array([blood, washed, trapped])


def dynamic_pet(compartments, ijk_to_ras, motions, counts_per_second, smoothing_voxels=0.0, seed=0):
    """Frames of ``PET_SECONDS`` with Poisson noise, and their counts. ``compartments`` are maps for ``uptake``."""
    random, frames, totals = np.random.default_rng(seed), [], []
    activities = uptake((np.cumsum(PET_SECONDS) - PET_SECONDS / 2) / 60)
    late = mmr.Volume(np.tensordot(activities[:, -1], compartments, 1), ijk_to_ras)
    for activity, seconds, motion in zip(activities.T, PET_SECONDS, motions, strict=True):
        rate = moved(mmr.Volume(np.tensordot(activity, compartments, 1), ijk_to_ras), motion, order=1)
        counts = random.poisson(rate * seconds * counts_per_second / late.array.sum())
        image = ndimage.gaussian_filter(counts.astype(np.float32) / np.float32(seconds), smoothing_voxels)
        frames.append(mmr.Volume(image, ijk_to_ras, modality="PT"))
        totals.append(counts.sum())
    return Simulation(frames, motions, tissue_points(late)), np.array(totals)
