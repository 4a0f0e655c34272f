"""Closed contours around the voxels that are above a level."""

from itertools import pairwise

import numpy as np

from ..geometry.contours import Contours
from ..geometry.polygons import joined, signed_areas, starts_of, successors
from ..geometry.slabs import slabs_around

_PIXELS_AT_ONCE = 1 << 18
_STRAIGHT_PIXELS = 0.04
_THINNING_PASSES = 3


def traced(values: np.ndarray, bias: np.ndarray, level: float, ijk_to_ras: np.ndarray) -> Contours | None:
    """The contours of each slice of ``values``, with the plane ``bias`` added, at a level above that bias.

    A hole is joined to the contour around it by a channel of no width. Programs differ on what one contour within
    another means, but all read such a keyhole alike.
    """
    from contourpy import contour_generator

    # Slices go through together as one picture, each within a margin that closes its contours.
    rows, columns = values.shape[1] + 2, values.shape[2] + 2
    count = max(1, _PIXELS_AT_ONCE // (rows * columns))
    picture = np.zeros((min(count, len(values)), rows, columns))
    x, y = np.meshgrid(np.arange(columns) - 1.0, np.arange(len(picture) * rows) - 1.0)
    polygons, slices = [], []
    for first in range(0, len(values), count):
        block = values[first : first + count]
        np.add(block, bias, out=picture[: len(block), 1:-1, 1:-1])
        picture[len(block) :] = 0
        generator = contour_generator(x, y, picture.reshape(-1, columns), fill_type="OuterOffset", corner_mask=False)
        for points, offsets in zip(*generator.filled(level, np.inf), strict=True):
            sheet = int((points[0, 1] + 1) // rows)
            points[:, 1] -= sheet * rows
            polygons.append(_keyhole([points[start : end - 1] for start, end in pairwise(offsets.tolist())]))
            slices.append(first + sheet)
    if not polygons:
        return None
    order = np.argsort(slices, kind="stable")
    heights, planes = np.unique(np.array(slices, float)[order], return_inverse=True)
    points, starts = _thinned(*joined([polygons[index] for index in order]))
    return Contours(points, starts, planes, slabs_around(heights, 1.0), ijk_to_ras)


def enclosed_voxels(contours: Contours | None) -> float:
    """The volume within traced contours."""
    return float(signed_areas(contours.points, contours.starts).sum()) if contours else 0.0


def _keyhole(rings: list[np.ndarray]) -> np.ndarray:
    """One outline for an outer ring and its holes. Channels run to the right, past no hole that is still to come."""
    outline, *holes = rings
    for hole in sorted(holes, key=lambda ring: -ring[:, 0].max()):
        start = hole[:, 0].argmax()
        offsets = outline - hole[start]
        nearest = np.where(offsets[:, 0] >= 0, np.einsum("ij,ij->i", offsets, offsets), np.inf).argmin()
        outline = np.concatenate([outline[: nearest + 1], hole[start:], hole[: start + 1], outline[nearest:]])
    return outline


def _thinned(points: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without the points that lie almost on the line between their neighbours, which are most."""
    for _ in range(_THINNING_PASSES):
        counts = np.diff(starts)
        place = np.arange(len(points)) - np.repeat(starts[:-1], counts)
        odd = np.flatnonzero((place & 1).astype(bool) & np.repeat(counts > 16, counts))
        before, after = points[odd - 1] - points[odd], points[successors(starts)[odd]] - points[odd]
        twice_area = np.abs(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0])
        onward = np.einsum("ij,ij->i", before, after) < 0
        # The ends of a keyhole's channel are corners, unless it runs straight on, where nothing is lost.
        kept = np.ones(len(points), bool)
        kept[odd[onward & (twice_area < _STRAIGHT_PIXELS * np.hypot(*(after - before).T))]] = False
        points, starts = points[kept], starts_of(np.add.reduceat(kept, starts[:-1], dtype=int))
    return points, starts
