"""The page on which a batch is reviewed: a picture and a line for each row. It names no file."""

import math
from collections.abc import Sequence
from itertools import groupby
from urllib.parse import quote

from ..report.page import Html, badge, page, tag
from .summary import FILES, Entry, tally

_HEADINGS = {"error": "No result", "failed": "Failed", "check": "To be checked", "good": "Good"}
_FIGURES = {
    "landmark_error_mm": "landmarks {:.1f} mm off",
    "framewise_displacement_mm": "{:.2f} mm from frame to frame",
    "dice": "Dice {:.2f}",
    "uncertainty_mm": "typical error under {:.1f} mm",
    "share_over_5_mm": "{:.0%} may be over 5 mm off",
    "mean_motion_mm": "moved {:.1f} mm",
    "turn_degrees": "turned {:.0f}°",
}
_GUIDE = (
    "The worst rows come first. Pictures show the fixed scan in blue and the aligned scan in orange: a coloured rim "
    f"is a sign of misalignment. Click a row for its report. {FILES[0]} has all figures, and each error in full."
)


def summary_page(entries: Sequence[Entry]) -> str:
    """``entries`` are sorted by verdict."""
    groups = {verdict: list(group) for verdict, group in groupby(entries, lambda entry: entry.outcome.verdict)}
    links = (tag("a", f"{_HEADINGS[verdict]} ({len(group)})", href=f"#{verdict}") for verdict, group in groups.items())
    sections = (
        tag("section", tag("h2", _HEADINGS[verdict], id=verdict), *map(_case, group))
        for verdict, group in groups.items()
    )
    return page(
        "Batch summary", tag("p", tally(entries)), tag("nav", *links), tag("p", _GUIDE, class_="note"), *sections
    )


def _case(entry: Entry) -> Html:
    row, outcome = entry.row, entry.outcome

    def linked(content: str) -> str:
        return tag("a", content, href=f"{quote(row.name)}/report.html") if "report" in outcome.written else content

    first, *others = outcome.reasons
    words = tag(
        "div",
        tag("p", badge(outcome.verdict), tag("b", linked(row.id)), tag("span", f"line {row.line}", class_="note")),
        tag("p", first, title=" ".join(others)),
        tag("p", _figures(entry), class_="note"),
    )
    if not outcome.thumbnail:
        return tag("div", words, class_=f"case plain {outcome.verdict}")
    picture = tag("img", src=outcome.thumbnail, alt="Axial, coronal and sagittal fusion")
    return tag("div", linked(picture), words, class_=f"case {outcome.verdict}")


def _figures(entry: Entry) -> str:
    own = entry.outcome.figures
    # A mosaic has only the motion of a view's centre.
    figures = {
        "mean_motion_mm": own.get("motion_mm", math.nan),
        "turn_degrees": own.get("motion_degrees", math.nan),
        **own,
    }
    if float(own.get("share_over_5_mm", 1)) < 0.005:
        del figures["share_over_5_mm"]
    values = {text: float(figures.get(name, math.nan)) for name, text in _FIGURES.items()}
    return " \N{MIDDLE DOT} ".join(text.format(value) for text, value in values.items() if math.isfinite(value))
