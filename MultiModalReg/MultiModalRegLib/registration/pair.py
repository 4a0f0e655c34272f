"""Two scans, prepared on a device for comparison at several resolutions."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..compute import Workspace
from ..errors import InputError
from ..measures.ascent import Ascent, Summits, climb
from ..measures.measures import Local, Measure, Parzen
from ..preparation.pyramid import Level, pyramid, shrink, steepness
from ..preparation.samples import Outline, Samples
from ..preparation.scan import Scan

_COARSE_CELLS = 22
_MAX_LEVEL_VOXELS = 1 << 25
_DETAILED_VOXELS = 100
_REACH = 1.5


class Side:
    """One scan's pyramid, and what is drawn from it when first needed. Level 0 is the finest."""

    def __init__(self, workspace: Workspace, scan: Scan, resolutions_mm: list[float], equalised: float = 0.5) -> None:
        self.scan = scan
        self.levels = pyramid(workspace, scan, resolutions_mm, equalised)
        self._workspace = workspace
        self._resolutions_mm = resolutions_mm
        self._samples: dict[tuple[int, int, float], Samples] = {}
        self._steepness: dict[int, Level] = {}

    @cached_property
    def outline(self) -> Outline:
        resolution_mm = max(self.scan.size_mm / _COARSE_CELLS, self._resolutions_mm[-1])
        for level in (shrink(self._workspace, self.levels[-1], resolution_mm), *self.levels[::-1]):
            if not (outline := Outline(self._workspace, level)).empty:
                return outline
        raise InputError(
            f"The {self.scan.name} volume has no structure: what is not masked, NaN or padding is too thin or constant."
        )

    def samples(self, level: int, count: int, measure: Measure) -> Samples:
        key = (level, count, measure.patch_voxels * self._resolutions_mm[level])
        if key not in self._samples:
            self._samples[key] = self.outline.draw(self.levels[level], *key[1:])
        return self._samples[key]

    def usable_share(self, level: int, count: int) -> float:
        """The share of single samples that miss no voxel."""
        own = self._workspace.download(self.samples(level, count, Parzen()).planes)[3]
        return max(int(np.count_nonzero(own >= 0)), 1) / count

    def channels(self, level: int, measure: Measure) -> list[Level]:
        """What a measure reads of this scan as the target."""
        if not (isinstance(measure, Local) and measure.steepness):
            return [self.levels[level]]
        if level not in self._steepness:
            self._steepness[level] = steepness(self._workspace, self.levels[level])
        return [self.levels[level], self._steepness[level]]


class Pair:
    """Samples come from the source and are looked up in the target.

    A pose is a matrix from the source's frame to the target's.
    """

    def __init__(self, workspace: Workspace, fixed: Scan, moving: Scan, check: Callable[[], None]) -> None:
        self.workspace = workspace
        self.check = check
        self.resolutions_mm = _resolutions(fixed, moving)
        self.coarsest = len(self.resolutions_mm) - 1
        self.crosses_ultrasound = fixed.ultrasound != moving.ultrasound
        sides = []
        for scan in (fixed, moving):
            # LC2 takes the slopes of an MR for interfaces, and equalisation would make slopes of its noise.
            equalised = 0.0 if self.crosses_ultrasound and not scan.ultrasound else 0.5
            sides.append(Side(workspace, scan, self.resolutions_mm, equalised))
            check()
        self.fixed, self.moving = sides
        # An MR can explain an ultrasound image but not the reverse. Otherwise no sample should be wasted.
        self.swapped = moving.ultrasound if self.crosses_ultrasound else moving.size_mm < 0.99 * fixed.size_mm
        self.source, self.target = (self.moving, self.fixed) if self.swapped else (self.fixed, self.moving)
        self.smaller = min(self.source, self.target, key=lambda side: side.scan.size_mm)
        points = np.vstack([self.source.outline.points.T, np.ones(len(self.source.outline.points))])
        spreads, axes = np.linalg.eigh(points @ points.T / points.shape[1])
        self._moments = axes * np.sqrt(spreads.clip(0))

    @property
    def middle(self) -> int:
        """The level at about twice the coarsest one's resolution."""
        return max(self.coarsest - 1, 0)

    @property
    def detailed(self) -> bool:
        """Whether both scans resolve what tells two subjects apart, as MR and CT do and PET does not."""
        return self.smaller.scan.size_mm > _DETAILED_VOXELS * max(
            self.fixed.scan.spacing_mm, self.moving.scan.spacing_mm
        )

    def climb(
        self,
        poses: np.ndarray,
        measure: Measure,
        level: int,
        samples: int,
        steps: int = 1,
        *,
        tolerance: float = 0.02,
        affine: bool = False,
    ) -> Summits:
        """Improve each pose at one level. ``tolerance`` is a share of the level's resolution."""
        self.check()
        resolution_mm = self.resolutions_mm[level]
        ascent = Ascent(steps, _REACH * resolution_mm, tolerance * resolution_mm, affine)
        drawn = self.source.samples(level, samples, measure)
        return climb(self.workspace, drawn, self.target.channels(level, measure), poses, measure, ascent)

    def overlap(self, pose: np.ndarray) -> float:
        """The share of the source's structure that the target covers."""
        middle = self.climb(pose[None], Parzen(), self.middle, 2048).overlaps[0]
        return float(middle / self.source.usable_share(self.middle, 2048))

    def distances_mm(self, poses: np.ndarray, pose: np.ndarray) -> np.ndarray:
        """How far each pose puts the source's structure from where ``pose`` does, as a root mean square."""
        return np.linalg.norm(self._places(poses) - self._places(pose), axis=-1)

    def distinct(self, poses: np.ndarray) -> np.ndarray:
        """Which poses have no earlier one within the coarsest resolution."""
        places = self._places(poses)
        squares = np.square(places).sum(axis=1)
        near = squares[:, None] + squares - 2 * places @ places.T < self.resolutions_mm[-1] ** 2
        return near.argmax(axis=1) == np.arange(len(near)) if len(near) else np.zeros(0, bool)

    def _places(self, poses: np.ndarray) -> np.ndarray:
        """Poses as points of a 12-dimensional space in which distances are those of ``distances_mm``."""
        return (poses[..., :3, :].reshape(-1, 4) @ self._moments).reshape(*poses.shape[:-2], 12)

    def pose_of(self, fixed_to_moving: np.ndarray) -> np.ndarray:
        matrix = np.linalg.inv(fixed_to_moving) if self.swapped else fixed_to_moving
        return np.linalg.inv(self.target.scan.frame_to_ras) @ matrix @ self.source.scan.frame_to_ras

    def fixed_to_moving(self, pose: np.ndarray) -> np.ndarray:
        matrix = self.target.scan.frame_to_ras @ pose @ np.linalg.inv(self.source.scan.frame_to_ras)
        return np.linalg.inv(matrix) if self.swapped else matrix


def _resolutions(*scans: Scan) -> list[float]:
    """From the finest worth comparing up to a small number of cells across the smaller scan, in steps near two."""
    spacings = [scan.spacing_mm for scan in scans]
    # Blurring a CT down to its PET would lose precision, and single voxels of ultrasound are mostly speckle.
    finest = max(min(spacings), max(spacings) / 2, *(2 * scan.spacing_mm for scan in scans if scan.ultrasound))
    for scan in scans:
        extents_mm = np.array(scan.volume.array[scan.box].shape[::-1]) * scan.volume.spacing_mm
        while (extents_mm / np.maximum(scan.volume.spacing_mm, finest)).prod() > _MAX_LEVEL_VOXELS:
            finest *= 1.1
    coarsest = min(scan.size_mm for scan in scans) / _COARSE_CELLS
    steps = max(0, round(math.log2(coarsest / finest) + 0.2))
    return np.geomspace(finest, coarsest, steps + 1).tolist()
