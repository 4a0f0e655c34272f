"""How far apart poses are, by how far apart they put an object's points."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class PoseDistance:
    """The root mean square distance in mm between an object's points under two matrices. All methods take stacks."""

    moments: np.ndarray
    """A square root of the mean outer product of the object's homogeneous points."""

    @classmethod
    def of_points(cls, points: np.ndarray) -> "PoseDistance":
        homogeneous = np.vstack([points.T, np.ones(len(points))])
        spreads, axes = np.linalg.eigh(homogeneous @ homogeneous.T / len(points))
        return cls(axes * np.sqrt(spreads.clip(0)))

    @classmethod
    def of_ball(cls, radius_mm: float) -> "PoseDistance":
        """For points all around the origin, at the given root mean square distance from it."""
        return cls(np.diag([*[radius_mm / np.sqrt(3)] * 3, 1]))

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self._places(first) - self._places(second), axis=-1)

    def distinct(self, poses: np.ndarray, apart_mm: float) -> np.ndarray:
        """Which poses of a list have no earlier one within the given distance."""
        places = self._places(poses)
        squares = np.square(places).sum(axis=1)
        near = squares[:, None] + squares - 2 * places @ places.T < apart_mm**2
        return near.argmax(axis=1) == np.arange(len(near)) if len(near) else np.zeros(0, bool)

    def _places(self, poses: np.ndarray) -> np.ndarray:
        """Poses as points of a 12-dimensional space in which distances are Euclidean."""
        return (poses[..., :3, :].reshape(-1, 4) @ self.moments).reshape(*poses.shape[:-2], 12)
