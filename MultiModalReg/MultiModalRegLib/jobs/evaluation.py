"""Checking a transform that is in a file."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..compute import select_device
from ..compute.progress import Progress
from ..evaluation.checks import evaluate
from ..io.files import existing
from ..report.overlays import Comparison
from ..report.registration import evaluation_report
from ..transforms.files import read_transform
from .arguments import EvaluationOptions
from .checks import check_paired, evaluation_figures, evaluation_lines, read_evidence
from .inputs import read_volumes
from .job import Job, Outcome
from .outputs import write_together
from .transform_inputs import TransformFiles


def transform_inputs(paths: Sequence[Path]) -> dict[str, Path]:
    return {f"transform {number}" if number > 1 else "transform": path for number, path in enumerate(paths, 1)}


@dataclass(frozen=True)
class EvaluationJob(Job):
    """Inputs are ``transform_inputs`` and any of ``EVALUATION_FILES``. The only output is a report."""

    options: EvaluationOptions = field(default_factory=EvaluationOptions)
    choices: Mapping[str, str] = field(default_factory=dict)
    """Any of ``EVALUATION_CHOICES``."""
    chain: TransformFiles | None = None
    """How to read the transforms. By default they are passed in turn."""

    def __post_init__(self) -> None:
        check_paired(self.inputs)

    def settings(self) -> dict[str, Any]:
        return {**asdict(self.options), **self.choices}

    def run(self, progress: Progress) -> Outcome:
        for path in self.inputs.values():
            existing(path)
        device = select_device(self.options.device)
        evidence = read_evidence(self.inputs, self.choices.get("coordinates"))
        volumes = read_volumes(self.inputs, self.choices, progress.part(0, 0.3))
        fixed, moving = volumes.get("fixed"), volumes.get("moving")
        chain = self.chain or TransformFiles(
            [path for role, path in self.inputs.items() if role.startswith("transform")]
        )
        transform, backward = chain.read(fixed, moving), None
        if "backward" in self.inputs:
            backward = read_transform(self.inputs["backward"], fixed=moving, moving=fixed, written_by=chain.written_by)
        began = time.perf_counter()
        evaluation = evaluate(
            transform,
            fixed,
            moving,
            **evidence,
            backward=backward,
            fixed_mask=volumes.get("fixed_mask"),
            tolerance_mm=None if isinstance(self.options.tolerance_mm, str) else self.options.tolerance_mm,
            device=self.options.device,
            progress=progress.part(0.3, 0.9),
            cancel=progress.cancel,
        )
        figures: dict[str, float | str] = {
            **evaluation_figures(evaluation),
            "seconds": time.perf_counter() - began,
            "device": device.name,
            "device_reason": device.reason,
        }
        view = None
        if fixed and moving and (self.outputs or self.summarised):
            view = Comparison(fixed, moving, transform)
        if self.outputs:
            progress(0.9, "Writing")
            report = evaluation_report(evaluation, view, volumes, {}, self.title, self.options.device)
            write_together({self.outputs["report"]: report.write_html, self.outputs["report_data"]: report.write_json})
        return Outcome(
            str(evaluation.verdict),
            evaluation.reasons,
            figures,
            list(self.outputs),
            thumbnail=view.thumbnail() if view else "",
            details=list(evaluation_lines(evaluation)),
        )
