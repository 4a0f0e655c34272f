"""From the loose contours in space that a structure set lists to contours on planes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .contours import Contours
from .matrices import affine
from .polygons import joined, ranges, starts_of, successors
from .slabs import SAME_PLANE_MM, distinct_heights, likely_spacings, on_lattice, slabs_around

_FLAT_MM = 0.3
_SMALLEST_AREA_MM2 = 1e-6
_GUESSED_THICKNESS_MM = 1.0


@dataclass(frozen=True, eq=False)
class Outlines:
    """The closed contours of one structure that enclose any area."""

    points_ras: np.ndarray
    starts: np.ndarray
    area_vector: np.ndarray
    """Along their normal, and the longer the better that is known."""
    xor: bool
    spacing_mm: float | None
    """Of their slices, if the file states it."""

    @classmethod
    def of(cls, contours: Sequence[np.ndarray], xor: bool, spacing_mm: float | None) -> "Outlines | None":
        if not xor:  # A contour that was exported twice is no hole in itself.
            contours = list({contour.tobytes(): contour for contour in contours}.values())
        if not contours:
            return None
        points, starts = joined(contours)
        counts = np.diff(starts)
        spokes = points - np.repeat(points[starts[:-1]], counts, axis=0)
        triangles = np.cross(spokes, spokes[successors(starts)]) / 2
        # All count in one sense, so that neither a hole nor the second loop of a figure of eight takes away.
        sizes = np.einsum("ij,ij->i", triangles, triangles)
        triangles *= np.sign(triangles @ triangles[sizes.argmax()] + 1e-300)[:, None]
        kept = np.add.reduceat(np.sqrt(sizes), starts[:-1]) > _SMALLEST_AREA_MM2
        if not kept.any():
            return None
        points = points[ranges(starts[:-1][kept], counts[kept])]
        return cls(points, starts_of(counts[kept]), triangles.sum(axis=0), xor, spacing_mm)

    def heights(self, normal: np.ndarray) -> tuple[np.ndarray, float]:
        """Of each contour along a normal, and how far the least flat of them is from lying at one height."""
        heights, firsts = self.points_ras @ normal, self.starts[:-1]
        spreads = np.maximum.reduceat(heights, firsts) - np.minimum.reduceat(heights, firsts)
        return np.add.reduceat(heights, firsts) / np.diff(self.starts), float(spreads.max())


def stacked(structures: Sequence[Outlines]) -> list[Contours | None]:
    """The contours of each structure, or None if they are not on parallel planes.

    Structures that were drawn on the same slices share what they tell of those slices' direction and spacing.
    """
    families: list[tuple[np.ndarray, list[int]]] = []
    for index in np.argsort([-np.linalg.norm(each.area_vector) for each in structures]):
        outlines = structures[index]
        own = outlines.area_vector / np.linalg.norm(outlines.area_vector)
        if (spread := outlines.heights(own)[1]) > _FLAT_MM:
            continue
        for normal, members in families:
            if outlines.heights(normal)[1] <= 2 * spread + SAME_PLANE_MM:
                members.append(index)
                break
        else:
            families.append((own * np.sign(own[np.abs(own).argmax()]), [index]))

    result: list[Contours | None] = [None] * len(structures)
    for normal, members in families:
        heights, spreads = zip(*(structures[index].heights(normal) for index in members), strict=True)
        tolerance = max(SAME_PLANE_MM, *spreads)
        known = distinct_heights(np.concatenate(heights), tolerance)[0]
        for index, own in zip(members, heights, strict=True):
            result[index] = _contours(structures[index], normal, *distinct_heights(own, tolerance), known)
    return result


def _contours(
    outlines: Outlines, normal: np.ndarray, heights: np.ndarray, planes: np.ndarray, known: np.ndarray
) -> Contours:
    stated = outlines.spacing_mm
    spacing = stated if stated and on_lattice(heights, stated) else likely_spacings(heights, known)
    slabs = slabs_around(heights, _GUESSED_THICKNESS_MM if spacing is None else spacing)
    x_axis = np.eye(3)[int(np.abs(normal).argmax() == 0)]
    x_axis -= normal * (x_axis @ normal)
    x_axis /= np.linalg.norm(x_axis)
    axes = np.column_stack([x_axis, np.cross(normal, x_axis), normal])
    order = np.argsort(planes, kind="stable")
    counts = np.diff(outlines.starts)[order]
    points = outlines.points_ras[ranges(outlines.starts[order], counts)] @ axes[:, :2]
    return Contours(points, starts_of(counts), planes[order], slabs, affine(axes), outlines.xor, spacing is not None)
