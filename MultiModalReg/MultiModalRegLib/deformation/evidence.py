"""What a deformation's own fit says of its errors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..masks.body import body_of
from .bending import Bend, measuring
from .fitting import Quality
from .grids import Displacement, Grid, regridded, smoothed
from .images import Images

_CONFIRMING_RATIOS = (0.9, 1.1)
"""Of what fine detail explains with a motion to what it does without: from refuting the motion to confirming it."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """On a coarse grid. Arrays are indexed [k, j, i]."""

    grid: Grid
    frame_to_ras: np.ndarray
    shifts_mm: np.ndarray
    """The displacement, as three planes."""
    quality: Quality
    gap_mm: np.ndarray
    """How far the forward and the backward displacement were from undoing each other."""
    unfollowed_mm: np.ndarray
    """How far a freer fit takes each point from where the result does."""
    voxel_mm: float
    """The shortest side of a voxel, in the coarser scan."""
    deformed: bool
    """Whether the result is a deformation, or else linear."""

    @cached_property
    def tissue(self) -> np.ndarray:
        """The source's body, where both scans were measured."""
        measured = self.quality.structure > 0
        return measured & body_of(self.quality.brightness, measured)

    @cached_property
    def mismatch(self) -> np.ndarray:
        """The share of the source's variation around each node that the target does not explain."""
        explained = smoothed(self.quality.structure * self.quality.correlation.clip(0) ** 2)
        return 1 - explained / np.maximum(smoothed(self.quality.structure), 1e-3)

    @cached_property
    def strain(self) -> np.ndarray:
        """The root of the displacement's squared slopes around each node."""
        squares = np.zeros(self.grid.shape, np.float32)
        for axis, step_mm in enumerate(self.grid.step_mm[::-1]):
            along = np.moveaxis(self.shifts_mm, axis + 1, 0)
            np.moveaxis(squares, axis, 0)[1:-1] += np.square(along[2:] - along[:-2]).sum(axis=1) / (2 * step_mm) ** 2
        return smoothed(np.sqrt(squares))

    @property
    def ijk_to_ras(self) -> np.ndarray:
        return self.frame_to_ras @ self.grid.ijk_to_frame

    def carried(self, matrix: np.ndarray) -> "Evidence":
        """Into the other scan's RAS."""
        return replace(self, frame_to_ras=matrix @ self.frame_to_ras)


def confirmed(evidence: Evidence, images: Images, free: Bend, metric: str, resolution_mm: float) -> Evidence:
    """The evidence about a linear result, less the motion that finer detail, which the fit did not see, speaks against.

    Blurred, the edges of two contrasts lie millimetres apart where nothing has moved.
    """
    patches = free.grids[-1].patches(images.source.at(resolution_mm), resolution_mm)
    explained = []
    for field in (Displacement.zero(images.workspace, patches.grid), free.field):
        with measuring(images, patches, field, metric, replace(free.schedule, window_voxels=0)) as fit:
            quality = fit.quality()
        explained.append(smoothed(quality.structure * quality.correlation**2))
    kept = np.interp(explained[1] / (explained[0] + 1e-3), _CONFIRMING_RATIOS, (0, 1)).astype(np.float32)
    return replace(evidence, unfollowed_mm=kept * evidence.unfollowed_mm)


def evidence_of(
    images: Images, field: Displacement | None, free: Bend, metric: str, frame_to_ras: np.ndarray
) -> Evidence:
    """About a displacement, or about none. ``free`` is a fit that nothing restrained, and may be that one's own."""
    workspace = images.workspace
    blocks = free.grids[-1 if field is None else max(len(free.grids) - 2, 0)]
    grid = blocks.grid
    with measuring(images, blocks, free.field, metric, free.schedule) as fit:
        quality = fit.quality()
    free_mm = workspace.download(free.field.on(workspace, grid).planes)
    if field is None:
        shifts_mm = np.zeros_like(free_mm)
    elif field is free.field:
        shifts_mm = free_mm
    else:
        shifts_mm = workspace.download(field.on(workspace, grid).planes)
    gap_mm = np.zeros(grid.shape, np.float32)
    if free.gap is not None:
        gap_mm = workspace.download(regridded(workspace, *free.gap, grid))[0]
    voxel_mm = float(max(scan.finest.spacing_mm.min() for scan in (images.source, images.target)))
    unfollowed_mm = np.linalg.norm(free_mm - shifts_mm, axis=0)
    return Evidence(grid, frame_to_ras, shifts_mm, quality, gap_mm, unfollowed_mm, voxel_mm, field is not None)
