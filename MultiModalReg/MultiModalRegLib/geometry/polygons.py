"""Many closed polygons as one array of points, and filling them. Polygon n is ``points[starts[n]:starts[n + 1]]``."""

from collections.abc import Sequence

import numpy as np

from ..errors import InputError

FULL = 255
"""The value of a pixel that is covered wholly."""

# Scan lines for each row of pixels. Each can enter a pixel at as many places as make FULL with them.
_FEW_LINES, _MANY_LINES = 5, 15
_CHEAP_ROWS = 1 << 14
_MOST_CROSSINGS = 1 << 22
_DELTA_BITS = 8


def joined(polygons: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The points and the starts of separate polygons."""
    return np.concatenate(polygons), starts_of(np.array([len(polygon) for polygon in polygons]))


def starts_of(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts)])


def ranges(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """``range(first, first + count)`` for each pair, one after the other."""
    return np.arange(counts.sum()) + np.repeat(firsts - starts_of(counts)[:-1], counts)


def successors(starts: np.ndarray) -> np.ndarray:
    """For each point, the index of the next one around its polygon."""
    following = np.arange(1, starts[-1] + 1)
    following[starts[1:] - 1] = starts[:-1]
    return following


def signed_areas(points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    x, y = points.T
    following = successors(starts)
    return np.add.reduceat((x - x[following]) * (y + y[following]), starts[:-1]) / 2


def fill(
    points: np.ndarray, starts: np.ndarray, sheets: np.ndarray, groups: np.ndarray, out: np.ndarray, *, partly: bool
) -> None:
    """Draw polygons in pixel coordinates into bytes indexed [sheet, y, x]. ``sheets`` gives each its own, ascending.

    Where polygons of one group overlap they cancel, and the groups add up. A pixel becomes 1 if its centre is inside
    or, with ``partly``, gets the covered share of ``FULL``.
    """
    following = successors(starts)
    lines = 1
    if partly:
        lines = _MANY_LINES if np.abs(points[following, 1] - points[:, 1]).sum() < _CHEAP_ROWS else _FEW_LINES
    heights = (points[:, 1] + 0.5) * lines - 0.5
    line_after = np.ceil(heights.clip(0, out.shape[1] * lines)).astype(np.int64)
    counts = np.abs(line_after - line_after[following])
    if counts.sum() > _MOST_CROSSINGS:
        if sheets[0] == sheets[-1]:
            raise InputError("The contours of one slice zigzag too often to be an outline. Export them again.")
        sheet = (sheets[0] + sheets[-1] + 1) // 2
        split = np.searchsorted(sheets, sheet)
        point = starts[split]
        fill(points[:point], starts[: split + 1], sheets[:split], groups[:split], out[:sheet], partly=partly)
        fill(points[point:], starts[split:] - point, sheets[split:] - sheet, groups[split:], out[sheet:], partly=partly)
        return

    edge = np.repeat(np.arange(len(points)), counts)
    line = ranges(np.minimum(line_after, line_after[following]), counts)
    rise = heights[following] - heights
    slope = (points[following, 0] - points[:, 0]) / np.where(counts, rise, 1)
    x = points[edge, 0] + (line - heights[edge]) * slope[edge]
    steps = FULL // lines if partly else 1
    width, height = out.shape[2] * steps + 1, out.shape[1] * lines
    place = np.ceil(((x + 0.5) * steps - 0.5).clip(0, width - 1)).astype(np.int64)

    # Sorted along each line of each group, the crossings enter and leave in turn.
    pairs, group_of = np.unique(np.column_stack([sheets, groups]), axis=0, return_inverse=True)
    keys = np.sort((np.repeat(group_of.ravel(), np.diff(starts))[edge] * height + line) * width + place)
    rest, place = np.divmod(keys, width)
    group, line = np.divmod(rest, height)
    column, missed = np.divmod(place, steps)
    pixel = (pairs[group, 0] * out.shape[1] + line // lines) * out.shape[2] + column
    sign = 1 - 2 * (np.arange(len(keys)) & 1)
    changes = [(pixel, sign * (steps - missed)), (pixel + 1, sign * missed)] if partly else [(pixel, sign)]
    out[...] = _summed(changes, out.size, FULL if partly else 1).reshape(out.shape)


def _summed(changes: list[tuple[np.ndarray, np.ndarray]], size: int, highest: int) -> np.ndarray:
    """The running sum of small changes at few indices. It is written in runs, as most pixels repeat their neighbour."""
    zero = 1 << _DELTA_BITS - 1
    keys = np.sort(np.concatenate([index << _DELTA_BITS | delta + zero for index, delta in changes]))
    levels = starts_of((keys & 2 * zero - 1) - zero).clip(0, highest).astype(np.uint8)
    return np.repeat(levels, np.diff(np.minimum(keys >> _DELTA_BITS, size), prepend=0, append=size))
