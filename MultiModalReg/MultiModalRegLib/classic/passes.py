"""Both passes from two scans to a transform, without a verdict."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..compute import Workspace, run_on
from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..deformation.folds import shrink_to_unfold
from ..deformation.summary import Deformation, summarise
from ..errors import InputError
from ..geometry.matrices import affine, map_points, turned
from ..geometry.volume import Volume
from ..measures.convergence import Stage
from ..preparation.scan import Scan, examine
from ..transforms.base import Transform
from ..transforms.deformable import DeformableTransform
from ..transforms.fields import jacobians
from ..transforms.linear import LinearTransform, as_linear
from .constants import LEVELS, ClassicConstants
from .greys import Greys
from .nodes import Nodes, place_nodes
from .nonrigid import NodePass
from .rigid import RigidPass

PASSES = ("rigid", "both", "nodes")


@dataclass(frozen=True, eq=False)
class ClassicResult:
    transform: LinearTransform | DeformableTransform
    """Maps fixed RAS to moving RAS."""
    convergence: tuple[Stage, ...] = field(repr=False)
    nodes_ras: np.ndarray | None = field(default=None, repr=False)
    """Shape (nodes, 3), in the fixed volume."""
    displacements: np.ndarray | None = field(default=None, repr=False)
    """Shape (steps + 1, nodes, 3), in RAS millimetres: at the start and after each step, before any shrinking."""
    deformation: Deformation | None = None


class ClassicPair:
    """Two scans' greys on a device. A pose is a matrix from the fixed frame to the moving one."""

    def __init__(self, workspace: Workspace, fixed: Scan, moving: Scan, levels: int = LEVELS) -> None:
        self.workspace = workspace
        self.fixed, self.moving = (Greys(workspace, scan, levels) for scan in (fixed, moving))

    @property
    def matched_centres(self) -> np.ndarray:
        """The fixed-to-moving matrix that keeps the headers' orientation."""
        return affine(shift=self.moving.frame_to_ras[:3, 3] - self.fixed.frame_to_ras[:3, 3])

    @cached_property
    def nodes(self) -> Nodes:
        nodes = place_nodes(self.workspace, self.fixed)
        if not len(nodes):
            raise InputError(
                "The classic method finds no place for a node: the fixed volume is too thin, or too dark beside its "
                "brightest voxel. Swap the volumes, mask the region of interest, or use the default preset."
            )
        return nodes

    def pose_of(self, fixed_to_moving: np.ndarray) -> np.ndarray:
        return np.linalg.inv(self.moving.frame_to_ras) @ fixed_to_moving @ self.fixed.frame_to_ras

    def run(
        self,
        start: np.ndarray | None,
        passes: str,
        constants: ClassicConstants,
        report: Progress,
        displacements: ArrayLike = 0.0,
        seed: int = 0,
    ) -> ClassicResult:
        """From a fixed-to-moving matrix, or from matched centres."""
        workspace, to_ras = self.workspace, self.fixed.frame_to_ras
        pose, stages = self.pose_of(self.matched_centres if start is None else start), []
        if passes != "nodes":
            report(0, "Aligning")
            levels = range(LEVELS)[::-1]
            pose, values = RigidPass(workspace, self.fixed, self.moving, levels, constants, seed).optimise(pose)
            stages += [
                Stage(f"Rigid, level {n}", tuple(row), "rigid") for n, row in zip(levels, values.tolist(), strict=True)
            ]
        matrix = self.moving.frame_to_ras @ pose @ np.linalg.inv(to_ras)
        if passes == "rigid":
            return ClassicResult(LinearTransform(matrix), tuple(stages))
        nodes = self.nodes
        first = _for_each_node(displacements, len(nodes)) @ to_ras[:3, :3]
        node_pass = NodePass(workspace, self.fixed, self.moving, nodes, pose, constants, seed)
        history, values = node_pass.optimise(first, report.part(0.1, 0.9))
        name = f"Deformable, {len(nodes)} nodes {nodes.spacing_mm:.3g} mm apart"
        stages.append(Stage(name, tuple(values.mean(axis=1).tolist()), "deformable", nodes.spacing_mm))
        spline, tissue = nodes.field(workspace, history[-1])
        kept_share = shrink_to_unfold(workspace, spline)
        assert spline.coefficients is not None
        coefficients = workspace.download(spline.coefficients)
        changes = jacobians(workspace, spline, tissue.shape, spline.lattice_to_mm)
        return ClassicResult(
            DeformableTransform(matrix, turned(coefficients, to_ras), to_ras @ spline.lattice_to_mm),
            tuple(stages),
            map_points(to_ras, nodes.points),
            history @ to_ras[:3, :3].T,
            summarise(nodes.spacing_mm, coefficients[tissue], changes[tissue], kept_share),
        )


def classic_passes(
    fixed: Volume,
    moving: Volume,
    passes: str = "rigid",
    *,
    initial: Transform | np.ndarray | None = None,
    displacements: ArrayLike = 0.0,
    constants: ClassicConstants | None = None,
    seed: int = 0,
    fixed_mask: Volume | None = None,
    moving_mask: Volume | None = None,
    device: str = "auto",
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> ClassicResult:
    """The 2006 method for experiments: ``rigid``, ``both`` or only the ``nodes`` pass. Nothing judges the result.

    Without ``initial`` the centres are matched. The nodes start from ``displacements`` in RAS millimetres: one
    number, one vector, or a vector for each of ``classic_nodes``. ``seed`` chooses the samples.
    """
    if passes not in PASSES:
        raise InputError(f"passes must be {' or '.join(map(repr, PASSES))}, not {passes!r}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number from 0 on, not {seed!r}.")
    scans = examine(fixed, "fixed", fixed_mask), examine(moving, "moving", moving_mask)
    start = None if initial is None else as_linear(initial).matrix
    settings = (start, passes, constants or ClassicConstants(), Progress(progress, cancel), displacements, seed)
    levels = 1 if passes == "nodes" else LEVELS
    return run_on(device, lambda workspace, _: ClassicPair(workspace, *scans, levels).run(*settings))


def classic_nodes(fixed: Volume, *, fixed_mask: Volume | None = None, device: str = "auto") -> np.ndarray:
    """The RAS points (n, 3) at which the 2006 method places nodes in a fixed volume."""
    scan = examine(fixed, "fixed", fixed_mask)

    def work(workspace: Workspace, _: object) -> np.ndarray:
        greys = Greys(workspace, scan, 1)
        return map_points(greys.frame_to_ras, place_nodes(workspace, greys).points)

    return run_on(device, work)


def _for_each_node(displacements: ArrayLike, count: int) -> np.ndarray:
    try:
        vectors = np.broadcast_to(np.asarray(displacements, np.float64), (count, 3))
    except (TypeError, ValueError):
        raise InputError(
            f"displacements must be a number, a vector, or one vector for each of {count} nodes."
        ) from None
    if not np.isfinite(vectors).all():
        raise InputError("displacements holds NaN or infinite entries.")
    return vectors
