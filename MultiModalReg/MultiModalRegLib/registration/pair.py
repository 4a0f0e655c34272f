"""Two scans, prepared on a device for comparison at several resolutions."""

import math
from collections.abc import Callable

import numpy as np

from ..compute import Workspace
from ..errors import InputError
from ..metrics.parzen import Ascent, Parzen, Summits, climb
from ..preparation.pyramid import Level, pyramid, shrink
from ..preparation.samples import Outline, Samples
from ..preparation.scan import Scan

_COARSE_CELLS = 22
_MAX_LEVEL_VOXELS = 1 << 25


class Pair:
    """Samples come from the smaller scan, the source, and are looked up in the other one, the target.

    A pose is a matrix from the source's frame to the target's. Level 0 is the finest and -1 the coarsest.
    """

    def __init__(self, workspace: Workspace, fixed: Scan, moving: Scan, normalised: bool, check: Callable[[], None]):
        self.workspace = workspace
        self.normalised = normalised
        self.check = check
        self.swapped = moving.size_mm < 0.99 * fixed.size_mm
        self.source, self.target = (moving, fixed) if self.swapped else (fixed, moving)
        self.resolutions_mm = _resolutions(self.source, self.target)
        self.source_levels = pyramid(workspace, self.source, self.resolutions_mm)
        check()
        self.target_levels = pyramid(workspace, self.target, self.resolutions_mm)
        check()
        self.source_outline = self._outline(self.source, self.source_levels)
        self.target_outline = self._outline(self.target, self.target_levels)
        points = np.vstack([self.source_outline.points.T, np.ones(len(self.source_outline.points))])
        spreads, axes = np.linalg.eigh(points @ points.T / points.shape[1])
        self._moments = axes * np.sqrt(spreads.clip(0))
        self._samples: dict[tuple[int, int, int], Samples] = {}

    def _outline(self, scan: Scan, levels: list[Level]) -> Outline:
        coarsest = shrink(self.workspace, levels[-1], max(scan.size_mm / _COARSE_CELLS, self.resolutions_mm[-1]))
        for level in (coarsest, *levels[::-1]):
            if not (outline := Outline(self.workspace, level)).empty:
                return outline
        raise InputError(
            f"The {scan.name} volume has no structure: what is not masked, NaN or padding is too thin or constant."
        )

    def level_near(self, coarse_share: float) -> int:
        """The level whose resolution is nearest to a share of the coarsest."""
        return int(np.abs(np.log(np.array(self.resolutions_mm) / (coarse_share * self.resolutions_mm[-1]))).argmin())

    def samples(self, level: int, count: int, tries: int = 1) -> Samples:
        key = (level % len(self.source_levels), count, tries)
        if key not in self._samples:
            self._samples[key] = self.source_outline.draw(self.source_levels[level], count, tries)
        return self._samples[key]

    def climb(
        self,
        poses: np.ndarray,
        level: int,
        samples: int,
        steps: int = 1,
        *,
        bins: int = 32,
        tries: int = 1,
        tolerance: float = 0.02,
        affine: bool = False,
    ) -> Summits:
        """Improve each pose at one level. ``tolerance`` is a share of the level's resolution."""
        self.check()
        resolution_mm = self.resolutions_mm[level]
        ascent = Ascent(steps, 1.5 * resolution_mm, tolerance * resolution_mm, affine)
        measure = Parzen(bins, 0.2, self.normalised)
        return climb(
            self.workspace, self.samples(level, samples, tries), self.target_levels[level], poses, measure, ascent
        )

    def distances_mm(self, poses: np.ndarray, pose: np.ndarray) -> np.ndarray:
        """How far each pose puts the source's structure from where ``pose`` does, as a root mean square."""
        return np.linalg.norm(self.places(poses) - self.places(pose), axis=-1)

    def places(self, poses: np.ndarray) -> np.ndarray:
        """Poses as points of a 12-dimensional space in which distances are those of ``distances_mm``."""
        return (poses[..., :3, :] @ self._moments).reshape(*poses.shape[:-2], 12)

    def pose_of(self, fixed_to_moving: np.ndarray) -> np.ndarray:
        matrix = np.linalg.inv(fixed_to_moving) if self.swapped else fixed_to_moving
        return np.linalg.inv(self.target.frame_to_ras) @ matrix @ self.source.frame_to_ras

    def fixed_to_moving(self, pose: np.ndarray) -> np.ndarray:
        matrix = self.target.frame_to_ras @ pose @ np.linalg.inv(self.source.frame_to_ras)
        return np.linalg.inv(matrix) if self.swapped else matrix


def _resolutions(source: Scan, target: Scan) -> list[float]:
    """From what the coarser scan resolves up to a small number of cells across the source, in steps near two."""
    finest = 1.0 * max(source.spacing_mm, target.spacing_mm)
    for scan in (source, target):
        extents_mm = np.array(scan.volume.array[scan.box].shape[::-1]) * scan.volume.spacing_mm
        while (extents_mm / np.maximum(scan.volume.spacing_mm, finest)).prod() > _MAX_LEVEL_VOXELS:
            finest *= 1.1
    coarsest = source.size_mm / _COARSE_CELLS
    steps = max(0, round(math.log2(coarsest / finest) + 0.2))
    return np.geomspace(finest, coarsest, steps + 1).tolist()
