"""The discrete search, which finds motion that is too large for a gradient to reach."""

import numpy as np

from ..compute.source import constant, record
from .grids import Displacement
from .images import Blocks, Images
from .schedules import Matching

_BLOCK_VOXELS = 3
_EDGE = 0.008
"""The step between voxels, as a share of the range of intensities, at which an edge counts half."""
_CHOICES = 8
_FIRST_COUPLING, _COUPLING_GROWTH = 2e-4, 2.2
"""For a square voxel. The first choices are nearly free, and the last stay within a voxel of their neighbours'."""


def match(images: Images, matching: Matching, stiffness: float = 1.0) -> tuple[Displacement, Displacement]:
    """The forward and the backward displacement, each found on its own."""
    workspace, resolution_mm = images.workspace, matching.resolution_mm(images.size_mm, images.resolution_mm)
    blocks = Blocks.of(images, _BLOCK_VOXELS * resolution_mm, resolution_mm)
    images.target.at(resolution_mm)
    grid = blocks.grid
    reach = np.maximum(np.rint(matching.reach_voxels * images.size_mm / matching.cells / blocks.voxel_mm), 1).astype(
        np.int64
    )
    count = int((2 * reach + 1).prod())
    fields = Displacement.zero(workspace, grid), Displacement.zero(workspace, grid)
    with workspace.scope():
        scans, noise = [blocks.filled(images.source), blocks.filled(images.target)], _EDGE * constant("BRIGHTEST")
        descriptors = [grid.planes(workspace, constant("DESCRIPTOR") * blocks.members) for _ in scans]
        for own, other, out in zip(scans, scans[::-1], descriptors, strict=True):
            workspace.launch("describe", grid.teams, blocks=own, other=other["own"], noise=noise, out=out)
        shifts = record("Shifts", reach=reach, count=count, likeness=workspace.empty((grid.count, count), np.int16))
        for field, (source, target) in zip(fields, (descriptors, descriptors[::-1]), strict=True):
            teams = grid.teams * count // (2 * reach[0] + 1)
            workspace.launch("compare", teams, blocks=scans[0], source=source, target=target, shifts=shifts)
            workspace.launch(
                "agree",
                grid.teams,
                2 * _CHOICES,
                blocks=scans[0],
                shifts=shifts,
                coupling=_FIRST_COUPLING * max(stiffness, 1) / resolution_mm**2,
                growth=_COUPLING_GROWTH,
                softness=resolution_mm / 2,
                chosen=grid.planes(workspace, 3),
                field=field.planes,
            )
    return fields
