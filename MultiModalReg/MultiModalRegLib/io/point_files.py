"""Lists of points: Slicer's markups (.mrk.json, .fcsv) and CSV. Their axes are read or given, never guessed."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..geometry.landmarks import partners
from .atomic import replacing
from .files import LPS_SIGNS, checked_suffix, existing, reading, suffix_of
from .tables import Table, column_name, find_table, plain_number, read_rows, read_text

_SIGNS = {"RAS": np.ones(3), "LPS": np.array(LPS_SIGNS)}
_MILLIMETRES = {"mm": 1.0, "um": 1e-3}
_AXES = {"ras": "RAS", "lps": "LPS", "xyz": None}
_SUM = re.compile(r"(grand_|sub_?)?totals?|sum")
_UNPLACED = (math.nan,) * 3


@dataclass(frozen=True, eq=False)
class PointFile:
    ras: np.ndarray
    """(n, 3) in millimetres. A point that was listed but never placed is NaN."""
    labels: Sequence[str]
    """One for each point; empty text where the file gives none."""
    text_with: Callable[[np.ndarray], str]
    """The file's text with other RAS points. Its labels, axes and all else stay."""
    suffixes: Sequence[str]
    named_axes: Sequence[str | None]
    """For each of its lists, the axes that the file names, if any."""

    def write_mapped(self, transform: Callable[[np.ndarray], np.ndarray], path: Path) -> None:
        checked_suffix(path, self.suffixes, "these points")
        mapped, placed = self.ras.copy(), ~np.isnan(self.ras[:, 0])
        mapped[placed] = transform(self.ras[placed])
        with replacing(path) as draft:
            draft.write_text(self.text_with(mapped), "utf-8")


def is_point_file(path: Path) -> bool:
    return suffix_of(path) in _READERS and not path.is_dir()


def read_points(path: Path, coordinates: str | None = None) -> PointFile:
    """``coordinates`` is RAS or LPS, and serves a file that does not name its axes. It must not contradict one."""
    return _read_all([path], coordinates)[0]


def read_landmarks(fixed: Path, moving: Path, coordinates: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The RAS points of two files, so ordered that they pair. ``coordinates`` may be meant for one of them alone."""
    first, second = _read_all([fixed, moving], coordinates)
    return first.ras, second.ras[partners(first.labels, second.labels)]


def _read_all(paths: Sequence[Path], coordinates: str | None) -> list[PointFile]:
    given = None if coordinates is None else coordinates.upper()
    if given is not None and given not in _SIGNS:
        raise InputError(f"coordinates must be RAS or LPS, not {coordinates!r}.")
    files = [_read(path, given) for path in paths]
    if given and all(all(file.named_axes) for file in files):
        for path, file in zip(paths, files, strict=True):
            if other := next((axes for axes in file.named_axes if axes != given), None):
                raise InputError(
                    f"{path} says that its points are {other}, but --coordinates says {given}. "
                    "Leave out --coordinates, or if the file is wrong, correct it.",
                    path=path,
                    public="It names other axes than the coordinates that were given.",
                )
    return files


def _read(path: Path, given: str | None) -> PointFile:
    read = _READERS[checked_suffix(existing(path), _READERS, "a point file")]
    with reading(path, json.JSONDecodeError, RecursionError):
        points = read(read_text(path), given)
        if np.isnan(points.ras).all():
            raise InputError("The file holds no points.")
        return points


def _signs(declared: str | None, given: str | None) -> np.ndarray:
    axes = declared or given
    if axes is None:
        raise InputError(
            "The file does not say whether its points are RAS or LPS. Pass --coordinates, or in a CSV file name the "
            "columns r, a, s or l, p, s."
        )
    if axes not in _SIGNS:
        raise InputError(f"The points are in {axes} coordinates. Save them as RAS or LPS.")
    return _SIGNS[axes]


def _point(values: Iterable[object], where: str) -> list[float]:
    cells = [str(value) for value in values]
    try:
        point = [float(plain_number(cell)) for cell in cells]
    except ValueError:
        point = []
    if len(point) != 3 or not all(map(math.isfinite, point)):
        raise InputError(f"{where} needs three numbers, but has {cells}.")
    return point


def _read_markups(text: str, given: str | None) -> PointFile:
    document = json.loads(text)
    controls: list[tuple[dict[str, Any], np.ndarray]] = []
    ras: list[Any] = []
    try:
        for markup in document["markups"]:
            to_ras = _signs(markup.get("coordinateSystem"), given) * _markup_unit_mm(markup)
            if markup.get("type") in ("ROI", "Plane"):
                raise InputError(f"It holds a {markup['type']}, which is more than its points. Transform it in Slicer.")
            for measurement in markup.get("measurements", []):
                measurement.pop("value", None)  # It would be stale; Slicer measures again.
            for control in markup.get("controlPoints", []):
                placed = control.get("positionStatus", "defined") == "defined"
                ras.append(to_ras * _point(control["position"], f"Point {len(ras) + 1}") if placed else _UNPLACED)
                controls.append((control, to_ras))
    except (KeyError, TypeError, AttributeError, IndexError):
        raise InputError("The file is not in the format of Slicer's markups.") from None

    def text_with(points: np.ndarray) -> str:
        for (control, to_ras), point in zip(controls, points, strict=True):
            if not np.isnan(point[0]):
                control["position"] = (point / to_ras).tolist()
        return json.dumps(document, indent=4) + "\n"

    labels = [str(control.get("label", "")) for control, _ in controls]
    named_axes = [markup.get("coordinateSystem") for markup in document["markups"]]
    return PointFile(np.reshape(ras, (-1, 3)), labels, text_with, (".mrk.json", ".json"), named_axes)


def _markup_unit_mm(markup: dict[str, Any]) -> float:
    unit = markup.get("coordinateUnits", "mm")
    unit = unit[0] if isinstance(unit, list) else unit
    if unit not in _MILLIMETRES:
        raise InputError(f"The points are in the unit {unit!r}. Save them in mm.")
    return _MILLIMETRES[unit]


def _read_fcsv(text: str, given: str | None) -> PointFile:
    lines = text.splitlines(keepends=True)
    head = "".join(takewhile(lambda line: line.startswith("#"), lines))
    declared = re.search(r"CoordinateSystem\s*=\s*(\w+)", head)
    axes = {"0": "RAS", "1": "LPS", "2": "IJK"}.get(declared[1], declared[1]) if declared else None
    above = head.count("\n")
    rows = read_rows(lines[above:], ",", above + 1)
    # Slicer's unnamed fifteenth column is 2 for a placed point.
    placed = [line for line, row in rows.items() if row[14:15] in ([], [""], ["2"])]
    return _from_table(Table(head, [], rows, ","), [1, 2, 3], 11, placed, axes, given, ".fcsv")


def _read_csv(text: str, given: str | None) -> PointFile:
    table = find_table(text, lambda columns: bool(_axes_among(columns)))
    if table is None:
        raise InputError("No header names the columns r, a, s or l, p, s or x, y, z. Add one.")
    table = replace(table, columns=[column.removesuffix("_mm") for column in table.columns])
    letters, *others = _axes_among(table.columns)
    if others:
        raise InputError(
            f"There are two sets of coordinates: {', '.join(letters)} and {', '.join(others[0])}. Keep one."
        )
    table.refuse_repeated(letters)
    placed = [line for line in table.rows if table.cells(line).get("defined") != "0"]
    columns = [table.columns.index(letter) for letter in letters]
    for line, row in table.rows.items():
        if any(_SUM.fullmatch(column_name(cell)) for cell in row):
            raise InputError(f"Line {line} is a total, not a point. Remove it, or if it is a point, rename it.")
    label = next((table.columns.index(name) for name in ("label", "name") if name in table.columns), None)
    return _from_table(table, columns, label, placed, _AXES[letters], given, ".csv")


def _axes_among(columns: Sequence[str]) -> list[str]:
    return [letters for letters in _AXES if set(letters) <= {column.removesuffix("_mm") for column in columns}]


def _from_table(
    table: Table,
    columns: Sequence[int],
    label: int | None,
    placed: Iterable[int],
    axes: str | None,
    given: str | None,
    suffix: str,
) -> PointFile:
    signs = _signs(axes, given)
    cells = {line: [cell for column in columns for cell in table.rows[line][column : column + 1]] for line in placed}
    ras = [signs * _point(cells[line], f"Line {line}") if line in cells else _UNPLACED for line in table.rows]
    marks = {mark for row in cells.values() for mark in ".," if mark in "".join(row)}
    if len(marks) > 1:
        raise InputError(
            "The coordinates hold both points and commas. Use one decimal mark and no thousands separator."
        )
    mark = "," if "," in marks else "."

    def text_with(points: np.ndarray) -> str:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=table.delimiter, lineterminator="\n")
        for (line, row), point in zip(table.rows.items(), points * signs, strict=True):
            new = dict(zip(columns, point, strict=True)) if line in cells else {}
            writer.writerow(f"{new[n]:.6f}".replace(".", mark) if n in new else cell for n, cell in enumerate(row))
        return table.head + text.getvalue()

    labels = [row[label].strip() if label is not None and label < len(row) else "" for row in table.rows.values()]
    return PointFile(np.reshape(ras, (-1, 3)), labels, text_with, (suffix,), [axes])


_READERS = {".mrk.json": _read_markups, ".json": _read_markups, ".fcsv": _read_fcsv, ".csv": _read_csv}
