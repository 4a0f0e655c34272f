"""Fitting one grid of nodes, on top of the grids before it."""

from dataclasses import dataclass

import numpy as np

from ..compute import Buffer, Workspace
from ..compute.device import teams_for_rows
from ..compute.source import constant, record, rows, struct
from ..measures.measures import Measure, MutualInformation
from ..preparation.pyramid import Level
from ..transforms.fields import Field, interpolate, point_teams
from .grids import Grid, stencil

_LEAST_CONTRAST = 0.04
_MOMENTUM = 0.85


@dataclass(frozen=True)
class Penalty:
    """Weights, for each square millimetre, against the eight patches that a node has to itself."""

    smoothness: float
    """Of second differences in the whole displacement."""
    damping: float
    """Of this grid's own displacement."""
    anchoring: float
    """Of the logarithm of the whole displacement. It holds aligned tissue still, and lets go of tissue that moved."""
    slack_mm: float


class Bending:
    """A grid with patches wherever the source has structure, and nodes wherever there are patches."""

    def __init__(
        self, workspace: Workspace, grid: Grid, before: Field, source: Level, patch_mm: float, seed: int
    ) -> None:
        self._workspace, self._grid, self._before = workspace, grid, before
        self._geometry = record("Grid", lattice=grid.lattice_size, size=grid.size, stencil=workspace.upload(stencil()))
        to_before = rows(np.linalg.inv(before.lattice_to_mm) @ grid.lattice_to_frame)
        self._lattice = record(
            "Lattice", grid=self._geometry, step=grid.step_mm, before=before.record, to_before=to_before
        )
        self._patches = record("Patches", widths=source.patch_widths_mm(patch_mm), seed=seed)
        self._placing = {
            "lattice": self._lattice,
            "source": source.record,
            "to_source": rows(np.linalg.inv(source.ijk_to_frame) @ grid.lattice_to_frame),
        }
        screened = np.empty(grid.lattice_size[::-1], bool)
        with workspace.filling(screened) as out:
            teams = teams_for_rows(len(screened) * screened.shape[1], screened.shape[2])
            contrast = _LEAST_CONTRAST * constant("BRIGHTEST")
            workspace.launch("screen", teams, patches=self._patches, contrast=contrast, tissue=out, **self._placing)
        self.tissue = np.zeros_like(screened)
        """The lattice points that have a patch."""
        self.tissue[grid.inside] = screened[grid.inside]
        self.reached = workspace.zeros(tuple(grid.size[::-1]), struct("Quad"))
        """Each node's displacement."""

    def fit(
        self,
        target: list[Level],
        pose: np.ndarray,
        measures: dict[Measure, float],
        penalty: Penalty,
        steps: int,
        bodies: np.ndarray | None = None,
    ) -> np.ndarray:
        """Move the nodes, and return the measure before each step. Nodes with one label in ``bodies`` move rigidly."""
        workspace, grid = self._workspace, self._grid
        used = grid.nodes_near(self.tissue)
        labels = np.zeros(used.shape, np.int32) if bodies is None else bodies
        used |= labels > 0
        self.nodes = np.flatnonzero(used).astype(np.int32)
        starts = np.array([len(self.nodes)])
        if bodies is not None:
            self.nodes = self.nodes[np.argsort(labels.flat[self.nodes], kind="stable")]
            starts = np.searchsorted(labels.flat[self.nodes], np.arange(1, labels.max() + 2))
        base = self._place(used, target[0], pose)
        groups = -(-int(self._patches["count"]) // constant("GROUP"))
        history = workspace.empty(steps, np.float32)
        self.felt = workspace.empty(len(self.nodes), struct("Pull"))
        """The gradient and curvature at each of ``nodes``, before the last step."""
        workspace.launch(
            "bend",
            max(groups, 1 + -(-len(self.nodes) // constant("GROUP")), len(starts) - 1),
            steps * (constant("PHASES") - (len(starts) == 1)),
            grid=self._geometry,
            patches=self._patches,
            targets=workspace.upload(np.stack([channel.record for channel in target])),
            spacing=grid.spacing_mm,
            smoothness=penalty.smoothness,
            damping=penalty.damping,
            anchoring=penalty.anchoring,
            slack=penalty.slack_mm**2,
            bound=grid.bound_mm,
            momentum=_MOMENTUM,
            node_count=len(self.nodes),
            nodes=workspace.upload(self.nodes),
            bodies=len(starts) - 1,
            body_starts=workspace.upload(starts.astype(np.int32)),
            base=base,
            reached=self.reached,
            ahead=[workspace.zeros(self.reached.shape, self.reached.dtype).address for _ in range(2)],
            pulls=workspace.zeros(self.tissue.shape, struct("Pull")),
            felt=self.felt,
            tallies=workspace.empty((groups, constant("MAX_CELLS")), np.int32),
            shares=workspace.empty((groups, 2), np.float32),
            slopes=workspace.zeros(constant("MAX_CELLS"), np.float32),
            history=history,
            parzen_weight=sum(weight for measure, weight in measures.items() if isinstance(measure, MutualInformation)),
            **{"parzen" if measure.kernel == "PARZEN" else "local": measure.settings for measure in measures},
        )
        return workspace.download(history)

    def _place(self, used: np.ndarray, target: Level, pose: np.ndarray) -> Buffer:
        """Place the patches, and return what the earlier grids do at the nodes in use."""
        workspace = self._workspace
        points = np.flatnonzero(self.tissue)
        points = np.concatenate([points, np.full(8 - len(points) % 8, -1)]).astype(np.int32)
        self._patches["count"], self._patches["points"] = len(points), workspace.upload(points)
        self._patches["own"] = workspace.empty((constant("PATCH"), len(points)), np.float32)
        self._patches["maps"] = workspace.empty((12, len(points)), np.float32)
        flags = np.zeros((*used.shape, 4), np.float32)
        flags[..., 3] = used
        base = workspace.upload(flags)
        workspace.launch(
            "place",
            max(point_teams(points.shape), point_teams(used.shape)),
            patches=self._patches,
            before_to_target=rows(np.linalg.inv(target.ijk_to_frame) @ pose @ self._before.lattice_to_mm),
            base=base,
            **self._placing,
        )
        return base

    def compose(self, coefficients: Buffer) -> None:
        """Set the B-spline, on this grid's lattice, of this grid followed by the earlier ones."""
        values = self._workspace.empty(coefficients.shape, np.float32)
        fade = self._grid.fade_mm / self._grid.step_mm
        teams = point_teams(values.shape)
        self._workspace.launch("compose_grid", teams, lattice=self._lattice, nodes=self.reached, fade=fade, out=values)
        interpolate(self._workspace, values, coefficients)
