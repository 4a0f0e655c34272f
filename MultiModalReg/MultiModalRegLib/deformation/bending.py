"""From two scans in a linear pose to a displacement: the discrete search, then grids from coarse to fine."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from ..compute import Buffer
from ..compute.progress import Progress
from ..measures.convergence import Stage
from ..measures.measures import MEASURES, LocalCorrelation, MutualInformation
from .bodies import SPLINE_REACH, Bodies
from .fitting import Fit, Terms
from .grids import Displacement, Grid, reconcile
from .images import Blocks, Images
from .ladder import ladder
from .matching import match
from .schedules import Schedule
from .springs import Springs

_MI_ALONE = 0.15
"""The weight of MI without local correlation. That of normalised MI, whose values are smaller, is five times it."""
_LARGE_NODES = 100_000
_VOXEL_STEPS_AT_ONCE = 1 << 22
"""Between looks at whether the run is cancelled."""
_SEARCH_SHARE = 0.25
_POLARITY_VOXELS = 110


@dataclass(frozen=True, eq=False)
class Wishes:
    """What the user asks of a deformation. Points are in the frame of the grids."""

    metric: str = "auto"
    stiffness: float = 1.0
    node_spacing_mm: float | None = None
    rigid_mm: np.ndarray = dataclasses.field(default_factory=lambda: np.empty((0, 3)))
    springs: Springs | None = None


@dataclass(frozen=True, eq=False)
class Bend:
    field: Displacement
    schedule: Schedule
    """The one that was followed."""
    grids: list[Blocks]
    stages: list[Stage]
    gap: tuple[Buffer, Grid] | None
    """How far the forward and the backward displacement were from undoing each other, on the last grid with both."""


def terms_of(metric: str, schedule: Schedule) -> Terms:
    measure = MEASURES["lncc" if metric == "auto" else metric]
    local = LocalCorrelation(measure.gradient_magnitude, schedule.sign, schedule.noise)
    if isinstance(measure, MutualInformation):
        return Terms(local, 0.0, measure, _MI_ALONE * (5 if measure.normalised else 1))
    assert isinstance(measure, LocalCorrelation)
    return Terms(local, 1.0, MutualInformation(), schedule.mi if metric == "auto" else 0.0)


def bend(images: Images, schedule: Schedule, wishes: Wishes, report: Progress, spared_grids: int = 0) -> Bend:
    """All grids but the finest are fitted in both directions, which then correct each other.

    The last ``spared_grids`` are left out, if there are more.
    """
    workspace, last_gap, stages = images.workspace, None, []
    two_way = schedule.two_way and not terms_of(wishes.metric, schedule).local.gradient_magnitude
    fields: list[Displacement] = []
    if two_way and schedule.matching is not None and schedule.matching.suits(images.size_mm, images.resolution_mm):
        report(0, "Searching for large motion")
        fields = list(match(images, schedule.matching, wishes.stiffness))
        reconcile(workspace, fields[0], fields[1])
        if schedule.if_alike is not None and _rising_share(images, fields[0], schedule) >= schedule.alike_share:
            schedule = schedule.if_alike
    grids = ladder(images, schedule, wishes.node_spacing_mm)
    fitted = grids[: max(len(grids) - spared_grids, 1)]
    work = np.cumsum([0, *(each.grid.count * each.members for each in fitted)])
    fractions = _SEARCH_SHARE + (1 - _SEARCH_SHARE) * work / work[-1]
    for number, blocks in enumerate(fitted):
        last, grid = blocks is grids[-1], blocks.grid
        ways = range(2 if two_way and (not last or number == 0) else 1)
        fields = [fields[way].on(workspace, grid) if fields else Displacement.zero(workspace, grid) for way in ways]
        part = report.part(fractions[number], fractions[number + 1])
        values, gap = _fit_grid(images, blocks, fields, schedule, wishes, last, part)
        name = f"Deformable, nodes {blocks.spacing_mm:.3g} mm apart"
        stages.append(Stage(name, values, "deformable", blocks.spacing_mm))
        last_gap = last_gap if gap is None else (gap, grid)
    return Bend(fields[0], schedule, grids, stages, last_gap)


def _fit_grid(
    images: Images,
    blocks: Blocks,
    fields: list[Displacement],
    schedule: Schedule,
    wishes: Wishes,
    last: bool,
    report: Progress,
) -> tuple[tuple[float, ...], Buffer | None]:
    """Change the forward field and, if there is one, the backward. Returns the measure's values, and the gap."""
    workspace, grid, terms = images.workspace, blocks.grid, terms_of(wishes.metric, schedule)
    images.target.channels(blocks.resolution_mm, terms.local.gradient_magnitude)
    # Coarse grids would join bones that the finest keeps apart.
    bodies = Bodies(grid, wishes.rigid_mm, SPLINE_REACH if last else 0) if len(wishes.rigid_mm) else None
    gap = grid.planes(workspace, 1) if len(fields) == 2 else None
    steps = schedule.steps * 2 // 3 if last and grid.count > _LARGE_NODES else schedule.steps
    steps += -steps % (2 * len(fields))
    turn = steps // len(fields)
    with workspace.scope():
        fits = []
        for field, scans, springs in zip(fields, (images, images.reversed()), _both_ways(wishes.springs), strict=False):
            pulls = None if springs is None else springs.on(workspace, grid)
            fits.append(Fit(scans, blocks, field, terms, schedule, wishes.stiffness, pulls))
        at_once = 2 if bodies else max(_VOXEL_STEPS_AT_ONCE // (grid.count * blocks.members) // 2 * 2, 2)
        histories = []
        for begun in range(0, steps, turn):
            for done in range(0, turn, at_once):
                report((begun + done) / steps, "Deforming")
                forward, *_ = (fit.run(min(at_once, turn - done)) for fit in fits)
                histories.append(forward)
                if gap is not None and done + at_once >= turn:
                    reconcile(workspace, fields[0], fields[1], gap)
                if bodies is not None:
                    bodies.stiffen(workspace, fields[0])
        totals = np.concatenate([workspace.download(history) for history in histories])
    return tuple(terms.values(totals).tolist()), gap


def _both_ways(springs: Springs | None) -> tuple[Springs | None, Springs | None]:
    return springs, None if springs is None else springs.reversed()


@contextmanager
def measuring(images: Images, blocks: Blocks, field: Displacement, metric: str, schedule: Schedule) -> Iterator[Fit]:
    """A fit that only tells how the scans match locally under a displacement, on the grid of the blocks."""
    terms = replace(terms_of(metric, schedule), local_weight=1.0, information_weight=0.0)
    images.target.channels(blocks.resolution_mm, terms.local.gradient_magnitude)
    with images.workspace.scope():
        yield Fit(images, blocks, field.on(images.workspace, blocks.grid), terms, schedule)


def _rising_share(images: Images, field: Displacement, schedule: Schedule) -> float:
    resolution_mm = max(images.size_mm / _POLARITY_VOXELS, images.resolution_mm)
    blocks = Blocks.of(images, 3 * resolution_mm, resolution_mm)
    with measuring(images, blocks, field, "lncc", replace(schedule, sign=0, window_voxels=5)) as fit:
        return fit.rising_share()
