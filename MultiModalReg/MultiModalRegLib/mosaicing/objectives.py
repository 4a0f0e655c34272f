"""Measures of many views at once, as functions of their poses. Higher is better."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..compute.source import constant, rows, struct
from ..geometry import motions
from ..measures.ascent import Ascent, Optima, Tables, optimise_among
from ..measures.measures import MEASURES, Measure
from .graph import gather_curvature, gather_gradient, relative, twist_scale

_STACK_KINDS = {
    "voxel-variance": "STACK_VARIANCE",
    "voxel-sad": "STACK_DEVIATION",
    "voxel-ncc": "STACK_PRODUCT",
    "congealing": "STACK_ENTROPY",
}
CONGEALING_WINDOW = 0.1
_CHUNKS_PER_LAUNCH = 4096
Derivatives = tuple[float, np.ndarray, Callable[[], np.ndarray]]
"""The value, the gradient (views, 6), and a call that estimates the curvature (views, 6, views, 6) up to a factor."""


class Objective(ABC):
    """Derivatives are for a twist before each view's pose."""

    @abstractmethod
    def values(self, poses: np.ndarray) -> np.ndarray:
        """For sets of poses, of shape (sets, views, 4, 4)."""

    @abstractmethod
    def derivatives(self, poses: np.ndarray) -> Derivatives:
        """At one set of poses."""


@dataclass(frozen=True, eq=False)
class PairSum(Objective):
    """The weighted sum of a measure over pairs of views."""

    tables: Tables
    pairs: np.ndarray
    sources: np.ndarray
    """For each pair, its samples in the tables."""
    targets: np.ndarray
    """For each pair, its level in the tables."""
    weights: np.ndarray
    measure: Measure

    def values(self, poses: np.ndarray) -> np.ndarray:
        between = relative(poses, self.pairs)
        # Moving one view leaves most pairs as they are in the first set.
        needed = (between != between[0]).any(axis=(2, 3))
        needed[0] = True
        which, between = np.nonzero(needed)[1], between[needed]
        batch = max(1, _CHUNKS_PER_LAUNCH * constant("CHUNK") // self.tables.count)
        parts = [slice(first, first + batch) for first in range(0, len(which), batch)]
        found = np.concatenate([self._measured(which[part], between[part]).values for part in parts])
        values = np.tile(found[: len(self.pairs)], (len(poses), 1))
        values[needed] = found
        return values @ self.weights

    def derivatives(self, poses: np.ndarray) -> Derivatives:
        between = relative(poses, self.pairs)
        found = self._measured(np.arange(len(self.pairs)), between)
        assert found.gradients is not None and found.curvatures is not None
        scale = twist_scale(self.tables.radii_mm[self.sources])
        weighted = self.weights[:, None] * scale
        gradient = gather_gradient(len(poses), self.pairs, between, weighted * found.gradients[:, :6])
        curvatures = weighted[..., None] * found.curvatures * scale[:, None]
        return (
            float(found.values @ self.weights),
            gradient,
            partial(gather_curvature, len(poses), self.pairs, between, curvatures),
        )

    def _measured(self, which: np.ndarray, between: np.ndarray) -> Optima:
        return optimise_among(self.tables, self.sources[which], self.targets[which], between, self.measure, Ascent())


class VoxelWise(Objective):
    """Minus the integral of a cost of the views' intensities at each point, weighted by the share of views there.

    Each group begins with the view whose samples it visits. A point that m views share lies in m groups, which gives
    it that weight.
    """

    def __init__(
        self, tables: Tables, groups: Sequence[Sequence[int]], sizes: np.ndarray, metric: str, moments: np.ndarray
    ) -> None:
        """``sizes`` are those of the groups' regions. ``moments`` has each view's mean and standard deviation."""
        self._tables, self._sizes, self._kind = tables, sizes, constant(_STACK_KINDS[metric])
        self._lengths = np.array([len(group) for group in groups])
        self._owners = np.array([group[0] for group in groups])
        self._pairs = np.array([(group[0], member) for group in groups for member in group])
        self._members = np.zeros(len(self._pairs), struct("Member"))
        self._members["level"] = members = self._pairs[:, 1]
        if metric == "voxel-ncc":
            self._members["mean"], self._members["gain"] = moments[members, 0], 1 / moments[members, 1]
        else:
            self._members["gain"] = 1 / constant("BRIGHTEST")
        others = self._pairs[:, 0] != members
        sources = np.repeat(np.arange(len(groups)), self._lengths)[others]
        self._guide = PairSum(tables, self._pairs[others], sources, members[others], sizes[sources], MEASURES["ssd"])

    def sums(self, between: np.ndarray) -> np.ndarray:
        """The kernel's sums (sets, groups, 9), for each set's motions from a group's samples to its members."""
        workspace, sets = self._tables.workspace, len(between)
        members = np.tile(self._members, sets)
        members["pose"] = rows(between).reshape(-1, 12)
        stacks = np.zeros(sets * len(self._lengths), struct("Stack"))
        stacks["source"], stacks["members"] = np.tile(np.arange(len(self._lengths)), sets), np.tile(self._lengths, sets)
        stacks["first_member"] = np.cumsum(stacks["members"]) - stacks["members"]
        chunks = -(-self._tables.count // constant("CHUNK"))
        with workspace.scope():
            sums = workspace.empty((sets, len(self._lengths), chunks, constant("STACK_SUMS")), np.float32)
            workspace.launch(
                "stacks",
                len(stacks) * chunks,
                sources=self._tables.sources,
                levels=self._tables.targets,
                members=workspace.upload(members),
                stacks=workspace.upload(stacks),
                kind=self._kind,
                window=CONGEALING_WINDOW,
                chunks=chunks,
                sums=sums,
            )
            return workspace.download(sums).sum(axis=2, dtype=np.float64)

    def values(self, poses: np.ndarray) -> np.ndarray:
        return self._value(self.sums(relative(poses, self._pairs)))

    def derivatives(self, poses: np.ndarray) -> Derivatives:
        sums = self.sums(relative(poses[None], self._pairs))[0]
        gradient = np.zeros((len(poses), 6))
        # Moving the view is moving the samples through it the other way, and the value is minus the cost.
        per_sample = self._sizes / np.maximum(sums[:, 2], 1)
        gradient[self._owners] = per_sample[:, None] * sums[:, 3:] * twist_scale(self._tables.radii_mm)
        if len(self._owners) > 1:
            # Moving all views together changes nothing, so what their gradients sum to is an error of the samples.
            to_views = np.swapaxes(motions.adjoint(poses[self._owners]), 1, 2)
            excess = np.linalg.solve(to_views, gradient[self._owners, :, None]).sum(axis=0)
            gradient[self._owners] -= (to_views @ excess)[..., 0] * (self._sizes / self._sizes.sum())[:, None]
        return float(self._value(sums)), gradient, lambda: self._guide.derivatives(poses)[2]()

    def _value(self, sums: np.ndarray) -> np.ndarray:
        return -np.where(sums[..., 2] > 0, sums[..., 1] / np.maximum(sums[..., 2], 1), 1) @ self._sizes
