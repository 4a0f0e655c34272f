"""The transform files that a command is given, as one transform."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError
from ..geometry.volume import Volume
from ..io.volumes import read_input
from ..transforms.base import Transform
from ..transforms.chain import chained
from ..transforms.files import read_transform


@dataclass(frozen=True)
class TransformFiles:
    """Transforms in the order in which data passes them, from the first one's moving to the last one's fixed scan."""

    paths: Sequence[Path]
    inverted: Collection[int] = ()
    """Those that are passed the other way, counted from 1."""
    images: Mapping[int, tuple[Path, Path]] = field(default_factory=dict)
    """The fixed and the moving scan of those that need them, by number."""
    backward: bool = False
    """Whether data passes the whole chain the other way."""
    written_by: str | None = None

    def __post_init__(self) -> None:
        for number in (*self.inverted, *self.images):
            if not 1 <= number <= len(self.paths):
                raise InputError(f"There is no transform {number}. They are counted from 1 to {len(self.paths)}.")

    @property
    def files(self) -> list[Path]:
        return [*self.paths, *(path for pair in self.images.values() for path in pair)]

    def read(self, target: Volume | None = None, source: Volume | None = None) -> Transform:
        """The map from the RAS where the data goes to that where it comes from, which is what resampling takes.

        ``target`` and ``source`` are scans at the two ends, for files that mean nothing without their scans.
        """
        last, first = (source, target) if self.backward else (target, source)
        steps = []
        for number, path in enumerate(self.paths, 1):
            inverted = number in self.inverted
            fixed, moving = last if number == len(self.paths) else None, first if number == 1 else None
            if number in self.images:
                fixed, moving = map(read_input, self.images[number])
            elif inverted:
                fixed, moving = moving, fixed
            step = read_transform(path, fixed=fixed, moving=moving, written_by=self.written_by)
            steps.append(step.inverse() if inverted else step)
        whole = chained(steps[::-1])
        return whole.inverse() if self.backward else whole
