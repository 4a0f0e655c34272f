"""Whether an input or an output is still what it was."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..io.files import contents, suffix_of
from ..io.transform_files import named_files
from ..io.volumes import image_files, is_image_file

# Files that are no part of a DICOM series beside them. Stored digests depend on this set, so it must not change.
_WHOLE = {".nrrd", ".mha", ".nii", ".nii.gz", ".h5", ".hdf5", ".tfm", ".txt", ".mat"}
_WHOLE |= {".csv", ".fcsv", ".json", ".mrk.json", ".html", ".log"}
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz")

Listing = Callable[[Path], Iterable[Path]]


@dataclass(frozen=True)
class Fingerprint:
    stamp: str
    """Of names, sizes and times. While it holds, the content need not be read again."""
    digest: str
    """Of the content, so that a copied or touched file still counts as the same."""


def input_fingerprint(
    path: Path, outputs: Path, known: Fingerprint | None = None, listing: Listing = contents
) -> Fingerprint:
    """Of all files that reading ``path`` may involve, apart from those of the batch in ``outputs``."""
    files = sorted(_files_behind(path, outputs, listing))
    # The change time also shows a file that was replaced by one of the same size and date.
    stamps = [
        (file, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for file in files for status in [file.stat()]
    ]
    stamp = _hash([(os.fsencode(file), *rest) for file, *rest in stamps])
    if known and known.stamp == stamp:
        return known
    # A DICOM file chooses one series among its neighbours.
    chosen = [_file_digest(*stamp) for stamp in stamps if stamp[0] == path]
    return Fingerprint(stamp, _hash([chosen, sorted(_file_digest(*stamp) for stamp in stamps)]))


def output_fingerprint(path: Path, known: Fingerprint | None = None) -> Fingerprint:
    """Of a file, or a folder of files. It survives a move to another name."""
    files = sorted(_tree(path)) if path.is_dir() else [path]
    stamp = _hash([(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)])
    if known and known.stamp == stamp:
        return known
    return Fingerprint(stamp, _hash([file.is_file() and _digest(file) for file in files]))


def _tree(folder: Path) -> Iterator[Path]:
    for entry in contents(folder):
        yield entry
        if entry.is_dir() and not entry.is_symlink():
            yield from _tree(entry)


def _files_behind(path: Path, outputs: Path, listing: Listing) -> set[Path]:
    if named := named_files(path):
        return {path, *(file for each in named for file in image_files(each) if file.is_file())}
    if path.is_dir() or path.name.upper() == "DICOMDIR":
        others = list(_walk(path if path.is_dir() else path.parent, {outputs.resolve()}, listing))
    elif is_image_file(path):
        return set(filter(Path.is_file, image_files(path)))
    elif suffix_of(path) in _WHOLE or path.name.lower().endswith(_ARCHIVES):
        others = []
    else:
        others = list(listing(path.parent))
    kept = {file for file in others if suffix_of(file) not in _WHOLE and not file.name.startswith(".")}
    return set(filter(Path.is_file, kept | {path}))


def _walk(folder: Path, skipped: set[Path], listing: Listing) -> Iterator[Path]:
    skipped.add(folder.resolve())
    for entry in listing(folder):
        if not entry.is_dir():
            yield entry
        elif not entry.name.startswith(".") and entry.resolve() not in skipped:
            yield from _walk(entry, skipped, listing)


@lru_cache(maxsize=1 << 14)
def _file_digest(path: Path, *stamp: int) -> str:
    """Remembered, since many rows often share one fixed scan."""
    return _digest(path)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
