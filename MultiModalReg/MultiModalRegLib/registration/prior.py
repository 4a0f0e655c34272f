"""What the starting pose is worth as evidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.matrices import determinants, part_way
from .pair import Pair


@dataclass(frozen=True, eq=False)
class Prior:
    pair: Pair
    start: np.ndarray
    """The pose of the headers, or the user's."""

    @cached_property
    def doubt(self) -> float:
        """From 0 to 1, how easily the scans match by chance.

        That is easy if the smaller one fits in many places or has few voxels, or if only one is ultrasound.
        """
        scans = self.pair.fixed.scan, self.pair.moving.scan
        smaller_mm, larger_mm = sorted(scan.size_mm for scan in scans)
        room = np.interp(larger_mm / smaller_mm, [1.8, 2.3], [0, 1])
        coarseness = np.interp(smaller_mm / max(scan.spacing_mm for scan in scans), [14, 22], [1, 0])
        return float(max(room, coarseness, self.pair.crosses_ultrasound))

    @cached_property
    def reach_mm(self) -> float:
        """Poses within this distance count as near the start. A tracked probe is off by much of its small field."""
        share = 0.7 if self.pair.crosses_ultrasound else 0.2 / max(self.doubt, 0.2)
        return share * self.pair.source.outline.radius_mm

    def near(self, poses: np.ndarray) -> np.ndarray:
        return (self.pair.distances_mm(poses, self.start) <= self.reach_mm) & ~self.mirrored(poses)

    def mirrored(self, poses: np.ndarray) -> np.ndarray:
        return determinants(poses) * determinants(self.start) < 0

    def restrained(self, pose: np.ndarray) -> np.ndarray:
        """The pose or, if it is not near the start, the point on the way to it that just is."""
        share = self.reach_mm / max(float(self.pair.distances_mm(pose, self.start)), self.reach_mm)
        return pose if share == 1 else self.start @ part_way(np.linalg.inv(self.start) @ pose, share)
