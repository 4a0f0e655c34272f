"""Telling ultrasound from other scans, since files other than DICOM do not say."""

import numpy as np

from ..geometry.background import probe_lines
from ..geometry.volume import Volume

_RUN = 8


def is_ultrasound(volume: Volume, bundles: list[np.ndarray] | None = None) -> bool:
    """Whether the scan is declared as ultrasound or, if nothing is declared, is a fan of speckle among zeros."""
    if volume.modality:
        return volume.modality in ("US", "IVUS")
    if volume.size.min() <= 2 * _RUN:
        return False
    bundles = bundles or probe_lines(volume.array)
    if any((lines < 0).any() or not 0.25 < np.mean(lines == 0) < 0.97 for lines in bundles):
        return False
    entries = np.concatenate([_starts_at_once(way) for lines in bundles for way in (lines, lines[:, ::-1])])
    if entries.size < 100 or entries.mean() < 0.6:
        return False
    # Speckle is strong and has the same grain along every axis. A skull-stripped MR is smoother.
    roughness = [_roughness(lines) for lines in bundles]
    return min(roughness) > 0.06 and max(roughness) < 1.6 * min(roughness)


def _starts_at_once(lines: np.ndarray) -> np.ndarray:
    """For each line that enters from zeros: whether it is at its level after one voxel, which a cut may share."""
    entry = (lines != 0).argmax(axis=1)
    usable = np.flatnonzero((entry > 0) & (entry + _RUN <= lines.shape[1]))
    run = lines[usable[:, None], entry[usable, None] + np.arange(_RUN)]
    return (run > 0).all(axis=1) & (run[:, 1:3].mean(axis=1) >= 0.6 * run[:, 4:].mean(axis=1))


def _roughness(lines: np.ndarray) -> float:
    """How far a bright voxel typically is from the mean of those two voxels away, as a share of its value."""
    before, middle, after = lines[:, :-4], lines[:, 2:-2], lines[:, 4:]
    counted = (before > 0) & (after > 0) & (middle >= np.median(lines[lines > 0]))
    return float(np.median(np.abs(1 - (before + after)[counted] / (2 * middle[counted])))) if counted.any() else 0.0
