"""A region as closed contours on parallel planes, each of which holds for a slab around its plane."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from .matrices import affine, map_points
from .polygons import FULL, fill, ranges, signed_areas, starts_of, successors
from .slabs import even_planes, slab_at
from .volume import Volume

_USUAL_PIXEL_MM = 1.0
_PIXELS_IN_A_RADIUS = 12
_CHEAP_VOXELS, _MOST_VOXELS = 1 << 19, 1 << 26
_NESTED_WITHIN_MM = 0.5
_MOST_NESTING_TESTS = 2048
_PARALLEL_SLICES = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Contours:
    """A contour within another is a hole, and one within a hole is an island."""

    points: np.ndarray
    """The x and y of all contours' points."""
    starts: np.ndarray
    """Where each contour starts among the points, and the last one ends."""
    planes: np.ndarray
    """For each contour the index of its slab, ascending."""
    slabs: np.ndarray
    """For each plane the z of its slab's lower face, its own, and that of the upper face."""
    to_ras: np.ndarray
    xor: bool = False
    """Whether contours that merely overlap cancel there too. Otherwise they add up."""
    thickness_known: bool = True

    def moved(self, matrix: np.ndarray) -> "Contours":
        return replace(self, to_ras=matrix @ self.to_ras)

    def on_plane(self, plane: int) -> Iterator[np.ndarray]:
        """The RAS points of each contour of a plane."""
        first, last = np.searchsorted(self.planes, [plane, plane + 1])
        for start, end in pairwise(self.starts[first : last + 1]):
            yield map_points(self.to_ras, np.insert(self.points[start:end], 2, self.slabs[plane, 1], axis=1))

    @cached_property
    def corners_ras(self) -> np.ndarray:
        """The corners of a box around the slabs."""
        ends = [*self._bounds.T, (self.slabs[0, 0], self.slabs[-1, 2])]
        return map_points(self.to_ras, np.stack(np.meshgrid(*ends), axis=-1).reshape(-1, 3))

    @property
    def volume_mm3(self) -> float:
        sheets, to_plane = self._sheets(len(self.slabs))
        areas = sheets.sum(axis=(1, 2)) / FULL * to_plane[0, 0] * to_plane[1, 1]
        return float(areas @ (self.slabs[:, 2] - self.slabs[:, 0]) * abs(np.linalg.det(self.to_ras)))

    def cover(self) -> Volume:
        """The covered share of each voxel, out of ``FULL``, on a grid that is fine enough to keep the outline."""
        first, step, slabs = even_planes(self.slabs)
        sheets, to_plane = self._sheets(len(slabs))
        if not np.array_equal(slabs, np.arange(len(sheets))):
            sheets = sheets[slabs]
            sheets[slabs < 0] = 0
        to_plane[2, 2:] = step, first
        return Volume(sheets, self.to_ras @ to_plane)

    def slices_in(self, grid: Volume) -> np.ndarray | None:
        """The slabs as slice numbers of a grid, if its slices are parallel to the planes."""
        to_slice = (np.linalg.inv(grid.ijk_to_ras) @ self.to_ras)[2]
        if np.abs(to_slice[:2]) @ np.ptp(self._bounds, axis=0) > _PARALLEL_SLICES or abs(to_slice[2]) < 1e-9:
            return None
        return to_slice[:2] @ self._bounds.mean(axis=0) + to_slice[2] * self.slabs + to_slice[3]

    def centres_inside(self, grid: Volume) -> np.ndarray | None:
        """Which voxels of a grid have their centre inside, if its slices are parallel to the planes."""
        slices = self.slices_in(grid)
        if slices is None:
            return None
        inside = np.zeros(grid.array.shape, np.uint8)
        per_slice = (self.slabs[0, 2] - self.slabs[0, 0]) / (slices[0, 2] - slices[0, 0])
        heights = self.slabs[0, 1] + (np.arange(len(inside)) - slices[0, 1]) * per_slice
        slabs = slab_at(self.slabs, heights + 1e-4 * abs(per_slice))  # Slices on a face all go to the same side.
        used = np.flatnonzero(slabs >= 0)
        first, last = (np.searchsorted(self.planes, slabs[used], side) for side in ("left", "right"))
        contours, sheets = ranges(first, last - first), np.repeat(used, last - first)
        if contours.size:
            counts = np.diff(self.starts)[contours]
            points = np.column_stack(
                [self.points[ranges(self.starts[contours], counts)], heights[sheets].repeat(counts)]
            )
            pixels = map_points(np.linalg.inv(grid.ijk_to_ras) @ self.to_ras, points)[:, :2]
            fill(pixels, starts_of(counts), sheets, self._groups[contours], inside, partly=False)
        return inside.view(bool)

    @cached_property
    def _bounds(self) -> np.ndarray:
        return np.array([[column.min(), column.max()] for column in self.points.T]).T

    @property
    def _mm_per_unit(self) -> np.ndarray:
        return np.linalg.norm(self.to_ras[:3, :2], axis=0)

    def _sheets(self, planes: int) -> tuple[np.ndarray, np.ndarray]:
        """The cover of each plane, and the matrix from its pixels to x and y."""
        pixel = self._pixel_mm(max(planes, len(self.slabs))) / self._mm_per_unit
        sides = np.maximum(np.ptp(self._bounds, axis=0), pixel)
        columns, rows = np.ceil(sides / pixel).astype(int)
        pixel = sides / (columns, rows)
        origin = self._bounds[0] + pixel / 2
        sheets = np.zeros((len(self.slabs), rows, columns), np.uint8)
        fill((self.points - origin) / pixel, self.starts, self.planes, self._groups, sheets, partly=True)
        return sheets, affine(np.diag([*pixel, 1]), [*origin, 0])

    def _pixel_mm(self, planes: int) -> float:
        """Finer than usual for a narrow structure, as far as that is cheap."""
        points = self.points * self._mm_per_unit
        perimeter = np.hypot(*(points[successors(self.starts)] - points).T).sum()
        radius = 2 * np.abs(signed_areas(points, self.starts)).sum() / perimeter
        sides = np.ptp(self._bounds, axis=0) * self._mm_per_unit
        box = planes * sides.prod() + planes * sides.max() ** 2 / 100  # A box is never under a few pixels wide.
        wanted = min(_USUAL_PIXEL_MM, max(radius / _PIXELS_IN_A_RADIUS, np.sqrt(box / _CHEAP_VOXELS)))
        return float(max(wanted, np.sqrt(box / _MOST_VOXELS)))

    @cached_property
    def _groups(self) -> np.ndarray:
        """For each contour a number, which is the same for those that cancel where they overlap.

        Their boxes tell which may be nested. If such contours lie apart after all, cancelling does no harm.
        """
        groups = np.zeros(len(self.planes), int)
        if self.xor:
            return groups
        low, high = (bound.reduceat(self.points, self.starts[:-1]) for bound in (np.minimum, np.maximum))
        slack = _NESTED_WITHIN_MM / self._mm_per_unit
        for first, last in pairwise(np.searchsorted(self.planes, np.arange(len(self.slabs) + 1))):
            if 1 < last - first <= _MOST_NESTING_TESTS:
                lows, highs = low[first:last], high[first:last]
                within = ((lows[:, None] >= lows - slack) & (highs[:, None] <= highs + slack)).all(axis=2)
                groups[first:last] = _components(within | within.T)
        return groups


def _components(linked: np.ndarray) -> np.ndarray:
    """For each node of a small graph, the lowest node that it is connected with."""
    labels = np.arange(len(linked))
    while not np.array_equal(labels, lowest := np.where(linked, labels, len(labels)).min(axis=1)):
        labels = lowest[lowest]
    return labels
