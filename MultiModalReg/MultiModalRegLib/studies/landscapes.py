"""A pair's similarity over one or two pose parameters, or over one node's displacement."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..classic.constants import LEVELS, ClassicConstants
from ..classic.nodes import Nodes
from ..classic.nonrigid import NodePass
from ..classic.passes import ClassicPair
from ..classic.rigid import RigidPass
from ..compute import Buffer, Workspace, run_on
from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..geometry.matrices import affine, map_points, nearest_orthogonal
from ..geometry.volume import Volume
from ..measures.ascent import Ascent, Tables, derivatives_along, optimise, optimise_among
from ..measures.measures import MEASURES, Measure
from ..preparation.samples import Samples
from ..preparation.scan import Scan, examine
from ..registration.options import Options
from ..registration.recipe import choose_recipe
from ..search.pair import Pair, prepare_pair
from ..transforms.base import Transform
from ..transforms.linear import as_linear
from .sweeps import Landscape, Measured, Sweep, check_metric, checked_samples, checked_whole, displacements, launches

METRICS = (*MEASURES, "classic")
_SAMPLES, _NODE_SAMPLES = 16384, 4096
_CLASSIC_LEVEL = 3
_TINY_STEP = 1e-4

Matrices = Callable[[np.ndarray], np.ndarray]
"""The fixed-to-moving matrix for each row of parameters."""


def landscape(
    fixed: Volume,
    moving: Volume,
    axes: Mapping[str, ArrayLike],
    metric: str = "mi",
    *,
    around: Transform | np.ndarray | None = None,
    node: ArrayLike | None = None,
    level: int | None = None,
    samples: int | None = None,
    variance: float | None = None,
    fixed_mask: Volume | None = None,
    moving_mask: Volume | None = None,
    device: str = "auto",
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> Landscape:
    """A metric and its derivatives as the moving volume is displaced from ``around``, by default the headers' pose.

    ``axes`` gives the offsets of one or two of ``x``, ``y`` and ``z``, in millimetres along the fixed volume's RAS,
    and ``rx``, ``ry`` and ``rz``, in degrees about the smaller volume's centre. With ``node``, a point in fixed RAS,
    only the classic grid's nearest node moves, and the metric is that of the sphere around it. ``level`` 0 is the
    pyramid's finest. ``variance`` is that of the classic metric's window.
    """
    sweep, matrix, report = Sweep(axes), as_linear(around).matrix, Progress(progress, cancel)
    check_metric(metric, METRICS)
    if variance is not None and metric != "classic":
        raise InputError(f"Only the metric classic has a variance, and {metric} has none. Leave it out.")
    point = None if node is None else _checked_node(node, sweep)
    constants = ClassicConstants()
    if metric == "classic":
        level = checked_whole(
            (_CLASSIC_LEVEL if node is None else 0) if level is None else level, "level", 0, LEVELS - 1
        )
        for name, value in (("samples", samples), ("variance", variance)):
            if value is not None:
                constants = replace(constants, **{f"{'rigid' if node is None else 'node'}_{name}": value})  # type: ignore[arg-type]
    count = checked_samples((_SAMPLES if node is None else _NODE_SAMPLES) if samples is None else samples)
    scans = examine(fixed, "fixed", fixed_mask), examine(moving, "moving", moving_mask)

    def work(workspace: Workspace, _: object) -> Measured:
        report(0, "Preparing")
        if metric == "classic":
            assert level is not None
            greys = ClassicPair(workspace, *scans, level + 1)
            if point is None:
                return _classic(greys, sweep, _matrices(matrix, *scans), level, constants, report)
            return _classic_node(greys, sweep, matrix, point, level, constants, report)
        pair = prepare_pair(workspace, *scans, choose_recipe(*scans, Options()), report.check)
        chosen = pair.middle if level is None else checked_whole(level, "level", 0, pair.coarsest)
        if point is None:
            return _engine(pair, sweep, _matrices(matrix, *scans), MEASURES[metric], chosen, count, report)
        return _engine_node(pair, sweep, matrix, point, MEASURES[metric], chosen, count, report)

    return sweep.landscape(metric, *run_on(device, work))


def _checked_node(node: ArrayLike, sweep: Sweep) -> np.ndarray:
    if sweep.directions[:, 3:].any():
        raise InputError("A node cannot turn. Vary x, y or z.")
    try:
        return np.asarray_chkfinite(node, np.float64).reshape(3)
    except (TypeError, ValueError):
        raise InputError(f"node must be a point of three RAS coordinates, not {node!r}.") from None


def _matrices(around: np.ndarray, fixed: Scan, moving: Scan) -> Matrices:
    """The displacement acts in the moving volume's space, so that it stays rigid there if ``around`` stretches."""
    pivot = (
        moving.frame_to_ras[:3, 3] if moving.size_mm < fixed.size_mm else map_points(around, fixed.frame_to_ras[:3, 3])
    )
    frame = affine(nearest_orthogonal(around[:3, :3]), pivot)
    return lambda rows: frame @ np.linalg.inv(displacements(rows)) @ np.linalg.inv(frame) @ around


def _engine(
    pair: Pair, sweep: Sweep, matrices: Matrices, measure: Measure, level: int, count: int, report: Progress
) -> Measured:
    poses, changes = sweep.either_side(lambda rows: pair.pose_of(matrices(rows)), _TINY_STEP)
    drawn, target = (
        pair.source.samples(level, count, measure.patch_voxels),
        pair.target.channels(level, measure.gradient_magnitude),
    )
    values, gradients = np.empty(len(poses)), np.empty((len(poses), 12))
    for part in launches(len(poses), count, report):
        found = optimise(pair.workspace, drawn, target, poses[part], measure, Ascent(affine=True))
        values[part], gradients[part] = np.where(found.overlaps > 0, found.values, np.nan), found.gradients
    slopes = derivatives_along(poses, changes, gradients, drawn.radius_mm)
    return values, np.where(np.isnan(values)[:, None], np.nan, slopes)


def _classic(
    pair: ClassicPair, sweep: Sweep, matrices: Matrices, level: int, constants: ClassicConstants, report: Progress
) -> Measured:
    poses, changes = sweep.either_side(lambda rows: pair.pose_of(matrices(rows)), _TINY_STEP)
    values, gradients = RigidPass(pair.workspace, pair.fixed, pair.moving, [level], constants).measure(poses, report)
    # The thesis's parameters undo a motion after the pose.
    twists = -changes @ np.linalg.inv(poses)[:, None]
    steps = np.concatenate([twists[..., :3, 3], twists[..., (2, 0, 1), (1, 2, 0)]], axis=2)
    return values, (steps * gradients[:, None]).sum(axis=2)


def _nearest(nodes: Nodes, frame_to_ras: np.ndarray, point: np.ndarray) -> int:
    distances_mm = np.linalg.norm(map_points(frame_to_ras, nodes.points) - point, axis=1)
    if distances_mm.min() > nodes.spacing_mm:
        raise InputError(f"No node is near that point: the nearest is {distances_mm.min():.0f} mm away. Is it in RAS?")
    return int(distances_mm.argmin())


def _classic_node(
    pair: ClassicPair,
    sweep: Sweep,
    matrix: np.ndarray,
    point: np.ndarray,
    level: int,
    constants: ClassicConstants,
    report: Progress,
) -> Measured:
    nodes, to_ras = pair.nodes, pair.fixed.frame_to_ras
    node_pass = NodePass(pair.workspace, pair.fixed, pair.moving, nodes, pair.pose_of(matrix), constants, level=level)
    # The moving anatomy goes one way when the node looks the other.
    to_nudge = -to_ras[:3, :3]
    nudges, node = sweep.points[:, :3] @ to_nudge, _nearest(nodes, to_ras, point)
    values, gradients = node_pass.measure(np.zeros((len(nodes), 3)), node, nudges, report)
    return values, gradients @ (sweep.directions[:, :3] @ to_nudge).T


def _engine_node(
    pair: Pair,
    sweep: Sweep,
    matrix: np.ndarray,
    point: np.ndarray,
    measure: Measure,
    level: int,
    count: int,
    report: Progress,
) -> Measured:
    """Each displacement gets its own copy of the sphere's samples, bent by the node's share of the interpolation."""
    workspace, scan = pair.workspace, pair.fixed.scan
    greys = ClassicPair(workspace, scan, pair.moving.scan, 1)
    nodes, to_grid = greys.nodes, np.linalg.inv(greys.fixed.frame_to_ras) @ scan.frame_to_ras
    node = _nearest(nodes, greys.fixed.frame_to_ras, point)

    def distances_mm(points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(map_points(to_grid, points) - nodes.points[node], axis=1)

    density, resolution_mm = pair.fixed.density, pair.resolutions_mm[level]
    cells_mm = distances_mm(density.cell_centres)
    sphere = density.within(cells_mm <= max(nodes.spacing_mm, cells_mm.min()))
    planes = workspace.download(
        sphere.draw(pair.fixed.levels[level], count, measure.patch_voxels * resolution_mm).planes
    )
    planes[3, distances_mm(planes[:3].T) > nodes.spacing_mm] = -1
    shares = np.concatenate(
        [nodes.basis(map_points(to_grid, part)) @ nodes.inverse[node] for part in np.split(planes[:3].T, count // 256)]
    ).astype(np.float32)
    pose = np.linalg.inv(pair.moving.scan.frame_to_ras) @ matrix @ scan.frame_to_ras
    target = pair.moving.channels(level, measure.gradient_magnitude)

    def measured(rows: np.ndarray) -> np.ndarray:
        shifts = np.pad(rows[:, :3] @ scan.frame_to_ras[:3, :3], ((0, 0), (0, 1))).astype(np.float32)
        values = np.empty(len(rows))
        for part in launches(len(rows), 2 * count, report):
            with workspace.scope():
                bent = workspace.upload(planes - shifts[part, :, None] * shares)
                copies = np.arange(bent.shape[0])
                addresses = (bent.address + copies * planes.nbytes).tolist()
                sources = [Samples(Buffer(at, planes.shape, planes.dtype), density.radius_mm) for at in addresses]
                poses = np.broadcast_to(pose, (len(copies), 4, 4))
                found = optimise_among(Tables(workspace, sources, target), copies, 0, poses, measure, Ascent())
            values[part] = np.where(found.overlaps > 0, found.values, np.nan)
        return values

    return sweep.either_side(measured, resolution_mm / 4)
