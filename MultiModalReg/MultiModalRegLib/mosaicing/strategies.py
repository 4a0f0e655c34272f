"""The four ways to refine the poses of overlapping views."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np

from ..compute.source import constant
from ..measures.ascent import Ascent, Tables, optimise_among
from ..measures.convergence import Stage
from ..measures.measures import MEASURES, Measure
from ..preparation.samples import SamplingDensity
from .compounding import compound_levels
from .graph import chained, forest, relative
from .matches import VIEW_CORRELATION
from .objectives import Objective, PairSum, VoxelWise
from .optimisers import OPTIMISERS, PoseProblem
from .options import VOXEL_METRICS, MosaicOptions
from .overlaps import Ensemble, Overlaps
from .pose_graph import normalise
from .views import COARSE, FINE, MIDDLE, View


@dataclass(frozen=True)
class PyramidStep:
    level: int
    samples: int
    """For each pair, or for each view where a view meets all its neighbours at once."""
    tolerance: float
    """As a share of the level's resolution."""


@dataclass(frozen=True)
class RefinementSchedule:
    pyramid: tuple[PyramidStep, ...] = (
        PyramidStep(COARSE, 4096, 0.04),
        PyramidStep(MIDDLE, 4096, 0.04),
        PyramidStep(MIDDLE, 8192, 0.02),
        PyramidStep(FINE, 8192, 0.02),
        PyramidStep(FINE, 32768, 0.008),
    )
    """The stochastic pyramid: within each level of the Gaussian one, ever more samples."""
    steps: int = 20
    """At most, at each. Most end by their tolerance in five."""
    most_samples: int = 1 << 23
    """For all pairs together, which bounds the memory."""
    lie_rounds: int = 3
    high_residual: float = 0.4
    """Of the finest resolution. Above it, pairs were aligned on a wrong overlap, and Lie normalisation runs again."""
    cycles: int = 8
    """At most, of the semi-simultaneous strategy."""


SCHEDULE = RefinementSchedule()
PosesWithHistory = tuple[np.ndarray, list[float]]
"""Poses, and the metric after each step to them."""


@dataclass(frozen=True, eq=False)
class Refinement:
    ensemble: Ensemble
    options: MosaicOptions
    overlaps: Overlaps
    """At the start."""
    on_step: Callable[[float, np.ndarray], None]
    """Gets the share of the work that is done, and the poses so far."""
    convergence: list[Stage] = field(default_factory=list)

    def run(self, poses: np.ndarray) -> np.ndarray:
        strategies = {
            "sequential": self._sequential,
            "lie": self._lie,
            "semi-simultaneous": self._semi_simultaneous,
            "simultaneous": self._simultaneous,
        }
        return strategies[self.options.strategy](poses)

    @property
    def _stages(self) -> Sequence[PyramidStep]:
        """The search has done the work of the coarser levels. From there, derivatives need no run on few samples."""
        if self.options.search == "local":
            return SCHEDULE.pyramid
        fine = [stage for stage in SCHEDULE.pyramid if stage.level == FINE]
        return fine[-1:] if self.options.optimiser == "gauss-newton" else fine

    @property
    def _measure(self) -> Measure:
        return pair_measure(self.options.metric)

    def _ascent(self, stage: PyramidStep, steps: int = SCHEDULE.steps) -> Ascent:
        return self.ensemble.ascent(stage.level, steps, stage.tolerance)

    def _optimised(
        self, objective: Objective, poses: np.ndarray, free: Sequence[int], ascent: Ascent
    ) -> PosesWithHistory:
        problem = PoseProblem(objective, np.array(free), self.ensemble.radius_mm, self.ensemble.check)
        return OPTIMISERS[self.options.optimiser](problem, poses, ascent), problem.history

    def _note(self, stage: PyramidStep, history: Sequence[float]) -> None:
        name = f"{self.ensemble.resolutions_mm[stage.level]:.2g} mm, {stage.samples:,} samples"
        self.convergence.append(Stage(name, tuple(history), "rigid", self.ensemble.resolutions_mm[stage.level]))

    def _levels(self) -> Iterator[tuple[float, list[PyramidStep]]]:
        levels = [list(stages) for _, stages in groupby(self._stages, lambda stage: stage.level)]
        return ((number / len(levels), stages) for number, stages in enumerate(levels, 1))

    def _sequential(self, poses: np.ndarray) -> np.ndarray:
        kept, _ = forest(len(poses), self.overlaps.pairs, self.overlaps.shares)
        tree, regions = self.overlaps.pairs[kept], [self.overlaps.regions[index] for index in kept]
        return chained(poses, tree, self._register_pairs(tree, regions, poses))

    def _lie(self, poses: np.ndarray) -> np.ndarray:
        high_mm = SCHEDULE.high_residual * self.ensemble.resolutions_mm[FINE]
        for round in range(SCHEDULE.lie_rounds):
            overlaps = self.ensemble.overlaps(poses, self.overlaps)
            if not len(pairs := overlaps.pairs):
                break
            measured = self._register_pairs(pairs, overlaps.regions, poses)
            poses, _ = normalise(poses, pairs, measured, overlaps.shares, self.ensemble.radius_mm)
            self.on_step((round + 1) / SCHEDULE.lie_rounds, poses)
            squares = self.ensemble.distances_mm(relative(poses, pairs), measured) ** 2
            if np.average(squares, weights=overlaps.shares) <= high_mm**2:
                break
        return poses

    def _register_pairs(self, pairs: np.ndarray, regions: list[SamplingDensity], poses: np.ndarray) -> np.ndarray:
        """Each pair on its own, on the eroded overlap that it has at the start."""
        between = relative(poses, pairs)
        for stage in self._stages:
            with self.ensemble.workspace.scope():
                tables = self._pair_tables(regions, pairs, stage)
                between, history = self._align(tables, pairs[:, 1], between, self._ascent(stage))
            self._note(stage, history)
        return between

    def _pair_tables(self, regions: list[SamplingDensity], pairs: np.ndarray, stage: PyramidStep) -> Tables:
        chunk = constant("CHUNK")
        count = min(stage.samples, max(SCHEDULE.most_samples // len(pairs) // chunk, 2) * chunk)
        return self.ensemble.tables(regions, pairs[:, 0], stage.level, count, self._measure.patch_voxels)

    def _align(self, tables: Tables, targets: np.ndarray, between: np.ndarray, ascent: Ascent) -> PosesWithHistory:
        """Improve the motion from each set of samples to its target."""
        if self.options.optimiser == "gauss-newton":
            optima = optimise_among(tables, np.arange(len(targets)), targets, between, self._measure, ascent)
            assert optima.histories is not None
            histories = [each[:steps].tolist() for each, steps in zip(optima.histories, optima.steps, strict=True)]
            return optima.poses, _mean_history(histories)
        found = []
        for source, motion in enumerate(between):
            alone = PairSum(
                tables, np.array([[0, 1]]), np.array([source]), targets[[source]], np.ones(1), self._measure
            )
            found.append(self._optimised(alone, np.array([motion, np.eye(4)]), [0], ascent))
        return np.array([poses[0] for poses, _ in found]), _mean_history([history for _, history in found])

    def _simultaneous(self, poses: np.ndarray) -> np.ndarray:
        everyone = range(len(poses))
        for done, stages in self._levels():
            overlaps = self.ensemble.overlaps(poses, self.overlaps)
            pairs, shares = overlaps.pairs, overlaps.shares
            if not len(pairs):
                break
            for stage in stages:
                with self.ensemble.workspace.scope():
                    objective: Objective
                    if self.options.metric in VOXEL_METRICS:
                        objective = self._voxel_wise(np.unique(pairs), pairs, shares, poses, stage)
                    else:
                        tables = self._pair_tables(overlaps.regions, pairs, stage)
                        objective = PairSum(tables, pairs, np.arange(len(pairs)), pairs[:, 1], shares, self._measure)
                    poses, history = self._optimised(objective, poses, everyone, self._ascent(stage))
                self._note(stage, history)
                self.on_step(done * (stages.index(stage) + 1) / len(stages), poses)
        return poses

    def _semi_simultaneous(self, poses: np.ndarray) -> np.ndarray:
        """Each cycle gives every view a few steps toward its neighbours, and the next cycle gives it more."""
        for number, stage in enumerate(self._stages):
            cycles = []
            for cycle in range(SCHEDULE.cycles):
                before, ascent = poses, self._ascent(stage, 4 + 2 * cycle)
                pairs, overlaps = self.ensemble.graph(poses)
                ends = []
                for view in np.unique(pairs):
                    with self.ensemble.workspace.scope():
                        poses, history = self._move_one(view, pairs, overlaps, poses, stage, ascent)
                    ends += history[-1:]
                cycles.append(sum(ends) / max(len(ends), 1))
                self.on_step((number + (cycle + 1) / SCHEDULE.cycles) / len(self._stages), poses)
                if self.ensemble.distances_mm(poses, before).max() < 3 * ascent.tolerance_mm:
                    break
            self._note(stage, cycles)
        return poses

    def _move_one(
        self, view: int, pairs: np.ndarray, overlaps: np.ndarray, poses: np.ndarray, stage: PyramidStep, ascent: Ascent
    ) -> PosesWithHistory:
        ensemble = self.ensemble
        if self.options.metric in VOXEL_METRICS:
            return self._optimised(self._voxel_wise([view], pairs, overlaps, poses, stage), poses, [view], ascent)
        others, weights = _neighbours(view, pairs, overlaps)
        own = np.column_stack([np.full(len(others), view), others])
        if self.options.neighbours == "separate":
            tables = self._pair_tables(ensemble.regions(own, poses), own, stage)
            objective = PairSum(tables, own, np.arange(len(own)), others, weights, self._measure)
            return self._optimised(objective, poses, [view], ascent)
        between = relative(poses, own)
        level = ensemble.views[view].levels[stage.level]
        layers = [ensemble.views[other].levels[stage.level] for other in others]
        patch_mm = self._measure.patch_voxels * ensemble.resolutions_mm[stage.level]
        samples = ensemble.region(view, others, between)[0].draw(level, 2 * stage.samples, patch_mm)
        tables = Tables(ensemble.workspace, [samples], [compound_levels(ensemble.workspace, level, layers, between)])
        poses = poses.copy()
        (motion,), history = self._align(tables, np.zeros(1, int), np.eye(4)[None], ascent)
        poses[view] = poses[view] @ motion
        return poses, history

    def _voxel_wise(
        self,
        views: Sequence[int] | np.ndarray,
        pairs: np.ndarray,
        overlaps: np.ndarray,
        poses: np.ndarray,
        stage: PyramidStep,
    ) -> VoxelWise:
        groups, regions, sizes = [], [], []
        for view in views:
            others = _neighbours(view, pairs, overlaps)[0][: constant("MAX_STACK") - 1]
            region, share = self.ensemble.region(view, others, np.linalg.inv(poses[others]) @ poses[view])
            groups.append([view, *others])
            regions.append(region)
            sizes.append(share / len(poses))
        tables = self.ensemble.tables(regions, views, stage.level, 2 * stage.samples, 0.0)
        return VoxelWise(tables, groups, np.array(sizes), self.options.metric, self._moments)

    @cached_property
    def _moments(self) -> np.ndarray:
        return view_moments(self.ensemble.views)


def pair_measure(metric: str) -> Measure:
    return VIEW_CORRELATION if metric == "lncc" else MEASURES[metric]


def view_moments(views: Sequence[View]) -> np.ndarray:
    """Each view's mean and standard deviation."""
    present = [view.density.voxels[view.density.voxels >= 0] for view in views]
    return np.array([(voxels.mean(), voxels.std()) for voxels in present])


def _mean_history(histories: list[list[float]]) -> list[float]:
    """One that has ended keeps its last value."""
    steps = range(max(map(len, histories)))
    return [float(np.mean([each[min(step, len(each) - 1)] for each in histories if each])) for step in steps]


def _neighbours(view: int, pairs: np.ndarray, overlaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The views that are paired with one, and their overlaps, from the largest on."""
    mine = np.flatnonzero((pairs == view).any(axis=1))
    mine = mine[np.argsort(-overlaps[mine], kind="stable")]
    return pairs[mine].sum(axis=1) - view, overlaps[mine]
