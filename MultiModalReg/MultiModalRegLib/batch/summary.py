"""A batch's table of results, with the doubtful rows first."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from ..jobs.failures import printable
from ..jobs.job import Outcome
from ..report.page import badge, page, table, tag, without_folders
from .manifest import Row

FILES = ("summary.csv", "summary.html")
_ORDER = ("error", "failed", "check", "good")
_FIGURES = {
    "motion_mm": "Motion (mm)",
    "motion_degrees": "Motion (°)",
    "overlap": "Overlap",
    "deformation_mm": "Deformation (mm)",
    "landmark_error_mm": "Landmarks (mm)",
    "seconds": "Time (s)",
    "device": "Device",
}


@dataclass(frozen=True)
class Entry:
    row: Row
    outcome: Outcome
    resumed: bool = False
    """Whether an earlier run had done it."""


def doubtful_first(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (_ORDER.index(entry.outcome.verdict), entry.row.line))


def tally(entries: Sequence[Entry]) -> str:
    counts = Counter(entry.outcome.verdict for entry in entries)
    parts = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _ORDER if counts[verdict])
    return f"{len(entries)} row{'s' * (len(entries) != 1)}: {parts}"


def as_csv(entries: Sequence[Entry]) -> str:
    about = list(dict.fromkeys(column for entry in entries for column in entry.row.cells))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["id", "verdict", "reasons", *_FIGURES, "folder", "line", *about])
    for entry in entries:
        row, outcome = entry.row, entry.outcome
        figures = (outcome.figures.get(name, "") for name in _FIGURES)
        folder = row.name if outcome.written else ""
        cells = [row.id, outcome.verdict, " ".join(outcome.reasons), *figures, folder, row.line]
        writer.writerow(map(_cell, [*cells, *(row.cells.get(column, "") for column in about)]))
    # The mark makes Excel read UTF-8.
    return "\N{ZERO WIDTH NO-BREAK SPACE}" + text.getvalue()


def as_html(entries: Sequence[Entry]) -> str:
    shown = [name for name in _FIGURES if any(name in entry.outcome.figures for entry in entries)]
    rows = (
        (
            tag("a", entry.row.id, href=f"{quote(entry.row.name)}/report.html")
            if "report" in entry.outcome.written
            else entry.row.id,
            badge(entry.outcome.verdict),
            _reasons_to_share(entry),
            *(_cell(entry.outcome.figures.get(name, "")) for name in shown),
        )
        for entry in entries
    )
    return page(
        "Batch summary",
        tag("p", tally(entries)),
        table(["Row", "Verdict", "Reasons", *map(_FIGURES.__getitem__, shown)], rows),
    )


def _reasons_to_share(entry: Entry) -> str:
    """An error names the input, which may be named for a patient, and lists series by their description and date."""
    text = " ".join(entry.outcome.reasons)
    for role, path in entry.row.job.inputs.items() if entry.row.job else ():
        text = re.sub(re.escape(str(path)) + r"(?=:| [a-z])", f"The {role.replace('_', ' ')} input", text)
    text = re.sub(r"(?<=^No file matches ).*", f"a pattern: see {FILES[0]}.", text)
    return without_folders(re.sub(r": \[[\d.]+\] .*", f": see {FILES[0]}.", text))


def _cell(value: object) -> str:
    """Text that a spreadsheet would take for a formula gets the apostrophe that marks it as text."""
    if isinstance(value, float):
        return f"{value:.2f}"
    text = printable(str(value))
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
