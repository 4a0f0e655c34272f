"""What all readers and writers share: names, errors that name the file, and ITK's and DICOM's axes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from ..errors import InputError

FilePath = str | PathLike[str]

LPS_SIGNS = (-1.0, -1.0, 1.0)
"""Turns RAS coordinates into LPS, and back."""

_MM_PER_UNIT = {
    1e3: "m meter metre",
    25.4: "in inch inches",
    10.0: "cm centimeter centimetre",
    1.0: "mm millimeter millimetre",
    1e-3: "um \N{MICRO SIGN}m \N{GREEK SMALL LETTER MU}m micron micrometer micrometre",
    1e-6: "nm nanometer nanometre",
}
_FILE_BROWSERS_OWN = {".ds_store", "thumbs.db", "desktop.ini"}


def as_path(path: FilePath) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"A file name must be text or a path, not {type(path).__name__}.")
    if not str(path):
        raise InputError("The file name is empty.")
    return Path(path).expanduser()


def existing(path: FilePath) -> Path:
    result = as_path(path)
    if not result.exists():
        message = f"{result} does not exist. Check the name and the folder."
        raise InputError(message, path=result, public="It does not exist.")
    return result


def contents(folder: Path) -> list[Path]:
    """What a folder holds, less what Finder and Explorer put into any folder that they show."""
    return [
        path
        for path in sorted(folder.iterdir())
        if path.name.lower() not in _FILE_BROWSERS_OWN and not path.name.startswith("._")
    ]


def suffix_of(path: Path) -> str:
    """The suffix in lower case. ``.nii.gz`` and ``.mrk.json`` count as one."""
    name = path.name.lower()
    return next((double for double in (".nii.gz", ".mrk.json") if name.endswith(double)), path.suffix.lower())


def checked_suffix(path: Path, allowed: Iterable[str], what: str) -> str:
    *others, last = allowed
    suffix = suffix_of(path)
    if suffix not in (*others, last):
        choices = f"{', '.join(others)} or {last}" if others else last
        raise InputError(f"{path}: the name of {what} must end in {choices}.")
    return suffix


def mm_per_unit(unit: str) -> float | None:
    """None for anything but a known unit of length."""
    name = unit.strip().lower()
    spellings = {name, name.removesuffix("s")} if len(name) > 3 else {name}
    return next((mm for mm, names in _MM_PER_UNIT.items() if spellings & set(names.split())), None)


class FileError(InputError):
    """An ``InputError`` that already names its file."""


@contextmanager
def reading(path: Path, *damage: type[Exception]) -> Iterator[None]:
    """Name ``path`` in any ``InputError``. The ``damage`` types are what a library raises for a broken file."""
    faults: tuple[type[Exception], ...] = (OSError, *damage)
    try:
        yield
    except (FileError, MemoryError):
        raise
    except InputError as error:
        raise FileError(f"{path}: {error}", path=path, public=error.public) from None
    except faults as error:
        if isinstance(error, OSError) and error.strerror:
            message = f"{path} cannot be read: {error.strerror}."
            raise FileError(message, path=path, public="The system refuses to read it.") from error
        message = f"{path} is damaged or truncated ({cause_of(error)}). Copy or export it again."
        raise FileError(message, path=path, public="It is damaged or truncated.") from error


def not_in_format(name: str) -> InputError:
    return InputError(
        f"The file is truncated or is not {name}. Copy or export it again.",
        public="It is truncated, or is not in the format that its name says.",
    )


def cause_of(error: Exception) -> str:
    """The last line of a library's message, which is where ITK puts the cause."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1].split("): ")[-1].strip(" .-")[:200]
