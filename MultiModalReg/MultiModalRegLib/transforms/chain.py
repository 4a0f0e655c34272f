"""Transforms one after another."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..geometry.volume import Volume
from ..io.transforms.parts import Part
from .base import Transform
from .deformable import DeformableTransform
from .grids import grid_around
from .linear import IDENTITY, LinearTransform, as_transform
from .warps import mapped


class ChainTransform(Transform):
    """The map of points by ``steps`` in turn. Resampling through it interpolates once."""

    def __init__(self, steps: Iterable[Transform | np.ndarray]) -> None:
        self._steps = tuple(step for each in steps for step in as_transform(each).steps) or (IDENTITY,)

    def __repr__(self) -> str:
        return f"<ChainTransform of {', then '.join(type(step).__name__ for step in self.steps)}>"

    @property
    def steps(self) -> tuple[Transform, ...]:
        return self._steps

    @property
    def domain(self) -> Volume | None:
        """That of the first step that has one, carried back to where the chain starts."""
        for number, step in enumerate(self.steps):
            if (grid := step.domain) is not None:
                return grid_around(grid, chained(self.steps[:number]).inverse())
        return None

    def _map(self, points: np.ndarray) -> np.ndarray:
        return mapped(self, points)

    def inverse(self) -> Transform:
        return chained(step.inverse() for step in self.steps[::-1])

    def parts(self, like: Volume | None = None) -> list[Part]:
        return [part for step, grid in self._steps_over(like) for part in step.parts(grid)]

    def slicer_parts(self, like: Volume | None = None) -> list[Part]:
        return [part for step, grid in self._steps_over(like) for part in step.slicer_parts(grid)]

    def _steps_over(self, like: Volume | None) -> Iterator[tuple[Transform, Volume | None]]:
        """Each step, and where the volume has got to when it is that step's turn."""
        for number, step in enumerate(self.steps):
            yield step, like and grid_around(like, chained(self.steps[:number]))


def chained(transforms: Iterable[Transform | np.ndarray]) -> Transform:
    """The simplest transform that maps points by these in turn. Matrices that meet are multiplied."""
    steps: list[Transform] = []
    for step in ChainTransform(transforms).steps:
        last = steps[-1] if steps else None
        if isinstance(step, LinearTransform) and isinstance(last, LinearTransform):
            steps[-1] = LinearTransform(step.matrix @ last.matrix)
        elif isinstance(step, LinearTransform) and type(last) is DeformableTransform:
            steps[-1] = last.followed_by(step.matrix)
        else:
            steps.append(step)
    steps = [step for step in steps if not (isinstance(step, LinearTransform) and (step.matrix == np.eye(4)).all())]
    return ChainTransform(steps) if len(steps) > 1 else next(iter(steps), IDENTITY)
