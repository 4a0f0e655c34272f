"""Finding and opening the structure sets and segmentations among DICOM files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_partial

from ...errors import InputError
from ...geometry.structures import Structures
from ..archives import START_BYTES, Member, Scratch, Window, is_archive
from ..files import reading
from . import rtstruct, seg_reading
from .image_file import check_deflated_size, starts_like_dicom, structure_kind
from .scanning import walk

_MOST_RTSTRUCT_BYTES = 2**28
_PIXEL_DATA, _UNDEFINED_LENGTH = 0x7FE00010, 0xFFFFFFFF
_DIRECTORY_CLASS = b"1.2.840.10008.1.3.10"

Entry = tuple[Path, Member | None]


class _OtherDicomError(Exception):
    pass


def find(path: Path, *, alone: bool = False) -> list[Entry]:
    """The structure objects in a file, folder or archive. With ``alone``, none if there is other DICOM too."""

    def wanted(start: bytes) -> bool:
        if alone and starts_like_dicom(start) and not structure_kind(start) and _DIRECTORY_CLASS not in start:
            raise _OtherDicomError
        return bool(structure_kind(start))

    entries: list[Entry] = []
    scratch = Scratch()
    with suppress(_OtherDicomError):
        for file in walk(path) if path.is_dir() else [path]:
            with reading(file):
                if file == path and is_archive(file):
                    entries += [(member.path, member) for member in scratch.unpack(file, wanted)]
                elif file.suffix.lower() == ".gz":
                    entries += [(file, member) for member in [scratch.unpack_single(file, wanted)] if member]
                else:
                    with file.open("rb") as stream:
                        entries += [(file, None)] * wanted(stream.read(START_BYTES))
        return entries
    return []


def read_one(path: Path, entries: list[Entry]) -> Structures:
    """The only one of the objects that were found at ``path``."""
    if len(entries) > 1:
        names = ", ".join(str(name.relative_to(path)) for name, _ in entries[:12])
        raise InputError(
            f"{path} holds {len(entries)} structure sets or segmentations. Give the file of one: {names}.",
            path=path,
            public="It holds several structure sets or segmentations.",
        )
    return read(*entries[0])


def read(path: Path, member: Member | None) -> Structures:
    with reading(path, Exception), warnings.catch_warnings(action="ignore"), _opened(path, member) as stream:
        kind = structure_kind(stream.read(START_BYTES))
        if kind == "RTSTRUCT" and stream.seek(0, 2) > _MOST_RTSTRUCT_BYTES:
            raise InputError("A structure set may have at most 256 MB. Export fewer structures in one file.")
        check_deflated_size(stream)
        stream.seek(0)
        # Zeros after the last element would be read as empty elements, eight bytes at a time.
        dataset = read_partial(stream, lambda tag, *_: not 0 < tag <= _PIXEL_DATA, force=True)
        last = dataset.get_item(max(dataset.keys(), default=0), keep_deferred=True)
        if isinstance(last, RawDataElement) and _UNDEFINED_LENGTH != last.length > len(last.value or b""):
            raise EOFError("it ends within an element")
        return rtstruct.read(dataset) if kind == "RTSTRUCT" else seg_reading.read(dataset)


@contextmanager
def _opened(path: Path, member: Member | None) -> Iterator[Any]:
    """A stream that sets no memory aside for an element that claims to be longer than the file."""
    if member:
        yield member.open()
    else:
        with path.open("rb") as file:
            yield Window(file, 0, path.stat().st_size)
