"""Keeping a displacement free of folds."""

import numpy as np

from ..compute import Buffer, Workspace
from ..transforms.fields import Field, point_teams
from .grids import Displacement

_LEAST_JACOBIAN = 0.02
_SHRINK = 0.85
_PASSES_AT_ONCE, _MOST_PASSES = 4, 200


def diffuse(
    workspace: Workspace, field: Displacement, share: float, passes: int, least: float, frozen: Buffer | None
) -> bool:
    """Move the nodes around each change of volume below ``least`` toward their neighbours' mean, in place.

    Stops early once there is none, and returns whether there was any. ``passes`` is even.
    """
    grid, at_once = field.grid, min(passes, _PASSES_AT_ONCE)
    with workspace.scope():
        fields, marks = [field.planes.address, grid.planes(workspace, 3).address], grid.planes(workspace, 1)
        for done in range(passes // at_once):
            found = workspace.zeros(at_once, np.int32)
            settings = {"share": share, "least": least, "frozen": frozen or 0, "marks": marks, "found": found}
            workspace.launch("diffuse", grid.teams, 2 * at_once, grid=grid.record, fields=fields, **settings)
            if not (marked := workspace.download(found))[-1]:
                return bool(done or marked[0])
    return True


def unfold(workspace: Workspace, field: Displacement, least: float, frozen: Buffer | None = None) -> bool:
    """Smooth the displacement where a cell keeps less than ``least`` of its volume, which spares the rest.

    Returns whether there was such a cell.
    """
    return diffuse(workspace, field, 0.7, _MOST_PASSES, least, frozen)


def folds(workspace: Workspace, spline: Field) -> bool:
    """Whether a B-spline comes near a fold anywhere."""
    assert spline.coefficients is not None
    teams = point_teams(spline.coefficients.shape)
    with workspace.scope():
        least = workspace.empty(teams, np.float32)
        workspace.launch("least_jacobian", teams, field=spline.record, least=least)
        return bool(workspace.download(least).min() <= _LEAST_JACOBIAN)


def shrink_to_unfold(workspace: Workspace, spline: Field) -> float:
    """Scale all of a B-spline down, in place, until it folds nowhere. Returns the share that is kept."""
    assert spline.coefficients is not None
    share = 1.0
    while folds(workspace, spline):
        workspace.write(spline.coefficients, workspace.download(spline.coefficients) * np.float32(_SHRINK))
        share *= _SHRINK
    return share
