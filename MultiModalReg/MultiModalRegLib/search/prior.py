"""What the starting pose is worth as evidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.matrices import determinants, part_way
from .bounds import Bounds
from .pair import Pair


@dataclass(frozen=True, eq=False)
class Prior:
    pair: Pair
    start: np.ndarray
    """The pose of the headers, or the user's."""

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds(self.pair, self.start)

    @property
    def reach_mm(self) -> float:
        """Poses within this distance count as near the start."""
        return self.pair.recipe.near_radii * self.pair.source.density.radius_mm

    def near(self, poses: np.ndarray) -> np.ndarray:
        return (self.pair.distances_mm(poses, self.start) <= self.reach_mm) & ~self.mirrored(poses)

    def mirrored(self, poses: np.ndarray) -> np.ndarray:
        return determinants(poses) * determinants(self.start) < 0

    def restrained(self, pose: np.ndarray) -> np.ndarray:
        """The pose or, if it is not near the start, the point on the way to it that just is."""
        share = self.reach_mm / max(float(self.pair.distances_mm(pose, self.start)), self.reach_mm)
        return pose if share == 1 else self.start @ part_way(np.linalg.inv(self.start) @ pose, share)
