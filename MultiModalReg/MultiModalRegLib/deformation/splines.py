"""A displacement as the cubic B-spline that ITK and Slicer can hold."""

from dataclasses import dataclass

import numpy as np

from ..compute import Workspace
from ..compute.source import constant, rows
from ..geometry.matrices import affine
from ..transforms.deformable import DeformableTransform
from ..transforms.fields import Field, jacobians
from .bending import Bend
from .bodies import SPLINE_REACH, Bodies
from .evidence import Evidence
from .folds import diffuse, folds, shrink_to_unfold, unfold
from .grids import Displacement
from .summary import Deformation, summarise

_SHARPENING = -0.3
"""Two passes of it undo most of the blur that a spline puts on its coefficients, without ringing where organs slide."""
_LEAST_CELL_VOLUMES = (0.05, 0.1, 0.2)
"""Cells that keep some volume nearly always give a spline that does. Where not, more is asked of them."""
_FADE_LENGTHS = 2.5
"""Outside the grid, a displacement fades over this many times its part along the way out."""


@dataclass(frozen=True, eq=False)
class Unfolded:
    spline: Field
    smoothed: bool
    """Whether it was smoothed somewhere so as not to fold."""
    kept_share: float
    """Below 1 if smoothing did not take out a fold, so that the displacement had to be shrunk."""


def transform_of(
    workspace: Workspace, bent: Bend, evidence: Evidence, linear: np.ndarray, rigid_mm: np.ndarray
) -> tuple[DeformableTransform, Deformation]:
    """The displacement, in the source's RAS, followed by ``linear``; and its figures."""
    edge_mm = _edge_displacements_mm(evidence.shifts_mm)
    unfolded = spline_of(workspace, bent.field, edge_mm, evidence.frame_to_ras, rigid_mm)
    spline, tissue = unfolded.spline, evidence.tissue
    assert spline.coefficients is not None
    changes = jacobians(workspace, spline, tissue.shape, evidence.ijk_to_ras)[tissue]
    shifts_mm = unfolded.kept_share * evidence.shifts_mm[:, tissue].T
    summary = summarise(bent.grids[-1].spacing_mm, shifts_mm, changes, unfolded.kept_share, unfolded.smoothed)
    return DeformableTransform(linear, workspace.download(spline.coefficients), spline.lattice_to_mm), summary


def spline_of(
    workspace: Workspace, field: Displacement, edge_mm: np.ndarray, to_ras: np.ndarray, rigid_mm: np.ndarray
) -> Unfolded:
    """In RAS, free of folds, and fading to zero outside the grid.

    ``edge_mm`` is the largest displacement on the grid's faces along each axis, and ``rigid_mm`` the points that
    must stay rigid.
    """
    step_mm = field.grid.step_mm
    fade_mm = np.maximum(np.maximum(_FADE_LENGTHS * edge_mm, edge_mm.max()), 2 * step_mm)
    grid = field.grid.widened(fade_mm + constant("RIM") * step_mm)
    wide = field.on(workspace, grid, fade_mm)
    frozen = Bodies(grid, rigid_mm, SPLINE_REACH).marks(workspace) if len(rigid_mm) else None
    diffuse(workspace, wide, _SHARPENING, 2, np.inf, frozen)
    spline = Field(workspace.empty((*grid.shape, 3), np.float32), to_ras @ grid.ijk_to_frame)
    smoothed = False
    for least in _LEAST_CELL_VOLUMES:
        smoothed |= unfold(workspace, wide, least, frozen)
        turn = rows(affine(to_ras[:3, :3]))
        workspace.launch(
            "interleave", grid.teams, grid=grid.record, field=wide.planes, turn=turn, out=spline.coefficients
        )
        if not folds(workspace, spline):
            return Unfolded(spline, smoothed, 1.0)
    return Unfolded(spline, smoothed, shrink_to_unfold(workspace, spline))


def _edge_displacements_mm(planes: np.ndarray) -> np.ndarray:
    """For each axis, the largest displacement along it on any of the grid's faces."""
    faces = [np.abs(np.take(planes, [0, -1], axis)).max(axis=(1, 2, 3)) for axis in (1, 2, 3)]
    return np.max(faces, axis=0).astype(np.float64)
