"""Landmarks as springs on the nodes around them."""

from dataclasses import dataclass

import numpy as np

from ..compute import Buffer, Workspace
from .grids import Grid

_WEIGHT = 10.0
"""For a square node spacing: several times what the sharpest edge and the neighbours hold a node with."""
_USUAL_STRAIN = 0.1
"""A node beside a landmark may move differently by this share of their distance."""


@dataclass(frozen=True, eq=False)
class Springs:
    """Points (n, 3) of the grids' frame, and the places that the displacement should take them to."""

    starts_mm: np.ndarray
    goals_mm: np.ndarray
    uncertainty_mm: float
    """Nearer to its goal than this, a point is left to the images."""

    def reversed(self) -> "Springs":
        return Springs(self.goals_mm, self.starts_mm, self.uncertainty_mm)

    def on(self, workspace: Workspace, grid: Grid) -> Buffer:
        """The planes that the kernels' ``Penalty`` takes. A node near several landmarks follows the nearest."""
        planes = np.zeros((5, *grid.shape), np.float32)
        around_mm = (np.argwhere(np.ones((3, 3, 3))) - 1) * grid.step_mm
        for start, goal in zip(self.starts_mm, self.goals_mm, strict=True):
            for i, j, k in grid.nearest(start + around_mm):
                distance_mm = np.linalg.norm(grid.origin_mm + (i, j, k) * grid.step_mm - start)
                free_mm = self.uncertainty_mm / 2 + _USUAL_STRAIN * distance_mm
                if not planes[3, k, j, i] or free_mm < planes[4, k, j, i]:
                    planes[:, k, j, i] = *(goal - start), _WEIGHT / grid.step_mm.min() ** 2, free_mm
        buffer = grid.planes(workspace, len(planes))
        workspace.write(buffer, planes)
        return buffer
