"""Finding the DICOM images in a folder or an archive, without reading their pixels."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...errors import InputError
from ..archives import Member, Scratch, is_archive
from ..atomic import DRAFT_PREFIX
from ..files import reading
from ..formats import format_of
from .frames import Frame, frames_of
from .image_file import PREFIX_BYTES, ImageFile, starts_like_dicom

_Entry = tuple[Path, Member | None]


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


def archived_names(path: Path) -> list[Path]:
    """The names of the files in ``path``, if it is an archive."""
    return Scratch().names(path) if path.is_file() and is_archive(path) else []


def _files(path: Path) -> Iterator[ImageFile]:
    scratch = Scratch()
    if path.is_dir() or path.name.upper() == "DICOMDIR":
        # A DICOMDIR's index goes stale when files are copied or renamed; the files themselves do not.
        yield from _images(_loose(walk(path if path.is_dir() else path.parent), scratch))
        return
    with reading(path):
        packed = is_archive(path)
    entries: list[_Entry] = [(path, None)]
    if packed:
        entries = [(member.path, member) for member in scratch.unpack(path, _may_be_slice) if _is_shown(member, path)]
    images = list(_images(entries))
    yield from images
    if len(images) == 1 and images[0].path == path:
        yield from _rest_of_series(images[0], scratch)


def _rest_of_series(first: ImageFile, scratch: Scratch) -> Iterator[ImageFile]:
    if len(frames_of(first)) > 1 and not first.get("ConcatenationUID"):
        return
    paths = (path for path in sorted(first.path.parent.iterdir()) if path != first.path and _is_finished_file(path))
    others = list(_images(_loose(paths, scratch)))
    counts = Counter(file.series_uid for file in others)
    for file in others:
        # Slices that each have a series UID of their own may belong together too.
        both_alone = not counts[first.series_uid] and counts[file.series_uid] == 1
        if file.series_uid in (first.series_uid, "") or (both_alone and file.series_traits == first.series_traits):
            yield file


def _loose(paths: Iterable[Path], scratch: Scratch) -> Iterator[_Entry]:
    """Files as they are, or unpacked if they are gzipped slices. Archives of many files are opened only when named."""
    for path in paths:
        packed = path.suffix.lower() == ".gz" and not format_of(path)
        yield path, scratch.unpack_single(path, _may_be_slice) if packed else None


def _may_be_slice(start: bytes) -> bool:
    return starts_like_dicom(start) or len(start) < PREFIX_BYTES


def _is_shown(member: Member, archive: Path) -> bool:
    """False in the hidden folders of an archive, which are passed over like those of a folder."""
    return not any(name.startswith(".") for name in member.path.relative_to(archive).parts[:-1])


def _images(entries: Iterable[_Entry]) -> Iterator[ImageFile]:
    """A file too short to say what it is counts as a failed copy if it is named like the images beside it."""
    patterns, stubs = set(), {}
    for path, member in entries:
        pattern = path.parent, re.sub(r"\d+", "0", path.name)
        if file := ImageFile.open(path, member):
            patterns.add(pattern)
            yield file
        elif (member.size if member else path.stat().st_size) < PREFIX_BYTES:
            stubs[pattern] = path
    for pattern, path in stubs.items():
        if pattern in patterns:
            raise InputError(
                f"{path} is empty or truncated. Copy it again, or remove it if it is not a slice.",
                path=path,
                public="It is damaged or truncated.",
            )


def _is_finished_file(path: Path) -> bool:
    return path.is_file() and not path.name.startswith(DRAFT_PREFIX)


def walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = [
            name for name in sorted(folders) if not name.startswith(".") and Path(parent, name).resolve() not in visited
        ]
        yield from filter(_is_finished_file, (Path(parent, name) for name in sorted(names)))
