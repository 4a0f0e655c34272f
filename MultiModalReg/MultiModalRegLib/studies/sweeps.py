"""What all landscapes share: a grid over one or two pose parameters, and the result."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ..compute.progress import Progress
from ..compute.source import constant
from ..errors import InputError
from ..geometry.matrices import affine
from ..geometry.rotations import from_vectors

UNITS = {"x": "mm", "y": "mm", "z": "mm", "rx": "degrees", "ry": "degrees", "rz": "degrees"}
MAX_POINTS = 1 << 18
MAX_SAMPLES = 1 << 18
_CHUNKS_PER_LAUNCH = 4096

Measured = tuple[np.ndarray, np.ndarray]
"""For each point of a sweep: the value, and its derivative along each axis."""


@dataclass(frozen=True, eq=False)
class Landscape:
    """A metric over a grid of offsets. Higher is better; NaN is where nothing overlaps."""

    metric: str
    axes: Mapping[str, np.ndarray] = field(repr=False)
    """The offsets of each parameter that varies. The arrays below are indexed in this order."""
    values: np.ndarray = field(repr=False)
    derivatives: Mapping[str, np.ndarray] = field(repr=False)
    """With respect to each parameter that varies, per millimetre or degree."""

    @property
    def peak(self) -> dict[str, float]:
        """The offsets at which the metric is highest."""
        best = np.unravel_index(np.nanargmax(self.values), self.values.shape)
        return {name: float(offsets[index]) for (name, offsets), index in zip(self.axes.items(), best, strict=True)}


class Sweep:
    """``points`` has a row of all six parameters for each point of the grid."""

    def __init__(self, axes: Mapping[str, ArrayLike]) -> None:
        if not isinstance(axes, Mapping) or len(axes) not in (1, 2):
            raise InputError("A landscape varies one or two parameters, as in {'x': range(-30, 31)}.")
        self.axes = {name: _checked_offsets(name, offsets) for name, offsets in axes.items()}
        self.shape = tuple(map(len, self.axes.values()))
        check_point_count(math.prod(self.shape))
        self.directions = np.eye(len(UNITS))[[list(UNITS).index(name) for name in self.axes]]
        grids = np.meshgrid(*self.axes.values(), indexing="ij")
        self.points = np.stack(grids, axis=-1).reshape(-1, len(grids)) @ self.directions

    def either_side(self, function: Callable[[np.ndarray], np.ndarray], steps: ArrayLike) -> Measured:
        """A function of rows of parameters at the points, and its central differences as (points, axes, ...)."""
        nudges = self.directions * np.asarray(steps)
        rows = self.points[:, None] + np.concatenate([np.zeros((1, len(UNITS))), nudges, -nudges])
        found = function(rows.reshape(-1, len(UNITS)))
        found = found.reshape(*rows.shape[:2], *found.shape[1:])
        ahead, behind = np.split(found[:, 1:], 2, axis=1)
        return found[:, 0], (ahead - behind) / (2 * nudges.sum(axis=1)).reshape(-1, *[1] * (found.ndim - 2))

    def landscape(self, metric: str, values: np.ndarray, derivatives: np.ndarray) -> Landscape:
        if np.isnan(values).all():
            raise InputError(
                "The volumes overlap at none of these offsets. Give a transform that aligns them as around."
            )
        slopes = {name: column.reshape(self.shape) for name, column in zip(self.axes, derivatives.T, strict=True)}
        return Landscape(metric, self.axes, values.reshape(self.shape), slopes)


def displacements(parameters: np.ndarray) -> np.ndarray:
    """For each row, the matrix that turns about x, y and z in that order, and then shifts."""
    x, y, z = (from_vectors(np.radians(parameters[:, 3 + axis, None]) * np.eye(3)[axis]) for axis in range(3))
    return affine(z @ y @ x, parameters[:, :3])


def launches(count: int, samples: int, report: Progress) -> Iterator[slice]:
    """As many of ``count`` evaluations at a time as memory comfortably holds."""
    size = max(1, _CHUNKS_PER_LAUNCH // -(-samples // constant("CHUNK")))
    for first in range(0, count, size):
        report(first / count, "Measuring")
        yield slice(first, first + size)


def check_point_count(count: int) -> None:
    if count > MAX_POINTS:
        raise InputError(f"The landscape has {count:,} points; the limit is {MAX_POINTS:,}. Take coarser steps.")


def check_metric(metric: str, accepted: tuple[str, ...]) -> None:
    if metric not in accepted:
        raise InputError(f"metric must be one of {', '.join(accepted)}, not {metric!r}.")


def checked_whole(value: object, name: str, low: int, high: int) -> int:
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high}, not {value!r}.")
    return int(value)


def checked_samples(samples: int) -> int:
    """Rounded up to whole groups of eight patches."""
    group = 8 * constant("PATCH")
    return -(-checked_whole(samples, "samples", 1, MAX_SAMPLES) // group) * group


def _checked_offsets(name: str, offsets: ArrayLike) -> np.ndarray:
    if name not in UNITS:
        raise InputError(f"There is no parameter {name!r}. The parameters are {', '.join(UNITS)}.")
    try:
        values = np.array(offsets, np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or len(values) < 2 or not np.isfinite(values).all() or (np.diff(values) <= 0).any():
        raise InputError(f"The offsets of {name} must be two or more finite numbers that rise.")
    return values
