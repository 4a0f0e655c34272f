"""A registration's inputs, checked and examined before any device works on them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..geometry.volume import Volume, checked_volume
from ..preparation.readings import comparable, context_of
from ..preparation.scan import Scan, examine
from ..search.recipe import Recipe
from ..transforms.base import Transform
from .deformation import check_node_spacing
from .initial import split_initial, warped
from .options import Options
from .recipe import choose_recipe
from .rigidity import rigid_regions
from .steering import Steering, checked_pairs, steer

# How far a rightly paired landmark may lie from a linear fit, as a share of the smaller scan's size.
_LINEAR_SLACK, _DEFORMED_SLACK = 0.05, 0.15


@dataclass(frozen=True, eq=False)
class Problem:
    fixed: Scan
    moving: Scan
    options: Options
    recipe: Recipe
    start: np.ndarray
    """The matrix from fixed to moving RAS at which the registration begins."""
    start_name: str
    """What the reasons call it."""
    rigid: tuple[np.ndarray, np.ndarray]
    """The points that must move rigidly, in fixed RAS and in moving RAS."""
    steering: Steering | None = None
    onward: Transform | None = None
    """If the start is not linear, ``moving`` was resampled through this, and the result must be followed by it."""
    context: tuple[Scan, Scan] | None = None
    """The scans with what does not count but shows a search the way, if there is any such."""


def pose_problem(
    fixed: Volume,
    moving: Volume,
    options: Options,
    *,
    initial: Transform | np.ndarray | None = None,
    landmarks: tuple[ArrayLike, ArrayLike] | None = None,
    fixed_mask: Volume | None = None,
    moving_mask: Volume | None = None,
    rigidity_mask: Volume | None = None,
) -> Problem:
    """The arguments are those of ``register``."""
    pairs = None if landmarks is None else checked_pairs(landmarks)
    start, onward = split_initial(initial, checked_volume(fixed, "fixed volume"))
    fixed_scan = examine(fixed, "fixed", fixed_mask, options.fixed_padding, options.fixed_modality)
    moving_scan = examine(moving, "moving", moving_mask, options.moving_padding, options.moving_modality)
    if onward is not None:
        moving_scan = warped(moving_scan, onward, options.device)
        pairs = None if pairs is None else (pairs[0], pairs[1], onward.inverse()(pairs[2]))
    scans = comparable(fixed_scan, moving_scan, options.subjects == "same")
    rigid = rigid_regions(fixed, moving_scan.volume, rigidity_mask, options)
    if options.model == "deformable":
        check_node_spacing(*scans, options)
    steering = None if pairs is None else _steering(pairs, scans, options, any(map(len, rigid)))
    start_name = "headers' pose" if initial is None else "initial pose"
    if steering is not None and initial is None:
        start, start_name = steering.matrix, "landmarks' pose"
    wider = context_of(scans[0]), context_of(scans[1])
    context = None if wider == scans else wider
    given = initial is not None or steering is not None
    recipe = choose_recipe(
        *scans, options, given_start=given, rigid_regions=any(map(len, rigid)), context=context is not None
    )
    return Problem(*scans, options, recipe, start, start_name, rigid, steering, onward, context)


def _steering(
    pairs: tuple[np.ndarray, np.ndarray, np.ndarray], scans: tuple[Scan, Scan], options: Options, rigid_regions: bool
) -> Steering:
    different = options.subjects == "different"
    scaled = options.model == "affine" or (options.model == "deformable" and different and not rigid_regions)
    slack = _DEFORMED_SLACK if different or options.model == "deformable" else _LINEAR_SLACK
    # Half a voxel's diagonal in each scan.
    uncertainty_mm = float(np.linalg.norm([scan.volume.spacing_mm / 2 for scan in scans]))
    return steer(*pairs, scaled, uncertainty_mm, slack * min(scan.size_mm for scan in scans))
