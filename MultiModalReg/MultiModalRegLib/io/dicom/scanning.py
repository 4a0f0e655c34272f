"""Finding the DICOM images in a folder, without reading their pixels."""

import os
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError
from ..atomic import DRAFT_PREFIX
from .frames import Frame, frames_of
from .image_file import ImageFile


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
        yield from filter(None, map(ImageFile.open, _walk(path if path.is_dir() else path.parent)))
    elif first := ImageFile.open(path):
        yield first
        if len(frames_of(first)) == 1 or first.get("ConcatenationUID"):
            others = (other for other in sorted(path.parent.iterdir()) if other != path and _is_finished_file(other))
            for file in filter(None, map(ImageFile.open, others)):
                if file.series_uid in (first.series_uid, ""):
                    yield file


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
