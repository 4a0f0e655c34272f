"""Nodes that move as rigid bodies."""

import numpy as np

from ..compute import Buffer, Workspace
from ..geometry.matrices import nearest_orthogonal
from .grids import Displacement, Grid

SPLINE_REACH = 2
"""A B-spline has all but a trace of its weight within this many nodes of the nearest."""


class Bodies:
    """The nodes within ``reach`` of some points of the grid's frame. Those that touch are one body."""

    def __init__(self, grid: Grid, points_mm: np.ndarray, reach: int) -> None:
        from scipy import ndimage

        marked = np.zeros(grid.shape, bool)
        marked[tuple(grid.nearest(points_mm).T[::-1])] = True
        labels = ndimage.label(ndimage.maximum_filter(marked, 2 * reach + 1), np.ones((3, 3, 3)))[0].ravel()
        self._grid = grid
        self._nodes = np.flatnonzero(labels)
        self._nodes = self._nodes[np.argsort(labels[self._nodes], kind="stable")]
        self._labels = labels[self._nodes] - 1
        self._starts = np.flatnonzero(np.diff(self._labels, prepend=-1))
        places = np.column_stack(np.unravel_index(self._nodes, grid.shape)[::-1]) * grid.step_mm
        self._arms = places - self._means(places)[self._labels]

    def marks(self, workspace: Workspace) -> Buffer:
        """A plane that is one at the bodies' nodes."""
        plane, buffer = np.zeros(self._grid.count, np.float32), self._grid.planes(workspace, 1)
        plane[self._nodes] = 1
        workspace.write(buffer, plane)
        return buffer

    def stiffen(self, workspace: Workspace, field: Displacement) -> None:
        """Replace each body's displacement by the nearest rigid motion."""
        if not self._nodes.size:
            return
        planes = workspace.download(field.planes).reshape(3, -1)
        shifts = planes[:, self._nodes].T
        mean_shifts = self._means(shifts)[self._labels]
        spreads = self._means((self._arms + shifts - mean_shifts)[:, :, None] * self._arms[:, None, :])
        # A body that is a point or a line has no turn of its own, and keeps its orientation.
        spreads += 1e-3 * self._grid.step_mm.min() ** 2 * np.eye(3)
        turns = np.array([nearest_orthogonal(spread) for spread in spreads])
        turned = np.einsum("nij,nj->ni", turns[self._labels], self._arms)
        planes[:, self._nodes] = (mean_shifts + turned - self._arms).T
        workspace.write(field.planes, planes)

    def _means(self, values: np.ndarray) -> np.ndarray:
        if not self._starts.size:
            return values
        counts = np.diff(self._starts, append=len(values))
        return (np.add.reduceat(values, self._starts, dtype=np.float64).T / counts).T
