"""Thin-plate splines through pairs of landmarks."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..geometry.matrices import affine
from ..geometry.volume import Volume
from ..io.transforms.parts import Part, Plate
from .grids import grid_over
from .inverse import WarpTransform
from .warps import Warp

_DOMAIN_STEPS = 24
_FLAT = 1e-6


class ThinPlateTransform(WarpTransform):
    """The least bent map that takes each of the RAS points ``sources`` to its partner in ``targets``.

    Its kernel is the distance, as in ITK and Slicer. With a ``stiffness`` above zero it only comes near the targets.
    """

    part: Plate

    def __init__(self, sources: ArrayLike, targets: ArrayLike, stiffness: float = 0.0) -> None:
        self.part = Plate(np.asarray(sources), np.asarray(targets), stiffness)
        self.sources, self.targets = self.part.sources, self.part.targets
        spreads = np.linalg.svd(self.sources - self.sources.mean(axis=0), compute_uv=False)
        if not spreads[2] > _FLAT * spreads[0]:
            raise InputError("The landmarks of the thin-plate spline lie in one plane. Add one outside it.")

    def __repr__(self) -> str:
        return f"<ThinPlateTransform through {len(self.sources)} landmarks>"

    @property
    def domain(self) -> Volume:
        """The landmarks' box, and half its longest side beyond."""
        step_mm = np.ptp(self.sources, axis=0).max() / _DOMAIN_STEPS
        return grid_over(self.sources, step_mm * np.eye(3), _DOMAIN_STEPS // 2)

    def slicer_parts(self, like: Volume | None = None) -> list[Part]:
        return self.parts(like) if self.part.stiffness else [self.part]

    def warp(self) -> Warp:
        return self._solved

    @cached_property
    def _solved(self) -> Warp:
        from scipy.spatial.distance import cdist

        count, centre = len(self.sources), self.sources.mean(axis=0)
        sources = self.sources - centre
        linear = np.column_stack([sources, np.ones(count)])
        kernel = cdist(sources, sources) - self.part.stiffness * np.eye(count)
        system = np.block([[kernel, linear], [linear.T, np.zeros((4, 4))]])
        goals = np.vstack([self.targets - centre, np.zeros((4, 3))])
        repeated = len(np.unique(sources, axis=0)) < count
        solution = np.linalg.lstsq(system, goals, rcond=None)[0] if repeated else np.linalg.solve(system, goals)
        matrix = affine(solution[count:-1].T, solution[-1])
        return Warp("PLATE", np.hstack([sources, solution[:count]]), affine(shift=centre), plate_matrix=matrix)
