"""From two scans in a linear pose to a displacement: the discrete search, then grids from coarse to fine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from ..compute import Buffer
from ..compute.progress import Progress
from ..measures.convergence import Stage
from ..measures.measures import MEASURES, LocalCorrelation, MutualInformation
from .bodies import SPLINE_REACH, Bodies
from .fitting import NOISE, Fit, Terms
from .grids import Displacement, Grid, reconcile
from .images import Blocks, Images
from .ladder import ladder
from .matching import match
from .schedules import Schedule, for_polarity
from .springs import Springs

_MI_ALONE = 0.15
"""The weight of MI without local correlation. That of normalised MI, whose values are smaller, is five times it."""
_LARGE_NODES = 100_000
_POLARITY_VOXELS = 110


@dataclass(frozen=True, eq=False)
class Wishes:
    """What the user asks of a deformation. Points are in the frame of the grids."""

    metric: str = "auto"
    stiffness: float = 1.0
    node_spacing_mm: float | None = None
    rigid_mm: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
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
    local = LocalCorrelation(measure.gradient_magnitude, schedule.sign, NOISE)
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
    report(0, "Searching for large motion")
    fields = None
    if schedule.matching is not None and two_way:
        fields = list(match(images, schedule.matching, wishes.stiffness))
        reconcile(workspace, fields[0], fields[1])
        schedule = for_polarity(schedule, _rising_share(images, fields[0], schedule))
    grids = ladder(images, schedule, wishes.node_spacing_mm)
    fitted = grids[: max(len(grids) - spared_grids, 1)]
    work = np.cumsum([0, *(each.grid.count * each.members for each in fitted)])
    for number, blocks in enumerate(fitted):
        report(0.2 + 0.8 * work[number] / work[-1], "Deforming")
        last = blocks is grids[-1]
        ways = 2 if two_way and (not last or number == 0) else 1
        fields = [
            Displacement.zero(workspace, blocks.grid) if fields is None else fields[way].on(workspace, blocks.grid)
            for way in range(ways)
        ]
        values, gap = _fit_grid(images, blocks, fields, schedule, wishes, last, report)
        spacing_mm = blocks.spacing_mm
        stages.append(Stage(f"Deformable, nodes {spacing_mm:.3g} mm apart", values, "deformable", spacing_mm))
        last_gap = last_gap if gap is None else (gap, blocks.grid)
    assert fields is not None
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

    def after_steps() -> None:
        report.check()
        if bodies is not None:
            bodies.stiffen(workspace, fields[0])

    steps = schedule.steps * 2 // 3 if last and grid.count > _LARGE_NODES else schedule.steps
    turns, histories = len(fields), []
    with workspace.scope():
        fits = []
        for way, each in enumerate(fields):
            springs = wishes.springs and (wishes.springs.reversed() if way else wishes.springs).on(workspace, grid)
            scans = images.reversed() if way else images
            fits.append(Fit(scans, blocks, each, terms, schedule, wishes.stiffness, springs))
        for _ in range(turns):
            histories.append(fits[0].run(-(-steps // turns // 2) * 2, after_steps, None if bodies is None else 2))
            if gap is not None:
                fits[1].run(-(-steps // turns // 2) * 2, report.check)
                reconcile(workspace, fields[0], fields[1], gap)
                after_steps()
        totals = np.concatenate([workspace.download(history) for history in histories])
    return tuple(terms.values(totals).tolist()), gap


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
