"""Reading a manifest: a CSV table with one job on each row."""

import difflib
import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from ..errors import InputError
from ..io.files import existing, reading
from ..io.tables import Table, find_table, read_text
from ..jobs.job import Job
from ..registration.options import SETTINGS
from .rows import KINDS, Cells, Defaults, RowKind

NEUTRAL_PREFIX = "row-"
_NAME_LETTERS = 48
# Common in studies' tables, though they resemble columns of ours.
_EVERYDAY_COLUMNS = ("modality", "label", "labels")
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|summary\.(csv|html)", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int
    id: str
    has_id: bool
    """Whether the manifest gives the id. Otherwise it is a neutral one."""
    name: str
    """Of its folder: the id, as far as file systems allow."""
    cells: Sequence[str]
    """As the manifest has them."""
    about: Sequence[str]
    """The cells of the required columns."""
    job: Job | None
    fault: InputError | None
    """Why there is no job."""


@dataclass(frozen=True)
class Manifest:
    name: str
    """Of its file."""
    header: Sequence[str]
    """The columns' names as they were typed."""
    rows: Sequence[Row]
    ignored_columns: Sequence[str]
    files: Sequence[Path]
    """The manifest, and every file that it names."""


def read_manifest(path: Path, defaults: Defaults) -> Manifest:
    """A fault in one row stays with that row; one in the header refuses the file."""
    path = existing(path).absolute()
    with reading(path):
        table = find_table(read_text(path), lambda columns: any(set(kind.required) <= {*columns} for kind in KINDS))
        if table is None:
            wanted = ", or ".join(" and ".join(kind.required) for kind in KINDS)
            raise InputError(f"No line names the columns {wanted}. Add that header, and save the file as CSV.")
        # The columns of a kind that the header does not name, such as a spacing beside pairs, are the user's own.
        kinds = [kind for kind in KINDS if {*kind.required} & {*table.columns}]
        ignored = _ignored_columns(table, kinds)
        if not table.rows:
            raise InputError("There are no rows under the header.")
    rows, files, lines_by_name, repeats = [], [path], dict[str, int](), Counter[str]()
    file_columns = [column for kind in kinds for column in (*kind.required, *kind.files)]
    for line in table.rows:
        id, has_id, name, about, job, fault = f"line {line}", True, "", [], None, None
        try:
            cells = Cells(table.cells(line), path.parent, defaults)
            files += cells.paths(file_columns).values()
            id = cells.values.get("id", id)
            kind = _kind_of(cells.values, kinds)
            about = [cells.values[column] for column in kind.required]
            if "id" not in cells.values:
                id, has_id = _neutral_id(about, repeats), False
            name = folder_name(id)
            if (first := lines_by_name.setdefault(name.casefold(), line)) != line:
                message = f"Line {first} has the same id. Give each row its own."
                raise InputError(message, public="Another row has the same id.")
            job = replace(kind.job(cells), title=id, summarised=True)
            files += job.inputs.values()
        except InputError as error:
            fault = error
        rows.append(Row(line, id, has_id, name, table.rows[line], about, job, fault))
    return Manifest(path.name, table.header, rows, ignored, files)


def folder_name(id: str) -> str:
    """A name that is safe on every system. One that had to be changed gets a digest, which keeps it unique."""
    id = unicodedata.normalize("NFC", id)
    safe = re.sub(r"[^\w .+-]", "_", id)[:_NAME_LETTERS].strip(" .")
    if safe and safe == id and not _RESERVED.fullmatch(safe):
        return safe
    return f"{safe.replace('.', '_')}-{_short_digest(id)}".lstrip("-")


def _neutral_id(paths: Iterable[str], repeats: Counter[str]) -> str:
    """A digest of the row's own cells, so that adding, removing or sorting other rows does not change it."""
    id = NEUTRAL_PREFIX + _short_digest("\n".join(PureWindowsPath(text).as_posix() for text in paths))
    repeats[id] += 1
    return id if repeats[id] == 1 else f"{id}-{repeats[id]}"


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _kind_of(values: Mapping[str, str], named: Sequence[RowKind]) -> RowKind:
    kinds = [kind for kind in named if values.keys() & kind.required]
    # A kind may use another's columns as well, as an evaluation uses fixed and moving.
    kinds = [kind for kind in kinds if not any({*kind.required} <= {*other.files} for other in kinds)]
    if len(kinds) > 1:
        raise InputError(f"The row fills both {kinds[0].required[0]} and {kinds[1].required[0]}. Keep one.")
    kind = kinds[0] if kinds else named[0]
    for column in kind.required:
        if column not in values:
            raise InputError(f"The cell {column} is empty.", public="A required cell is empty.")
    for column in sorted(values.keys() & _known_columns(named) - {"id", *kind.columns}):
        raise InputError(f"The cell {column} does not apply to a row with {' and '.join(kind.required)}. Empty it.")
    return kind


def _known_columns(kinds: Sequence[RowKind]) -> set[str]:
    return {"id", *(column for kind in kinds for column in kind.columns)}


def _ignored_columns(table: Table, kinds: Sequence[RowKind]) -> list[str]:
    """The user's own columns. One that looks meant for us is refused, as ignoring it would change the results."""
    known = sorted(_known_columns(kinds))
    table.refuse_repeated(known)
    files = [column for kind in kinds for column in kind.files]
    ignored = [column for column in dict.fromkeys(table.columns) if column and column not in known]
    for column in ignored:
        words = set(column.split("_"))
        meant = difflib.get_close_matches(column, known, 1, 0.8)
        meant += [name for name in files if set(name.split("_")) <= words]
        meant += [name for name in known if name in (f"fixed_{column}", f"moving_{column}")]
        meant = [name for name in dict.fromkeys(meant) if name not in table.columns and _may_mean(table, column, name)]
        if meant and column not in _EVERYDAY_COLUMNS:
            raise InputError(
                f"The column {column} is unknown, but resembles {' and '.join(meant)}. Correct its name, or if it is "
                "your own, name it differently."
            )
    return ignored


def _may_mean(table: Table, column: str, name: str) -> bool:
    """A column such as subject is no slip for the setting subjects unless it holds one of that setting's words."""
    if name not in SETTINGS or SETTINGS[name].limits:
        return True
    index = table.columns.index(column)
    words = {cell.strip().lower() for row in table.rows.values() for cell in row[index : index + 1]}
    return not words.isdisjoint(choice.lower() for choice in SETTINGS[name].choices)
