"""Frames on the device, many in each launch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..compute import Workspace
from ..compute.source import constant
from ..geometry.background import measured, probe_indices
from ..geometry.volume import Volume
from ..preparation.pyramid import Level, ingest_stack, shrink
from ..preparation.scan import Scan

_MOST_FRAMES = {"cpu": 32, "cuda": 128}  # On a GPU, most of a batch's time is the host's, whatever its size.
_MOST_BYTES = 256 << 20
# In finest resolutions. Detail near the size of a voxel cannot be interpolated, and draws poses to whole voxels. But
# blur mixes tissues whose contrast changes, so only the last pass, which is for the smallest errors, gets the most.
_FINEST_BLUR, _SMOOTH_BLUR = 0.8, 1.3
_STATISTIC_VOXELS = 4096


@dataclass(frozen=True, eq=False)
class Batch:
    """The pyramids of several frames. Each level holds them one after another."""

    frames: Sequence[Volume]
    levels: Sequence[Level]
    smooth: Level
    """The finest, blurred further."""
    blank: np.ndarray
    """Which frames show nothing."""
    windows: np.ndarray
    """For each frame, the voxel values that became the darkest and the brightest intensity."""
    means: np.ndarray
    """Of each frame's intensities at the coarsest level, where noise and sparse counts have been smoothed away."""
    deviations: np.ndarray

    def to_units_of(self, other: int) -> tuple[np.ndarray, np.ndarray]:
        """The gains and offsets that give each frame's voxel values the mean and the contrast of another's."""
        steps = np.diff(self.windows)[:, 0] / constant("BRIGHTEST")
        means, deviations = self.windows[:, 0] + steps * self.means, steps * self.deviations
        gains = deviations[other] / deviations
        return gains, means[other] - gains * means


def batch_size(frame: Volume, device: str) -> int:
    return min(max(_MOST_BYTES // (4 * frame.array.size), 1), _MOST_FRAMES[device])


def prepare_batch(workspace: Workspace, frames: Sequence[Volume], scan: Scan, resolutions_mm: Sequence[float]) -> Batch:
    """``scan`` gives the grid and the padding. The levels lie where its header puts them, whatever the frames' say."""
    windows = _windows(frames, scan.padding)
    blank = ~(windows[:, 0] < windows[:, 1])
    windows[blank] = 0, 1
    knots = np.linspace(0, constant("BRIGHTEST"), constant("CURVE_KNOTS") + 1, dtype=np.float32)
    level = ingest_stack(workspace, scan, resolutions_mm[0], [frame.array for frame in frames], knots, windows)
    levels = [shrink(workspace, level, resolutions_mm[0], _FINEST_BLUR * resolutions_mm[0])]
    for resolution_mm in resolutions_mm[1:]:
        levels.append(shrink(workspace, levels[-1], resolution_mm))

    smooth = shrink(workspace, levels[0], resolutions_mm[0], _SMOOTH_BLUR * resolutions_mm[0])

    coarse = workspace.download(levels[-1].voxels).reshape(len(frames), -1)
    # A stride without a factor in common with the grid's sizes visits every column and row.
    stride = next(
        n for n in range(coarse.shape[1] // _STATISTIC_VOXELS + 1, 1 << 31) if math.gcd(n, coarse.shape[1]) == 1
    )
    values = coarse[:, ::stride].astype(np.float32)
    present = values >= 0
    counts = np.maximum(present.sum(axis=1), 1)
    means = (values * present).sum(axis=1) / counts
    deviations = np.sqrt((np.square(values - means[:, None].astype(np.float32)) * present).sum(axis=1) / counts)
    return Batch(
        frames, levels, smooth, blank | (deviations == 0), windows, means, np.where(deviations > 0, deviations, 1)
    )


def probe_values(frames: Sequence[Volume], padding: float | None) -> np.ndarray:
    """The same few voxels of each frame, with NaN for those that were not measured."""
    shape = frames[0].array.shape
    probes = probe_indices(shape)[:, ::2]
    flat = np.ravel_multi_index(tuple(probes), shape)
    arrays = (frame.array for frame in frames)
    values = np.array([each.take(flat) if each.flags.c_contiguous else each[tuple(probes)] for each in arrays])
    return np.where(measured(values, padding), values, np.nan).astype(np.float32, copy=False)


def _windows(frames: Sequence[Volume], padding: float | None) -> np.ndarray:
    values = probe_values(frames, padding)
    windows = np.column_stack([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)]).astype(np.float64)
    for number in np.flatnonzero(~(windows[:, 0] < windows[:, 1])).tolist():  # The probes can miss a few counts.
        array = frames[number].array
        if (everything := array[measured(array, padding)]).size:
            windows[number] = everything.min(), everything.max()
    return windows
