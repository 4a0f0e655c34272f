"""The rigid pass (algorithm 5.1). A pose is a matrix from the fixed greys' frame to the moving greys'."""

from collections.abc import Sequence

import numpy as np

from ..compute import Workspace
from ..compute.progress import Progress
from ..compute.source import rows, struct
from ..geometry.matrices import affine
from ..geometry.rotations import from_vectors
from .constants import ClassicConstants
from .greys import Greys
from .sites import Sites


def motion(parameters: np.ndarray) -> np.ndarray:
    """Equation 4.12 about the origin: the matrices (n, 4, 4) that undo shifts and turns about x, y and z (n, 6)."""
    x, y, z = (from_vectors(-parameters[:, 3 + axis, None] * np.eye(3)[axis]) for axis in range(3))
    return affine(z @ y @ x) @ affine(shift=-parameters[:, :3])


class RigidPass:
    """The ascent over the given levels in turn, with new samples at each."""

    def __init__(
        self,
        workspace: Workspace,
        fixed: Greys,
        moving: Greys,
        levels: Sequence[int],
        constants: ClassicConstants,
        seed: int = 0,
    ) -> None:
        rng = np.random.default_rng(seed)
        self.points = np.stack([fixed.random_voxels(level, 2 * constants.rigid_samples, rng) for level in levels])
        pairs = [(fixed.levels[level], moving.levels[level]) for level in levels]
        self._sites = Sites(workspace, pairs, np.zeros((1, 3)), self.points)
        self._settled = self._sites.settled(constants.rigid_variance)
        self._constants = constants

    def optimise(self, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pose at the end, and the estimate before each step as (levels, steps)."""
        (trail,) = self.trails(start[None], len(self._sites), self._constants.rigid_steps)
        pose = motion(trail["parameters"][-1:].astype(np.float64))[0] @ start
        return pose, trail["value"][:-1].reshape(len(self._sites), -1)

    def measure(self, poses: np.ndarray, report: Progress) -> tuple[np.ndarray, np.ndarray]:
        """At the first level: the estimates, and their derivatives (n, 6) with respect to a further ``motion``."""
        found = np.concatenate([self.trails(batch, 1, 1)[:, 0] for batch in self._sites.batches(poses, report)])
        return found["value"].astype(np.float64), found["gradient"].astype(np.float64)

    def trails(self, starts: np.ndarray, sites: int, steps: int) -> np.ndarray:
        """For each start, the kernels' ``Footprint`` of every step on the first ``sites`` levels."""
        workspace, constants = self._sites.workspace, self._constants
        with workspace.scope():
            trail = workspace.empty((len(starts), sites * steps + 1), struct("Footprint"))
            workspace.launch(
                "rigid_pass",
                len(starts),
                sites=self._settled,
                starts=workspace.upload(rows(starts).astype(np.float32)),
                steps=steps,
                site_count=sites,
                rates=(constants.shift_rate, constants.turn_rate),
                decays=(constants.shift_decay, constants.turn_decay),
                trail=trail,
                work=self._sites.work(len(starts)),
            )
            return workspace.download(trail)
