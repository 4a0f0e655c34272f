"""A mosaic's similarity as one view moves, as in tables 5.2 to 5.5 of C. Wachinger's 2007 thesis."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..compute import Workspace, run_on
from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..compute.source import constant
from ..errors import InputError
from ..geometry.matrices import affine
from ..geometry.volume import Volume
from ..measures.ascent import Ascent, optimise_among
from ..mosaicing.objectives import VoxelWise
from ..mosaicing.options import PAIR_METRICS, VOXEL_METRICS, MosaicOptions
from ..mosaicing.overlaps import Ensemble
from ..mosaicing.request import checked_views
from ..mosaicing.strategies import pair_measure, view_moments
from ..mosaicing.views import COARSE, MIDDLE, prepare_views, view_resolutions
from ..transforms.base import Transform
from .sweeps import Landscape, Measured, Sweep, check_metric, checked_samples, checked_whole, displacements, launches

# On fewer of the view's samples than this, a measure is mostly chance.
_LEAST_OVERLAP = 0.02

Totals = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""For motions (sets, others, 4, 4) from the view to the others: the measure times the overlap, and the overlap."""


def mosaic_landscape(
    views: Sequence[Volume],
    view: int,
    axes: Mapping[str, ArrayLike],
    metric: str = "lncc",
    *,
    around: Sequence[Transform | np.ndarray | None] | None = None,
    level: int = MIDDLE,
    samples: int = 8192,
    shadows: str = "auto",
    skin: str | float = "auto",
    device: str = "auto",
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> Landscape:
    """A mosaic metric between ``views[view]`` and all others, as that view is displaced in the mosaic's RAS.

    ``axes`` are those of ``landscape``, with turns about the view's centre. ``around`` has a transform from the
    mosaic's RAS to each view's, such as a mosaic's ``transforms``; without it, the headers place the views.
    """
    sweep, report = Sweep(axes), Progress(progress, cancel)
    check_metric(metric, PAIR_METRICS + VOXEL_METRICS)
    options, count = MosaicOptions(shadows=shadows, skin=skin, device=device), checked_samples(samples)
    given = checked_views(views, around, None, options, report)
    scans, poses = given.scans, given.poses
    view, level = checked_whole(view, "view", 0, len(scans) - 1), checked_whole(level, "level", 0, COARSE)
    reaches_mm = np.array([np.linalg.norm(scan.corners_mm, axis=1).max() for scan in scans])
    apart_mm = np.linalg.norm(poses[:, :3, 3] - poses[view, :3, 3], axis=1) - reaches_mm - reaches_mm[view]
    reached = apart_mm <= np.linalg.norm(sweep.points[:, :3], axis=1).max()
    others = [other for other in np.argsort(apart_mm).tolist() if other != view and reached[other]]

    def work(workspace: Workspace, _: object) -> Measured:
        resolutions_mm, prepared = view_resolutions(scans), {}
        reachable = prepare_views(workspace, [scans[index] for index in (view, *others)], resolutions_mm, options)
        for index, each in zip((view, *others), reachable, strict=True):
            report(0, "Preparing")
            if each.usable:
                prepared[index] = each
        if view not in prepared or len(prepared) < 2:
            raise InputError(f"View {view + 1} has no structure, or no view with structure is within its reach.")
        members = list(prepared)[: constant("MAX_STACK") if metric in VOXEL_METRICS else None]
        ensemble = Ensemble(workspace, [prepared[index] for index in members], resolutions_mm, report.check)
        totals = (_voxel_wise if metric in VOXEL_METRICS else _pairwise)(ensemble, metric, level, count)
        pivot = affine(shift=poses[view, :3, 3])

        def measured(rows: np.ndarray) -> np.ndarray:
            values = np.empty(len(rows))
            for part in launches(len(rows), count * (len(members) - 1), report):
                moved = pivot @ displacements(rows[part]) @ np.linalg.inv(pivot) @ poses[view]
                sums, overlaps = totals(np.linalg.inv(poses[members[1:]]) @ moved[:, None])
                values[part] = sums / np.where(overlaps >= _LEAST_OVERLAP, overlaps, np.nan)
            return values

        step_mm = resolutions_mm[level] / 4
        return sweep.either_side(measured, np.repeat([step_mm, np.degrees(step_mm / ensemble.radius_mm)], 3))

    return sweep.landscape(metric, *run_on(device, work))


def _pairwise(ensemble: Ensemble, metric: str, level: int, count: int) -> Totals:
    """Each other view counts by its overlap with the first."""
    measure = pair_measure(metric)
    tables = ensemble.tables([ensemble.views[0].density], [0], level, count, measure.patch_voxels)

    def totals(between: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        targets = np.tile(np.arange(1, len(ensemble)), len(between))
        found = optimise_among(tables, 0, targets, between.reshape(-1, 4, 4), measure, Ascent())
        values, overlaps = found.values.reshape(len(between), -1), found.overlaps.reshape(len(between), -1)
        return (values * overlaps).sum(axis=1), overlaps.sum(axis=1)

    return totals


def _voxel_wise(ensemble: Ensemble, metric: str, level: int, count: int) -> Totals:
    """Minus the mean cost over the points of the first view that another shows too."""
    tables = ensemble.tables([ensemble.views[0].density], [0], level, count, 0.0)
    objective = VoxelWise(tables, [range(len(ensemble))], np.ones(1), metric, view_moments(ensemble.views))

    def totals(between: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = np.broadcast_to(np.eye(4), (len(between), 1, 4, 4))
        sums = objective.sums(np.concatenate([own, between], axis=1))[:, 0] / count
        return -sums[:, 1], sums[:, 2]

    return totals
