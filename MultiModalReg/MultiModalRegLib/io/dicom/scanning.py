"""Finding the DICOM images in a folder, without reading their pixels."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...errors import InputError
from ..atomic import DRAFT_PREFIX
from .frames import Frame, frames_of
from .image_file import PREFIX_BYTES, ImageFile


def scan(path: Path) -> tuple[list[Frame], dict[str, InputError]]:
    """The frames at ``path``, and for each series' UID the fault of a file of it that cannot be used."""
    frames: list[Frame] = []
    damaged: dict[str, InputError] = {}
    for file in _files(path):
        try:
            frames += frames_of(file)
        except InputError as error:
            if not file.series_uid:  # It could be a slice of any series here.
                raise
            damaged.setdefault(file.series_uid, error)
    return frames, damaged


def _files(path: Path) -> Iterator[ImageFile]:
    if path.is_dir() or path.name.upper() == "DICOMDIR":
        # A DICOMDIR's index goes stale when files are copied or renamed; the files themselves do not.
        yield from _images(_walk(path if path.is_dir() else path.parent))
    elif first := ImageFile.open(path):
        yield first
        if len(frames_of(first)) == 1 or first.get("ConcatenationUID"):
            others = (other for other in sorted(path.parent.iterdir()) if other != path and _is_finished_file(other))
            for file in _images(others):
                if file.series_uid in (first.series_uid, ""):
                    yield file


def _images(paths: Iterable[Path]) -> Iterator[ImageFile]:
    """A file too short to say what it is counts as a failed copy if it is named like the images beside it."""
    patterns, stubs = set(), {}
    for path in paths:
        pattern = path.parent, re.sub(r"\d+", "0", path.name)
        if file := ImageFile.open(path):
            patterns.add(pattern)
            yield file
        elif path.stat().st_size < PREFIX_BYTES:
            stubs[pattern] = path
    for pattern, path in stubs.items():
        if pattern in patterns:
            raise InputError(f"{path} is empty or truncated. Copy it again, or remove it if it is not a slice.")


def _is_finished_file(path: Path) -> bool:
    return path.is_file() and not path.name.startswith(DRAFT_PREFIX)


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = [
            name for name in sorted(folders) if not name.startswith(".") and Path(parent, name).resolve() not in visited
        ]
        yield from filter(_is_finished_file, (Path(parent, name) for name in sorted(names)))
