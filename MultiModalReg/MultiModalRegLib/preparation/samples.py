"""Off-grid samples of a level, denser where it has structure."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..compute import Buffer, Workspace
from ..compute.source import constant, record, rows, struct
from ..geometry.matrices import map_points
from .pyramid import Level


@dataclass(frozen=True, eq=False)
class Samples:
    planes: Buffer
    """Shape (4, count): x, y and z in the scan's frame, and intensity, which is negative for an unused sample."""
    radius_mm: float

    @property
    def count(self) -> int:
        return self.planes.shape[1]

    @property
    def record(self) -> np.ndarray:
        return record("Samples", planes=self.planes, count=self.count, radius=self.radius_mm)


class SamplingDensity:
    """Where a scan has structure: a weight for each cell between the voxels of a coarse level."""

    def __init__(self, workspace: Workspace, level: Level) -> None:
        self._workspace = workspace
        self._level = level
        voxels = workspace.download(level.voxels).astype(np.float32)
        highest, lowest = voxels, voxels
        for axis in range(3):
            early, late = (slice(None),) * axis + (slice(-1),), (slice(None),) * axis + (slice(1, None),)
            highest, lowest = np.maximum(highest[early], highest[late]), np.minimum(lowest[early], lowest[late])
        present = lowest >= 0
        contrast = np.where(present, highest - lowest, 0)
        self.voxels = voxels
        self.empty = not contrast.any()
        if self.empty:
            return
        # Flat regions still anchor the histogram, but an empty background must not take most of the samples.
        typical = np.square(contrast, dtype=np.float64).sum() / contrast.sum()
        weights = present * (0.1 + np.minimum(contrast / typical, 0.6))
        self._cells = np.flatnonzero(present)
        self._shape = present.shape
        self._cumulative = np.cumsum(weights, dtype=np.float64) / weights.sum(dtype=np.float64)
        self._table = workspace.upload(self._cumulative.astype(np.float32))
        self.points = self.spread_points(512)
        self.centre = self.points.mean(axis=0)
        self.covariance = np.cov(self.points.T)
        self.radius_mm = float(np.sqrt(np.square(self.points).sum(axis=1).mean()))

    def spread_points(self, count: int) -> np.ndarray:
        """Centres of cells in the scan's frame, distributed as the samples are."""
        cells = np.searchsorted(self._cumulative, (np.arange(count) + 0.5) / count)
        return map_points(self._level.ijk_to_frame, np.transpose(np.unravel_index(cells, self._shape)[::-1]) + 0.5)

    @cached_property
    def cell_centres(self) -> np.ndarray:
        """In the scan's frame, of all cells that can be drawn."""
        return map_points(
            self._level.ijk_to_frame, np.transpose(np.unravel_index(self._cells, self._shape)[::-1]) + 0.5
        )

    def within(self, weights: np.ndarray) -> "SamplingDensity":
        """A density that draws in proportion to a weight for each of ``cell_centres``, such as a mask of a part."""
        spread = np.zeros(len(self._cumulative), np.float32)
        spread[self._cells] = weights
        part = copy(self)
        part._cumulative = np.cumsum(spread)
        part._cumulative /= part._cumulative[-1]
        part._table = self._workspace.upload(part._cumulative)
        return part

    def draw(self, level: Level, count: int, patch_mm: float = 0.0, seed: int = 0) -> Samples:
        """``count`` samples of a level of the same scan, alone or in cubes of the given width."""
        return draw_sets([self], [level], count, patch_mm, [seed])[0]


def draw_sets(
    densities: Sequence[SamplingDensity], levels: Sequence[Level], count: int, patch_mm: float, seeds: Sequence[int]
) -> list[Samples]:
    """``SamplingDensity.draw`` for many densities, each with its level, in one launch."""
    workspace = densities[0]._workspace
    planes = workspace.empty((len(densities), 4, count), np.float32)
    sets = [Samples(planes.part(number), density.radius_mm) for number, density in enumerate(densities)]
    widths_mm = {level: level.patch_widths_mm(patch_mm) for level in set(levels)}
    draws = np.zeros(len(sets), struct("Draw"))
    draws["level"], draws["patch_widths"] = [level.record for level in levels], [widths_mm[level] for level in levels]
    draws["cumulative"], draws["seed"] = [density._table.address for density in densities], seeds
    draws["cells"] = [density._shape[::-1] for density in densities]
    draws["cell_to_frame"] = rows(np.array([density._level.ijk_to_frame for density in densities]))
    draws["samples"]["planes"], draws["samples"]["count"] = [each.planes.address for each in sets], count
    chunks = -(-count // constant("CHUNK"))
    with workspace.scope():
        workspace.launch("draw", len(sets) * chunks, draws=workspace.upload(draws), chunks=chunks)
    return sets
