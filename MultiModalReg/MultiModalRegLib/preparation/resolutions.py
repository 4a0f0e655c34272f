"""The resolutions at which scans are compared."""

import math

import numpy as np

from .scan import Scan

COARSE_CELLS = 22
"""Across a scan at the coarsest level: few enough for wide basins, and enough to show its shape."""
_MAX_LEVEL_VOXELS = 1 << 25


def ladder(finest_mm: float, coarsest_mm: float, count: int | None = None) -> tuple[float, ...]:
    """From fine to coarse in equal ratios: ``count`` resolutions, or as many as make the ratio near two."""
    if count is None:
        count = 1 + max(0, round(math.log2(coarsest_mm / finest_mm) + 0.2))
    return tuple(np.geomspace(finest_mm, coarsest_mm, count).tolist())


def shared_resolutions(*scans: Scan) -> tuple[float, ...]:
    """From the finest worth comparing up to a small number of cells across the smallest scan."""
    spacings = [scan.spacing_mm for scan in scans]
    # Blurring a CT down to its PET would lose precision, and single voxels of ultrasound are mostly speckle.
    finest = max(min(spacings), max(spacings) / 2, *(2 * scan.spacing_mm for scan in scans if scan.ultrasound))
    for scan in scans:
        extents_mm = np.array(scan.volume.array[scan.box].shape[::-1]) * scan.volume.spacing_mm
        while (extents_mm / np.maximum(scan.volume.spacing_mm, finest)).prod() > _MAX_LEVEL_VOXELS:
            finest *= 1.1
    return ladder(finest, min(scan.size_mm for scan in scans) / COARSE_CELLS)
