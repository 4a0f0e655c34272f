"""Telling what kind of scan a volume is, since files other than DICOM do not say."""

import numpy as np

from ..geometry.background import AIR_HU, has_flat_faces, probe_indices
from ..geometry.volume import Volume

_SYNONYMS = {"IVUS": "US"}
_RUN = 8
_COLD = 0.1  # Of the tissue's value.
_WARM_SPOT = 2.5  # Uptake always varies more than this. A smoothed MR need not.
_HOT_SPOT = 4.5  # Fat and fluid in an MR stay under so many times the tissue's value.


def modality_of(volume: Volume, bundles: list[np.ndarray]) -> str:
    """DICOM's code: the declared one, or else a guess among CT, MR, PT and US. ``bundles`` are its probe lines."""
    if volume.modality:
        return _SYNONYMS.get(volume.modality, volume.modality)
    values = volume.array[tuple(probe_indices(volume.array.shape))].astype(np.float64)
    values = np.sort(values[np.isfinite(values)])
    if not values.size or values[0] == values[-1]:
        return "MR"
    low, high = values[len(values) // 100], values[-1 - len(values) // 500]
    if _in_hounsfield_units(values, low, high):
        return "CT"
    bright = values[values > values.mean()]
    tissue = float(bright[len(bright) // 2]) if bright.size else 0.0
    if low < -0.05 * high or tissue <= 0:
        return "MR"
    if volume.size.min() > 2 * _RUN and _is_fan_of_speckle(bundles, tissue):
        return "US"
    surround_is_cold = values[len(values) // 20] < _COLD * tissue
    return "PT" if _is_emission_scan(volume, bundles, high / tissue, surround_is_cold) else "MR"


def _in_hounsfield_units(values: np.ndarray, low: float, high: float) -> bool:
    """A CT has air or at least fat below zero, and soft tissue just above."""
    return bool(low < -50 and 0 < high < -10 * AIR_HU and np.mean((values > -150) & (values < 100)) > 0.002)


def _is_emission_scan(volume: Volume, bundles: list[np.ndarray], peak: float, surround_is_cold: bool) -> bool:
    """PET and SPECT are blurred over several voxels, and either have hot spots or warm ones in cold air.

    ``peak`` is the highest values as a multiple of the tissue's.
    """
    coarse, hot = np.median(volume.spacing_mm) >= 2, peak > _HOT_SPOT
    if not (hot or (coarse and surround_is_cold and peak > _WARM_SPOT)):
        return False
    slopes = [np.nan_to_num(np.diff(lines), posinf=0, neginf=0) for lines in bundles]
    continued = [(each[:, 1:] * each[:, :-1]).sum() / max(np.square(each).sum(), 1e-300) for each in slopes]
    # Shading gives an MR hot spots too, but leaves it sharp along some axis.
    if not coarse:
        return bool(min(continued) > 0.55)
    # Noise hides the blur, so each further sign asks for less of it.
    return bool(np.mean(continued) > 0.2 * (3 - 2 * hot - surround_is_cold))


def _is_fan_of_speckle(bundles: list[np.ndarray], tissue: float) -> bool:
    """An extracted organ lies among zeros too, but is round and has little grain."""
    if any((lines < 0).any() or not 0.25 < np.mean(lines == 0) < 0.97 for lines in bundles):
        return False
    flat = has_flat_faces([lines > tissue / 4 for lines in bundles])
    # A cone has no flat side, so its speckle must be unsmoothed, and begin at once.
    if not flat and not _begins_at_once(bundles):
        return False
    # Speckle has the same grain along every axis, and slices do not.
    grains = [_grain(lines, tissue / 10) for lines in bundles]
    return max(grains) < 1.6 * min(grains) and min(grains) > (0.02 if flat else 0.15)


def _begins_at_once(bundles: list[np.ndarray]) -> bool:
    entries = np.concatenate([_starts_at_once(way) for lines in bundles for way in (lines, lines[:, ::-1])])
    return bool(entries.size >= 100 and entries.mean() >= 0.6)


def _starts_at_once(lines: np.ndarray) -> np.ndarray:
    """For each line that enters from zeros: whether it is at its level after one voxel, which a cut may share."""
    entry = (lines != 0).argmax(axis=1)
    usable = np.flatnonzero((entry > 0) & (entry + _RUN <= lines.shape[1]))
    run = lines[usable[:, None], entry[usable, None] + np.arange(_RUN)]
    return (run > 0).all(axis=1) & (run[:, 1:3].mean(axis=1) >= 0.6 * run[:, 4:].mean(axis=1))


def _grain(lines: np.ndarray, least: float) -> float:
    """How far a voxel typically is from those four voxels away on either side, as a share of its value."""
    before, middle, after = lines[:, :-8], lines[:, 4:-4], lines[:, 8:]
    counted = (before > least) & (middle > least) & (after > least)
    if not counted.any():
        return 0.0
    return float(np.median(np.abs(np.log(middle[counted] ** 2 / (before[counted] * after[counted]))))) / 2
