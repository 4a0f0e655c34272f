"""The grids of a deformation, from coarse to fine."""

import math

import numpy as np

from ..errors import InputError
from .grids import Grid
from .images import Blocks, Images
from .schedules import Schedule

MAX_NODES = 1 << 22
"""About 1 GB while they are fitted."""
_MOST_AUTOMATIC_NODES = 1 << 20
_MOST_AUTOMATIC_VOXELS = 1 << 24
"""Larger scans are compared at a lower resolution. Finer detail than this is noise in all but microscopy."""


def ladder(images: Images, schedule: Schedule, node_spacing_mm: float | None = None) -> list[Blocks]:
    """Each grid has half the spacing of the one before. ``node_spacing_mm`` fixes the last."""
    volume_mm3 = float(np.maximum(np.ptp(images.box_mm, axis=0), images.resolution_mm).prod())
    voxel_mm = images.source.at(images.resolution_mm).spacing_mm
    resolution_mm = _coarsened(images.resolution_mm, voxel_mm, volume_mm3 / _MOST_AUTOMATIC_VOXELS)
    finest_mm = node_spacing_mm
    if finest_mm is None:
        least = 1 if images.size_mm / resolution_mm <= schedule.coarse_voxels else schedule.least_voxels_per_node
        finest_mm = _coarsened(least * resolution_mm, voxel_mm, volume_mm3 / _MOST_AUTOMATIC_NODES)
        # In whole voxels, so that the source's own can be used.
        voxels = max(finest_mm, images.size_mm / schedule.finest_nodes) / resolution_mm
        finest_mm = math.ceil(voxels - 0.25) * resolution_mm
    halvings = math.floor(math.log2(max(images.size_mm / schedule.coarsest_nodes / finest_mm, 1)) + 0.1)
    grids = []
    for count in range(halvings + 1):
        spacing_mm = finest_mm * 2**count
        exact = node_spacing_mm is not None and count == 0
        sharpest_mm = spacing_mm / schedule.voxels_per_node
        grids.append(Blocks.of(images, spacing_mm, max(sharpest_mm, resolution_mm), exact))
    return grids[::-1]


def _coarsened(length_mm: float, voxel_mm: np.ndarray, cell_mm3: float) -> float:
    """The least length from ``length_mm`` on whose cells, no thinner than the voxels, have the given volume."""
    while np.maximum(voxel_mm, length_mm).prod() < cell_mm3:
        length_mm *= 1.05
    return length_mm


def check_spacing(extents_mm: np.ndarray, spacing_mm: float) -> None:
    """Refuse a node spacing whose grid over a box would take too much memory."""

    def fits(spacing_mm: float) -> bool:
        grid = Grid.over(np.array([np.zeros(3), extents_mm]), np.full(3, spacing_mm))
        return bool(grid.size.prod(dtype=float) <= MAX_NODES)

    if fits(spacing_mm):
        return
    finest = spacing_mm
    while not fits(finest):
        finest = float(f"{finest * 1.006 + 10 ** np.floor(np.log10(finest) - 1) / 2:.2g}")
    raise InputError(
        f"A node spacing of {spacing_mm:g} mm needs too much memory for these volumes. "
        f"The finest that fits is {finest:g} mm; a mask around the region of interest allows a finer one."
    )
