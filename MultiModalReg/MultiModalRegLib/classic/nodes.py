"""The grid of Wendland nodes: their places, and the interpolation between them (sections 4.2.1 to 4.2.3)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..compute import Workspace
from ..compute.source import constant
from ..geometry.matrices import affine
from ..transforms.fields import Field, interpolate
from .greys import Greys
from .sites import Sites

_ACROSS = 8
SUPPORT = 1.5
_BOUND = 0.2
_NOISE_GREY = 7
_NOISE_POINTS = 85
# Points of the exported spline from one node to the next. Even, so that a function ends on one.
_STEPS = 6


def wendland(distances: np.ndarray) -> np.ndarray:
    """Equation 4.75, for distances in node spacings."""
    return np.square(np.maximum(1 - distances / SUPPORT, 0))


def ball(radius: float) -> np.ndarray:
    """The points (n, 3) with whole coordinates within a radius of the origin."""
    reach = int(radius)
    points = np.indices((2 * reach + 1,) * 3).reshape(3, -1).T - reach
    return points[np.square(points).sum(axis=1) <= radius**2]


@dataclass(frozen=True, eq=False)
class Nodes:
    cells: np.ndarray
    """The places (n, 3) of the nodes in the grid."""
    spacing_mm: float

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def points(self) -> np.ndarray:
        """In the fixed greys' frame."""
        return (self.cells - (_ACROSS - 1) / 2) * self.spacing_mm

    @property
    def bound_mm(self) -> float:
        """The largest displacement along each axis."""
        return _BOUND * SUPPORT * self.spacing_mm

    @cached_property
    def inverse(self) -> np.ndarray:
        """The matrix from the nodes' displacements to the weights of their functions."""
        squares = np.square(self.cells).sum(axis=1)
        distances = np.sqrt(squares[:, None] + squares - 2.0 * self.cells @ self.cells.T.astype(np.float64))
        return np.linalg.inv(wendland(distances))

    def basis(self, points: np.ndarray) -> np.ndarray:
        """Each node's function at each point, as (points, nodes)."""
        return wendland(np.linalg.norm(points[:, None] - self.points, axis=2) / self.spacing_mm)

    def at(self, offsets: np.ndarray) -> np.ndarray:
        """For each node and offset in the grid, the node there, or -1."""
        pad = np.abs(offsets).max()
        numbers = np.full((_ACROSS + 2 * pad,) * 3, -1, np.int32)
        numbers[tuple(self.cells.T + pad)] = np.arange(len(self))
        return numbers[tuple(np.moveaxis(self.cells[:, None] + offsets + pad, 2, 0))]

    def field(self, workspace: Workspace, displacements: np.ndarray) -> tuple[Field, np.ndarray]:
        """The B-spline through equation 4.77 on a fine lattice, and which lattice points lie in the nodes' cells."""
        reach = int(SUPPORT * _STEPS)
        margin, first = reach + constant("RIM"), self.cells.min(axis=0)
        places = (self.cells - first)[:, ::-1] * _STEPS + margin
        values = np.zeros((*(places.max(axis=0) + margin + 1), 3), np.float32)
        tissue = np.zeros(values.shape[:3], bool)
        offsets = np.indices((2 * reach - 1,) * 3) - (reach - 1)
        stencil = wendland(np.linalg.norm(offsets, axis=0) / _STEPS).astype(np.float32)[..., None].repeat(3, axis=3)
        # Whole rows of components make numpy's inner loop long.
        weights = np.tile((self.inverse @ displacements).astype(np.float32)[:, None], (1, len(stencil), 1))
        for place, weight in zip(places.tolist(), weights, strict=True):
            values[tuple(slice(at - reach + 1, at + reach) for at in place)] += stencil * weight
            tissue[tuple(slice(at - _STEPS // 2, at + _STEPS // 2 + 1) for at in place)] = True
        coefficients = workspace.empty(values.shape, np.float32)
        with workspace.scope():
            interpolate(workspace, workspace.upload(values), coefficients)
        step_mm = self.spacing_mm / _STEPS
        return Field(coefficients, affine(step_mm * np.eye(3), self.points.min(axis=0) - margin * step_mm)), tissue


def place_nodes(workspace: Workspace, fixed: Greys) -> Nodes:
    """Of a cubic grid over the longest side, the nodes inside the image with enough around them that is not dark."""
    grid = Nodes(np.indices((_ACROSS,) * 3).reshape(3, -1).T[:, ::-1], float(fixed.extents_mm.max()) / _ACROSS)
    inside = (np.abs(grid.points) <= fixed.extents_mm / 2).all(axis=1)
    if not inside.any():
        return Nodes(grid.cells[inside], grid.spacing_mm)
    probes = ball(4) * grid.spacing_mm / 4
    padded = np.resize(probes, (-(-len(probes) // 16) * 16, 3))
    with workspace.scope():
        greys = Sites(workspace, [(fixed.levels[0],) * 2], grid.points[inside], padded[None]).fixed_greys()
    inside[inside] = np.count_nonzero(greys[:, : len(probes)] > _NOISE_GREY, axis=1) > _NOISE_POINTS
    return Nodes(grid.cells[inside], grid.spacing_mm)
