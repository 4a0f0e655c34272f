"""The non-rigid pass (algorithm 5.2): each node climbs the estimate in a sphere around it."""

from typing import Any

import numpy as np

from ..compute import Workspace
from ..compute.progress import Progress
from ..compute.source import rows, struct
from .constants import ClassicConstants
from .greys import Greys
from .nodes import SUPPORT, Nodes, ball, wendland
from .sites import Sites


class NodePass:
    """Displacements (nodes, 3) are in the fixed greys' frame, and ``pose`` follows them."""

    def __init__(
        self,
        workspace: Workspace,
        fixed: Greys,
        moving: Greys,
        nodes: Nodes,
        pose: np.ndarray,
        constants: ClassicConstants,
        seed: int = 0,
        level: int = 0,
    ) -> None:
        rng = np.random.default_rng(seed)
        directions = rng.normal(size=(2 * constants.node_samples, 3))
        pattern = directions * (np.cbrt(rng.random(len(directions))) / np.linalg.norm(directions, axis=1))[:, None]
        self.pattern_mm = pattern * nodes.spacing_mm
        self._sites = Sites(
            workspace, [(fixed.levels[level], moving.levels[level])], nodes.points, self.pattern_mm[None]
        )
        self._nodes, self._constants = nodes, constants
        self._stride = -(-len(nodes) // 8) * 8
        offsets = ball(1 + SUPPORT)
        distances = np.sqrt(sum(np.square(offsets[:, axis, None] - pattern[:, axis]) for axis in range(3)))
        self._fields: dict[str, Any] = {
            "sites": self._sites.settled(constants.node_variance),
            "pose": rows(pose),
            "stride": self._stride,
            "neighbours": workspace.upload(nodes.at(offsets)),
            "basis": workspace.upload(wendland(distances).astype(np.float32)),
            "inverse": workspace.upload(self._padded(nodes.inverse)),
            "bound": nodes.bound_mm,
        }

    def optimise(self, start: np.ndarray, report: Progress) -> tuple[np.ndarray, np.ndarray]:
        """The displacements at the start and after each step, and the estimates (steps, nodes) before each."""
        workspace, constants, count = self._sites.workspace, self._constants, len(self._nodes)
        first = self._padded(start.T)
        with workspace.scope():
            history = workspace.zeros((constants.node_steps + 1, *first.shape), np.float32)
            workspace.write(history, first)
            trail = workspace.empty((constants.node_steps, count), struct("Footprint"))
            fields = self._fields | self._weights(start) | {"work": self._sites.work(count)}
            for step in range(constants.node_steps):
                report(step / constants.node_steps, "Deforming")
                workspace.launch(
                    "node_pass",
                    count,
                    2,
                    **fields,
                    displacements=history.address + step * first.nbytes,
                    rate=constants.node_rate * constants.node_decay**step,
                    trail=trail.address + step * count * trail.dtype.itemsize,
                )
            displacements = workspace.download(history)[..., :count].transpose(0, 2, 1)
            return displacements.astype(np.float64), workspace.download(trail)["value"].astype(np.float64)

    def measure(
        self, displacements: np.ndarray, node: int, nudges: np.ndarray, report: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        """One node's estimates, and their derivatives (n, 3), when it is displaced further by each of ``nudges``."""
        workspace, batches = self._sites.workspace, []
        for batch in self._sites.batches(nudges.astype(np.float32), report):
            with workspace.scope():
                trail = workspace.empty(len(batch), struct("Footprint"))
                fields = self._fields | self._weights(displacements) | {"work": self._sites.work(len(batch))}
                workspace.launch(
                    "node_pass", len(batch), **fields, nudges=workspace.upload(batch), node=node, trail=trail
                )
                batches.append(workspace.download(trail))
        found = np.concatenate(batches)
        return found["value"].astype(np.float64), found["gradient"][:, :3].astype(np.float64)

    def _weights(self, displacements: np.ndarray) -> dict[str, Any]:
        return {"weights": self._sites.workspace.upload(self._padded((self._nodes.inverse @ displacements).T))}

    def _padded(self, table: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(table), self._stride), np.float32)
        padded[:, : table.shape[1]] = table
        return padded
