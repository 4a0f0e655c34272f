"""How well two regions of one grid agree: Dice, and the distances between their surfaces.

The definitions are those of SimpleITK's usual recipe. Distances run between voxel centres, from each voxel of one
region's ``LabelContour`` to where the other's ``SignedMaurerDistanceMap`` is zero, and both directions are pooled.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..compute.settings import thread_count
from ..geometry.boxes import index_of, shared_box
from ..geometry.volume import Volume


@dataclass(frozen=True)
class RegionAgreement:
    """Distances are NaN if either region has no surface within the grid."""

    dice: float
    mean_mm: float
    p95_mm: float
    max_mm: float


class VoxelRegion:
    """The voxels ``inside`` a box of a grid. Where the grid cuts a region off, it has no surface."""

    def __init__(self, grid: Volume, box: np.ndarray, inside: np.ndarray) -> None:
        self.box, self.inside = box, inside
        self.count = int(np.count_nonzero(inside))
        self._grid = grid

    @cached_property
    def surface_mm(self) -> np.ndarray:
        """The voxels that share a face with the outside."""
        padded = self._padded()
        core = self.inside.copy()
        for axis in range(3):
            for side in (slice(None, -2), slice(2, None)):
                core &= padded[tuple(side if each == axis else slice(1, -1) for each in range(3))]
        return self._points_mm(self.inside ^ core)

    @cached_property
    def rim(self) -> Any:
        """A search tree of the voxels that touch the outside, if only at a corner."""
        from scipy.spatial import KDTree

        core = self._padded()
        core = core[:-2] & core[1:-1] & core[2:]
        core = core[:, :-2] & core[:, 1:-1] & core[:, 2:]
        core = core[:, :, :-2] & core[:, :, 1:-1] & core[:, :, 2:]
        return KDTree(self._points_mm(self.inside ^ core), leafsize=32, balanced_tree=False, compact_nodes=False)

    def _padded(self) -> np.ndarray:
        """With one more voxel on each side: outside within the grid, and a copy of the last beyond its edge."""
        at_edge = np.array([self.box[0] == 0, self.box[1] == self._grid.size]).T[::-1].astype(int)
        padded = np.pad(self.inside, 1 - at_edge)
        return np.pad(padded, at_edge, "edge") if at_edge.any() else padded

    def _points_mm(self, marked: np.ndarray) -> np.ndarray:
        kji = np.unravel_index(np.flatnonzero(marked), marked.shape)
        return (np.column_stack(kji[::-1]) + self.box[0]) @ self._grid.ijk_to_ras[:3, :3].T


def agreement(first: VoxelRegion, second: VoxelRegion | None) -> RegionAgreement:
    """None stands for a region that misses the grid."""
    if second is None:
        return RegionAgreement(0.0, math.nan, math.nan, math.nan)
    shared = 0
    if (box := shared_box(first.box, second.box)) is not None:
        ours, theirs = (region.inside[index_of(box - region.box[0])] for region in (first, second))
        shared = int(np.count_nonzero(ours & theirs))
    dice = 2 * shared / (first.count + second.count)
    if not (len(first.surface_mm) and len(second.surface_mm)):
        return RegionAgreement(dice, math.nan, math.nan, math.nan)
    both_ways = ((first, second), (second, first))
    distances = np.concatenate([to.rim.query(start.surface_mm, workers=thread_count())[0] for start, to in both_ways])
    return RegionAgreement(dice, float(distances.mean()), float(np.percentile(distances, 95)), float(distances.max()))
