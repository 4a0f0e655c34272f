"""What the command apply is asked to do, whatever its input holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..compute.progress import Progress
from ..errors import InputError
from ..geometry.volume import Volume
from ..io.time_series import is_time_series, read_time_series
from ..io.volumes import is_image_file, read_input
from ..transforms.base import Transform
from .transform_inputs import TransformFiles


@dataclass(frozen=True)
class Carriage:
    transforms: TransformFiles
    input: Path
    output: Path
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those that were given, by the names of their flags: ``like``, ``like_series``, ``fill`` and so on."""
    device: str = "auto"
    progress: Progress = field(default_factory=Progress)

    @cached_property
    def like(self) -> Volume:
        """The scan whose grid the output gets."""
        if "like" not in self.options:
            usual = "moving" if self.transforms.backward else "fixed"
            raise InputError(
                f"A volume needs a grid to be resampled on. Pass --like with the {usual} scan. "
                f"If {self.input} holds points, save them as .mrk.json, .fcsv or .csv."
            )
        path, series = self.options["like"], self.options.get("like_series")
        if is_image_file(path) and is_time_series(path):  # All its frames share one grid.
            return read_time_series(path, series).first
        return read_input(path, series, "--like-series KEY")

    def transform(self, source: Volume | None = None) -> Transform:
        """Read the map from the output's RAS to the input's. ``source`` is the input, if that is a volume.

        Volumes are resampled through it, and points travel by its inverse.
        """
        return self.transforms.read(self.like if "like" in self.options else None, source)

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the options that were given, as keywords."""
        return {name: self.options[name] for name in names if name in self.options}
