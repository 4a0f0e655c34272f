"""CSV files as spreadsheets save them and people type them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError

MAX_BYTES = 64 << 20
_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 100


@dataclass(frozen=True)
class Table:
    head: str
    """The text down to the end of the header."""
    columns: list[str]
    """In the form that ``column_name`` gives."""
    rows: dict[int, list[str]]
    """The rows that are neither empty nor the header again, by their line number."""
    delimiter: str
    header: Sequence[str] = ()
    """The columns' names as they were typed."""

    def cells(self, line: int) -> dict[str, str]:
        """The filled cells of a row by column, without the spaces around them."""
        row = [cell.strip() for cell in self.rows[line]]
        if any(row[len(self.columns) :]):
            raise InputError(
                f"Line {line} has {len(row)} cells, but the header has {len(self.columns)}. "
                f"Put quotes around a cell that holds {self.delimiter!r}."
            )
        return {column: cell for column, cell in zip(self.columns, row, strict=False) if cell}

    def refuse_repeated(self, columns: Iterable[str]) -> None:
        for column in columns:
            if self.columns.count(column) > 1:
                raise InputError(f"There are {self.columns.count(column)} columns named {column}. Keep one.")


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"The file is larger than the limit of {MAX_BYTES >> 20} MB. Is it the right one?")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("The file is not UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8'.") from None


def find_table(text: str, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The table under the first line whose names, split at any usual delimiter, satisfy ``is_header``."""
    lines = io.StringIO(text).readlines()
    for index, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])
            columns = [column_name(cell) for cell in cells]
            if is_header(columns):
                rows = read_rows(lines[index + 1 :], delimiter, index + 2)
                rows = {number: row for number, row in rows.items() if list(map(column_name, row)) != columns}
                return Table("".join(lines[: index + 1]), columns, rows, delimiter, [cell.strip() for cell in cells])
    return None


def read_rows(lines: Sequence[str], delimiter: str, first_line: int) -> dict[int, list[str]]:
    """The rows that are not empty, by the line on which each starts."""
    # Strictly, since an unclosed quote would swallow the rows below it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = {}, first_line
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                rows[line] = row
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"Line {line} is not valid CSV ({error}). Check its quotes.") from None
    return rows


def column_name(cell: str) -> str:
    """``Fixed mask``, ``fixed-mask`` and ``FixedMask`` are all ``fixed_mask``."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower()))


def plain_number(cell: str) -> str:
    """A number as ``float`` reads it, from one with a decimal comma or a typographic minus."""
    return cell.strip().replace("\N{MINUS SIGN}", "-").replace(",", ".")
