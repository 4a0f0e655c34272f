"""Graphs whose nodes are views. ``pairs`` has the shape (n, 2).

A pose maps a view's frame to the mosaic. A pair's motion maps its first view's frame to its second's.
"""

import numpy as np

from ..geometry import motions

_IS_SHIFT = np.arange(6) < 3


def forest(count: int, pairs: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the pairs in a maximum spanning forest, and for each view the first view of its component."""
    labels, kept = np.arange(count), []
    for index in range(len(pairs)) if weights is None else np.argsort(-weights, kind="stable"):
        a, b = labels[pairs[index, 0]], labels[pairs[index, 1]]
        if a != b:
            labels[labels == max(a, b)] = min(a, b)
            kept.append(index)
    return np.array(kept, int), labels


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    return forest(count, pairs)[1]


def largest(labels: np.ndarray) -> np.ndarray:
    """The views of the largest component; of equal ones, the earliest."""
    return np.flatnonzero(labels == np.bincount(labels).argmax())


def relative(poses: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The pairs' motions for poses of shape (..., views, 4, 4)."""
    return motions.inverse(poses)[..., pairs[:, 1], :, :] @ poses[..., pairs[:, 0], :, :]


def chained(poses: np.ndarray, tree: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """The poses that a forest's motions give, with the first view of each component left in place."""
    poses = poses.copy()
    onward: list[list[tuple[int, np.ndarray]]] = [[] for _ in poses]
    for (a, b), forth, back in zip(tree, measured, motions.inverse(measured), strict=True):
        onward[b].append((a, forth))
        onward[a].append((b, back))
    reached = set()
    for root in range(len(poses)):
        waiting = [] if root in reached else [root]
        while waiting:
            reached.add(view := waiting.pop())
            for other, motion in onward[view]:
                if other not in reached:
                    poses[other] = poses[view] @ motion
                    waiting.append(other)
    return poses


def closest(nearness: np.ndarray, count: int) -> np.ndarray:
    """The pairs that join each view with its ``count`` nearest, by a matrix in which 0 means not at all."""
    chosen = np.zeros(nearness.shape, bool)
    np.put_along_axis(chosen, np.argsort(-nearness, axis=1, kind="stable")[:, :count], True, axis=1)
    chosen &= nearness > 0
    return np.argwhere(np.triu(chosen | chosen.T, 1))


def gather_gradient(count: int, pairs: np.ndarray, between: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """From gradients for a twist before each pair's motion to those for a twist before each view's pose."""
    # The second view feels the opposite force, and the opposite torque about its own centre.
    turned = gradients.reshape(-1, 2, 3) @ np.swapaxes(between[:, :3, :3], 1, 2)
    turned[:, 1] += (motions.cross_matrix(between[:, :3, 3]) @ turned[:, 0, :, None])[..., 0]
    firsts, seconds = pairs.T[:, None] == np.arange(count)[:, None]
    return firsts @ gradients - seconds @ turned.reshape(-1, 6)


def gather_curvature(count: int, pairs: np.ndarray, between: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """As ``gather_gradient``, for second derivatives. The result has the shape (views, 6, views, 6)."""
    chain = np.stack([np.broadcast_to(np.eye(6), curvatures.shape), -motions.adjoint(motions.inverse(between))], 1)
    blocks = (np.swapaxes(chain, -1, -2) @ curvatures[:, None])[:, :, None] @ chain[:, None]
    curvature = np.zeros((count, count, 6, 6))
    np.add.at(curvature, (pairs[:, :, None], pairs[:, None, :]), blocks)
    return curvature.transpose(0, 2, 1, 3)


def twist_scale(radius_mm: float | np.ndarray) -> np.ndarray:
    """Factors that turn a twist into the millimetres by which it moves a view of the given radius."""
    return np.where(_IS_SHIFT, 1.0, np.asarray(radius_mm)[..., None])
