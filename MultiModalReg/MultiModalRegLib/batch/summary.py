"""A batch's table of results, the worst first."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..io.tables import column_name
from ..jobs.job import Outcome
from .manifest import Row

FILES = ("summary.csv", "summary.html")
VERDICTS = ("error", "failed", "check", "good")
_FIGURES = (
    "motion_mm",
    "motion_degrees",
    "overlap",
    "deformation_mm",
    "framewise_displacement_mm",
    "landmark_error_mm",
    "landmark_max_mm",
    "dice",
    "surface_distance_mm",
    "surface_distance_95_mm",
    "uncertainty_mm",
    "uncertainty_worst_mm",
    "share_over_5_mm",
    "mean_motion_mm",
    "max_motion_mm",
    *(f"shift_{axis}_mm" for axis in "ras"),
    *(f"rotation_{axis}_degrees" for axis in "ras"),
    "jacobian_min",
    "jacobian_max",
    "inverse_consistency_mm",
    "seconds",
    "device",
)
# The figures that say how far off a result is or may be.
_ERRORS = ("landmark_error_mm", "surface_distance_mm", "uncertainty_mm")
_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Entry:
    row: Row
    outcome: Outcome
    resumed: bool = False
    """Whether an earlier run had done it."""


def worst_first(entries: Iterable[Entry]) -> list[Entry]:
    """By verdict, then by the largest of the errors that were measured or estimated."""

    def rank(entry: Entry) -> tuple[int, float, int]:
        error_mm = max(0, *(float(entry.outcome.figures.get(name, 0)) for name in _ERRORS))
        return VERDICTS.index(entry.outcome.verdict), -error_mm, entry.row.line

    return sorted(entries, key=rank)


def tally(entries: Sequence[Entry]) -> str:
    counts = Counter(entry.outcome.verdict for entry in entries)
    parts = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
    return f"{len(entries)} row{'s' * (len(entries) != 1)}: {parts}"


def as_csv(entries: Sequence[Entry], manifest_header: Sequence[str]) -> str:
    ours = ["id", "verdict", "reasons", *_FIGURES, "folder", "line"]
    carried = _carried_columns(manifest_header, ours)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*ours, *map(_cell, carried.values())])
    for entry in entries:
        row, outcome = entry.row, entry.outcome
        figures = (outcome.figures.get(name, "") for name in _FIGURES)
        folder = row.name if outcome.verdict != "error" else ""
        cells = [row.id, outcome.verdict, " ".join(outcome.full_reasons), *figures, folder, row.line]
        cells += [row.cells[index] if index < len(row.cells) else "" for index in carried]
        writer.writerow(map(_cell, cells))
    # The mark makes Excel read UTF-8.
    return "\N{ZERO WIDTH NO-BREAK SPACE}" + text.getvalue()


def _carried_columns(header: Sequence[str], ours: Sequence[str]) -> dict[int, str]:
    """The manifest's columns by their place, under names that no other column has."""
    carried: dict[int, str] = {}
    for index, typed in enumerate(header):
        plain = column_name(typed)
        if not typed or plain == "id":
            continue
        name = plain if plain in ("fixed", "moving", "views") else typed
        while name.casefold() in map(str.casefold, (*ours, *carried.values())):
            name = f"manifest_{name}"
        carried[index] = name
    return carried


def _cell(value: object) -> str:
    """Text that a spreadsheet would take for a formula gets the apostrophe that marks it as text."""
    if isinstance(value, float):
        return f"{value:z.2f}" if math.isfinite(value) else ""
    text = _CONTROL_CODES.sub(" ", str(value)).strip()
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text) else text
