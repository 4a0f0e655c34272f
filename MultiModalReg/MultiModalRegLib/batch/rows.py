"""The kinds of job that a manifest's row can be, and how cells become a job."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.tables import plain_number
from ..jobs.arguments import CHOICES, EVALUATION_CHOICES, EVALUATION_FILES, OPTIONAL_FILES, EvaluationOptions
from ..jobs.evaluation import EvaluationJob, transform_inputs
from ..jobs.job import Job
from ..jobs.motion_arguments import INTERPOLATION, MOTION_CHOICES, MOTION_FILES
from ..jobs.pair import PairJob
from ..jobs.patterns import matching
from ..jobs.stitching import StitchingJob, mosaic_inputs, transform_outputs
from ..jobs.time_series import MotionJob, motion_inputs, named_reference
from ..mosaicing.options import MOSAIC_SETTINGS, MosaicOptions
from ..registration.options import SETTINGS, Options, Setting


@dataclass(frozen=True)
class Defaults:
    """What holds for every row."""

    settings: Mapping[str, str | float] = field(default_factory=dict)
    """Settings and choices for cells that are empty."""
    volume_suffix: str | None = None
    """The format of resampled volumes, if they are wanted."""
    jacobian_suffix: str | None = None
    uncertainty_suffix: str | None = None
    reports: bool = True
    dicom: bool = False


@dataclass(frozen=True)
class Cells:
    """The filled cells of one row."""

    values: Mapping[str, str]
    folder: Path
    """Where relative paths start."""
    defaults: Defaults

    def path(self, text: str) -> Path:
        # Windows' "Copy as path" adds quotes, and a manifest made there has backslashes.
        spellings = (text, text.strip('"'), text.strip('"').replace("\\", "/"))
        paths = [self.folder / os.path.expanduser(spelling) for spelling in spellings]  # noqa: PTH111
        return next(filter(os.path.exists, paths), paths[0])

    def paths(self, columns: Iterable[str]) -> dict[str, Path]:
        return {column: self.path(self.values[column]) for column in columns if column in self.values}

    def path_list(self, column: str) -> list[Path]:
        """Of a cell that lists files or patterns, with semicolons, bars or line breaks between them."""
        texts = (text.strip() for text in re.split(r"[;|\r\n]", self.values.get(column, "")))
        paths = (
            self.path(text.strip('"').replace("\\", "/") if {"*", "?"} & {*text} else text) for text in texts if text
        )
        return [file for path in paths for file in matching(path)]

    def choices(self, columns: Iterable[str]) -> dict[str, str]:
        merged = {**self.defaults.settings, **self.values}
        # pandas writes whole numbers as 3.0 in a column that has empty cells.
        return {column: re.sub(r"^(\d+)[.,]0+$", r"\1", str(merged[column])) for column in columns if column in merged}

    def settings(self, settings: Mapping[str, Setting]) -> dict[str, Any]:
        typed = {name: _setting(settings[name], text) for name, text in self.values.items() if name in settings}
        return {name: value for name, value in self.defaults.settings.items() if name in settings} | typed

    def report_outputs(self) -> dict[str, Path]:
        return {"report": Path("report.html"), "report_data": Path("report.json")} if self.defaults.reports else {}


@dataclass(frozen=True)
class RowKind:
    required: Sequence[str]
    """The columns that make a row one of this kind. They also give it its name."""
    files: Sequence[str]
    """Optional columns that name files."""
    others: Sequence[str]
    job: Callable[[Cells], Job]
    """The job, with bare file names as its outputs."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.required, *self.files, *self.others)


def _pair_job(cells: Cells) -> Job:
    outputs = {"transform": Path("transform.h5"), "rival": Path("rival.h5"), **cells.report_outputs()}
    if cells.defaults.volume_suffix:
        outputs["resampled"] = Path("resampled" + cells.defaults.volume_suffix)
    if cells.defaults.jacobian_suffix:
        outputs["jacobian"] = Path("jacobian" + cells.defaults.jacobian_suffix)
    if cells.defaults.uncertainty_suffix:
        outputs["uncertainty"] = Path("uncertainty" + cells.defaults.uncertainty_suffix)
    if cells.defaults.dicom:
        outputs |= {"dicom_registration": Path("registration.dcm"), "dicom_series": Path("dicom")}
    inputs = cells.paths(["fixed", "moving", *OPTIONAL_FILES])
    return PairJob(inputs, outputs, Options(**cells.settings(SETTINGS)), cells.choices(CHOICES))


def _evaluation_job(cells: Cells) -> Job:
    inputs = transform_inputs(cells.path_list("evaluate")) | cells.paths(EVALUATION_FILES)
    options = EvaluationOptions(**cells.settings(EvaluationOptions.settings()))
    return EvaluationJob(inputs, cells.report_outputs(), options, cells.choices(EVALUATION_CHOICES))


def _mosaic_job(cells: Cells) -> Job:
    views = cells.path_list("views")
    outputs = {"mosaic": Path("mosaic" + (cells.defaults.volume_suffix or ".nrrd"))}
    outputs |= transform_outputs(Path(), views) | cells.report_outputs()
    # The batch's other settings are those of register, and auto is register's word for the default.
    shared = {name: value for name, value in cells.defaults.settings.items() if name == "device"}
    typed = {name: text for name, text in cells.values.items() if name == "device" or text.lower() != "auto"}
    own = Cells(typed, cells.folder, Defaults(shared))
    inputs = mosaic_inputs(views, cells.path_list("initial"))
    return StitchingJob(inputs, outputs, MosaicOptions(**own.settings(MOSAIC_SETTINGS)))


def _motion_job(cells: Cells) -> Job:
    suffix = cells.defaults.volume_suffix or ".nii.gz"
    corrected = Path("corrected" + (suffix if suffix.startswith(".nii") else ".seq.nrrd"))
    outputs = {"corrected": corrected, "table": Path("motion.tsv"), "transforms": Path("transforms")}
    outputs |= cells.report_outputs() | ({"dicom_series": Path("dicom")} if cells.defaults.dicom else {})
    inputs = motion_inputs(cells.path_list("time_series"), cells.path_list("through")) | cells.paths(MOTION_FILES)
    if (reference := named_reference(cells.values.get("reference", "mean"))) is None:
        inputs, reference = inputs | cells.paths(["reference"]), "mean"
    choices = cells.choices(MOTION_CHOICES) | cells.settings({"interpolation": INTERPOLATION})
    return MotionJob(inputs, outputs, Options(**cells.settings(SETTINGS)), reference, choices)


def _setting(setting: Setting, text: str) -> str | float:
    if not re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?", plain_number(text)):
        return setting.checked(text.lower() if text.lower() in setting.choices else text)
    if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", plain_number(text)):
        raise InputError(f"{setting.name} is {text}, where the mark may or may not separate thousands. Leave it out.")
    return setting.checked(plain_number(text))


KINDS = (
    RowKind(("fixed", "moving"), tuple(OPTIONAL_FILES), (*CHOICES, *SETTINGS), _pair_job),
    RowKind(("views",), ("initial",), tuple(MOSAIC_SETTINGS), _mosaic_job),
    RowKind(
        ("evaluate",), tuple(EVALUATION_FILES), (*EVALUATION_CHOICES, *EvaluationOptions.settings()), _evaluation_job
    ),
    RowKind(
        ("time_series",),
        ("reference", "through", *MOTION_FILES),
        (*MOTION_CHOICES, "interpolation", *SETTINGS),
        _motion_job,
    ),
)
