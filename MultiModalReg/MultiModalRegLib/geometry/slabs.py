"""How thick the slices were on which a structure was marked, told from their heights along the slice normal.

Files list only the slices that a structure touches, so a gap between two of them is either the scan's slice spacing or
slices that were left empty. Slabs are rows of a lower face, the slice's own height and an upper face.
"""

import numpy as np

SAME_PLANE_MM = 0.04
_THICKEST_SLICE_MM = 10.5
MOST_PLANES = 4096
_ROUNDING = 0.05
# A slice that was left out makes a gap of twice the spacing. A change of spacing makes one of at most 1.5 times.
_WIDEST_CLOSED_GAP = 1.75


def distinct_heights(heights: np.ndarray, tolerance: float = SAME_PLANE_MM) -> tuple[np.ndarray, np.ndarray]:
    """The ascending heights of the planes, and for each of ``heights`` the index of its plane."""
    order = np.argsort(heights)
    planes = np.empty(len(heights), int)
    planes[order] = np.cumsum(np.diff(heights[order], prepend=-np.inf) > tolerance) - 1
    return np.bincount(planes, heights) / np.bincount(planes), planes


def on_lattice(heights: np.ndarray, step: float) -> bool:
    """Whether all gaps between ascending heights are whole steps, as far as rounded positions tell."""
    steps = np.diff(heights) / step
    return bool((np.abs(steps - np.maximum(np.rint(steps), 1)) < _ROUNDING).all())


def slabs_around(heights: np.ndarray, spacing: float | np.ndarray) -> np.ndarray:
    """The slabs of ascending heights, given the slice spacing at each. Neighbouring slices meet half-way."""
    spacings = np.broadcast_to(spacing, heights.shape)
    lower, upper = heights - spacings / 2, heights + spacings / 2
    closed = np.diff(heights) < _WIDEST_CLOSED_GAP * np.maximum(spacings[:-1], spacings[1:])
    upper[:-1][closed] = lower[1:][closed] = ((heights[:-1] + heights[1:]) / 2)[closed]
    return np.column_stack([lower, heights, upper])


def likely_spacings(heights: np.ndarray, known_heights: np.ndarray) -> np.ndarray | None:
    """The slice spacing at each of ``heights``, or None if nothing tells it.

    ``known_heights`` are those of all slices that are known to exist, such as the ones of other structures.
    """
    own, known = _regular_spacings(heights, heights), _regular_spacings(heights, known_heights)
    if own is not None and known is not None:
        gaps = np.diff(heights)
        beside = np.abs(np.array([np.append(gaps, 0), np.insert(gaps, 0, 0)]) / own - 1).min(axis=0) < _ROUNDING
        return np.where(beside, own, np.maximum(own, known))
    if own is not None or known is not None:
        return known if own is None else own
    narrowest = np.diff(known_heights).min(initial=np.inf)
    return np.full(len(heights), narrowest) if narrowest < _THICKEST_SLICE_MM else None


def _regular_spacings(heights: np.ndarray, slices: np.ndarray) -> np.ndarray | None:
    """For each height, the nearest gap among the slices that occurs three times in a row, if any does."""
    gaps = np.diff(slices)
    repeats = np.abs(np.diff(gaps)) < _ROUNDING * gaps[1:]
    middles = np.flatnonzero(repeats[:-1] & repeats[1:] & (gaps[1:-1] < _THICKEST_SLICE_MM)) + 1
    if not middles.size:
        return None
    places = (slices[middles] + slices[middles + 1]) / 2
    return gaps[middles[np.searchsorted((places[:-1] + places[1:]) / 2, heights)]]


def slab_at(slabs: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The index of the slab that holds each height, or -1."""
    index = np.searchsorted(slabs[:, 0], heights, "right") - 1
    return np.where(heights < slabs[index, 2], index, -1)


def slabs_shown(slabs: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """For a scan's slice at each height, the slab that it shows, or -1.

    A run of slabs that lies between two slices would vanish, so the nearer one shows its middle, if it shows no other.
    """
    shown = slab_at(slabs, heights)
    for run in np.split(np.arange(len(slabs)), np.flatnonzero(slabs[1:, 0] > slabs[:-1, 2]) + 1):
        middle = run[len(run) // 2]
        nearest = np.abs(heights - slabs[middle, 1]).argmin()
        if shown[nearest] < 0 and not np.isin(run, shown).any():
            shown[nearest] = middle
    return shown


def even_planes(slabs: np.ndarray) -> tuple[float, float, np.ndarray]:
    """Evenly spaced planes that stand for the slabs: the first height, the step, and each plane's slab or -1."""
    heights, thicknesses = slabs[:, 1], slabs[:, 2] - slabs[:, 0]
    step = float(np.median(thicknesses))
    span = heights[-1] - heights[0]
    if np.ptp(thicknesses) < 0.1 * step and on_lattice(heights, step) and span < MOST_PLANES * step:
        count = int(np.rint(np.diff(heights) / step).sum()) + 1
        first, step = heights[0], span / (count - 1) if count > 1 else step
    else:
        span = slabs[-1, 2] - slabs[0, 0]
        count = min(round(2 * span / max(thicknesses.min(), step / 2)), MOST_PLANES)
        first, step = slabs[0, 0] + span / count / 2, span / count
    return float(first), float(step), slab_at(slabs, first + step * np.arange(count))
