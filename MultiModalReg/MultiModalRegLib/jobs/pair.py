"""Registering two files."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..compute import select_device
from ..compute.progress import Progress
from ..errors import InputError
from ..geometry.volume import Volume
from ..io import check_dicom_source, write_volume
from ..io.files import existing
from ..io.point_files import read_landmarks
from ..io.transform_files import check_transform_name
from ..io.volumes import check_volume_name
from ..registration.options import Options
from ..registration.pipeline import register
from ..registration.result import Result
from ..transforms.files import read_transform
from ..transforms.resampling import resample
from ..transforms.sampling import jacobian
from .inputs import read_volumes, with_masks
from .job import Job, Outcome
from .outputs import Writer, write_together

if TYPE_CHECKING:
    from ..report.registration import Landmarks

_VOLUME_OUTPUTS = ("resampled", "jacobian")


@dataclass(frozen=True)
class PairJob(Job):
    """Inputs are ``fixed``, ``moving`` and any of ``OPTIONAL_FILES``.

    Outputs are ``transform`` and any of ``rival``, ``resampled``, ``jacobian``, ``report`` with ``report_data``,
    ``dicom_registration``, and the folder ``dicom_series``.
    """

    options: Options = field(default_factory=Options)
    choices: Mapping[str, str] = field(default_factory=dict)
    """Any of ``CHOICES``."""

    def __post_init__(self) -> None:
        if ("fixed_landmarks" in self.inputs) != ("moving_landmarks" in self.inputs):
            raise InputError("Landmarks come in pairs. Give both the fixed and the moving ones, or neither.")
        for role, path in self.outputs.items():
            if role == "transform" and self.options.model == "deformable":
                check_transform_name(path, linear=False)
            elif role in ("transform", "rival"):
                check_transform_name(path)
            elif role in _VOLUME_OUTPUTS:
                check_volume_name(path)

    def settings(self) -> dict[str, Any]:
        return {**asdict(self.options), **self.choices}

    def run(self, progress: Progress) -> Outcome:
        for path in self.inputs.values():
            existing(path)
        if self.options.device == "cuda":
            select_device("cuda")
        initial = read_transform(self.inputs["initial"]) if "initial" in self.inputs else None
        landmarks = self._landmarks()
        volumes = read_volumes(self.inputs, self.choices, progress.part(0, 0.2))
        for role in self.outputs.keys() & _VOLUME_OUTPUTS:
            check_volume_name(self.outputs[role], volumes["fixed"])
        if self.outputs.keys() & {"dicom_registration", "dicom_series"}:
            for role in ("fixed", "moving"):
                check_dicom_source(volumes[role], role)

        arguments: dict[str, Any] = {**with_masks(volumes), **asdict(self.options)}
        result = register(**arguments, initial=initial, progress=progress.part(0.2, 0.85), cancel=progress.cancel)

        progress(0.85, "Writing")
        writers = self._writers(result, volumes, landmarks)
        written = [role for role in self.outputs if role in writers]
        # The series' folder replaces itself, so it goes last, when nothing else can fail.
        series = partial(writers.pop("dicom_series", lambda _: None), self.outputs.get("dicom_series", Path()))
        write_together({self.outputs[role]: writers[role] for role in written if role in writers}, series)
        return Outcome(str(result.verdict), result.reasons, _figures(result, landmarks), written)

    def _landmarks(self) -> "Landmarks | None":
        if "fixed_landmarks" not in self.inputs:
            return None
        from ..report.registration import checked_landmarks

        files = self.inputs["fixed_landmarks"], self.inputs["moving_landmarks"]
        return checked_landmarks(read_landmarks(*files, self.choices.get("coordinates")))

    def _writers(
        self, result: Result, volumes: Mapping[str, Volume], landmarks: "Landmarks | None"
    ) -> dict[str, Writer]:
        writers: dict[str, Writer] = {"transform": result.transform.save}
        pair: dict[str, Any] = {role: volumes[role] for role in ("fixed", "moving")}
        if result.rival is not None:
            writers["rival"] = result.rival.save
        if "dicom_registration" in self.outputs:
            from ..transforms.dicom_files import write_dicom_registration

            writers["dicom_registration"] = partial(write_dicom_registration, result.transform, **pair)
        if self.outputs.keys() & {"resampled", "dicom_series"}:
            aligned = resample(volumes["moving"], result.transform, volumes["fixed"], device=self.options.device)
            writers["resampled"] = partial(write_volume, aligned)
        if "dicom_series" in self.outputs:
            from ..io.dicom.derived import write_dicom_series

            writers["dicom_series"] = partial(write_dicom_series, aligned, **pair)
        if "jacobian" in self.outputs:
            changes = jacobian(result.transform, volumes["fixed"], device=self.options.device)
            writers["jacobian"] = partial(write_volume, changes)
        if "report" in self.outputs:
            from ..report.registration import registration_report

            report = registration_report(result, volumes, {}, landmarks, self.title)
            writers |= {"report": report.write_html, "report_data": report.write_json}
        return writers


def _figures(result: Result, landmarks: "Landmarks | None") -> dict[str, float | str]:
    figures: dict[str, float | str] = {
        "motion_mm": result.motion_mm,
        "motion_degrees": result.motion_degrees,
        "overlap": result.overlap,
    }
    if result.deformation is not None:
        figures["deformation_mm"] = float(result.deformation.mean_mm)
    if result.rival is not None:
        figures["rival"] = "found"
    if landmarks is not None:
        from ..report.registration import landmark_errors

        figures["landmark_error_mm"] = float(landmark_errors(result.transform, landmarks)["after"]["mean_mm"])
    return figures | {"seconds": result.seconds, "device": result.device, "device_reason": result.device_reason}
