"""Telling the body from the air around it, roughly and in any modality."""

import numpy as np


def body_of(voxels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """What is brighter than the mean, and what lies between such voxels along two axes, as the lungs do."""
    bright = known & (voxels > voxels[known].mean(dtype=np.float64)) if known.any() else known
    enclosed = np.zeros(bright.shape, np.uint8)
    for axis in range(3):
        behind = np.flip(np.logical_or.accumulate(np.flip(bright, axis), axis), axis)
        enclosed += np.logical_or.accumulate(bright, axis) & behind
    return enclosed >= 2 if bright.any() else np.ones(bright.shape, bool)
