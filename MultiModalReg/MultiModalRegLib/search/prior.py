"""What the starting pose is worth as evidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.matrices import affine, determinants, part_way
from .bounds import Bounds
from .pair import Pair


@dataclass(frozen=True)
class Expectations:
    """Costs are in units of the score, and strains are logarithms of a stretch."""

    upright_degrees: float = 35.0
    """Patients lie differently on a couch by less than this."""
    strain_cost: float = 4.0
    """For each squared strain: a stretch by a tenth must gain about 3%. Between two subjects it is half."""
    most_size_cost: float = 0.2
    """A head of another size is rare, but a large difference is no rarer than a moderate one."""
    most_scale: float = 1.55
    """Beyond an adult's head over an infant's, a scan would shrink into any blob of the other."""
    excess_cost: float = 20.0


EXPECTED = Expectations()


@dataclass(frozen=True, eq=False)
class Prior:
    pair: Pair
    start: np.ndarray
    """The pose of the headers, or the user's."""
    firm: bool = False
    """Whether it is where the whole scans match, which a masked part leaves only on strong evidence."""

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds(self.pair, self.start)

    @cached_property
    def overlap(self) -> float:
        return self.pair.overlap(self.start)

    @property
    def reach_mm(self) -> float:
        """Poses within this distance count as near the start."""
        return self.pair.recipe.near_radii * self.pair.source.density.radius_mm

    def near(self, poses: np.ndarray) -> np.ndarray:
        return (self.pair.distances_mm(poses, self.start) <= self.reach_mm) & ~self.mirrored(poses)

    def upright(self, poses: np.ndarray) -> np.ndarray:
        """Which poses keep about the start's orientation, wherever they lie."""
        linear = poses[:, :3, :3] @ np.linalg.inv(self.start[:3, :3])
        traces = np.trace(linear, axis1=1, axis2=2) / np.cbrt(np.abs(determinants(linear)))
        return traces > 1 + 2 * np.cos(np.radians(EXPECTED.upright_degrees))

    def scales(self, poses: np.ndarray) -> np.ndarray:
        return np.cbrt(np.abs(determinants(poses) / determinants(self.start)))

    def unscaled(self, pose: np.ndarray) -> np.ndarray:
        return pose @ affine(np.eye(3) / self.scales(pose)) if self.pair.recipe.scaled else pose

    def strain_costs(self, poses: np.ndarray) -> np.ndarray:
        """What each pose's scale and shear must gain in score.

        More parameters always gain a little: along a limb or across a slab, or by fitting a PET's blur to a CT's skin.
        """
        if not self.pair.recipe.affine:
            return np.zeros(len(poses))
        strains = np.log(np.linalg.svd((np.linalg.inv(self.start) @ poses)[:, :3, :3], compute_uv=False))
        size = strains.mean(axis=1)
        cost = EXPECTED.strain_cost / (1 if self.pair.recipe.same_subject else 2)
        shape_costs = cost * np.square(strains - size[:, None]).sum(axis=1)
        beyond = np.maximum(np.abs(size) - np.log(EXPECTED.most_scale), 0)
        return shape_costs + np.minimum(3 * cost * size**2, EXPECTED.most_size_cost) + EXPECTED.excess_cost * beyond

    def mirrored(self, poses: np.ndarray) -> np.ndarray:
        return determinants(poses) * determinants(self.start) < 0

    def restrained(self, pose: np.ndarray) -> np.ndarray:
        """The pose or, if it is too far from the start, the point on the way to it that just is not.

        The less ambiguous the scans are, the farther the start's own optimum is believed.
        """
        radius_mm = self.pair.source.density.radius_mm
        limit_mm = min(self.reach_mm / max(self.pair.recipe.ambiguity, 1e-6), radius_mm)
        share = limit_mm / max(float(self.pair.distances_mm(pose, self.start)), limit_mm)
        return pose if share == 1 else self.start @ part_way(np.linalg.inv(self.start) @ pose, share)
