"""The volume that all frames are compared with, prepared once, and the rigid fit of a batch to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..compute import Workspace
from ..compute.source import constant, rows, struct
from ..errors import InputError
from ..geometry import motions as se3
from ..geometry.boxes import blank
from ..geometry.pose_distance import PoseDistance
from ..geometry.volume import Volume
from ..measures.ascent import Ascent, Tables, optimise_among
from ..measures.local_gain import LocalGain
from ..measures.measures import MEASURES, Measure
from ..preparation.prepared import PreparedScan
from ..preparation.pyramid import Level, gradient_magnitude, shrink
from ..preparation.resolutions import COARSE_CELLS, ladder, shared_resolutions
from ..preparation.samples import Samples
from ..preparation.scan import Scan, examine
from ..registration.options import Options
from ..transforms.resampling import resample
from .batches import Batch, prepare_batch

_MOST_CELLS = 128  # Across the subject. Finer detail adds time, and nothing to six parameters.
# The last pass is for frames with little noise, whose score lies above the first range. It corrects hundredths of a
# voxel: if it moves beyond the second range, contrast has misled it. Within a range its share changes gradually, since
# a switch from one frame to the next would look like motion.
_CLEAN_SCORES = (1.0, 1.3)
_SMALL_STEP_VOXELS = (0.08, 0.16)
_BRIGHTEST_PERCENT = 99.8
# In standard deviations of a level's blur, which is one-sided at the border. Tissue also enters and leaves there.
_MARGIN_BLURS = 1.0
_SOFTER_BLUR = 1.6  # In finest resolutions: a little more than the smooth level has.


@dataclass(frozen=True, eq=False)
class Fits:
    """For each of some frames, how it lies against the template."""

    poses: np.ndarray
    """From the template's frame to the same frame of the voxels of each."""
    scores: np.ndarray
    """Mutual information, less chance, and discounted where little overlaps."""
    drifts: np.ndarray
    """How far the optimum moved between the last two levels, in voxels of the coarser."""

    def __len__(self) -> int:
        return len(self.poses)

    def put(self, numbers: np.ndarray | int, other: "Fits", picks: np.ndarray | slice | int = slice(None)) -> None:
        self.poses[numbers] = other.poses[picks]
        self.scores[numbers] = other.scores[picks]
        self.drifts[numbers] = other.drifts[picks]

    @classmethod
    def none(cls, count: int) -> "Fits":
        return cls(np.tile(np.eye(4), (count, 1, 1)), np.zeros(count), np.zeros(count))


@dataclass(frozen=True, eq=False)
class _Pass:
    """One ascent of each frame."""

    level: int | None
    """None for the smooth one."""
    measure: Measure
    points: Samples
    target: Sequence[Level]
    rooted: bool
    """Whether it compares square roots. They even out counting noise, and leave bins beside a hot spot."""
    tolerance: float
    steps: int = 24


class Template:
    """Samples come from the frames and slopes from the template, so that a frame's noise does not steer the ascent."""

    def __init__(
        self, workspace: Workspace, volume: Volume, mask: Volume | None, options: Options, metric: str = "auto"
    ) -> None:
        self.workspace, self.volume = workspace, volume
        known = options.moving_padding, options.moving_modality
        self.masked = examine(volume, "series'", mask, *known)
        whole = self.masked if mask is None else examine(volume, "series'", None, *known)
        self.scan: Scan = replace(whole, size_mm=self.masked.size_mm, frame_to_ras=self.masked.frame_to_ras)
        finest_mm = max(shared_resolutions(self.masked)[0], self.scan.size_mm / _MOST_CELLS)
        # The finest level is blurred nearly like one of twice its resolution, so that step of the ladder is left out.
        coarser_mm = ladder(2 * finest_mm, max(self.scan.size_mm / COARSE_CELLS, 3 * finest_mm))[1:]
        self.resolutions_mm = (finest_mm, *coarser_mm)

        own = self.prepare([volume])
        voxels = [self._counted(level) for level in own.levels]
        if not (values := voxels[0][voxels[0] >= 0]).size:
            raise InputError("The mask covers only the border of the frames. Extend it, or leave it out.")
        self._range = max(float(np.percentile(values[:: 1 + len(values) // 8192], _BRIGHTEST_PERCENT)), 1)
        self._mean, self._deviation = own.means[0], own.deviations[0]
        rooted = [self._scaled(level, each, True) for level, each in zip(own.levels, voxels, strict=True)]
        prepared = PreparedScan(workspace, self.scan, rooted, self.resolutions_mm)
        self.distances_mm = PoseDistance.of_points(prepared.density.points)

        # Mutual information bears a changing contrast and few counts.
        self._passes = []
        for level in range(len(rooted) - 1, -1, -1):
            count, tolerance = (1 << 13, 0.02) if level else (1 << 15, 0.005)
            points = prepared.samples(level, count)
            self._passes.append(_Pass(level, MEASURES["mi"], points, [rooted[level]], True, tolerance))
        self._glance = replace(self._passes[-1], points=prepared.samples(0, 1 << 12), steps=1)

        self._chosen = metric != "auto"
        measure = MEASURES[metric] if self._chosen else LocalGain()
        softer = shrink(workspace, own.smooth, own.smooth.spacing_mm.min(), _SOFTER_BLUR * finest_mm)
        target = [self._scaled(level, self._counted(level), False) for level in (own.smooth, softer)]
        if measure.gradient_magnitude:
            target[1] = gradient_magnitude(workspace, target[0])
        self._last = _Pass(None, measure, prepared.samples(0, 1 << 16, measure.patch_voxels), target, False, 0.001)

    def prepare(self, frames: Sequence[Volume]) -> Batch:
        return prepare_batch(self.workspace, frames, self.scan, self.resolutions_mm)

    def fit(self, batch: Batch, numbers: np.ndarray, starts: np.ndarray) -> Fits:
        """The optimum that each of a batch's frames, which may repeat, reaches from its start, coarse to fine."""
        *coarse, fine = self._passes
        poses = starts
        for each in coarse:
            poses, _ = self._optimise(batch, numbers, poses, each)
        # A thin slab has nothing to hold it at a coarse level, so the start must be allowed to win.
        _, scores = self._optimise(batch, np.tile(numbers, 2), np.concatenate([poses, starts]), self._glance)
        coarser = np.where(np.greater(*np.split(scores, 2))[:, None, None], poses, starts)
        poses, scores = self._optimise(batch, numbers, coarser, fine)
        return Fits(poses, scores, self.distances_mm(poses, coarser) / self.resolutions_mm[1])

    def polished(self, batch: Batch, fits: Fits) -> Fits:
        """The fits of a whole batch after a last pass, by the user's metric or else one that activation cannot bias."""
        shares = 1.0 * (fits.scores > 0) if self._chosen else np.interp(fits.scores, _CLEAN_SCORES, (0, 1))
        if not len(numbers := np.flatnonzero(shares)):
            return fits
        poses, starts = fits.poses.copy(), fits.poses[numbers]
        ends, _ = self._optimise(batch, numbers, starts, self._last)
        if not self._chosen:
            steps = self.distances_mm(ends, starts) / self.resolutions_mm[0]
            shares[numbers] *= np.interp(steps, _SMALL_STEP_VOXELS, (1, 0))
        poses[numbers] = starts @ se3.exp(shares[numbers, None] * se3.log(np.linalg.inv(starts) @ ends))
        return replace(fits, poses=poses)

    def poses_of(self, motions: np.ndarray, headers: np.ndarray) -> np.ndarray:
        """Poses from motions, which map the template's RAS to that of frames with the given ``ijk_to_ras``."""
        return self.scan.ijk_to_frame @ np.linalg.inv(headers) @ motions @ self.scan.frame_to_ras

    def motions_of(self, poses: np.ndarray, headers: np.ndarray) -> np.ndarray:
        return headers @ np.linalg.inv(self.scan.ijk_to_frame) @ poses @ np.linalg.inv(self.scan.frame_to_ras)

    def _optimise(
        self, batch: Batch, numbers: np.ndarray, poses: np.ndarray, step: _Pass
    ) -> tuple[np.ndarray, np.ndarray]:
        """New poses and their scores. Frames are read under their poses, so each ascent finds only what is left."""
        workspace, points = self.workspace, step.points
        stack = batch.smooth if step.level is None else batch.levels[step.level]
        readings = np.zeros(len(numbers), struct("FrameReading"))
        gains = self._deviation / batch.deviations[numbers]
        readings["frame"], readings["point_to_ijk"] = numbers, rows(np.linalg.inv(stack.ijk_to_frame) @ poses)
        readings["gain"] = gains / self._range
        readings["offset"] = (self._mean - gains * batch.means[numbers]) / self._range
        ascent = Ascent.at(self.resolutions_mm[step.level or 0], step.steps, step.tolerance)
        with workspace.scope():
            planes = workspace.empty((len(numbers), *points.planes.shape), np.float32)
            workspace.launch(
                "sample_frames",
                len(numbers) * -(-points.count // constant("CHUNK")),
                level=stack.record,
                margin=_margin(stack),
                rooted=step.rooted,
                points=points.record,
                readings=workspace.upload(readings),
                out=planes,
            )
            sources = [Samples(planes.part(n), points.radius_mm) for n in range(len(numbers))]
            tables = Tables(workspace, sources, step.target)
            rest = np.broadcast_to(np.eye(4), poses.shape)
            optima = optimise_among(tables, np.arange(len(numbers)), 0, rest, step.measure, ascent)
        return poses @ np.linalg.inv(optima.poses), step.measure.evidence(optima.values, optima.overlaps, points.count)

    def _counted(self, level: Level) -> np.ndarray:
        """A level's voxels, less its margin and the outside of the mask. Frames are blurred across both, as it was."""
        (voxels,) = self.workspace.download(level.voxels)
        counted = np.zeros(voxels.shape, bool)
        counted[tuple(slice(n, size - n) for n, size in zip(_margin(level)[::-1], voxels.shape, strict=True))] = True
        if (mask := self.masked.mask) is not None:
            grid = blank(voxels.shape, self.scan.frame_to_ras @ level.ijk_to_frame)
            counted &= resample(mask, None, grid, interpolation="labels", device="cpu").array
        return np.where(counted, voxels, np.int16(-1))

    def _scaled(self, level: Level, voxels: np.ndarray, rooted: bool) -> Level:
        """With the intensities that ``sample_frames`` gives the frames."""
        shares = voxels.astype(np.float32).clip(0, self._range) / np.float32(self._range)
        scaled = np.where(voxels < 0, -1, (np.sqrt(shares) if rooted else shares) * constant("BRIGHTEST")).astype(
            np.int16
        )
        return replace(level, voxels=self.workspace.upload(scaled))


def _margin(level: Level) -> np.ndarray:
    """How many voxels at each end of i, j and k do not count. A thin slab keeps at least two thirds."""
    return np.minimum(np.rint(_MARGIN_BLURS * level.blur_mm / level.spacing_mm), level.size // 6).astype(int)
