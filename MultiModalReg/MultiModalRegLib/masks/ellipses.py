"""Regions of interest from ellipses on some slices (section 5.1.2 of the 2006 thesis)."""

from collections.abc import Mapping, Sequence
from numbers import Integral

import numpy as np

from ..errors import InputError
from ..geometry.volume import Volume, checked_volume
from .regions import marked_on

AXES = ("i", "j", "k")
ENDS = ("repeat", "stop")

Ellipses = Mapping[int, Sequence[float]]
"""For some slices: the centre's x and y, and the radii along x and y, in voxels."""


def ellipse_mask(like: Volume, ellipses: Ellipses | Volume, *, axis: str | None = None, ends: str = "repeat") -> Volume:
    """A mask on the grid of ``like``, with an ellipse on each slice that is interpolated between the given ones.

    Slices are counted along ``axis``, by default ``k``; x and y are the other two of i, j and k. ``ellipses`` may be a
    label map with a stroke on some slices, each of which stands for the ellipse that fills its bounding box; the
    default axis is then the one with the fewest marked slices. Beyond the outer ellipses, ``ends`` is to ``repeat``
    them or to ``stop``. With no ellipse, the mask keeps everything.
    """
    size = checked_volume(like, "reference volume").size
    for name, value, accepted in (("axis", axis or "k", AXES), ("ends", ends, ENDS)):
        if value not in accepted:
            raise InputError(f"{name} must be {' or '.join(map(repr, accepted))}, not {value!r}.")
    if isinstance(ellipses, Volume):
        axis, ellipses = _drawn(marked_on(like, ellipses, "drawing").T, axis)
    along = AXES.index(axis or "k")
    slices, table = _checked(ellipses, size[along])
    inside = np.full(like.array.shape, not len(slices))
    planes = np.moveaxis(inside, 2 - along, 0)
    y, x = np.indices(planes.shape[1:], sparse=True)
    if len(slices):
        for number in range(len(planes)) if ends == "repeat" else range(slices[0], slices[-1] + 1):
            centre_x, centre_y, radius_x, radius_y = (np.interp(number, slices, column) for column in table.T)
            planes[number] = np.square((x - centre_x) / radius_x) <= 1 - np.square((y - centre_y) / radius_y)
    if not inside.any():
        raise InputError("The ellipses cover no voxel of the volume. Their centres and radii are in voxels.")
    return Volume(inside, like.ijk_to_ras, oriented=like.oriented)


def _drawn(marked: np.ndarray, axis: str | None) -> tuple[str, Ellipses]:
    """The axis and the ellipses of booleans indexed [i, j, k]."""
    if not marked.any():
        raise InputError("The drawing marks no voxel of the volume. Does it belong to another one?")
    used = [np.flatnonzero(np.moveaxis(marked, along, 0).any(axis=(1, 2))) for along in range(3)]
    along = AXES.index(axis) if axis else min((2, 1, 0), key=lambda each: len(used[each]))
    ellipses = {}
    for number in used[along].tolist():
        points = np.argwhere(np.moveaxis(marked, along, 0)[number])
        low, high = points.min(axis=0) - 0.5, points.max(axis=0) + 0.5
        ellipses[number] = (*(low + high) / 2, *(high - low) / 2)
    return AXES[along], ellipses


def _checked(ellipses: Ellipses, count: int) -> tuple[list[int], np.ndarray]:
    if not isinstance(ellipses, Mapping):
        raise InputError(f"ellipses must map slice numbers to ellipses, or be a Volume, not {type(ellipses).__name__}.")
    table: dict[int, np.ndarray] = {}
    for number, ellipse in ellipses.items():
        if not isinstance(number, Integral) or not 0 <= int(number) < count:
            raise InputError(f"There is no slice {number!r}: the volume has the slices 0 to {count - 1}.")
        try:
            table[number] = np.array(ellipse, np.float64).reshape(4)
        except (TypeError, ValueError):
            raise InputError(f"The ellipse on slice {number} needs four numbers: its centre and its radii.") from None
        if not np.isfinite(table[number]).all() or table[number][2:].min() <= 0:
            raise InputError(f"The ellipse on slice {number} needs a finite centre and radii above zero.")
    return sorted(table), np.array([table[number] for number in sorted(table)])
