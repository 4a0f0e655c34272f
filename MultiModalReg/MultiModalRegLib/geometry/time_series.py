"""Volumes that follow each other in time, read when they are needed."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast, overload

import numpy as np

from ..errors import InputError
from .volume import Volume, checked_volume

_SAME_VOXELS = 1e-3


@dataclass(frozen=True)
class Timing:
    """When the frames were taken, as Slicer's sequences say it."""

    values: tuple[str, ...] = ()
    """One for each frame, or none."""
    unit: str = ""
    name: str = "time"

    @classmethod
    def of_seconds(cls, seconds: Iterable[float]) -> "Timing":
        return cls(tuple(f"{value:.9g}" for value in seconds), "s")

    @property
    def numbers(self) -> np.ndarray | None:
        try:
            return np.array(self.values, float) if self.values else None
        except ValueError:
            return None

    @property
    def seconds(self) -> np.ndarray | None:
        scale, numbers = {"s": 1.0, "ms": 1e-3, "min": 60.0}.get(self.unit), self.numbers
        return None if scale is None or numbers is None else scale * numbers


@dataclass(frozen=True, eq=False, repr=False)
class TimeSeries(Sequence[Volume]):
    """A sequence of equally large volumes, its frames. Looping over it holds one frame at a time."""

    length: int
    read: Callable[[Sequence[int]], Iterator[Volume]]
    """Gives the frames with the given numbers, fastest if these rise."""
    timing: Timing = field(default_factory=Timing)

    def __repr__(self) -> str:
        return f"<TimeSeries of {self.length} frames>"

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Volume]:
        return self.select(range(self.length))

    @overload
    def __getitem__(self, index: int) -> Volume: ...
    @overload
    def __getitem__(self, index: slice) -> "TimeSeries": ...
    def __getitem__(self, index: int | slice) -> "Volume | TimeSeries":
        if isinstance(index, slice):
            kept, timing = range(self.length)[index], replace(self.timing, values=self.timing.values[index])
            return TimeSeries(len(kept), lambda numbers: self.read([kept[n] for n in numbers]), timing)
        (frame,) = self.select([range(self.length)[operator.index(index)]])
        return frame

    @cached_property
    def first(self) -> Volume:
        (frame,) = self.read([0])
        return checked_volume(frame, "first frame")

    def select(self, numbers: Sequence[int]) -> Iterator[Volume]:
        """The frames with these numbers, each checked against the first."""
        for number, frame in zip(numbers, self.read(numbers), strict=True):
            _check_like(self.first, checked_volume(frame, f"frame {number}"), number)
            yield frame

    def spread(self, count: int) -> list[int]:
        """The numbers of at most ``count`` frames, evenly from the first to the last."""
        return np.linspace(0, self.length - 1, min(count, self.length)).round().astype(int).tolist()


def as_time_series(frames: Iterable[Volume]) -> TimeSeries:
    """Two or more volumes as a time series. A sequence that loads its items on demand is not loaded whole."""
    if isinstance(frames, Volume):
        raise too_few_frames(1)
    if isinstance(frames, str | np.ndarray) or not (isinstance(frames, Iterable) or hasattr(frames, "__getitem__")):
        raise InputError(
            f"The frames must be a list of Volumes, not {type(frames).__name__}. Read a 4D file with read_time_series."
        )
    if isinstance(frames, TimeSeries):
        series = frames
    else:
        indexed = hasattr(frames, "__len__") and hasattr(frames, "__getitem__") and not isinstance(frames, Mapping)
        items = cast(Sequence[Volume], frames) if indexed else list(frames)
        series = TimeSeries(len(items), lambda numbers: (items[n] for n in numbers))
        if isinstance(items, list | tuple):  # These are in memory, so a fault need not wait for its turn.
            for _ in series:
                pass
    if len(series) < 2:
        raise too_few_frames(len(series))
    return series


def too_few_frames(count: int) -> InputError:
    return InputError(
        f"There is {'a single' if count else 'no'} frame, and a time series needs at least two. "
        "To align one volume with another, use register.",
        public="It is a single frame, not a time series.",
    )


def same_voxels(first: Volume, second: Volume) -> bool:
    """Whether two grids differ at most by a rigid motion."""
    if first.array.shape != second.array.shape:
        return False
    if first.ijk_to_ras.tobytes() == second.ijk_to_ras.tobytes():
        return True
    change = second.ijk_to_ras[:3, :3] @ np.linalg.inv(first.ijk_to_ras[:3, :3])
    return bool(np.abs(change.T @ change - np.eye(3)).max() < _SAME_VOXELS and np.linalg.det(change) > 0)


def _check_like(first: Volume, frame: Volume, number: int) -> None:
    if same_voxels(first, frame):
        return
    sizes = [
        f"{'x'.join(map(str, each.size))} voxels of {'x'.join(f'{step:.4g}' for step in each.spacing_mm)} mm"
        for each in (frame, first)
    ]
    how = f"has {sizes[0]}, and frame 0 has {sizes[1]}" if sizes[0] != sizes[1] else "is mirrored or sheared"
    raise InputError(
        f"The frames have different sizes: frame {number} {how}. Resample them onto one grid.",
        public="The frames have different sizes.",
    )
