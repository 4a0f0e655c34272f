"""Where the search begins."""

import numpy as np

from ..geometry.matrices import about, affine
from ..geometry.rotations import from_vectors, spread_rotations
from .pair import Pair
from .prior import Prior
from .recipe import Effort

_UPRIGHT_RADIANS = 0.12  # How patients lie differently on a couch, about each axis.
_SCALE_SPREAD = 0.35  # The logarithm of an adult's head over an infant's.
_SLIDING_REACH = 0.7  # Of the source's extent: out to where a seventh of it overlaps.
_REFLECTIONS = np.array([np.diag(1 - 2 * axis) for axis in np.eye(3)])  # A frame's axes are those of its voxels.


def starting_poses(prior: Prior, effort: Effort) -> np.ndarray:
    """Poses around the header's, in its orientation anywhere in the target, in any orientation, and mirrored."""
    pair, header, rng, room = prior.pair, prior.start, np.random.default_rng(effort.turned), _room(prior.pair)
    nearby = perturbed(pair, header, rng, effort.near, 0.2)
    upright = header[:3, :3] @ from_vectors(rng.normal(0, _UPRIGHT_RADIANS, (int(room * effort.upright), 3)))
    turned = spread_rotations(int(room * effort.turned))
    # A mirrored header is upright but for one axis, unless it is turned as well.
    flipped = (_REFLECTIONS @ upright[: len(turned) // 36, None]).reshape(-1, 3, 3)
    # A small field would find its chance match among the mirror images as well.
    mirrored = spread_rotations(int(len(turned) / 4 * (1 - pair.recipe.ambiguity))) @ _REFLECTIONS[0]
    linear = np.concatenate([upright, turned, flipped, mirrored])
    if pair.recipe.scaled:
        linear = linear * np.exp(rng.uniform(-_SCALE_SPREAD, _SCALE_SPREAD, (len(linear), 1, 1)))
    return np.concatenate([nearby, _placed(pair, linear, rng)])


def sliding_poses(prior: Prior) -> np.ndarray:
    """The header's orientation at every coarse cell along each of the target's axes, out to where little overlaps."""
    pair, linear = prior.pair, prior.start[:3, :3]
    source, target = pair.source.density, pair.target.density
    ours, theirs = _SLIDING_REACH * (source.points - source.centre) @ linear.T, target.points - target.centre
    lows, highs = theirs.min(axis=0) - ours.max(axis=0), theirs.max(axis=0) - ours.min(axis=0)
    shifts = [
        np.outer(np.arange(low, high, pair.resolutions_mm[-1]), axis)
        for low, high, axis in zip(lows, highs, np.eye(3), strict=True)
    ]
    centred = affine(linear, target.centre - linear @ source.centre + np.concatenate(shifts))
    rng = np.random.default_rng(0)
    turns = about(source.centre, from_vectors(rng.normal(0, _UPRIGHT_RADIANS / 1.5, (2 * len(centred), 3))))
    return np.concatenate([centred, np.tile(centred, (2, 1, 1)) @ turns])


def symmetric_poses(pair: Pair, pose: np.ndarray) -> np.ndarray:
    """Where anatomy most resembles itself: the pose, mirrored along or turned half about each of the target's axes."""
    centre = pose[:3, :3] @ pair.source.density.centre + pose[:3, 3]
    mirrors = [about(each, _REFLECTIONS) for each in (pair.target.density.centre, centre)]
    return np.concatenate([*mirrors, about(centre, -_REFLECTIONS)]) @ pose


def perturbed(pair: Pair, pose: np.ndarray, rng: np.random.Generator, count: int, spread: float) -> np.ndarray:
    """Random poses around one. ``spread`` is in radians, and a share of the source's radius."""
    shifts = rng.normal(0, spread * pair.source.density.radius_mm, (count, 3))
    return pose @ affine(from_vectors(rng.normal(0, spread, (count, 3))), shifts)


def _room(pair: Pair) -> float:
    """How many times the usual number of starts a source needs that could lie in many places of the target."""
    return float(np.clip(pair.target.scan.size_mm / pair.source.scan.size_mm / 1.3, 1, 4) ** 1.5)


def _placed(pair: Pair, linear: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each orientation at a random place in the target's structure, spread as widely as the source can slide."""
    source, target = pair.source.density, pair.target.density
    variances, axes = np.linalg.eigh(target.covariance)
    seen = axes.T @ linear
    taken = ((seen @ source.covariance) * seen).sum(axis=2)
    slack = np.sqrt(np.maximum(1 - taken / np.maximum(variances, 1e-12), 0.1))
    offsets = (target.points[rng.permutation(len(linear)) % len(target.points)] - target.centre) @ axes
    return affine(linear, target.centre + (offsets * slack) @ axes.T - linear @ source.centre)
