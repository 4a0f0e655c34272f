"""Rows that release 0.1 stored, brought to today's form without being computed again.

That release put the inputs' file names into reports and reasons, and into the folder's name of a row without an id.
"""

import base64
import io
import json
import re
import shutil
from dataclasses import replace
from html import escape
from pathlib import Path, PureWindowsPath

from PIL import Image

from ..jobs.job import Job, Outcome
from ..report.thumbnails import thumbnail
from .fingerprints import Fingerprint, input_fingerprint, output_fingerprint
from .manifest import NEUTRAL_PREFIX, Row, folder_name
from .store import FORMAT_VERSION, Store, StoredRecord, new_stage

_PAIR_DEFAULTS = {
    "model": "rigid",
    "preset": "default",
    "metric": "auto",
    "search": "auto",
    "node_spacing": "auto",
    "stiffness": 1.0,
    "bone": "free",
    "fixed_padding": "auto",
    "moving_padding": "auto",
    "device": "auto",
}
_MOSAIC_DEFAULTS = {
    "strategy": "simultaneous",
    "metric": "lncc",
    "optimiser": "gauss-newton",
    "search": "global",
    "neighbours": "compounded",
    "anchor": "first",
    "shadows": "auto",
    "skin": "auto",
    "blend": "feather",
    "spacing": "auto",
    "device": "auto",
}


def migrate(row: Row, job: Job, store: Store) -> None:
    if not row.has_id:
        store.rename(_former_name(row), row.name)
    record = store.record(row.name)
    if record.version == FORMAT_VERSION or not (record.outcome and store.is_whole(row.name, record)):
        return
    folder, stage = store.folder / row.name, new_stage(store.folder)
    stage.mkdir()
    outcome = _without_view_names(record.outcome)
    if {"report.html", "report.json"} <= record.outputs.keys():
        outcome = replace(outcome, thumbnail=_thumbnail_in(folder / "report.html"))
        _copy_report_without_names(folder, stage)
    renamed = _new_transform_names(record, job)
    for old in renamed.keys() & record.outputs.keys():
        shutil.copy2(folder / old, stage / renamed[old])
    kept = {file: known for file, known in record.outputs.items() if file not in renamed}
    defaults = _PAIR_DEFAULTS if "fixed" in record.inputs else _MOSAIC_DEFAULTS
    migrated = replace(
        record,
        version=FORMAT_VERSION,
        outputs=kept | {file.name: output_fingerprint(file) for file in stage.iterdir()},
        outcome=outcome,
        inputs={role: _renewed(known, job.inputs.get(role), store) for role, known in record.inputs.items()},
        chosen=[name for name, value in record.settings.items() if value != defaults.get(name)],
        asked=[renamed.get(file, file) for file in record.asked],
    )
    store.publish(row.name, stage, migrated)


def _renewed(known: Fingerprint, path: Path | None, store: Store) -> Fingerprint:
    """The fingerprint of an unchanged DICOM folder, which used to count ``Thumbs.db`` and ``desktop.ini`` too."""
    if path is None or input_fingerprint(path, store.folder, known, Path.iterdir).digest != known.digest:
        return known
    return input_fingerprint(path, store.folder, known)


def _former_name(row: Row) -> str:
    stems = (PureWindowsPath(text).name.split(".")[0] for text in row.about)
    words = (re.sub(r"[\W_]+", "_", stem)[:16].strip("_") for stem in stems)
    return folder_name("-".join([*filter(None, words), row.id.removeprefix(NEUTRAL_PREFIX)]))


def _without_view_names(outcome: Outcome) -> Outcome:
    named_view = re.compile(r"(view \d+) \(.*?\)(?=: |, view \d+ \(|\.$)")
    reasons = [named_view.sub(r"\1", reason) for reason in outcome.reasons]
    return replace(outcome, reasons=reasons, private_reasons=outcome.reasons)


def _thumbnail_in(report: Path) -> str:
    """The first three pictures that are called After are the fusion's."""
    pictures = re.findall(r'base64,([^"]+)" alt="After, ', report.read_text("utf-8"))[:3]
    return thumbnail([Image.open(io.BytesIO(base64.b64decode(each))) for each in pictures]) if pictures else ""


def _copy_report_without_names(folder: Path, stage: Path) -> None:
    html, data = (folder / "report.html").read_text("utf-8"), json.loads((folder / "report.json").read_bytes())
    for role, entry in data["inputs"].items():
        heading = f"<td>{escape(role.replace('_', ' ').capitalize())}</td>"
        html = re.sub(f"{heading}<td>[^<]*</td>", f"{heading}<td></td>", html, count=1)
        entry["name"] = ""
    (stage / "report.html").write_text(html, "utf-8")
    (stage / "report.json").write_text(json.dumps(data, indent=1) + "\n", "utf-8")


def _new_transform_names(record: StoredRecord, job: Job) -> dict[str, str]:
    """A mosaic's transforms were called view01.h5 and so on."""
    numbers = {file: int(found[1]) for file in record.asked if (found := re.fullmatch(r"view(\d+)\.h5", file))}
    roles = {file: f"transform {number}" for file, number in numbers.items()}
    return {file: job.outputs[role].name for file, role in roles.items() if role in job.outputs}
