"""Registering two files."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..compute import select_device
from ..compute.progress import Progress
from ..evaluation.checks import evaluate
from ..geometry.volume import Volume
from ..io import check_dicom_source, write_volume
from ..io.files import existing
from ..io.point_files import read_landmarks
from ..io.transform_files import check_transform_name
from ..io.volumes import check_volume_name
from ..presets import register
from ..registration.options import Options
from ..registration.result import Result
from ..transforms.files import read_transform
from ..transforms.linear import LinearTransform
from ..transforms.resampling import resample
from ..transforms.sampling import jacobian
from .checks import check_paired, evaluation_figures, evidence_lines, read_evidence, uncertainty_figures
from .inputs import read_volumes, with_masks
from .job import Job, Outcome
from .outputs import Writer, write_together

_VOLUME_OUTPUTS = ("resampled", "jacobian", "uncertainty")


@dataclass(frozen=True)
class PairJob(Job):
    """Inputs are ``fixed``, ``moving`` and any of ``OPTIONAL_FILES``.

    Outputs are ``transform`` and any of ``rival``, ``resampled``, ``jacobian``, ``uncertainty``, ``report`` with
    ``report_data``, ``dicom_registration``, and the folder ``dicom_series``.
    """

    options: Options = field(default_factory=Options)
    choices: Mapping[str, str] = field(default_factory=dict)
    """Any of ``CHOICES``."""

    def __post_init__(self) -> None:
        check_paired(self.inputs)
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
        evidence = read_evidence(self.inputs, self.choices.get("coordinates"))
        steering = self._steering_landmarks()
        volumes = read_volumes(self.inputs, self.choices, progress.part(0, 0.2))
        initial = None
        if "initial" in self.inputs:
            initial = read_transform(self.inputs["initial"], fixed=volumes["fixed"], moving=volumes["moving"])
            if not isinstance(initial, LinearTransform):
                for role in self.outputs.keys() & {"transform", "rival"}:
                    check_transform_name(self.outputs[role], linear=False)
        for role in self.outputs.keys() & _VOLUME_OUTPUTS:
            check_volume_name(self.outputs[role], volumes["fixed"])
        if self.outputs.keys() & {"dicom_registration", "dicom_series"}:
            for role in ("fixed", "moving"):
                check_dicom_source(volumes[role], role)

        arguments: dict[str, Any] = {**with_masks(volumes), **asdict(self.options), "landmarks": steering}
        result = register(**arguments, initial=initial, progress=progress.part(0.2, 0.85), cancel=progress.cancel)

        progress(0.85, "Writing")
        outcome, writers = self._review(result, volumes, evidence)
        writers |= self._writers(result, volumes)
        written = [role for role in self.outputs if role in writers]
        # The series' folder replaces itself, so it goes last, when nothing else can fail.
        series = partial(writers.pop("dicom_series", lambda _: None), self.outputs.get("dicom_series", Path()))
        write_together({self.outputs[role]: writers[role] for role in written if role in writers}, series)
        return replace(outcome, written=written)

    def _steering_landmarks(self) -> tuple[np.ndarray, np.ndarray] | None:
        if "fixed_steering_landmarks" not in self.inputs:
            return None
        fixed, moving = (self.inputs[f"{side}_steering_landmarks"] for side in ("fixed", "moving"))
        return read_landmarks(fixed, moving, self.choices.get("coordinates"))

    def _writers(self, result: Result, volumes: Mapping[str, Volume]) -> dict[str, Writer]:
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
        if "uncertainty" in self.outputs:
            bounds = result.uncertainty.on(volumes["fixed"], device=self.options.device)
            writers["uncertainty"] = partial(write_volume, bounds)
        return writers

    def _review(
        self, result: Result, volumes: Mapping[str, Volume], evidence: Mapping[str, Any]
    ) -> tuple[Outcome, dict[str, Writer]]:
        """The outcome after the checks that anything asks for, and what writes the report."""
        outcome = Outcome(str(result.verdict), result.reasons, _figures(result))
        if not (evidence or self.summarised or "report" in self.outputs):
            return outcome, {}
        from ..report.overlays import Comparison
        from ..report.registration import registration_report

        fixed, moving = volumes["fixed"], volumes["moving"]
        checked = evaluate(result, fixed, moving, **evidence, device=result.device)
        view = Comparison(fixed, moving, result.transform)
        doubts = uncertainty_figures(result.uncertainty) if self.summarised else {}
        outcome = Outcome(
            str(checked.verdict),
            checked.reasons,
            {**evaluation_figures(checked), **outcome.figures, **doubts},
            thumbnail=view.thumbnail() if self.summarised else "",
            details=list(evidence_lines(checked)),
        )
        if "report" not in self.outputs:
            return outcome, {}
        report = registration_report(result, checked, view, volumes, {}, self.title)
        return outcome, {"report": report.write_html, "report_data": report.write_json}


def _figures(result: Result) -> dict[str, float | str]:
    figures: dict[str, float | str] = {
        "motion_mm": result.motion_mm,
        "motion_degrees": result.motion_degrees,
        "overlap": result.overlap,
    }
    if result.deformation is not None:
        figures["deformation_mm"] = float(result.deformation.mean_mm)
    if result.rival is not None:
        figures["rival"] = "found"
    return figures | {"seconds": result.seconds, "device": result.device, "device_reason": result.device_reason}
