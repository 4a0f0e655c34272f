"""What a motion correction returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..deformation.summary import Deformation
from ..errors import InputError
from ..evaluation.verdict import Verdict
from ..geometry.background import background_value
from ..geometry.time_series import TimeSeries, as_time_series
from ..geometry.volume import Volume, checked_volume
from ..io.atomic import replacing
from ..io.files import FilePath, as_path, checked_suffix
from ..registration.options import Options
from ..registration.result import Result
from ..transforms.base import Transform
from ..transforms.linear import as_transform
from ..transforms.time_series import resample_frames
from .parameters import PARAMETERS, framewise_displacement


@dataclass(frozen=True)
class FrameResult:
    verdict: Verdict
    """``failed`` for a frame that could not be placed, and has its neighbours' pose."""
    reasons: tuple[str, ...]
    score: float
    """Its mutual information with the frames' mean, after the rigid fit."""
    motion_mm: float
    """How far the centre of the field of view moved from its place at rest."""
    motion_degrees: float
    deformation: Deformation | None = None


@dataclass(frozen=True, eq=False)
class MotionCorrection:
    transforms: Sequence[Transform] = field(repr=False)
    """For each frame, the map from the reference's RAS to the frame's."""
    verdict: Verdict
    reasons: tuple[str, ...]
    frames: tuple[FrameResult, ...] = field(repr=False)
    parameters: np.ndarray = field(repr=False)
    """For each frame, the subject's rigid motion: shifts along R, A and S in mm, and turns about them in radians."""
    reference: int | str
    """A frame's number, ``mean``, or ``scan``."""
    grid: Volume = field(repr=False)
    """The reference scan, or the frame whose grid the corrected series gets."""
    registration: Result | None = field(repr=False)
    """Of the frames' mean to a reference scan that does not look like a frame."""
    series: TimeSeries = field(repr=False)
    """The frames as they were given."""
    mean: Volume = field(repr=False)
    """Of some frames, rigidly aligned with the most typical one."""
    device: str
    device_reason: str
    seconds: float
    options: Options

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        return tuple(frame.verdict for frame in self.frames)

    @property
    def framewise_displacement(self) -> np.ndarray:
        """In mm since the frame before; NaN for the first."""
        return framewise_displacement(self.parameters)

    @property
    def table(self) -> dict[str, np.ndarray]:
        """The motion by the column names of BIDS tools."""
        columns = dict(zip(PARAMETERS, self.parameters.T, strict=True))
        return columns | {"framewise_displacement": self.framewise_displacement}

    def write_table(self, path: FilePath) -> None:
        """Write ``table`` and each frame's verdict as a ``.tsv`` file. An existing one is replaced atomically."""
        check_table_name(path)
        table = self.table
        lines = ["\t".join([*table, "verdict"])]
        for *numbers, verdict in zip(*table.values(), self.verdicts, strict=True):
            lines.append("\t".join([*("n/a" if np.isnan(each) else f"{each:.7g}" for each in numbers), verdict]))
        with replacing(path) as draft:
            draft.write_text("\n".join(lines) + "\n", "utf-8", newline="\n")

    def corrected(
        self,
        transform: Transform | np.ndarray | None = None,
        like: Volume | None = None,
        *,
        interpolation: str = "cubic",
        frames: Sequence[Volume] | None = None,
    ) -> TimeSeries:
        """The frames without their motion, on the grid of ``like`` or else the reference's.

        ``transform`` maps that grid's RAS to the reference's, as ``register(like, reference)`` gives it. Each frame is
        interpolated once, when it is read. Other ``frames`` of the same moments, such as a second echo, move alike.
        """
        if transform is not None and like is None:
            raise InputError("A further transform needs the grid that it starts from. Pass like= with the fixed scan.")
        if interpolation not in ("cubic", "linear", "labels"):
            raise InputError(f"interpolation must be cubic, linear or labels, not {interpolation!r}.")
        further = as_transform(transform)
        series = self.series if frames is None else as_time_series(frames)
        if len(series) != len(self.frames):
            raise InputError(f"There are {len(series)} frames, but the motion of {len(self.frames)} is known.")
        return resample_frames(
            series,
            lambda number: self.transforms[number] @ further,
            self.grid if like is None else checked_volume(like, "volume to be like"),
            interpolation=interpolation,
            # One value for all frames, or the corners that leave the field of view would flicker.
            fill=_fill(self.mean, series.first) if frames is None and interpolation != "labels" else None,
            device=self.options.device,
        )


def check_table_name(path: FilePath) -> None:
    checked_suffix(as_path(path), (".tsv",), "a motion table")


def _fill(mean: Volume, frame: Volume) -> float:
    value, dtype = background_value(mean), frame.array.dtype
    return float(np.clip(value, np.iinfo(dtype).min, np.iinfo(dtype).max)) if dtype.kind in "iu" else value
