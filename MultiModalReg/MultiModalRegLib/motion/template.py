"""The volume that all frames are compared with, prepared once, and the rigid fit of a batch to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..compute import Workspace
from ..compute.source import constant, rows, struct
from ..errors import InputError
from ..geometry.boxes import blank
from ..geometry.pose_distance import PoseDistance
from ..geometry.volume import Volume
from ..measures.ascent import Ascent, Optima, Tables, optimise_among
from ..measures.measures import MEASURES, Measure
from ..preparation.prepared import PreparedScan
from ..preparation.pyramid import Level
from ..preparation.resolutions import COARSE_CELLS, ladder, shared_resolutions
from ..preparation.samples import Samples
from ..preparation.scan import Scan, examine
from ..registration.options import Options
from ..transforms.resampling import resample
from .batches import Batch, prepare_batch

# Its contrast may change from frame to frame, and it needs fewer counts than a local measure.
_MEASURE = MEASURES["mi"]
_MOST_CELLS = 128  # Across the subject. Finer detail adds time, and nothing to six parameters.
_COARSE_SAMPLES, _FINE_SAMPLES = 1 << 13, 1 << 16
_STEPS = 24
# Between linear scaling and the square root, which evens out counting noise and leaves bins beside a hot spot. The
# whole root would magnify the dark side of each edge, and so shift the edges of a frame that is more blurred.
_COMPRESSION = 0.7
_COARSE_TOLERANCE, _FINE_TOLERANCE = 0.02, 0.002
_BRIGHTEST_PERCENT = 99.8
# In standard deviations of a level's blur, which is one-sided at the border. Tissue also enters and leaves there.
_MARGIN_BLURS = 2.2


@dataclass(frozen=True, eq=False)
class Fits:
    """For each of some frames, how it lies against the template."""

    poses: np.ndarray
    """From the template's frame to the same frame of the voxels of each."""
    scores: np.ndarray
    """Mutual information, less chance, and discounted where little overlaps."""
    drifts_mm: np.ndarray
    """How far the optimum moved between the last two levels."""

    def __len__(self) -> int:
        return len(self.poses)

    def put(self, numbers: np.ndarray | int, other: "Fits", picks: np.ndarray | slice | int = slice(None)) -> None:
        self.poses[numbers] = other.poses[picks]
        self.scores[numbers] = other.scores[picks]
        self.drifts_mm[numbers] = other.drifts_mm[picks]

    @classmethod
    def none(cls, count: int) -> "Fits":
        return cls(np.tile(np.eye(4), (count, 1, 1)), np.zeros(count), np.zeros(count))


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
        # The finest level is blurred like one of twice its resolution, so that step of the ladder is left out.
        coarser_mm = ladder(2 * finest_mm, max(self.scan.size_mm / COARSE_CELLS, 3 * finest_mm))[1:]
        self.resolutions_mm = (finest_mm, *coarser_mm)
        self._chosen = None if metric == "auto" or MEASURES[metric] == _MEASURE else MEASURES[metric]

        own = self.prepare([volume])
        voxels = [self._counted(level) for level in own.levels]
        if not (values := voxels[0][voxels[0] >= 0]).size:
            raise InputError("The mask covers only the border of the frames. Extend it, or leave it out.")
        self._range = max(float(np.percentile(values[:: 1 + len(values) // 8192], _BRIGHTEST_PERCENT)), 1)
        self._mean, self._deviation = own.means[0], own.deviations[0]
        levels = [self._compressed(level, each) for level, each in zip(own.levels, voxels, strict=True)]
        self._prepared = PreparedScan(workspace, self.scan, levels, self.resolutions_mm)
        self.distances_mm = PoseDistance.of_points(self._prepared.density.points)
        self._points = [
            self._prepared.samples(level, _COARSE_SAMPLES if level else _FINE_SAMPLES) for level in range(len(levels))
        ]
        if self._chosen:
            self._chosen_points = self._prepared.samples(0, _FINE_SAMPLES, self._chosen.patch_voxels)
            self._prepared.channels(0, self._chosen.gradient_magnitude)

    def prepare(self, frames: Sequence[Volume]) -> Batch:
        return prepare_batch(self.workspace, frames, self.scan, self.resolutions_mm)

    def fit(self, batch: Batch, numbers: np.ndarray, starts: np.ndarray) -> Fits:
        """The optimum that each of a batch's frames, which may repeat, reaches from its start, coarse to fine."""
        poses = coarser = starts
        for level in range(len(self._points) - 1, -1, -1):
            coarser = poses
            poses, optima = self._optimise(batch, numbers, poses, level, self._points[level], _MEASURE)
        scores = _MEASURE.evidence(optima.values, optima.overlaps, _FINE_SAMPLES)
        drifts_mm = self.distances_mm(poses, coarser)
        if self._chosen:
            poses, _ = self._optimise(batch, numbers, poses, 0, self._chosen_points, self._chosen)
        return Fits(poses, scores, drifts_mm)

    def poses_of(self, motions: np.ndarray, headers: np.ndarray) -> np.ndarray:
        """Poses from motions, which map the template's RAS to that of frames with the given ``ijk_to_ras``."""
        return self.scan.ijk_to_frame @ np.linalg.inv(headers) @ motions @ self.scan.frame_to_ras

    def motions_of(self, poses: np.ndarray, headers: np.ndarray) -> np.ndarray:
        return headers @ np.linalg.inv(self.scan.ijk_to_frame) @ poses @ np.linalg.inv(self.scan.frame_to_ras)

    def _optimise(
        self, batch: Batch, numbers: np.ndarray, poses: np.ndarray, level: int, points: Samples, measure: Measure
    ) -> tuple[np.ndarray, Optima]:
        """The frames are read under their poses, so each ascent begins at the identity and finds what is left."""
        workspace, stack = self.workspace, batch.levels[level]
        readings = np.zeros(len(numbers), struct("FrameReading"))
        gains = self._deviation / batch.deviations[numbers]
        readings["frame"], readings["point_to_ijk"] = numbers, rows(np.linalg.inv(stack.ijk_to_frame) @ poses)
        readings["gain"] = gains / self._range
        readings["offset"] = (self._mean - gains * batch.means[numbers]) / self._range
        ascent = Ascent.at(self.resolutions_mm[level], _STEPS, _COARSE_TOLERANCE if level else _FINE_TOLERANCE)
        with workspace.scope():
            planes = workspace.empty((len(numbers), *points.planes.shape), np.float32)
            workspace.launch(
                "sample_frames",
                len(numbers) * -(-points.count // constant("CHUNK")),
                level=stack.record,
                margin=_margin(stack),
                compression=_COMPRESSION,
                points=points.record,
                readings=workspace.upload(readings),
                out=planes,
            )
            sources = [Samples(planes.part(n), points.radius_mm) for n in range(len(numbers))]
            tables = Tables(workspace, sources, self._prepared.channels(level, measure.gradient_magnitude))
            rest = np.broadcast_to(np.eye(4), poses.shape)
            optima = optimise_among(tables, np.arange(len(numbers)), 0, rest, measure, ascent)
        return poses @ np.linalg.inv(optima.poses), optima

    def _counted(self, level: Level) -> np.ndarray:
        """A level's voxels, less its margin and the outside of the mask. Frames are blurred across both, as it was."""
        (voxels,) = self.workspace.download(level.voxels)
        counted = np.zeros(voxels.shape, bool)
        counted[tuple(slice(n, size - n) for n, size in zip(_margin(level)[::-1], voxels.shape, strict=True))] = True
        if (mask := self.masked.mask) is not None:
            grid = blank(voxels.shape, self.scan.frame_to_ras @ level.ijk_to_frame)
            counted &= resample(mask, None, grid, interpolation="labels", device="cpu").array
        return np.where(counted, voxels, np.int16(-1))

    def _compressed(self, level: Level, voxels: np.ndarray) -> Level:
        """With the intensities that ``sample_frames`` gives the frames."""
        shares = voxels.astype(np.float32).clip(0, self._range) / np.float32(self._range)
        shares += _COMPRESSION * (np.sqrt(shares) - shares)
        scaled = np.where(voxels < 0, -1, shares * constant("BRIGHTEST")).astype(np.int16)
        return replace(level, voxels=self.workspace.upload(scaled))


def _margin(level: Level) -> np.ndarray:
    """How many voxels at each end of i, j and k do not count. A thin slab keeps at least two thirds."""
    return np.minimum(np.rint(_MARGIN_BLURS * level.blur_mm / level.spacing_mm), level.size // 6).astype(int)
