"""What surrounds the subject in a scan: padding that was never measured, and the real background."""

from functools import cache

import numpy as np

from .volume import Volume

AIR_HU = -1000.0
_PROBE_VOXELS = 1 << 13
_PROBE_LINES = 16
_LARGE_VOXELS = 1 << 24  # Longer lines give as many voxels from fewer of them.
_DEPTH = 4
FEWEST_VALUES = 16


@cache
def _spread_points() -> np.ndarray:
    """Points that fill the unit cube evenly and form no grid that a scan's own could beat against."""
    steps = 1.2207440846057595 ** -np.arange(1.0, 4.0)
    points = (0.5 + steps[:, None] * np.arange(_PROBE_VOXELS)) % 1
    return np.ascontiguousarray(points[:, np.argsort(points[0])])


def probe_indices(shape: tuple[int, ...]) -> np.ndarray:
    """The (3, n) indices [k, j, i] of voxels that stand for the whole array in its statistics."""
    if np.prod(shape) <= _PROBE_VOXELS:
        return np.indices(shape).reshape(3, -1)
    return (_spread_points() * np.reshape(shape, (3, 1))).astype(np.intp)


def measured(values: np.ndarray, padding: float | None) -> np.ndarray:
    """Which values are neither NaN, infinite nor padding. Compares in float32, as the kernels do."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32, copy=False)
        return np.isfinite(narrow) & (narrow != np.float32(np.nan if padding is None else padding))


def padding_value(volume: Volume, bundles: list[np.ndarray] | None = None) -> float | None:
    """The value of voxels that were not measured: the declared one, else one detected at the border."""
    return volume.padding if volume.padding is not None else detect_padding(volume.array, bundles)


def detect_padding(array: np.ndarray, bundles: list[np.ndarray] | None = None) -> float | None:
    """A value that fills part of the border and ends where a field of view was cut, or None.

    The lowest value is not enough: air in CT and thresholded background in MR are constant too, and their outline
    is anatomy. But they rise gradually into the subject, or flicker with noise, and padding stops dead.
    """
    bundles = bundles or probe_lines(array)
    if (value := border_value(bundles)) is None:
        return None
    others = [(lines != value) & np.isfinite(lines) for lines in bundles]
    kinds = np.unique(np.concatenate([lines[other][::7][:256] for lines, other in zip(bundles, others, strict=True)]))
    # A drawn phantom or a label map has hard edges as well, but few values.
    if len(kinds) < FEWEST_VALUES:
        return None
    below_air = value < AIR_HU - 100 and value < kinds[0]
    # A subject that floats in a constant surround is an outline, not a cut, however sharp.
    if not below_air and np.median([_span(other.any(axis=0)) for other in others]) <= 0.85:
        return None
    entries = np.concatenate([_abrupt_entries(way, value) for lines in bundles for way in (lines, lines[:, ::-1])])
    return value if entries.size >= 10 and (below_air or entries.mean() > 0.6) else None


def border_value(bundles: list[np.ndarray]) -> float | None:
    """The commonest value at the ends of a scan's probe lines, if it is common."""
    ends = np.concatenate([lines[:, [0, -1]].ravel() for lines in bundles])
    values, counts = np.unique(ends[np.isfinite(ends)], return_counts=True)
    return float(values[counts.argmax()]) if counts.size and counts.max() >= 0.02 * ends.size else None


def _span(marked: np.ndarray) -> float:
    """The share of a line from its first marked place to its last."""
    places = np.flatnonzero(marked)
    return (places[-1] - places[0] + 1) / len(marked) if places.size else 0


def has_flat_faces(bundles: list[np.ndarray]) -> bool:
    """Whether a region, marked along probe lines, has flat faces on most sides, as fans and fields of view do."""
    return bool(np.median([_flat_share(way) for lines in bundles for way in (lines, lines[:, ::-1])]) > 0.06)


def _flat_share(inside: np.ndarray) -> float:
    """Of a square bundle of lines, the share that enter the content through a flat face."""
    side = round(len(inside) ** 0.5)
    if side * side != len(inside):
        return 0.0
    entries = inside.argmax(axis=1).reshape(side, side)
    depths = np.where(entries > 0, entries * side / inside.shape[1], np.nan)
    middle = 2 * depths[2:-2, 2:-2]
    bends = np.maximum(
        np.abs(depths[4:, 2:-2] + depths[:-4, 2:-2] - middle), np.abs(depths[2:-2, 4:] + depths[2:-2, :-4] - middle)
    )
    return int(np.count_nonzero(bends < 0.25)) / max(int(np.count_nonzero(np.isfinite(bends))), 1)


def probe_lines(array: np.ndarray) -> list[np.ndarray]:
    """For each axis, evenly spread lines of voxels along it."""
    picks = []
    for length in array.shape:
        count = min(length, _PROBE_LINES if array.size < _LARGE_VOXELS else _PROBE_LINES * 2 // 3)
        picks.append((2 * np.arange(count) + 1) * length // (2 * count))
    bundles = []
    for order in ((1, 2, 0), (0, 2, 1), (0, 1, 2)):
        lines = array.transpose(order)[picks[order[0]][:, None], picks[order[1]]]
        bundles.append(lines.reshape(-1, lines.shape[2]).astype(np.float64))
    return bundles


def _abrupt_entries(lines: np.ndarray, value: float) -> np.ndarray:
    """For each line that starts at the value and leaves it: whether it jumps at once to a level that it then keeps."""
    entry = (lines != value).argmax(axis=1)
    usable = np.flatnonzero((entry > 0) & (entry + _DEPTH <= lines.shape[1]))
    after = np.abs(lines[usable[:, None], entry[usable, None] + np.arange(_DEPTH)] - value)
    return (after > 0).all(axis=1) & (after[:, 0] >= 0.6 * after[:, 1:].mean(axis=1))


def background_value(volume: Volume) -> float:
    """What the scan would show where there is nothing: air for CT, zero for MR, PET and ultrasound."""
    values = volume.array[tuple(probe_indices(volume.array.shape))]
    padding = padding_value(volume)
    values = values[measured(values, padding)].astype(np.float64)
    if not values.size:
        return 0.0
    low, high = np.percentile(values, [0.5, 99.9], method="nearest")
    if abs(low - AIR_HU) <= 100 or (volume.modality == "CT" and low < 0):
        return AIR_HU
    if (padding == 0 and low >= 0) or -0.01 <= low / max(high - low, 1e-30) <= 0.25:
        return 0.0
    return float(low)
