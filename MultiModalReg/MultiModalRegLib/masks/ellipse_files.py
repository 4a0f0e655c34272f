"""Ellipses as a CSV table."""

from pathlib import Path

from ..errors import InputError
from ..io.files import existing, reading
from ..io.tables import find_table, plain_number, read_text
from .ellipses import Ellipses

COLUMNS = ("slice", "x", "y", "radius_x", "radius_y")


def read_ellipses(path: Path) -> Ellipses:
    ellipses: dict[int, list[float]] = {}
    with reading(existing(path)):
        table = find_table(read_text(path), lambda columns: set(COLUMNS) <= set(columns))
        if table is None:
            raise InputError(f"No line names the columns {', '.join(COLUMNS)}. Add that header.")
        table.refuse_repeated(COLUMNS)
        if not table.rows:
            raise InputError("There are no rows under the header.")
        for line in table.rows:
            cells = table.cells(line)
            number, *ellipse = (_number(cells.get(column, ""), column, line) for column in COLUMNS)
            if not number.is_integer():
                raise InputError(f"The slice on line {line} is {number:g}, which is not a whole number.")
            if ellipses.setdefault(int(number), ellipse) != ellipse:
                raise InputError(f"Line {line} gives slice {number:g} a second ellipse. Keep one.")
    return ellipses


def _number(cell: str, column: str, line: int) -> float:
    try:
        return float(plain_number(cell))
    except ValueError:
        raise InputError(f"The {column} on line {line} is {cell!r}, which is not a number.") from None
