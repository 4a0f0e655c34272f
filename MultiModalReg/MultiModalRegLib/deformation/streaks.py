"""Leaving out the slices of a CT that metal has streaked. Streaks differ between scans, and would pass for motion."""

import numpy as np

from ..compute import Workspace
from ..geometry.matrices import map_points
from ..preparation.pyramid import Level
from ..preparation.scan import Scan

_METAL_HU = 2900
"""Above enamel, and below the ceiling of a 12-bit scale."""
_BODY_HU = -500
_ROUGHER = 1.3
"""A slice is streaked if the usual step between its voxels is this many times that of the slices without metal."""


def streaked_slices(scan: Scan) -> tuple[int, np.ndarray]:
    """The axis of the array along which a CT was scanned, and which of its slices metal has spoiled."""
    volume = scan.volume
    axis = 2 - int(np.abs(volume.ijk_to_ras[2, :3] / volume.spacing_mm).argmax())
    slices = np.moveaxis(volume.array, axis, 0)
    if scan.modality != "CT":
        return axis, np.zeros(len(slices), bool)
    metal = np.fmax.reduce(slices[:, ::2], axis=(1, 2)) >= _METAL_HU
    if metal.all() or not metal.any():
        return axis, np.zeros_like(metal)
    # Over a few millimetres, since streaks are wider than noise.
    stride = max(1, round(3 / np.delete(volume.spacing_mm[::-1], axis).min()))
    roughness = np.array([_roughness(plane[::stride, ::stride]) for plane in slices])
    return axis, metal & (roughness > _ROUGHER * np.median(roughness[~metal]))


def _roughness(plane: np.ndarray) -> float:
    body = plane > _BODY_HU
    steps = np.abs(np.diff(plane.astype(np.float32), axis=1))[body[:, 1:] & body[:, :-1]]
    return float(np.median(steps)) if steps.size else 0.0


def clear_streaks(workspace: Workspace, scan: Scan, level: Level) -> int:
    """Mark as missing what a level shows of streaked slices. Returns how many the scan has."""
    axis, streaked = streaked_slices(scan)
    if not streaked.any():
        return 0
    ijk = np.zeros((level.voxels.shape[axis], 3))
    ijk[:, 2 - axis] = np.arange(len(ijk))
    places = map_points(np.linalg.inv(scan.ijk_to_frame) @ level.ijk_to_frame, ijk)[:, 2 - axis]
    voxels = workspace.download(level.voxels)
    np.moveaxis(voxels, axis, 0)[streaked[np.rint(places).astype(np.intp).clip(0, len(streaked) - 1)]] = -1
    workspace.write(level.voxels, voxels)
    return int(streaked.sum())
