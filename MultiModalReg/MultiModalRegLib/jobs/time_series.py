"""Correcting the motion in the files of a time series."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..compute import select_device
from ..compute.progress import Progress
from ..errors import InputError
from ..geometry.time_series import TimeSeries
from ..geometry.volume import Volume
from ..io.atomic import replacing_folder
from ..io.files import existing
from ..io.time_series import check_series_name, read_series_input, write_time_series
from ..io.volumes import check_dicom_source, read_input
from ..motion.pipeline import correct_motion
from ..motion.result import MotionCorrection, check_table_name
from ..registration.options import Options
from ..transforms.base import Transform
from ..transforms.linear import IDENTITY
from .failures import concerning
from .frame_transforms import check_transforms_folder, transform_name
from .inputs import check_structure_choices, read_mask
from .job import Job, Outcome
from .motion_arguments import INTERPOLATION, MOTION_STRUCTURES
from .outputs import Writer, write_together
from .transform_inputs import TransformFiles

_FOLDERS = ("transforms", "dicom_series")


def motion_inputs(frames: Sequence[Path], through: Sequence[Path] = ()) -> dict[str, Path]:
    if len(frames) == 1:
        inputs = {"time_series": frames[0]}
    else:
        inputs = {f"frame {number}": path for number, path in enumerate(frames)}
    return inputs | {f"through {number}": path for number, path in enumerate(through, 1)}


def named_reference(text: str) -> int | str | None:
    """``mean`` or a frame's number, if the text is one. Anything else names a file."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if number := re.fullmatch(r"([-+]?[0-9]{1,9})([.,]0+)?", text):  # pandas writes 3 as 3.0.
        return int(number[1])
    return "mean" if text.lower() == "mean" else None


@dataclass(frozen=True)
class MotionJob(Job):
    """Inputs are ``motion_inputs`` and any of ``reference`` and ``MOTION_FILES``.

    Outputs are any of ``corrected``, ``table``, ``report`` with ``report_data``, and the folders ``transforms`` and
    ``dicom_series``.
    """

    options: Options = field(default_factory=Options)
    reference: int | str = "mean"
    """Unless the inputs hold one."""
    choices: Mapping[str, str] = field(default_factory=dict)
    """Any of ``MOTION_CHOICES``, and ``interpolation``."""

    def __post_init__(self) -> None:
        if "through 1" in self.inputs and "like" not in self.inputs:
            raise InputError("A further transform needs the grid that it leads to. Give its fixed scan as like.")
        check_structure_choices(MOTION_STRUCTURES, self.inputs, self.choices)
        if "corrected" in self.outputs:
            check_series_name(self.outputs["corrected"])
        if "table" in self.outputs:
            check_table_name(self.outputs["table"])

    @property
    def output_folders(self) -> list[Path]:
        return [path for role, path in self.outputs.items() if role in _FOLDERS]

    def settings(self) -> dict[str, Any]:
        return {**asdict(self.options), "reference": self.reference, **self.choices}

    def run(self, progress: Progress) -> Outcome:
        for path in self.inputs.values():
            existing(path)
        if self.options.device == "cuda":
            select_device("cuda")
        if "transforms" in self.outputs:
            check_transforms_folder(self.outputs["transforms"])
        progress(0, "Reading")
        frames = self._frames()
        like, scan = self._volume("like"), self._volume("reference")
        masks = self._masks(frames.first, scan or frames.first)
        further = self._transform("through", like, scan or frames.first)
        if "corrected" in self.outputs:
            check_series_name(self.outputs["corrected"], like or scan or frames.first)
        if "dicom_series" in self.outputs:
            check_dicom_source(frames.first, "first")
            check_dicom_source(like or scan or frames.first, "reference")

        arguments: dict[str, Any] = {**masks, **asdict(self.options)}
        initial = self._transform("initial", scan, frames.first)
        part = progress.part(0.02, 0.6)
        result = correct_motion(
            frames, scan or self.reference, initial=initial, progress=part, cancel=part.cancel, **arguments
        )

        interpolation = self.choices.get("interpolation", str(INTERPOLATION.default))
        corrected = result.corrected(further, like, interpolation=interpolation)
        thumbnail = self._write(result, corrected, like or result.grid, further or IDENTITY, progress.part(0.6, 1))
        return Outcome(str(result.verdict), result.reasons, _figures(result), list(self.outputs), thumbnail=thumbnail)

    def _frames(self) -> TimeSeries:
        paths = [path for role, path in self.inputs.items() if role == "time_series" or role.startswith("frame ")]
        keys = [key for key in re.split(r"[;|\s]+", self.choices.get("series", "")) if key]
        return read_series_input(paths, keys, "--series KEY")

    def _volume(self, role: str) -> Volume | None:
        if role not in self.inputs:
            return None
        with concerning(self.inputs[role]):
            return read_input(self.inputs[role], self.choices.get(f"{role}_series"), f"--{role}-series KEY")

    def _masks(self, frame: Volume, reference: Volume) -> dict[str, Volume]:
        masks = {}
        for name, role in MOTION_STRUCTURES.items():
            if role in self.inputs:
                scan = frame if role == "mask" else reference
                with concerning(self.inputs[role]):
                    masks[role] = read_mask(self.inputs[role], self.choices.get(name), scan)
        return masks

    def _transform(self, kind: str, fixed: Volume | None, moving: Volume) -> Transform | None:
        paths = [path for role, path in self.inputs.items() if role.split()[0] == kind]
        return TransformFiles(paths).read(fixed, moving) if paths else None

    def _write(
        self, result: MotionCorrection, corrected: TimeSeries, grid: Volume, further: Transform, progress: Progress
    ) -> str:
        """Replace all outputs, and return the thumbnail."""
        corrected, thumbnail = reporting(corrected, progress), ""
        writers: dict[str, Writer] = {"corrected": partial(write_time_series, corrected), "table": result.write_table}
        if "report" in self.outputs:
            from ..report.motion import MotionPictures, motion_report

            progress(0, "Drawing the report")
            pictures = MotionPictures(result)
            report, thumbnail = motion_report(result, pictures, self.title), pictures.thumbnail()
            writers |= {"report": report.write_html, "report_data": report.write_json}

        def dicom() -> None:
            if "dicom_series" in self.outputs:
                from ..io.dicom.time_series import write_dicom_time_series

                write_dicom_time_series(corrected, self.outputs["dicom_series"], like=grid)

        # Folders replace themselves, so they go last, when nothing else can fail.
        with ExitStack() as folders:
            if "transforms" in self.outputs:
                draft = folders.enter_context(replacing_folder(self.outputs["transforms"]))
                for number, transform in enumerate(result.transforms):
                    progress.check()
                    (transform @ further).save(draft / transform_name(number, len(result.frames)), grid)
            write_together({path: writers[role] for role, path in self.outputs.items() if role in writers}, dicom)
        return thumbnail


def reporting(series: TimeSeries, progress: Progress) -> TimeSeries:
    """The same frames, which report progress as they are read."""

    def read(numbers: Sequence[int]) -> Iterator[Volume]:
        for number, frame in zip(numbers, series.read(numbers), strict=True):
            progress(number / len(series), f"Writing frame {number + 1} of {len(series)}")
            yield frame

    return replace(series, read=read)


def _figures(result: MotionCorrection) -> dict[str, float | str]:
    figures: dict[str, float | str] = {
        "motion_mm": max(frame.motion_mm for frame in result.frames),
        "motion_degrees": max(frame.motion_degrees for frame in result.frames),
        "framewise_displacement_mm": float(np.nanmean(result.framewise_displacement)),
    }
    if bent := [frame.deformation.mean_mm for frame in result.frames if frame.deformation]:
        figures["deformation_mm"] = float(max(bent))
    return figures | {"seconds": result.seconds, "device": result.device, "device_reason": result.device_reason}
