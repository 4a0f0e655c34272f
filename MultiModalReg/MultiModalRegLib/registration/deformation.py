"""The deformable stage of a registration: from scans and options to a transform."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ..compute.progress import Progress
from ..deformation.bending import Wishes, bend
from ..deformation.evidence import Evidence, confirmed, evidence_of
from ..deformation.images import Images, Pyramid, equally_sharp
from ..deformation.ladder import check_spacing
from ..deformation.schedules import EMISSION, ONE_MODALITY, TWO_CONTRASTS, TWO_SUBJECTS, ULTRASOUND, Schedule, probing
from ..deformation.splines import transform_of
from ..deformation.springs import Springs
from ..deformation.streaks import clear_streaks
from ..deformation.summary import Deformation
from ..geometry.matrices import map_points
from ..measures.convergence import Stage
from ..preparation.pyramid import Level, pyramid
from ..preparation.scan import Scan
from ..search.pair import Pair
from ..transforms.deformable import DeformableTransform
from .options import Options
from .steering import Steering

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Deformed:
    transform: DeformableTransform
    """From fixed to moving RAS."""
    summary: Deformation
    metric: str
    stages: list[Stage]
    evidence: Evidence
    streaked_slices: int
    restrained: bool
    """Whether the user's options may have kept it from following the images."""


def check_node_spacing(fixed: Scan, moving: Scan, options: Options) -> None:
    """Refuse, before any work, a spacing that is too fine wherever the scans turn out to overlap."""
    if not isinstance(options.node_spacing, str):
        source, target = (moving, fixed) if _runs_backward(fixed, moving) else (fixed, moving)
        # The grid lies along the source's axes, and the target may turn its diagonal along any of them.
        reach_mm = np.linalg.norm(np.ptp(target.corners_mm, axis=0)) + min(source.size_mm, target.size_mm) / 2
        check_spacing(np.minimum(np.ptp(source.corners_mm, axis=0), reach_mm), options.node_spacing)


def choose_schedule(fixed: Scan, moving: Scan, same_subject: bool) -> Schedule:
    if fixed.ultrasound or moving.ultrasound:
        return ULTRASOUND
    if fixed.emission or moving.emission:
        return EMISSION if same_subject else replace(EMISSION, compression=0)
    if not same_subject:
        return TWO_SUBJECTS
    return ONE_MODALITY if fixed.modality == moving.modality else TWO_CONTRASTS


def _runs_backward(fixed: Scan, moving: Scan) -> bool:
    """The grids belong in the fixed frame, but LC2 must explain the ultrasound."""
    return moving.ultrasound and not fixed.ultrasound


class _Direction:
    """A pair as the source, in whose frame the grids lie, and the target."""

    def __init__(self, pair: Pair, fixed_to_moving: np.ndarray) -> None:
        self._pair, self.backward = pair, _runs_backward(pair.fixed.scan, pair.moving.scan)
        self.source, self.target = self.ordered(pair.fixed, pair.moving)
        self.linear = np.linalg.inv(fixed_to_moving) if self.backward else fixed_to_moving
        self.frame_to_ras = self.source.scan.frame_to_ras
        self.pose = np.linalg.inv(self.target.scan.frame_to_ras) @ self.linear @ self.frame_to_ras
        self.schedule = choose_schedule(pair.fixed.scan, pair.moving.scan, pair.recipe.same_subject)

    def ordered(self, of_fixed: _T, of_moving: _T) -> tuple[_T, _T]:
        return (of_moving, of_fixed) if self.backward else (of_fixed, of_moving)

    def in_frame(self, fixed_ras: np.ndarray, moving_ras: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The source's points and the target's, in the frame of the grids."""
        own, other = self.ordered(fixed_ras, moving_ras)
        from_source = np.linalg.inv(self.frame_to_ras)
        return map_points(from_source, own), map_points(from_source @ np.linalg.inv(self.linear), other)

    def images(self, source: Sequence[Level], target: Sequence[Level], resolution_mm: float) -> Images:
        workspace = self._pair.workspace
        pyramids = Pyramid(workspace, source), Pyramid(workspace, target, self.pose)
        return Images(*pyramids, resolution_mm, self._pair.smaller.scan.size_mm)

    def in_fixed_ras(self, evidence: Evidence) -> Evidence:
        return evidence.carried(self.linear) if self.backward else evidence


def probe(pair: Pair, fixed_to_moving: np.ndarray) -> Evidence:
    """What a quick, coarse deformation says of a linear result: where the anatomy does not follow it."""
    way, metric = _Direction(pair, fixed_to_moving), pair.recipe.scoring_metric
    finer = max(pair.coarsest - 2, 0)
    levels = [(way.source.levels[0], way.target.levels[0])]
    for level in (finer, pair.coarsest):
        levels.append(equally_sharp(pair.workspace, way.source.levels[level], way.target.levels[level], way.pose))
    images = way.images([own for own, _ in levels], [other for _, other in levels], pair.resolutions_mm[-1])
    free = bend(images, probing(way.schedule), Wishes(metric), Progress())
    evidence = evidence_of(images, None, free, metric, way.frame_to_ras)
    return way.in_fixed_ras(confirmed(evidence, images, free, metric, pair.resolutions_mm[finer]))


def deform(
    pair: Pair,
    fixed_to_moving: np.ndarray,
    options: Options,
    rigid: tuple[np.ndarray, np.ndarray],
    steering: Steering | None,
    report: Progress,
) -> Deformed:
    """Bend the linear result. ``rigid`` holds the points that must move rigidly, in fixed and in moving RAS."""
    workspace, way = pair.workspace, _Direction(pair, fixed_to_moving)
    images, streaked_slices = _images(pair, way)
    metric = pair.recipe.scoring_metric if options.metric == "auto" and pair.recipe.one_way else options.metric
    springs = None
    if steering is not None:
        springs = Springs(*way.in_frame(steering.fixed_ras, steering.moving_ras), steering.uncertainty_mm)
    wishes = Wishes(metric, springs=springs)

    # What the user's restraints keep the result from following is an error too, so a free fit is its yardstick.
    spacing_mm = None if isinstance(options.node_spacing, str) else options.node_spacing
    free = None
    if options.stiffness != 1 or spacing_mm is not None or any(map(len, rigid)):
        free = bend(images, way.schedule, wishes, report.part(0, 0.3), spared_grids=1)
        own_mm, other_mm = way.in_frame(*rigid)
        rigid_mm = np.concatenate([own_mm, free.field.undone(workspace, other_mm)]) if len(other_mm) else own_mm
        wishes = replace(wishes, stiffness=options.stiffness, node_spacing_mm=spacing_mm, rigid_mm=rigid_mm)
    bent = bend(images, way.schedule, wishes, report.part(0.3 if free else 0, 0.95))

    evidence = evidence_of(images, bent.field, free or bent, metric, way.frame_to_ras)
    transform, summary = transform_of(workspace, bent, evidence, way.linear, wishes.rigid_mm)
    return Deformed(
        transform.inverse() if way.backward else transform,
        summary.inverted() if way.backward else summary,
        ("lncc+mi" if bent.schedule.mi else "lncc") if metric == "auto" else metric,
        bent.stages,
        way.in_fixed_ras(evidence),
        streaked_slices,
        restrained=free is not None,
    )


def _images(pair: Pair, way: _Direction) -> tuple[Images, int]:
    """The scans in the schedule's own scaling; and how many of their slices are left out for streaks."""
    resolution_mm = max(pair.resolutions_mm[0], float(way.source.scan.volume.spacing_mm.min()))
    levels, streaked_slices = [], 0
    for side in (way.source, way.target):
        levels.append(pyramid(pair.workspace, side.scan, [resolution_mm], way.schedule.equalised))
        streaked_slices += clear_streaks(pair.workspace, side.scan, levels[-1][0])
    source, target = equally_sharp(pair.workspace, levels[0][0], levels[1][0], way.pose)
    return way.images([source], [target], resolution_mm), streaked_slices
