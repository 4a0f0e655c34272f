"""Probe calibration: where a tracked probe's image lies relative to its tracking sensor (AX = XB)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..evaluation.verdict import Verdict
from ..geometry import motions
from ..geometry.matrices import affine, nearest_orthogonal
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform, as_linear
from .result import Mosaic

_LEAST_DEGREES = 2.0  # About a second axis. Less is within a tracker's and a mosaic's error.
_MOST_RESIDUAL = 0.1  # Of the image's radius. Poses in a wrong order or unit leave far more.


@dataclass(frozen=True, eq=False)
class Calibration:
    image_to_probe: LinearTransform
    """From the RAS of a view's own header to the coordinates of the sensor on the probe."""
    residual_mm: float
    """How far the tracked and the imaged motions put the image's corners apart, as a root mean square."""

    def initial(self, probe_to_tracker: Sequence[Transform | np.ndarray]) -> list[LinearTransform]:
        """``mosaic``'s ``initial`` for views taken at these poses. The mosaic then lies in the tracker's space."""
        return [(as_linear(pose) @ self.image_to_probe).inverse() for pose in probe_to_tracker]


def calibrate_probe(stitched: Mosaic, probe_to_tracker: Sequence[Transform | np.ndarray]) -> Calibration:
    """From a mosaic of views whose headers move with the probe, and the sensor's pose for each view.

    Views that are not judged good are left out.
    """
    if len(probe_to_tracker) != len(stitched.views):
        raise InputError(f"There are {len(stitched.views)} views but {len(probe_to_tracker)} tracked poses.")
    good = [index for index, view in enumerate(stitched.views) if view.verdict == Verdict.GOOD]
    if len(good) < 3:
        raise InputError(f"A calibration needs at least three views that are judged good, but there are {len(good)}.")
    tracked = np.array([as_linear(probe_to_tracker[index]).matrix for index in good])
    imaged = np.linalg.inv([stitched.transforms[index].matrix for index in good])
    return hand_eye(tracked, imaged, stitched.footprints[good[0]].scan.volume.corners_ras)


def hand_eye(probe_to_tracker: np.ndarray, image_to_mosaic: np.ndarray, corners: np.ndarray) -> Calibration:
    """The X that minimises the distances between ``A X corners`` and ``X B corners`` over all pairs of views."""
    from scipy.optimize import least_squares

    linear = probe_to_tracker[:, :3, :3]
    if np.abs(linear - nearest_orthogonal(linear)).max() > 1e-2 or (np.linalg.det(linear) < 0).any():
        raise InputError("A tracked pose scales, shears or mirrors. Give the sensor's rigid poses, in millimetres.")
    first, second = np.nonzero(~np.eye(len(linear), dtype=bool))
    a, b = (np.linalg.inv(poses)[second] @ poses[first] for poses in (probe_to_tracker, image_to_mosaic))
    turns_a, turns_b = motions.log(a)[:, 3:], motions.log(b)[:, 3:]
    # What differs between the angles of the two is noise, which also feigns a second axis.
    noise = np.sqrt(np.mean((np.linalg.norm(turns_a, axis=1) - np.linalg.norm(turns_b, axis=1)) ** 2))
    second_axis = min(np.linalg.svd(turns, compute_uv=False)[1] for turns in (turns_a, turns_b)) / np.sqrt(len(a))
    if second_axis < np.radians(_LEAST_DEGREES):
        raise InputError(
            "The probe turned about one axis only, or not at all, which leaves the calibration undetermined. "
            "Add views that tilt it in another direction."
        )
    # Since A X = X B, the rotation of X is in the null space of these rows, whatever the angles are.
    rows = [np.kron(x, np.eye(3)) - np.kron(np.eye(3), y.T) for x, y in zip(a[:, :3, :3], b[:, :3, :3], strict=True)]
    rotation = nearest_orthogonal(np.linalg.svd(np.vstack(rows), full_matrices=False)[2][-1].reshape(3, 3))
    start = affine(rotation * np.sign(np.linalg.det(rotation)))
    points = np.vstack([corners.T, np.ones(len(corners))])

    def gaps(twist: np.ndarray) -> np.ndarray:
        x = motions.exp(twist) @ start
        return ((a @ x - x @ b)[:, :3] @ points).ravel()

    found = least_squares(gaps, np.zeros(6), x_scale="jac")
    residual_mm = float(np.sqrt(3 * np.mean(found.fun**2)))
    if (
        residual_mm > _MOST_RESIDUAL * np.linalg.norm(corners - corners.mean(axis=0), axis=1).mean()
        or noise > second_axis / 3
    ):
        raise InputError(
            f"The tracked poses do not fit the views: they leave {residual_mm:.1f} mm. Check that they are in the "
            "views' order, in millimetres, and map the probe to the tracker; or tilt the probe further."
        )
    return Calibration(LinearTransform(motions.exp(found.x) @ start), residual_mm)
