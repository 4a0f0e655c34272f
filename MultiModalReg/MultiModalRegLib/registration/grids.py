"""The geometry of one grid of Wendland functions, and how far its nodes may move without a fold."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ..compute.source import constant
from ..errors import InputError
from ..geometry.matrices import affine

MAX_LATTICE_POINTS = 1 << 23
_FADE_SHARE = 0.15
# The largest sum, over all nodes, of the weights' absolute slopes in one direction, for a spacing of one.
STEEPEST_BLEND = 1.85
_CONTRACTION = 0.8


def wendland(distances: np.ndarray) -> np.ndarray:
    """Wendland's twice differentiable function, for distances in node spacings. Its support is two."""
    r = np.minimum(distances / 2, 1)
    return (1 - r) ** 4 * (4 * r + 1)


@cache
def stencil() -> np.ndarray:
    """A node's weight at the lattice points around it, normalised so that equal displacements give a constant."""
    offsets = np.indices((constant("STENCIL"),) * 3) - constant("STENCIL") // 2
    weights = wendland(np.linalg.norm(offsets, axis=0) / 2)
    kinds = np.ravel_multi_index(tuple(offsets % 2), (2, 2, 2))
    return (weights / np.bincount(kinds.ravel(), weights.ravel())[kinds]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Grid:
    """Nodes over a box of the source's frame, on every second point of a lattice that also spans a margin.

    In the margin the displacement fades to zero, so that the transform is continuous everywhere.
    """

    box_mm: np.ndarray
    """The low and the high corner."""
    spacing_mm: float

    @property
    def step_mm(self) -> float:
        return self.spacing_mm / 2

    @cached_property
    def fade_mm(self) -> float:
        return _FADE_SHARE * float(np.linalg.norm(self.box_mm[1] - self.box_mm[0]) / np.sqrt(3))

    @cached_property
    def lattice_size(self) -> np.ndarray:
        extents_mm = self.box_mm[1] - self.box_mm[0] + 2 * self.fade_mm
        return np.ceil(extents_mm / self.step_mm).astype(np.int64) + 1 + 2 * constant("RIM")

    @property
    def size(self) -> np.ndarray:
        return self.lattice_size // 2 + constant("NODE_PAD")

    @cached_property
    def lattice_to_frame(self) -> np.ndarray:
        return affine(np.eye(3) * self.step_mm, self.box_mm.mean(axis=0) - (self.lattice_size - 1) / 2 * self.step_mm)

    @property
    def inside(self) -> tuple[slice, ...]:
        """The lattice points, indexed [k, j, i], that do not fade."""
        margin = constant("RIM") + int(self.fade_mm / self.step_mm + 0.5)
        return tuple(slice(margin, count - margin) for count in self.lattice_size[::-1])

    @property
    def bound_mm(self) -> float:
        """Nodes that move less than this make a displacement whose slope is below one, which cannot fold."""
        return _CONTRACTION / (STEEPEST_BLEND / self.spacing_mm + 1.5 / self.fade_mm)

    def nodes_near(self, marked: np.ndarray) -> np.ndarray:
        """Which nodes have a marked lattice point within about one and a half spacings along every axis."""
        pad = constant("NODE_PAD")
        for axis, count in enumerate(self.size[::-1]):
            along = np.moveaxis(marked, axis, 0)
            padded = np.zeros((2 * count + 4, *along.shape[1:]), bool)
            padded[pad + 2 : pad + 2 + len(along)] = along
            marked = np.moveaxis(np.logical_or.reduce([padded[n : n + 2 * count : 2] for n in range(5)]), 0, axis)
        return marked


def check_spacing(box_mm: np.ndarray, spacing_mm: float) -> None:
    """Refuse a node spacing whose lattice would take too much memory."""

    def fits(spacing_mm: float) -> bool:
        return bool(Grid(box_mm, spacing_mm).lattice_size.prod(dtype=float) <= MAX_LATTICE_POINTS)

    if fits(spacing_mm):
        return
    finest = spacing_mm
    while not fits(finest):
        finest = float(f"{finest * 1.006 + 10 ** np.floor(np.log10(finest) - 1) / 2:.2g}")
    raise InputError(
        f"A node spacing of {spacing_mm:g} mm needs too much memory for these volumes. "
        f"The finest that fits is {finest:g} mm; a mask around the region of interest allows a finer one."
    )
