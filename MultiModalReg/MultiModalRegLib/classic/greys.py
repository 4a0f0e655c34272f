"""A scan as greys from 0 to 255 with zero outside, and its binomial pyramid (sections 3.3, 5.1.1 and 5.1.2)."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..compute import Workspace
from ..compute.device import teams_for_rows
from ..compute.source import constant, rows
from ..geometry.matrices import affine, map_points
from ..preparation.pyramid import Level, filtered
from ..preparation.scan import Scan
from .constants import LEVELS

_BINOMIAL = np.array([1, 4, 6, 4, 1]) / 16


class Greys:
    """A scan, or the box around its mask, in a frame at its centre. Level 0 is the finest."""

    def __init__(self, workspace: Workspace, scan: Scan, levels: int = LEVELS) -> None:
        if not scan.masked:  # The published constants suit the whole field of view, with any padding in it.
            k, j, i = (slice(0, count) for count in scan.volume.array.shape)
            scan = replace(scan, box=(k, j, i))
        self.origin = np.array([span.start for span in scan.box[::-1]])
        self.size = np.array([span.stop for span in scan.box[::-1]]) - self.origin
        centre = map_points(scan.volume.ijk_to_ras, self.origin + (self.size - 1) / 2)
        self.frame_to_ras = affine(scan.frame_to_ras[:3, :3], centre)
        self.scan = replace(scan, frame_to_ras=self.frame_to_ras)
        self._corners_mm = self.scan.corners_mm
        self.levels = [self._scaled(workspace)]
        while len(self.levels) < levels:
            self.levels.append(_halved(workspace, self.levels[-1]))

    @property
    def extents_mm(self) -> np.ndarray:
        return self.size * self.scan.volume.spacing_mm

    def random_voxels(self, level: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """The centres (count, 3) of voxels of a level, inside the box."""
        to_frame = self.levels[level].ijk_to_frame
        corners = map_points(np.linalg.inv(to_frame), self._corners_mm)
        first = np.ceil(corners.min(axis=0))
        last = np.maximum(np.floor(corners.max(axis=0)), first)
        return map_points(to_frame, first + np.floor(rng.random((count, 3)) * (last + 1 - first)))

    def _scaled(self, workspace: Workspace) -> Level:
        scan, size = self.scan, self.size + 2
        bordered = affine(shift=self.origin - 1)
        teams = teams_for_rows(size[1] * size[2], size[0])
        voxels = workspace.empty(tuple(size[::-1]), np.int16)
        with workspace.scope():
            source = {
                "source": workspace.stored(scan.volume.array[scan.box[0]]),
                "origin": self.origin * (1, 1, 0),
                "size": size,
                "padding": math.nan if scan.padding is None else scan.padding,
            }
            if scan.mask is not None:
                to_mask = np.linalg.inv(scan.mask.ijk_to_ras) @ scan.volume.ijk_to_ras @ bordered
                source |= {"mask": workspace.stored(scan.mask.array), "ijk_to_mask": rows(to_mask)}
            extremes = workspace.empty((teams, 2), np.float32)
            workspace.launch("to_greys", teams, **source, extremes=extremes)
            lows, highs = workspace.download(extremes).T.astype(np.float64)
            gain = (constant("GREYS") - 1) / (highs.max() - lows.min())
            workspace.launch("to_greys", teams, **source, low=lows.min(), gain=gain, out=voxels)
        return Level(voxels, scan.ijk_to_frame @ bordered, scan.volume.spacing_mm / 2)


def _halved(workspace: Workspace, level: Level) -> Level:
    """Every second voxel after smoothing, as far as the smoothing carries the content, and a border of zeros."""
    voxels = level.voxels
    for axis in (2, 1, 0):
        voxels = filtered(workspace, voxels, axis, *_binomial_taps(voxels.shape[2 - axis]))
    return Level(
        voxels, level.ijk_to_frame @ affine(2 * np.eye(3), (-3, -3, -3)), np.hypot(level.blur_mm, level.spacing_mm)
    )


@lru_cache(256)
def _binomial_taps(length: int) -> tuple[np.ndarray, np.ndarray]:
    centres, taps = np.arange(-3, length + 3, 2), min(length, len(_BINOMIAL))
    first = np.clip(centres - 2, 0, length - taps)
    weights = np.zeros((taps, len(centres)), np.float32)
    for offset, weight in enumerate(_BINOMIAL, -2):
        # A tap outside reads the border, which is zero too.
        weights[np.clip(centres + offset, 0, length - 1) - first, np.arange(len(centres))] += weight
    return first.astype(np.int32), weights
