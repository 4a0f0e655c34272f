"""The two scans of a deformation, at any resolution, and their voxels in blocks around nodes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..compute import Workspace
from ..compute.source import constant, record, rows
from ..preparation.pyramid import Level, gradient_magnitude, shrink
from ..preparation.resolutions import COARSE_CELLS
from .grids import Grid

_MUCH_THICKER = 1.8
_PATCH_VOXELS, _PATCH_SPREAD = 3, 1.5
_LEAST_CONTRAST = 0.03
"""Of the range of intensities, between neighbouring voxels of a coarse level. Noise is far below it there."""


class Pyramid:
    """A scan's levels, made when first asked for. ``pose`` maps the frame of the grids to the scan's own."""

    def __init__(self, workspace: Workspace, levels: Iterable[Level], pose: np.ndarray | None = None) -> None:
        self.workspace, self.pose = workspace, np.eye(4) if pose is None else pose
        self._levels = list(levels)
        self.finest = self._levels[0]
        self._shrunk: dict[float, Level] = {}
        self._gradients: dict[float, Level] = {}

    def at(self, resolution_mm: float) -> Level:
        """The level lives in the workspace's scope of the first call."""
        if resolution_mm not in self._shrunk:
            sharp_enough = [level for level in self._levels if level.blur_mm.min() <= 0.51 * resolution_mm]
            nearest = min(sharp_enough or [self.finest], key=lambda level: level.size.prod())
            self._shrunk[resolution_mm] = shrink(self.workspace, nearest, resolution_mm)
            self._levels.append(self._shrunk[resolution_mm])
        return self._shrunk[resolution_mm]

    def channels(self, resolution_mm: float, with_gradient: bool) -> list[Level]:
        if not with_gradient:
            return [self.at(resolution_mm)]
        if resolution_mm not in self._gradients:
            self._gradients[resolution_mm] = gradient_magnitude(self.workspace, self.at(resolution_mm))
        return [self.at(resolution_mm), self._gradients[resolution_mm]]

    def to_voxels(self, level: Level) -> np.ndarray:
        """From the frame of the grids."""
        return np.linalg.inv(level.ijk_to_frame) @ self.pose


def equally_sharp(workspace: Workspace, source: Level, target: Level, pose: np.ndarray) -> tuple[Level, Level]:
    """Each level blurred along those of its axes in which the other has much thicker voxels.

    A slanted edge lies elsewhere in a thick slice than in a thin one, which would pass for motion.
    """
    own, other = source.ijk_to_frame[:3, :3], np.linalg.inv(pose[:3, :3]) @ target.ijk_to_frame[:3, :3]
    levels = []
    for level, axes, theirs in ((source, own, other), (target, other, own)):
        # The other's voxel, measured in this one's voxels along each axis.
        ratios = np.linalg.norm(np.linalg.solve(axes, theirs), axis=1)
        sides_mm = np.where(ratios > _MUCH_THICKER, ratios, 1) * level.spacing_mm
        levels.append(shrink(workspace, level, sides_mm.tolist()))
    return levels[0], levels[1]


@dataclass(frozen=True, eq=False)
class Images:
    """A displacement takes the source's points to where the target shows them, before the target's pose."""

    source: Pyramid
    target: Pyramid
    resolution_mm: float
    """The finest that is worth comparing."""
    size_mm: float
    """Of the smaller scan."""

    @property
    def workspace(self) -> Workspace:
        return self.source.workspace

    @cached_property
    def voxel_mm(self) -> np.ndarray:
        """How far the coarser scan's finest voxels reach along each axis of the grids."""
        voxels = (np.linalg.inv(scan.to_voxels(scan.finest))[:3, :3] for scan in (self.source, self.target))
        return np.maximum(*(np.linalg.norm(voxel, axis=1) for voxel in voxels))

    def reversed(self) -> "Images":
        return Images(self.target, self.source, self.resolution_mm, self.size_mm)

    @cached_property
    def box_mm(self) -> np.ndarray:
        """The corners of the box in which the source has structure, cut to where the target is near."""
        resolution_mm = max(self.size_mm / COARSE_CELLS, self.resolution_mm)
        own, other = (_content_box(scan, resolution_mm) for scan in (self.source, self.target))
        reach_mm = self.size_mm / 4
        shared = np.array([np.maximum(own[0], other[0] - reach_mm), np.minimum(own[1], other[1] + reach_mm)])
        return shared if (shared[1] > shared[0]).all() else own


def _content_box(scan: Pyramid, resolution_mm: float) -> np.ndarray:
    level = scan.at(resolution_mm)
    voxels = scan.workspace.download(level.voxels).astype(np.int32)
    edges = np.zeros(voxels.shape, bool)
    for axis in range(3):
        along, marked = voxels.swapaxes(0, axis), edges.swapaxes(0, axis)
        steep = np.abs(along[1:] - along[:-1]) > _LEAST_CONTRAST * constant("BRIGHTEST")
        steep &= np.minimum(along[1:], along[:-1]) >= 0
        marked[1:] |= steep
        marked[:-1] |= steep
    to_frame = np.linalg.inv(scan.to_voxels(level))
    points = to_frame[:3, :3] @ np.array(np.nonzero(edges if edges.any() else ~edges)[::-1], np.float64)
    return to_frame[:3, 3] + np.array([points.min(axis=1), points.max(axis=1)])


@dataclass(frozen=True, eq=False)
class Blocks:
    """A grid whose nodes each have a block of voxels, on which both scans are read at one resolution."""

    grid: Grid
    block: np.ndarray
    voxel_mm: np.ndarray
    """Between a block's voxels. Only if they fill their node's cell can a gradient be taken."""
    resolution_mm: float

    @classmethod
    def of(cls, images: Images, spacing_mm: float, resolution_mm: float, exact: bool = False) -> "Blocks":
        """The voxels are the source's own, so that it is not blurred, unless the spacing must be ``exact``."""
        level = images.source.at(resolution_mm)
        voxel_mm = np.abs(np.diag(level.ijk_to_frame)[:3])
        block = np.maximum(np.rint(0.99 * spacing_mm / voxel_mm), 1).astype(np.int64)
        step_mm = np.full(3, spacing_mm) if exact else block * voxel_mm
        through_mm = level.ijk_to_frame[:3, 3] + (block - 1) / 2 * step_mm / block
        return cls(Grid.over(images.box_mm, step_mm, through_mm), block, step_mm / block, resolution_mm)

    def patches(self, level: Level, resolution_mm: float) -> "Blocks":
        """A few voxels of a finer level in the middle of each cell."""
        voxel_mm = np.minimum(_PATCH_SPREAD * level.spacing_mm, self.grid.step_mm / _PATCH_VOXELS)
        return Blocks(self.grid, np.full(3, _PATCH_VOXELS), voxel_mm, resolution_mm)

    @property
    def members(self) -> int:
        return int(self.block.prod())

    @property
    def spacing_mm(self) -> float:
        """Of the nodes within a slice. Across thick slices they may lie farther apart."""
        return float(self.grid.step_mm[self.voxel_mm.argmin()])

    def filled(self, scan: Pyramid) -> np.ndarray:
        """The kernels' ``Blocks`` struct, holding a scan's intensities."""
        workspace, grid, level = scan.workspace, self.grid, scan.at(self.resolution_mm)
        own = grid.planes(workspace, self.members, np.int16)
        apart = self.voxel_mm / grid.step_mm
        blocks = record("Blocks", grid=grid.record, block=self.block, members=self.members, apart=apart, own=own)
        to_source = rows(scan.to_voxels(level) @ grid.ijk_to_frame)
        workspace.launch("fill_blocks", grid.teams, blocks=blocks, source=level.record, to_source=to_source)
        return blocks
