"""The user's bounds on the motion from the start."""

import numpy as np

from ..geometry import motions
from ..geometry.matrices import affine, determinants, nearest_orthogonal
from ..geometry.rotations import from_vectors
from ..measures.measures import Measure
from .pair import Pair

_SAMPLES = 1 << 16
_STEPS = 40
_TINY_MM = 1e-3


class Bounds:
    """A motion is six numbers: the shift of the smaller scan's centre, and a rotation vector about it."""

    def __init__(self, pair: Pair, start: np.ndarray) -> None:
        self._pair, self._start = pair, start
        self._limits = np.array([pair.recipe.max_shift_mm, np.radians(pair.recipe.max_turn_degrees)])
        self.active = bool(np.isfinite(self._limits).any())

    def reached(self, pose: np.ndarray) -> tuple[str, ...]:
        """The names of the bounds that a pose lies beyond. One of zero counts only from a voxel on."""
        if not self.active:
            return ()
        limits = np.where(self._limits > 0, self._limits, self._slack(self._pair.resolutions_mm[0]))
        beyond = _lengths(self._split(pose[None])[0])[0] > limits
        return tuple(name for name, over in zip(("max_shift_mm", "max_turn_degrees"), beyond, strict=True) if over)

    def admit(self, poses: np.ndarray) -> np.ndarray:
        """Which of a search's optima may yet end within the bounds. Mirror images only serve for comparison."""
        if not self.active:
            return np.ones(len(poses), bool)
        slack = self._slack(self._pair.resolutions_mm[-1])
        return (_lengths(self._split(poses)[0]) <= self._limits + slack).all(axis=1) | self._mirrored(poses)

    def drawn_in(self, poses: np.ndarray) -> np.ndarray:
        """Starts that are spread over all poses, spread within the bounds instead."""
        if not self.active:
            return poses
        moves, stretches = self._split(poses)
        lengths = _lengths(moves)
        widest = np.maximum(lengths.max(axis=0), 1e-9)
        moves = moves * np.minimum(self._limits / widest, 1).repeat(3)
        return np.where(self._mirrored(poses)[:, None, None], poses, self._joined(moves, stretches))

    def best_within(self, pose: np.ndarray, measure: Measure) -> np.ndarray:
        """The best pose within the bounds, near an optimum that may lie beyond them, by projected gradient ascent."""
        if not self.active:
            return pose
        pair, (move, stretch) = self._pair, self._split(pose[None])
        if (_lengths(move) <= self._limits).all():
            return pose
        units = np.repeat([1, 1 / pair.source.density.radius_mm], 3)
        move, step_mm, previous = self._projected(move), pair.resolutions_mm[pair.middle], np.zeros(6)
        for _ in range(_STEPS):
            poses = self._joined(move + _TINY_MM * np.vstack([np.zeros(6), np.diag(units)]), stretch)
            gradient = pair.derivatives(poses[0], (poses[1:] - poses[0]) / _TINY_MM, measure, pair.middle, _SAMPLES)
            # What a bound takes away of the gradient must not shorten the step along it.
            direction = (self._projected(move + _TINY_MM * _unit(gradient) * units) - move)[0] / units
            step_mm *= 0.5 if direction @ previous < 0 else 1.1
            move, previous = self._projected(move + step_mm * _unit(direction) * units), direction
        return self._joined(move, stretch)[0]

    def _slack(self, distance_mm: float) -> np.ndarray:
        """The shift and the turn that each move the scan by that distance."""
        return np.array([distance_mm, distance_mm / self._pair.source.density.radius_mm])

    def _projected(self, moves: np.ndarray) -> np.ndarray:
        return moves * np.minimum(self._limits / np.maximum(_lengths(moves), 1e-12), 1).repeat(3, axis=1)

    def _mirrored(self, poses: np.ndarray) -> np.ndarray:
        return determinants(poses) * determinants(self._start) < 0

    def _outward(self, poses: np.ndarray) -> np.ndarray:
        """Poses as matrices from the smaller scan's frame, whose origin is its centre; and back."""
        return poses if self._pair.smaller is self._pair.source else np.linalg.inv(poses)

    def _split(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pose's motion from the start, and the stretch that comes before it."""
        poses, start = self._outward(poses), self._outward(self._start)
        linear = poses[:, :3, :3] @ np.linalg.inv(start[:3, :3])
        turns = nearest_orthogonal(linear) * np.sign(determinants(linear))[:, None, None]
        return np.hstack([poses[:, :3, 3] - start[:3, 3], motions.log(affine(turns))[:, 3:]]), turns.mT @ linear

    def _joined(self, moves: np.ndarray, stretches: np.ndarray) -> np.ndarray:
        start = self._outward(self._start)
        linear = from_vectors(moves[:, 3:]) @ stretches @ start[:3, :3]
        return self._outward(affine(linear, start[:3, 3] + moves[:, :3]))


def _lengths(moves: np.ndarray) -> np.ndarray:
    return np.linalg.norm(moves.reshape(-1, 2, 3), axis=2)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(float(np.linalg.norm(vector)), 1e-30)
