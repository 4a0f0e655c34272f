"""Grids of nodes, and what they hold on a device."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..compute import Buffer, Workspace
from ..compute.source import constant, record, rows
from ..geometry.matrices import affine

_ROW_MULTIPLE = 8
_UNDOING_STEPS = 6


@dataclass(frozen=True, eq=False)
class Grid:
    """Nodes along the axes of a scan's frame."""

    origin_mm: np.ndarray
    step_mm: np.ndarray
    size: np.ndarray

    @classmethod
    def over(cls, box_mm: np.ndarray, step_mm: np.ndarray, through_mm: ArrayLike = 0.0) -> "Grid":
        """The grid whose inner nodes' cells cover a box, given by its corners. A node would lie at ``through_mm``."""
        first = np.floor((box_mm[0] - through_mm) / step_mm + 0.501) - 1
        last = np.ceil((box_mm[1] - through_mm) / step_mm - 0.501) + 1
        size = np.maximum(last - first + 1, 3).astype(np.int64)
        spare = -size[0] % _ROW_MULTIPLE
        first[0] -= spare // 2
        size[0] += spare
        return cls(through_mm + first * step_mm, step_mm, size)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.size[::-1]))

    @cached_property
    def count(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def teams(self) -> int:
        return -(-self.count // constant("TEAM_NODES"))

    @cached_property
    def ijk_to_frame(self) -> np.ndarray:
        return affine(np.diag(self.step_mm), self.origin_mm)

    @cached_property
    def record(self) -> np.ndarray:
        return record("Grid", size=self.size, count=self.count, step=self.step_mm)

    def widened(self, margin_mm: np.ndarray) -> "Grid":
        """With more nodes on all sides."""
        corners = np.array([self.origin_mm - margin_mm, self.origin_mm + (self.size - 1) * self.step_mm + margin_mm])
        return Grid.over(corners, self.step_mm, self.origin_mm)

    def nearest(self, points_mm: np.ndarray) -> np.ndarray:
        """The indices (n, 3) of the nodes nearest to those of the points that lie on the grid."""
        ijk = np.rint((points_mm - self.origin_mm) / self.step_mm).astype(np.intp)
        return ijk[((ijk >= 0) & (ijk < self.size)).all(axis=1)]

    def planes(self, workspace: Workspace, count: int, dtype: DTypeLike = np.float32) -> Buffer:
        """Zeros for each node, with the room on both sides in which kernels look for the neighbours of edge nodes."""
        room = -(-(self.shape[1] + 2) * self.shape[2] // 64) * 64
        whole = workspace.zeros(count * self.count + 2 * room, dtype)
        return Buffer(whole.address + room * whole.dtype.itemsize, (count, *self.shape), whole.dtype)


@dataclass(frozen=True, eq=False)
class Displacement:
    """Three planes of millimetres along the grid's axes."""

    grid: Grid
    planes: Buffer

    @classmethod
    def zero(cls, workspace: Workspace, grid: Grid) -> "Displacement":
        return cls(grid, grid.planes(workspace, 3))

    def on(self, workspace: Workspace, grid: Grid, fade_mm: ArrayLike = np.inf) -> "Displacement":
        """Interpolated at another grid's nodes. Beyond its own it fades to zero over ``fade_mm`` along each axis."""
        return Displacement(grid, regridded(workspace, self.planes, self.grid, grid, fade_mm))

    def undone(self, workspace: Workspace, points_mm: np.ndarray) -> np.ndarray:
        """The points (n, 3) that the displacement takes to the given ones, by damped fixed-point iteration."""
        from scipy.ndimage import map_coordinates

        planes, starts = workspace.download(self.planes), points_mm.copy()
        for _ in range(_UNDOING_STEPS):
            kji = ((starts - self.grid.origin_mm) / self.grid.step_mm).T[::-1]
            shifts = np.transpose([map_coordinates(plane, kji, order=1, mode="nearest") for plane in planes])
            starts += 0.7 * (points_mm - starts - shifts)
        return starts


def regridded(workspace: Workspace, planes: Buffer, own: Grid, grid: Grid, fade_mm: ArrayLike = np.inf) -> Buffer:
    """Planes of the grid ``own``, interpolated at another's nodes."""
    out = grid.planes(workspace, planes.shape[0])
    workspace.launch(
        "regrid",
        grid.teams,
        own=own.record,
        planes=planes,
        count=planes.shape[0],
        to=grid.record,
        to_own=rows(np.linalg.inv(own.ijk_to_frame) @ grid.ijk_to_frame),
        fade=own.step_mm / fade_mm,
        out=out,
    )
    return out


def reconcile(workspace: Workspace, forward: Displacement, backward: Displacement, gap: Buffer | None = None) -> None:
    """Make two opposite displacements on one grid undo each other. ``gap`` gets by how many mm they failed to."""
    grid = forward.grid
    with workspace.scope():
        fields = [forward.planes.address, backward.planes.address]
        spares = [grid.planes(workspace, 3).address for _ in fields]
        workspace.launch("reconcile", grid.teams, grid=grid.record, fields=fields, outs=spares, gap=gap or 0)
        workspace.launch("reconcile", grid.teams, grid=grid.record, fields=spares, outs=fields)


def smoothed(values: np.ndarray) -> np.ndarray:
    """Over the nodes next to each. It is not scipy's filter, which would take longer to load than a rigid run does."""
    for axis in range(3):
        along = values.swapaxes(0, axis)
        padded = np.concatenate([along[:1], along, along[-1:]])
        values = ((padded[:-2] + padded[1:-1] + padded[2:]) / 3).swapaxes(0, axis)
    return values
