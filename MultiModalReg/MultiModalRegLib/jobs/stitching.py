"""Stitching files into a mosaic."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..compute import select_device
from ..compute.progress import Progress
from ..errors import InputError
from ..geometry.volume import Volume
from ..io import write_volume
from ..io.files import existing, suffix_of
from ..io.volumes import check_volume_name, read_input
from ..mosaicing.options import MosaicOptions, check_view_count
from ..mosaicing.pipeline import mosaic
from ..report.mosaic import MosaicPictures, mosaic_report, renamed
from ..transforms.files import read_transform
from ..transforms.linear import as_linear
from .failures import concerning
from .job import Job, Outcome
from .outputs import Writer, write_together

_STEM_LETTERS = 48


def mosaic_inputs(views: Sequence[Path], initial: Sequence[Path] = ()) -> dict[str, Path]:
    check_view_count(len(views))
    if initial and len(initial) != len(views):
        raise InputError(f"There are {len(views)} views but {len(initial)} initial transforms. Give one for each view.")
    return _numbered("view", views) | _numbered("initial", initial)


def transform_outputs(folder: Path, views: Sequence[Path]) -> dict[str, Path]:
    """Each is named for its view's file. The view's number comes first, so that the names differ and sort in order."""
    digits = max(2, len(str(len(views))))
    stems = (view.name[: len(view.name) - len(suffix_of(view))][-_STEM_LETTERS:] for view in views)
    names = [f"{number:0{digits}}-{stem}-to-mosaic.h5" for number, stem in enumerate(stems, 1)]
    return _numbered("transform", [folder / name for name in names])


def surplus_outputs(folder: Path, views: Sequence[Path]) -> dict[str, Path]:
    """The transforms that a mosaic of other views left in the folder."""
    found = {path for path in folder.glob("*.h5") if re.fullmatch(r"\d{2,3}-.*-to-mosaic|view\d{2,3}", path.stem)}
    return _numbered("surplus", sorted(found - set(transform_outputs(folder, views).values())))


def _numbered(kind: str, paths: Sequence[Path]) -> dict[str, Path]:
    return {f"{kind} {number}": path for number, path in enumerate(paths, 1)}


@dataclass(frozen=True)
class StitchingJob(Job):
    """Inputs are ``mosaic_inputs``.

    Outputs are ``mosaic`` and any of ``coverage``, ``transform_outputs``, and ``report`` with ``report_data``.
    """

    options: MosaicOptions = field(default_factory=MosaicOptions)

    def __post_init__(self) -> None:
        self.options.check_count(sum(role.startswith("view") for role in self.inputs))
        for role in self.outputs.keys() & {"mosaic", "coverage"}:
            check_volume_name(self.outputs[role])

    def settings(self) -> dict[str, Any]:
        return asdict(self.options)

    def run(self, progress: Progress) -> Outcome:
        for path in self.inputs.values():
            existing(path)
        if self.options.device == "cuda":
            select_device("cuda")
        paths = {role: path for role, path in self.inputs.items() if role.startswith("view")}
        initial = [as_linear(read_transform(path)) for role, path in self.inputs.items() if role not in paths]
        views: list[Volume] = []
        for role, path in paths.items():
            progress(0.2 * len(views) / len(paths), f"Reading {role}")
            with concerning(path):
                views.append(read_input(path))
        stitched = mosaic(
            views,
            initial=initial or None,
            progress=progress.part(0.2, 0.75),
            cancel=progress.cancel,
            **asdict(self.options),
        )
        writers: dict[str, Writer] = {f"transform {n}": each.save for n, each in enumerate(stitched.transforms, 1)}
        compounded = None
        if placed := [view for view in stitched.views if view.placed]:
            compounded = stitched.compound(progress=progress.part(0.75, 0.9), cancel=progress.cancel)
            writers["mosaic"] = partial(write_volume, compounded)
            if "coverage" in self.outputs:
                writers["coverage"] = partial(write_volume, stitched.coverage())
        progress(0.9, "Writing")
        pictures = None if compounded is None else MosaicPictures(stitched, compounded)
        if "report" in self.outputs:
            report = mosaic_report(stitched, pictures, self.title)
            writers |= {"report": report.write_html, "report_data": report.write_json}
        written = [role for role in self.outputs if role in writers]
        write_together({self.outputs[role]: writers[role] for role in written})
        figures: dict[str, float | str] = {
            "motion_mm": max((view.motion_mm for view in placed), default=0.0),
            "motion_degrees": max((view.motion_degrees for view in placed), default=0.0),
            "overlap": float(np.mean([pair.overlap for pair in stitched.pairs] or [0])),
            "seconds": stitched.seconds,
            "device": stitched.device,
            "device_reason": stitched.device_reason,
        }
        named = renamed(stitched, [f"{role} ({path.name})" for role, path in paths.items()])
        thumbnail = pictures.thumbnail() if pictures else ""
        return Outcome(str(stitched.verdict), stitched.reasons, figures, written, named.reasons, thumbnail)
