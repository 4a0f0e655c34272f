"""The views of one mosaic together: how much they overlap, and samples of where they do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..compute import Workspace
from ..geometry import motions
from ..geometry.pose_distance import PoseDistance
from ..measures.ascent import Ascent, Tables
from ..preparation.samples import SamplingDensity, draw_sets
from .graph import closest, forest, relative
from .views import COARSE, View


@dataclass(frozen=True)
class OverlapLimits:
    least: float = 0.08
    """As a share of the smaller view. Less holds too few patches to tell a pose."""
    neighbours: int = 8
    """With so many for each view, further pairs add time but no precision."""
    probes: int = 256
    """Points in each view, which measure an overlap to about 3%."""
    least_core: float = 0.25
    """If erosion leaves less than this share of an overlap, the whole of it is sampled."""
    unchanged_cells: float = 0.5
    """Erosion leaves a margin of about a cell of the coarsest level, so views may move this far within it."""


OVERLAP = OverlapLimits()
_GOLDEN_RATIO = 0.6180339887
_SEEDS = 32  # The kernel's keys leave room for so many.


@dataclass(frozen=True, eq=False)
class Overlaps:
    """The pairs worth comparing, as they overlap at some poses."""

    poses: np.ndarray
    pairs: np.ndarray
    shares: np.ndarray
    """Of the smaller view, what both see clearly."""
    regions: list[SamplingDensity]
    """The eroded overlap of each pair, in its first view."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    workspace: Workspace
    views: Sequence[View]
    resolutions_mm: Sequence[float]
    check: Callable[[], None]

    def __len__(self) -> int:
        return len(self.views)

    def part(self, indices: np.ndarray) -> "Ensemble":
        return Ensemble(self.workspace, [self.views[index] for index in indices], self.resolutions_mm, self.check)

    @cached_property
    def radius_mm(self) -> float:
        return float(np.mean([view.density.radius_mm for view in self.views]))

    @cached_property
    def distances_mm(self) -> PoseDistance:
        return PoseDistance.of_ball(self.radius_mm)

    @cached_property
    def probes(self) -> np.ndarray:
        """Points spread over each view, as homogeneous columns."""
        picks = (np.arange(OVERLAP.probes) * _GOLDEN_RATIO) % 1
        return np.array([view.cells[:, (picks * view.cells.shape[1]).astype(int)] for view in self.views])

    def shares(self, poses: np.ndarray) -> np.ndarray:
        """For all pairs of views, the share of the smaller one that both see clearly."""
        reach = np.linalg.norm(self.probes[:, :3], axis=1).max(axis=1)
        near = np.linalg.norm(poses[:, None, :3, 3] - poses[:, :3, 3], axis=2) < reach[:, None] + reach
        np.fill_diagonal(near, False)
        shares = np.zeros(near.shape)
        for target, (view, back) in enumerate(zip(self.views, motions.inverse(poses), strict=True)):
            depths = view.footprint.depths(self.probes[near[target]], back @ poses[near[target]])
            shares[near[target], target] = (depths > 0).mean(axis=1)
        return np.maximum(shares, shares.T)

    def graph(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs worth comparing and their overlaps: each view's best, and the maximum spanning forest."""
        overlaps = self.shares(poses)
        every = np.argwhere(np.triu(overlaps) > 0)
        tree = every[forest(len(self), every, overlaps[tuple(every.T)])[0]]
        best = closest(overlaps * (overlaps >= OVERLAP.least), OVERLAP.neighbours)
        pairs = np.unique(np.vstack([best, tree]), axis=0)
        return pairs, overlaps[tuple(pairs.T)]

    def region(
        self, source: int, targets: Sequence[int] | np.ndarray, between: np.ndarray
    ) -> tuple[SamplingDensity, float]:
        """The part of a view that lies well inside any of some others, and its share of the view.

        That is the eroded overlap: small steps move none of its samples out, so nothing is gained by sliding.
        """
        view = self.views[source]
        depths = np.zeros(view.cells.shape[1], np.uint8)
        for target, motion in zip(targets, between, strict=True):
            np.maximum(depths, self.views[target].footprint.depths(view.cells, motion), out=depths)
        inside = depths >= 2
        if np.count_nonzero(inside) < OVERLAP.least_core * np.count_nonzero(depths):
            inside = depths >= 1
        return view.density.within(inside if inside.any() else ~inside), float(inside.mean())

    def regions(self, pairs: np.ndarray, poses: np.ndarray) -> list[SamplingDensity]:
        """The eroded overlap of each pair, in its first view."""
        between = relative(poses, pairs)
        return [self.region(a, [b], motion[None])[0] for (a, b), motion in zip(pairs, between, strict=True)]

    def overlaps(self, poses: np.ndarray, known: Overlaps | None = None) -> Overlaps:
        """``known`` ones serve again if no view has moved far since. They must not have left their scope."""
        near_mm = OVERLAP.unchanged_cells * self.resolutions_mm[COARSE]
        if known is not None and self.distances_mm(poses, known.poses).max() < near_mm:
            return known
        pairs, shares = self.graph(poses)
        return Overlaps(poses, pairs, shares, self.regions(pairs, poses))

    def tables(
        self,
        regions: Sequence[SamplingDensity],
        owners: Sequence[int] | np.ndarray,
        level: int,
        count: int,
        patch_voxels: float,
    ) -> Tables:
        """Samples of each region from the view that owns it, and that level of all views."""
        self.check()
        patch_mm = patch_voxels * self.resolutions_mm[level]
        levels, seeds = [self.views[owner].levels[level] for owner in owners], [n % _SEEDS for n in range(len(regions))]
        drawn = draw_sets(regions, levels, count, patch_mm, seeds)
        return Tables(self.workspace, drawn, [view.levels[level] for view in self.views])

    def ascent(self, level: int, steps: int, tolerance: float = 0.02) -> Ascent:
        return Ascent.at(self.resolutions_mm[level], steps, tolerance)
