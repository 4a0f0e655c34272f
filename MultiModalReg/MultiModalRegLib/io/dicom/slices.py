"""Putting slices that are uneven, missing or offset on a regular grid."""

from collections.abc import Iterable

import numpy as np

from ...errors import InputError
from ..voxels import check_voxel_count

_WIDEST_BRIDGED_GAP = 3.5
"""In usual slice spacings: up to two missing slices in a row are interpolated. Wider gaps count as not measured."""
_FINEST_SUBDIVISION = 4
_MOST_SLICES_FOR_EACH_MEASURED = 32


def lattice_size(heights_mm: np.ndarray, counts: Iterable[int]) -> int | None:
    """The first number of evenly spaced planes that gives each of the sorted heights a plane of its own."""
    for count in counts:
        step_mm = np.ptp(heights_mm) / (count - 1)
        places = (heights_mm - heights_mm[0]) / step_mm
        planes = np.rint(places)
        if np.abs(places - planes).max() * step_mm <= _tolerance_mm(step_mm) and np.diff(planes).all():
            return count
    return None


def _tolerance_mm(step_mm: float) -> float:
    """How far the rounding of position tags may put a slice from its plane."""
    return min(0.1 * step_mm, 0.1)


def shifted(plane: np.ndarray, offset: np.ndarray, padding: float | None) -> np.ndarray:
    from scipy.ndimage import shift

    result = shift(plane, offset, order=1, mode="nearest")
    if padding is not None:
        missing = shift((plane == padding).astype(np.float32), offset, order=1, mode="grid-constant", cval=1)
        result[missing > 1e-3] = padding
    return result


def evenly_spaced(
    voxels: np.ndarray, heights: np.ndarray, thicknesses: np.ndarray, padding: float | None
) -> np.ndarray:
    """Interpolate between slices at their true heights, of which the first is zero."""
    gaps = np.diff(heights)
    usual = np.quantile(gaps, 0.5, method="lower")
    finest = max(gaps.min(), usual / _FINEST_SUBDIVISION)
    count = round(heights[-1] / finest) + 1
    if count > _MOST_SLICES_FOR_EACH_MEASURED * len(heights):
        raise InputError(
            f"The gaps between its slices range from {gaps.min():.3g} to {gaps.max():.3g} mm, so they form no volume. "
            "Remove the stray slices."
        )
    # A slightly different step often meets every measured slice, which then needs no interpolation.
    count = lattice_size(heights, range(max(int(0.8 * count), len(heights)), int(1.3 * count) + 1)) or count
    check_voxel_count(count, *voxels.shape[1:])
    reach = np.maximum(usual, np.maximum(thicknesses[:-1], thicknesses[1:]))
    unmeasured = gaps > _WIDEST_BRIDGED_GAP * reach
    needs_nan = padding is None and unmeasured.any()
    result = np.empty((count, *voxels.shape[1:]), np.result_type(voxels, np.float32) if needs_nan else voxels.dtype)

    targets, step = np.linspace(0, heights[-1], count, retstep=True)
    for plane, height in zip(result, targets, strict=True):
        k = min(int(np.searchsorted(heights, height, "right")) - 1, len(gaps) - 1)
        share = (height - heights[k]) / gaps[k]
        nearest, distance = voxels[k + round(share)], min(share, 1 - share) * gaps[k]
        if distance <= _tolerance_mm(step) or (unmeasured[k] and distance <= reach[k] / 2):
            plane[:] = nearest
        elif unmeasured[k]:
            plane[:] = np.nan if padding is None else padding
        else:
            blend = voxels[k] * np.float32(1 - share) + voxels[k + 1] * np.float32(share)
            plane[:] = blend if result.dtype.kind == "f" else np.rint(blend)
            if padding is not None:  # Blending padding with tissue would make values that are neither.
                np.copyto(plane, nearest, where=(voxels[k] == padding) | (voxels[k + 1] == padding))
    return result
