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
    gap_of = np.minimum(np.searchsorted(heights, targets, "right") - 1, len(gaps) - 1)
    for k, gap in enumerate(gaps):
        blend = None
        for n in np.flatnonzero(gap_of == k):
            share = (targets[n] - heights[k]) / gap
            distance = min(share, 1 - share) * gap
            if distance <= _tolerance_mm(step) or (unmeasured[k] and distance <= reach[k] / 2):
                result[n] = voxels[k + round(share)]
            elif unmeasured[k]:
                result[n] = np.nan if padding is None else padding
            else:
                blend = blend or _Blend(voxels[k : k + 2], padding)
                blend.fill(result[n], float(share))
    return result


class _Blend:
    """Linear interpolation between two slices."""

    def __init__(self, pair: np.ndarray, padding: float | None) -> None:
        self._pair = pair.reshape(2, -1)
        self._start, end = self._pair.astype(np.result_type(pair, np.float32))
        self._change = np.subtract(end, self._start, out=end)
        self._values = np.empty_like(end)
        # Blending padding with tissue would make values that are neither.
        padded = self._pair == (np.nan if padding is None else pair.dtype.type(padding))
        self._edge = np.flatnonzero(padded[0] != padded[1])

    def fill(self, plane: np.ndarray, share: float) -> None:
        values = np.multiply(self._change, share, out=self._values)
        values += self._start
        values[self._edge] = self._pair[round(share), self._edge]
        plane[:] = (values if plane.dtype.kind == "f" else np.rint(values, out=values)).reshape(plane.shape)
