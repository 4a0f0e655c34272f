"""Where the search begins."""

import numpy as np

from ..geometry.matrices import affine
from ..geometry.rotations import from_vectors, spread_rotations
from .pair import Pair
from .prior import Prior

_STARTS = 1200
_MIRROR = np.diag([-1.0, 1.0, 1.0])


def starting_poses(prior: Prior, effort: float) -> np.ndarray:
    """Poses around the header's, in its orientation anywhere in the target, in any orientation, and mirrored."""
    pair, header, rng = prior.pair, prior.start, np.random.default_rng(0)
    count = int(effort * _STARTS * _room(pair))
    nearby = perturbed(pair, header, rng, round(effort * pair.recipe.near_starts), 0.2)
    upright = header[:3, :3] @ from_vectors(rng.normal(0, 0.12, (count // 6, 3)))
    turned = spread_rotations(count)
    mirrored = spread_rotations(count // 3) @ _MIRROR
    return np.concatenate([nearby, _placed(pair, np.concatenate([upright, turned, mirrored]), rng)])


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
