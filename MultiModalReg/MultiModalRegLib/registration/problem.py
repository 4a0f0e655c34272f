"""A registration's inputs, checked and examined before any device works on them."""

from dataclasses import dataclass

import numpy as np

from ..geometry.volume import Volume
from ..preparation.scan import Scan, examine
from ..search.recipe import Recipe
from ..transforms.base import Transform
from ..transforms.linear import as_linear
from .deformation import check_node_spacing
from .options import Options
from .recipe import choose_recipe
from .rigidity import rigid_regions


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


def pose_problem(
    fixed: Volume,
    moving: Volume,
    options: Options,
    *,
    initial: Transform | np.ndarray | None = None,
    fixed_mask: Volume | None = None,
    moving_mask: Volume | None = None,
    rigidity_mask: Volume | None = None,
) -> Problem:
    """The arguments are those of ``register``."""
    start = as_linear(initial).matrix
    scans = (
        examine(fixed, "fixed", fixed_mask, options.fixed_padding),
        examine(moving, "moving", moving_mask, options.moving_padding),
    )
    rigid = rigid_regions(fixed, moving, rigidity_mask, options)
    if options.model == "deformable":
        check_node_spacing(*scans, options, rigid)
    recipe = choose_recipe(*scans, options, given_start=initial is not None, rigid_regions=any(map(len, rigid)))
    return Problem(*scans, options, recipe, start, "headers' pose" if initial is None else "initial pose", rigid)
