"""What a deformation's own fit says of its errors."""

from dataclasses import dataclass, replace

import numpy as np

from .bending import Bend, measuring
from .fitting import Quality
from .grids import Displacement, Grid, regridded
from .images import Images

_TISSUE_STRUCTURE = 0.85
"""Where intensities vary by about 2% of their range, more than the noise of a scan's background."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """On a coarse grid. Arrays are indexed [k, j, i]."""

    grid: Grid
    frame_to_ras: np.ndarray
    shifts_mm: np.ndarray
    """The displacement, as three planes."""
    quality: Quality
    gaps_mm: list[np.ndarray]
    """Between the forward and the backward displacement, from the discrete search to the finest grid with both."""
    unfollowed_mm: np.ndarray
    """How far a freer fit takes each point from where the result does."""
    voxel_mm: np.ndarray
    """The sides of the finest voxels that were compared."""

    @property
    def tissue(self) -> np.ndarray:
        """Where both scans were measured and the source shows structure."""
        return self.quality.structure > _TISSUE_STRUCTURE

    @property
    def ijk_to_ras(self) -> np.ndarray:
        return self.frame_to_ras @ self.grid.ijk_to_frame

    def carried(self, matrix: np.ndarray) -> "Evidence":
        """Into the other scan's RAS."""
        return replace(self, frame_to_ras=matrix @ self.frame_to_ras)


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
    shifts_mm = np.zeros_like(free_mm) if field is None else workspace.download(field.on(workspace, grid).planes)
    gaps_mm = [workspace.download(regridded(workspace, gap, own, grid))[0] for own, gap in free.gaps]
    voxel_mm = np.maximum(*(scan.at(images.resolution_mm).spacing_mm for scan in (images.source, images.target)))
    unfollowed_mm = np.linalg.norm(free_mm - shifts_mm, axis=0)
    return Evidence(grid, frame_to_ras, shifts_mm, quality, gaps_mm, unfollowed_mm, voxel_mm)
