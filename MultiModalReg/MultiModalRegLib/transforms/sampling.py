"""Any transform on a grid: as displacements, as a fitted B-spline, and as its change of volume."""

import numpy as np

from ..compute import Workspace, run_on
from ..errors import InputError
from ..geometry.matrices import map_points
from ..geometry.volume import Volume, checked_volume
from ..io.transforms.parts import RIM_NODES
from .base import Transform
from .deformable import DeformableTransform
from .fields import Field, interpolate, jacobians
from .grids import grid_over, outline, square_axes
from .linear import LinearTransform, as_transform
from .warps import Route, as_one_warp

_MARGIN_NODES = RIM_NODES + 3  # The cut-off at the rim ripples a little way inward.
_FIRST_NODES = 1 << 15
_FEW_NODES = 1 << 18
_GROWTH = 8  # Half the spacing of the region's own grid.
_MOST_NODES = 12_000_000  # 144 MB in a file
_CLOSE_MM = 0.005
_PROBES = 1 << 14


def displacements(transform: Transform, grid: Volume, device: str = "auto") -> np.ndarray:
    """By how many RAS millimetres the transform moves each voxel centre, as float32 of shape (nk, nj, ni, 3)."""

    def work(workspace: Workspace, _: object) -> np.ndarray:
        route, result = Route(workspace, transform), np.empty((*grid.array.shape, 3), np.float32)
        for slices, ijk_to_ras in route.slabs(grid):
            ends = np.empty(result[slices].shape)
            with workspace.filling(ends) as places:
                route.follow(places, ijk_to_ras)
            k, j, i = (np.outer(np.arange(ends.shape[axis]), ijk_to_ras[:3, 2 - axis]) for axis in range(3))
            ends -= j[:, None] + i + ijk_to_ras[:3, 3]
            for axis in range(3):  # numpy is slow to broadcast along an axis of three.
                np.subtract(ends[..., axis], k[:, axis, None, None], out=result[slices, ..., axis])
        return result

    return run_on(device, work)


def fitted_spline(
    transform: Transform, like: Volume | None = None, matrix: np.ndarray | None = None
) -> DeformableTransform:
    """A B-spline that follows the transform over a volume, on a lattice as fine as that takes, up to a limit.

    Beyond the volume it fades to ``matrix``, by default the one that fits the transform best.
    """
    region = transform.domain if like is None else checked_volume(like, "reference volume")
    if region is None:
        raise InputError(f"A {type(transform).__name__} does not say where it applies. Pass like= with the fixed scan.")
    probes = map_points(region.ijk_to_ras, np.random.default_rng(0).uniform(0, region.size - 1, (_PROBES, 3)))
    corners, goals = outline(region), transform(probes)
    if matrix is None:
        matrix = _best_matrix(region, transform)
    axes = square_axes(region.ijk_to_ras[:3, :3])
    axes *= max(1, np.cbrt(region.array.size / _FIRST_NODES))
    most_nodes = min(max(_GROWTH * region.array.size, _FEW_NODES), _MOST_NODES)
    while True:
        grid = grid_over(corners, axes, _MARGIN_NODES)
        values = displacements(np.linalg.inv(matrix) @ transform, grid)
        spline = DeformableTransform(matrix, _coefficients(values), grid.ijk_to_ras)
        missed_mm = np.linalg.norm(spline(probes) - goals, axis=1).max()
        # A cubic's error falls with the fourth power of the spacing, and with the third where the map is rough.
        finer = min(max(np.cbrt(missed_mm / _CLOSE_MM), 1.3), np.cbrt(most_nodes / grid.array.size))
        if not missed_mm > _CLOSE_MM or finer < 1.2:
            return spline
        axes /= finer


def jacobian(transform: Transform | np.ndarray, like: Volume, *, device: str = "auto") -> Volume:
    """The local change of volume on the grid of ``like``: above 1 where the moving anatomy is the larger."""
    shape, given = checked_volume(like, "reference volume").array.shape, as_transform(transform)

    def work(workspace: Workspace, _: object) -> np.ndarray:
        if spline := as_one_warp(given, "SPLINE"):
            field = Field(workspace.borrow(spline.numbers), spline.lattice_to_ras)
            values = jacobians(workspace, field, shape, spline.before @ like.ijk_to_ras)
            return np.multiply(values, np.linalg.det(spline.after @ spline.before), out=values)
        route = Route(workspace, given)
        values = np.full(shape, route.linear_change, np.float32)
        for slices, ijk_to_ras in route.slabs(like):
            with workspace.filling(values[slices]) as changes:
                workspace.write(changes, values[slices])
                route.follow(workspace.empty((*changes.shape, 3), np.float64), ijk_to_ras, changes)
        return values

    if isinstance(given, LinearTransform):
        values = np.full(shape, np.linalg.det(given.matrix), np.float32)
    else:
        values = run_on(device, work)
    return Volume(values, like.ijk_to_ras, oriented=like.oriented, forms=like.forms)


def _best_matrix(region: Volume, transform: Transform) -> np.ndarray:
    points = np.column_stack([region.corners_ras, np.ones(8)])
    return np.vstack([np.linalg.lstsq(points, transform(points[:, :3]), rcond=None)[0].T, (0, 0, 0, 1)])


def _coefficients(values: np.ndarray) -> np.ndarray:
    def work(workspace: Workspace, _: object) -> np.ndarray:
        result = np.empty_like(values)
        with workspace.filling(result) as out:
            interpolate(workspace, workspace.upload(values), out)
        return result

    return run_on("auto", work)
