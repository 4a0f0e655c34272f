"""Two prepared scans, compared at several resolutions."""

from collections.abc import Callable

import numpy as np

from ..compute import Workspace
from ..geometry.pose_distance import PoseDistance
from ..measures.ascent import Ascent, Optima, Tables, derivatives_along, optimise_among
from ..measures.measures import Measure, MutualInformation
from ..preparation.prepared import PreparedScan, prepare
from ..preparation.scan import Scan
from .recipe import Recipe

_OVERLAP_SAMPLES = 2048


class Pair:
    """Samples come from the source and are looked up in the target.

    A pose is a matrix from the source's frame to the target's.
    """

    def __init__(self, fixed: PreparedScan, moving: PreparedScan, recipe: Recipe, check: Callable[[], None]) -> None:
        self.fixed, self.moving, self.recipe, self.check = fixed, moving, recipe, check
        self.workspace = fixed.workspace
        self.resolutions_mm = recipe.resolutions_mm
        self.coarsest = len(self.resolutions_mm) - 1
        self.middle = max(self.coarsest - 1, 0)
        self.swapped = recipe.sampled == "moving"
        self.source, self.target = (moving, fixed) if self.swapped else (fixed, moving)
        self.smaller = min(self.source, self.target, key=lambda side: side.scan.size_mm)
        self._tables: dict[tuple[int, int, float, bool], Tables] = {}
        self.distances_mm = PoseDistance.of_points(self.source.density.points)

    def optimise(
        self,
        poses: np.ndarray,
        measure: Measure,
        level: int,
        samples: int,
        steps: int = 1,
        *,
        tolerance: float = 0.02,
        affine: bool = False,
        scaled: bool = False,
    ) -> Optima:
        """Improve each pose at one level; one step only measures. ``tolerance`` is a share of the resolution."""
        self.check()
        ascent = Ascent.at(self.resolutions_mm[level], steps, tolerance, affine, scaled)
        key = level, samples, measure.patch_voxels, measure.gradient_magnitude
        if key not in self._tables:
            drawn = self.source.samples(level, samples, measure.patch_voxels)
            self._tables[key] = Tables(self.workspace, [drawn], self.target.channels(level, measure.gradient_magnitude))
        return optimise_among(self._tables[key], 0, 0, poses, measure, ascent)

    def derivatives(
        self, pose: np.ndarray, changes: np.ndarray, measure: Measure, level: int, samples: int
    ) -> np.ndarray:
        """Of the measure at a pose, along each of some changes (n, 4, 4) of that matrix."""
        gradients = self.optimise(pose[None], measure, level, samples, affine=True).gradients
        assert gradients is not None
        return derivatives_along(pose[None], changes[None], gradients, self.source.density.radius_mm)[0]

    def overlap(self, pose: np.ndarray) -> float:
        """The share of the source's structure that the target covers."""
        covered = self.optimise(pose[None], MutualInformation(), self.middle, _OVERLAP_SAMPLES).overlaps[0]
        return float(covered / self.source.usable_share(self.middle, _OVERLAP_SAMPLES))

    def pose_of(self, fixed_to_moving: np.ndarray) -> np.ndarray:
        matrix = np.linalg.inv(fixed_to_moving) if self.swapped else fixed_to_moving
        return np.linalg.inv(self.target.scan.frame_to_ras) @ matrix @ self.source.scan.frame_to_ras

    def fixed_to_moving(self, pose: np.ndarray) -> np.ndarray:
        matrix = self.target.scan.frame_to_ras @ pose @ np.linalg.inv(self.source.scan.frame_to_ras)
        return np.linalg.inv(matrix) if self.swapped else matrix


def prepare_pair(workspace: Workspace, fixed: Scan, moving: Scan, recipe: Recipe, check: Callable[[], None]) -> Pair:
    prepared = []
    for scan, equalised in ((fixed, recipe.fixed_equalised), (moving, recipe.moving_equalised)):
        prepared.append(prepare(workspace, scan, recipe.resolutions_mm, equalised))
        check()
    return Pair(prepared[0], prepared[1], recipe, check)
