"""Landscapes and capture ranges as plots and tables."""

import csv
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io.atomic import replacing
from ..io.files import FilePath, as_path, checked_suffix
from ..studies.capture import Capture
from ..studies.sweeps import UNITS, Landscape
from .charts import BOTTOM, INK, LEFT, RIGHT, TOP, Scale, chart, curve, text
from .page import Html, tag

_RISING = np.array([(16, 28, 66), (11, 102, 195), (96, 190, 180), (255, 244, 170)])
_SIGNED = np.array([(11, 102, 195), (247, 247, 247), (217, 95, 2)])
_SHADES = 64
_MOST_CELLS = 256
_MARKS = {
    "good": ("#0b66c3", "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z"),
    "check": ("#e69500", "m0-5l5 9h-10z"),
    "failed": ("#b3261e", "m-4-4h8v8h-8z"),
}


def write_study(study: Landscape | Capture, path: FilePath, *, derivative: str | None = None) -> None:
    """Write a plot as ``.svg`` or all numbers as ``.csv``. An existing file is replaced atomically.

    A landscape's plot shows its values or, with ``derivative``, its derivative with respect to that parameter.
    """
    if not isinstance(study, Landscape | Capture):
        raise InputError(f"write_study takes a landscape or a capture range, not {type(study).__name__}.")
    if derivative is not None and not (isinstance(study, Landscape) and derivative in study.axes):
        raise InputError(f"There is no derivative with respect to {derivative!r}. Name a parameter that varies.")
    suffix = checked_suffix(as_path(path), (".svg", ".csv"), "a study")
    with replacing(path) as draft:
        if suffix == ".csv":
            _write_table(_columns(study), draft)
        else:
            draft.write_text(_capture(study) if isinstance(study, Capture) else _landscape(study, derivative), "utf-8")


def _columns(study: Landscape | Capture) -> dict[str, np.ndarray]:
    if isinstance(study, Capture):
        numbers = {name: getattr(study, name) for name in ("start_mm", "shift_mm", "degrees", "error_mm", "seconds")}
        return numbers | {"verdict": np.array(study.verdicts)}
    grids = np.meshgrid(*study.axes.values(), indexing="ij")
    columns = {f"{name}_{UNITS[name]}": grid for name, grid in zip(study.axes, grids, strict=True)}
    return columns | {"value": study.values} | {f"derivative_{name}": each for name, each in study.derivatives.items()}


def _write_table(columns: dict[str, np.ndarray], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in zip(*(column.ravel().tolist() for column in columns.values()), strict=True):
            writer.writerow(
                cell if isinstance(cell, str) else "" if math.isnan(cell) else f"{cell:.7g}" for cell in row
            )


def _landscape(study: Landscape, derivative: str | None) -> str:
    values = study.values if derivative is None else study.derivatives[derivative]
    if np.isnan(values).all():
        raise InputError("The volumes overlap too little for a derivative at any of these offsets.")
    name = study.metric if derivative is None else f"d {study.metric} / d {derivative}"
    labels, offsets = [f"{axis} ({UNITS[axis]})" for axis in study.axes], list(study.axes.values())
    peak = ", ".join(f"{axis} = {offset:.4g}" for axis, offset in study.peak.items())
    title = name if derivative else f"{name}, highest at {peak}"
    if len(offsets) == 1:
        x, y = Scale(offsets[0][0], offsets[0][-1], LEFT, RIGHT), Scale.around(values, BOTTOM, TOP)
        return chart(title, x, labels[0], y, name, curve(x(offsets[0]), y(values)))
    # Finer cells than the picture has points would only make the file large.
    across, up = (slice(None, None, -(-len(each) // _MOST_CELLS)) for each in offsets)
    edges = [_edges(offsets[0][across]), _edges(offsets[1][up])]
    x, y = Scale(edges[0][0], edges[0][-1], LEFT, RIGHT), Scale(edges[1][0], edges[1][-1], BOTTOM, TOP)
    content = list(_heat_map(values[across, up], x(edges[0]), y(edges[1]), derivative is not None))
    best_x, best_y = study.peak.values()
    content.append(tag("path", d=f"M{x(best_x)} {y(best_y)}m-5 0h10m-5-5v10", stroke=INK, fill="none"))
    return chart(title, x, labels[0], y, labels[1], *content)


def _edges(centres: np.ndarray) -> np.ndarray:
    between = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - between[0]], between, [2 * centres[-1] - between[-1]]])


def _heat_map(values: np.ndarray, xs: np.ndarray, ys: np.ndarray, signed: bool) -> Iterator[Html]:
    """Cells with one path for each shade, and the key to the shades."""
    reach = float(np.nanmax(np.abs(values))) or 1.0
    key = Scale(-reach, reach, BOTTOM, TOP) if signed else Scale.around(values, BOTTOM, TOP)
    stops = _SIGNED if signed else _RISING
    shades = np.minimum((values - key.low) / (key.high - key.low) * _SHADES // 1, _SHADES - 1)
    rungs = np.linspace(BOTTOM, TOP, _SHADES + 1)
    for shade in range(_SHADES):
        place = (shade + 0.5) / _SHADES * (len(stops) - 1)
        colour = "#" + "".join(f"{round(np.interp(place, range(len(stops)), channel)):02x}" for channel in stops.T)
        cells = "".join(f"M{xs[i]} {ys[j]}H{xs[i + 1]}V{ys[j + 1]}H{xs[i]}z" for i, j in np.argwhere(shades == shade))
        rung = f"M{RIGHT + 20} {rungs[shade]}h16V{rungs[shade + 1]}h-16z"
        yield tag("path", d=cells + rung, fill=colour, stroke=colour, stroke_width=0.7)
    yield from (text(words, RIGHT + 42, at + 4, "start") for at, words in key.ticks())


def _capture(study: Capture) -> str:
    errors = np.maximum(study.error_mm, study.tolerance_mm / 1e4)
    x = Scale(0, 1.04 * study.start_mm.max() or 1, LEFT, RIGHT)
    low, high = min(errors.min(), study.tolerance_mm), max(errors.max(), study.tolerance_mm)
    y = Scale(10 ** math.floor(math.log10(low / 1.2)), 10 ** math.ceil(math.log10(1.2 * high)), BOTTOM, TOP, True)
    limit = float(y(study.tolerance_mm))
    content = [
        tag("path", d=f"M{LEFT} {limit}H{RIGHT}", stroke=INK, stroke_dasharray="5 4", fill="none"),
        tag("path", d=f"M{RIGHT + 18} {TOP + 76}h16", stroke=INK, stroke_dasharray="5 4", fill="none"),
        text("tolerance", RIGHT + 40, TOP + 80, "start"),
    ]
    for row, (verdict, (colour, mark)) in enumerate(_MARKS.items()):
        mine = np.array(study.verdicts) == verdict
        places = [*zip(x(study.start_mm[mine]), y(errors[mine]), strict=True), (RIGHT + 26, TOP + 10 + 22 * row)]
        content.append(tag("path", d="".join(f"M{a} {b}{mark}" for a, b in places), fill=colour, fill_opacity=0.85))
        content.append(text(f"{verdict} ({mine.sum()})", RIGHT + 40, TOP + 14 + 22 * row, "start"))
    return chart(study.summary[0].removesuffix("."), x, "Error at the start (mm)", y, "Error at the end (mm)", *content)
