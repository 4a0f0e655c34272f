"""The deformable stage: grids of nodes from coarse to fine, composed into one B-spline."""

import math

import numpy as np

from ..compute.progress import Progress
from ..geometry.matrices import map_points, turned
from ..measures.convergence import Stage
from ..measures.measures import Measure
from ..preparation.scan import Scan
from ..search.pair import Pair
from ..transforms.deformable import DeformableTransform
from ..transforms.fields import Field
from .bending import Bending, Penalty
from .folds import without_folds
from .grids import Grid, check_spacing
from .options import Options
from .result import Deformation
from .rigidity import bodies

_NODES_ACROSS = 22
_COARSEST_NODES_ACROSS = 3
_LEAST_VOXELS_PER_NODE = 4
_VOXELS_PER_NODE = 8
_PATCH_VOXELS = 3
_STEPS = 24
_SMOOTHNESS = 3.5
_DAMPING = 0.5
_ANCHORING = 0.16
_SLACK = 0.015
_RIGID_MARGIN = 0.3


def check_node_spacing(fixed: Scan, moving: Scan, options: Options, rigid: tuple[np.ndarray, np.ndarray]) -> None:
    """Refuse, before any work, a spacing that is too fine wherever the scans turn out to overlap."""
    if not isinstance(options.node_spacing, str):
        source, target = (moving, fixed) if moving.ultrasound and not fixed.ultrasound else (fixed, moving)
        # The grid lies along the source's axes, and the target may turn its diagonal along any of them.
        extents_mm = np.minimum(np.ptp(source.corners_mm, axis=0), np.linalg.norm(np.ptp(target.corners_mm, axis=0)))
        check_spacing(np.array([np.zeros(3), extents_mm]) + _margin(source, target, rigid), options.node_spacing)


def deform(
    pair: Pair,
    fixed_to_moving: np.ndarray,
    measures: dict[Measure, float],
    options: Options,
    rigid: tuple[np.ndarray, np.ndarray],
    report: Progress,
) -> tuple[DeformableTransform, Deformation, list[Stage]]:
    """Bend the linear result. ``rigid`` holds the points that must move rigidly, in fixed and in moving RAS."""
    # The field belongs in the fixed frame, but LC2 must sample the ultrasound.
    backward = pair.recipe.one_way and pair.swapped
    source, target = (pair.moving, pair.fixed) if backward else (pair.fixed, pair.moving)
    linear = np.linalg.inv(fixed_to_moving) if backward else fixed_to_moving
    to_frame = np.linalg.inv(source.scan.frame_to_ras)
    pose = np.linalg.inv(target.scan.frame_to_ras) @ linear @ source.scan.frame_to_ras
    box_mm = _shared_box(source.scan, target.scan, pose) + _margin(source.scan, target.scan, rigid)
    workspace, field, stages = pair.workspace, Field(None, np.eye(4)), []

    def exported(coefficients: np.ndarray) -> DeformableTransform:
        to_ras = source.scan.frame_to_ras
        return DeformableTransform(linear, turned(coefficients, to_ras), to_ras @ field.lattice_to_mm)

    own_points, other_points = rigid[::-1] if backward else rigid
    spacings = _spacings(pair, box_mm, options)
    for number, spacing_mm in enumerate(spacings):
        report(number / len(spacings), "Deforming")
        grid = Grid(box_mm, spacing_mm)
        level = int(np.abs(np.log(np.array(pair.resolutions_mm) * _VOXELS_PER_NODE / spacing_mm)).argmin())
        tied = None
        if len(own_points) or len(other_points):
            carried = map_points(np.linalg.inv(linear), other_points)
            if len(other_points) and field.coefficients is not None:
                so_far = exported(workspace.download(field.coefficients))
                carried = so_far.inverse()(other_points)
            tied = bodies(grid, map_points(to_frame, np.concatenate([own_points, carried])))
        coefficients = workspace.empty((*grid.lattice_size[::-1], 3), np.float32)
        channels = target.channels(level, next(iter(measures)).gradient_magnitude)
        with workspace.scope():
            patch_mm = _PATCH_VOXELS * pair.resolutions_mm[level]
            bending = Bending(workspace, grid, field, source.levels[level], patch_mm, number)
            penalty = _penalty(pair, spacing_mm, options.stiffness)
            values = bending.fit(channels, pose, measures, penalty, _STEPS, tied)
            bending.compose(coefficients)
        field = Field(coefficients, grid.lattice_to_frame)
        stages.append(
            Stage(f"Deformable, nodes {spacing_mm:.3g} mm apart", tuple(values.tolist()), "deformable", spacing_mm)
        )
    unfolded = without_folds(workspace, field)
    summary = unfolded.summary(spacings[-1], bending.tissue, inverted=backward)
    transform = exported(unfolded.coefficients)
    return transform.inverse() if backward else transform, summary, stages


def _bounds(points: np.ndarray) -> np.ndarray:
    return np.array([points.min(axis=0), points.max(axis=0)])


def _shared_box(source: Scan, target: Scan, pose: np.ndarray) -> np.ndarray:
    """The box of the source's frame in which both scans have voxels, or the source's if there is none."""
    own, other = _bounds(source.corners_mm), _bounds(map_points(np.linalg.inv(pose), target.corners_mm))
    # Whole sixteenths, so that the lattice does not hang on the pose's last digits.
    steps = (16 * (other - own[0]) / (own[1] - own[0])).clip(0, 16)
    shared = own[0] + np.array([np.floor(steps[0] + 0.25), np.ceil(steps[1] - 0.25)]) * (own[1] - own[0]) / 16
    return shared if (shared[1] > shared[0]).all() else own


def _margin(source: Scan, target: Scan, rigid: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """What to add to a box's corners. A coarse grid's fade ripples inward, and would strain a bone near the edge."""
    margin_mm = _RIGID_MARGIN * min(source.size_mm, target.size_mm) if any(map(len, rigid)) else 0.0
    return np.array([[-margin_mm], [margin_mm]])


def _spacings(pair: Pair, box_mm: np.ndarray, options: Options) -> list[float]:
    """The node spacing of each grid. A coarse one comes twice, which doubles its reach at little cost."""
    size_mm = pair.smaller.scan.size_mm
    finest = options.node_spacing
    if isinstance(finest, str):
        finest = max(size_mm / _NODES_ACROSS, _LEAST_VOXELS_PER_NODE * pair.resolutions_mm[0])
    check_spacing(box_mm, finest)
    halvings = max(0, round(math.log2(size_mm / _COARSEST_NODES_ACROSS / finest)))
    return [finest * 2**count for count in range(halvings, 0, -1) for _ in range(2)] + [finest]


def _penalty(pair: Pair, spacing_mm: float, stiffness: float) -> Penalty:
    """Grids finer than the usual one have fewer voxels to each node, and are held more firmly."""
    usual_mm = pair.smaller.scan.size_mm / _NODES_ACROSS
    finer = max(usual_mm / spacing_mm, 1)
    per_square_mm = stiffness / spacing_mm**2
    return Penalty(
        smoothness=_SMOOTHNESS * finer * per_square_mm,
        damping=_DAMPING * per_square_mm,
        anchoring=_ANCHORING * stiffness * min(usual_mm / spacing_mm, 1) ** 2,
        slack_mm=_SLACK * usual_mm,
    )
