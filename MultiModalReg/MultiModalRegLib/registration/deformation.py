"""The deformable stage of a registration: from scans and options to a transform."""

from dataclasses import dataclass, replace

import numpy as np

from ..compute.progress import Progress
from ..deformation.bending import Bend, Wishes, bend
from ..deformation.evidence import Evidence, evidence_of
from ..deformation.images import Images, Pyramid
from ..deformation.ladder import check_spacing
from ..deformation.schedules import EMISSION, TWO_CONTRASTS, TWO_SUBJECTS, ULTRASOUND, Schedule, probing
from ..deformation.splines import transform_of
from ..deformation.springs import Springs
from ..deformation.streaks import clear_streaks
from ..deformation.summary import Deformation
from ..geometry.matrices import map_points
from ..measures.convergence import Stage
from ..preparation.pyramid import pyramid
from ..preparation.scan import Scan
from ..search.pair import Pair
from ..transforms.deformable import DeformableTransform
from .options import Options
from .steering import Steering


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
        source, target = _sides(fixed, moving)
        # The grid lies along the source's axes, and the target may turn its diagonal along any of them.
        reach_mm = np.linalg.norm(np.ptp(target.corners_mm, axis=0)) + min(source.size_mm, target.size_mm) / 2
        check_spacing(np.minimum(np.ptp(source.corners_mm, axis=0), reach_mm), options.node_spacing)


def _sides(fixed: Scan, moving: Scan) -> tuple[Scan, Scan]:
    """The source and the target. The grids belong in the fixed frame, but LC2 must explain the ultrasound."""
    return (moving, fixed) if moving.ultrasound and not fixed.ultrasound else (fixed, moving)


def choose_schedule(fixed: Scan, moving: Scan, same_subject: bool) -> Schedule:
    if fixed.ultrasound or moving.ultrasound:
        return ULTRASOUND
    if fixed.emission or moving.emission:
        return EMISSION if same_subject else replace(EMISSION, compression=0, anchoring=0)
    return TWO_CONTRASTS if same_subject else TWO_SUBJECTS


def probe(pair: Pair, fixed_to_moving: np.ndarray) -> Evidence:
    """What a quick, coarse deformation says of a linear result: where the anatomy does not follow it."""
    source, target = (pair.fixed, pair.moving)[
        :: 1 if _sides(pair.fixed.scan, pair.moving.scan)[0] is pair.fixed.scan else -1
    ]
    backward = source is not pair.fixed
    linear = np.linalg.inv(fixed_to_moving) if backward else fixed_to_moving
    pose = np.linalg.inv(target.scan.frame_to_ras) @ linear @ source.scan.frame_to_ras
    pyramids = Pyramid(pair.workspace, source.levels), Pyramid(pair.workspace, target.levels, pose)
    images = Images(*pyramids, pair.resolutions_mm[0], pair.smaller.scan.size_mm)
    schedule = probing(choose_schedule(source.scan, target.scan, pair.recipe.same_subject))
    metric = pair.recipe.scoring_metric
    free = bend(images, schedule, Wishes(metric), Progress())
    evidence = evidence_of(images, None, free, metric, source.scan.frame_to_ras)
    return evidence.carried(linear) if backward else evidence


def deform(
    pair: Pair,
    fixed_to_moving: np.ndarray,
    options: Options,
    rigid: tuple[np.ndarray, np.ndarray],
    steering: Steering | None,
    report: Progress,
) -> Deformed:
    """Bend the linear result. ``rigid`` holds the points that must move rigidly, in fixed and in moving RAS."""
    workspace, fixed, moving = pair.workspace, pair.fixed.scan, pair.moving.scan
    source, target = _sides(fixed, moving)
    backward = source is not fixed
    linear = np.linalg.inv(fixed_to_moving) if backward else fixed_to_moving
    schedule = choose_schedule(fixed, moving, pair.recipe.same_subject)
    resolution_mm = max(pair.resolutions_mm[0], float(source.volume.spacing_mm.min()))
    levels = [pyramid(workspace, scan, [resolution_mm], schedule.equalised) for scan in (source, target)]
    streaked = sum(clear_streaks(workspace, scan, own[0]) for scan, own in zip((source, target), levels, strict=True))
    pose = np.linalg.inv(target.frame_to_ras) @ linear @ source.frame_to_ras
    size_mm = pair.smaller.scan.size_mm
    images = Images(Pyramid(workspace, levels[0]), Pyramid(workspace, levels[1], pose), resolution_mm, size_mm)

    # Into the grids' frame, from the source's RAS and from the target's.
    from_source = np.linalg.inv(source.frame_to_ras)
    from_target = from_source @ np.linalg.inv(linear)
    metric = pair.recipe.scoring_metric if options.metric == "auto" and pair.recipe.one_way else options.metric
    usual = Wishes(metric)
    if steering is not None:
        starts, goals = (steering.fixed_ras, steering.moving_ras)[:: -1 if backward else 1]
        springs = Springs(map_points(from_source, starts), map_points(from_target, goals), steering.uncertainty_mm)
        usual = replace(usual, springs=springs)
    own_points, other_points = rigid[::-1] if backward else rigid
    spacing_mm = None if isinstance(options.node_spacing, str) else options.node_spacing

    # What the user's restraints keep the result from following is an error too, so a free fit is its yardstick.
    restrained = options.stiffness != 1 or spacing_mm is not None or any(map(len, rigid))
    free: Bend | None = bend(images, schedule, usual, report.part(0, 0.3), spared_grids=1) if restrained else None
    rigid_mm = map_points(from_source, own_points)
    if len(other_points):
        assert free is not None
        rigid_mm = np.concatenate([rigid_mm, free.field.undone(workspace, map_points(from_target, other_points))])
    wishes = replace(usual, stiffness=options.stiffness, node_spacing_mm=spacing_mm, rigid_mm=rigid_mm)
    bent = bend(images, schedule, wishes, report.part(0.3 if restrained else 0, 0.95))

    evidence = evidence_of(images, bent.field, free or bent, metric, source.frame_to_ras)
    transform, summary = transform_of(workspace, bent, evidence, linear, rigid_mm)
    if backward:
        transform, evidence = transform.inverse(), evidence.carried(linear)
        summary = replace(
            summary, least_jacobian=1 / summary.greatest_jacobian, greatest_jacobian=1 / summary.least_jacobian
        )
    name = ("lncc+mi" if bent.schedule.mi else "lncc") if metric == "auto" else metric
    return Deformed(transform, summary, name, bent.stages, evidence, streaked, restrained)
