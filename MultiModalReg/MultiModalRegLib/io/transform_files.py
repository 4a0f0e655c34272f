"""Transform files, whatever program wrote them, as parts from fixed to moving RAS."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry.volume import Volume
from .atomic import replacing
from .files import FilePath, as_path, checked_suffix, existing, reading, suffix_of
from .transforms import elastix, field_images, fsl, itk, itk_records
from .transforms.parts import Part, in_slicers_way

SUFFIXES = (".h5", ".hdf5", ".tfm", ".txt", ".mat")
"""Those of ITK's own transform files."""
WRITERS = ("itk", "slicer", "fsl")
"""The programs whose displacement fields can look alike and mean different things."""

_START_BYTES = 4096


def check_transform_name(path: FilePath, linear: bool = True) -> str:
    """The suffix of ``path``, if it is that of an ITK transform file. A ``.mat`` file holds only a linear one."""
    if linear:
        return checked_suffix(as_path(path), SUFFIXES, "an ITK transform file")
    return checked_suffix(as_path(path), SUFFIXES[:-1], "a deformable transform's file")


def write_parts(parts: Sequence[Part], path: FilePath) -> None:
    """Write an ITK transform file. An existing one is replaced atomically."""
    suffix = check_transform_name(path, len(parts) == 1 and isinstance(parts[0], np.ndarray))
    with replacing(path) as draft:
        itk_records.write_records(itk.records_of(parts), draft, suffix)


def read_parts(
    path: FilePath, fixed: Volume | None = None, moving: Volume | None = None, written_by: str | None = None
) -> list[Part]:
    """The parts in a file, in the order in which a point passes them."""
    source = existing(path)
    if written_by not in (None, *WRITERS):
        raise InputError(f"written_by must be one of {', '.join(WRITERS)}, not {written_by!r}.")
    with reading(source), np.errstate(all="ignore"):  # Whatever overflows is refused as infinite.
        parts = _read(source, fixed, moving, written_by)
    return in_slicers_way(parts) if written_by == "slicer" else parts


def named_files(path: Path) -> list[Path]:
    """The other files that a transform's file refers to, as elastix's do. Any other kind of file has none."""
    if suffix_of(path) not in (".txt", ".toml") or not path.is_file():
        return []
    with reading(path):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            is_elastix = elastix.is_parameter_text(file.read(_START_BYTES))
        return elastix.named_files(path, itk_records.read_text(path)) if is_elastix else []


def _read(path: Path, fixed: Volume | None, moving: Volume | None, written_by: str | None) -> list[Part]:
    if path.is_dir():
        raise InputError("It is a folder. Give the transform's file.", public="It is a folder, not a transform.")
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    suffix = suffix_of(path)
    if suffix in field_images.SUFFIXES:
        return field_images.read(path, fixed, moving, written_by)
    if suffix in (".h5", ".hdf5") or start.startswith(b"\x89HDF"):
        return itk.parts_of(itk_records.read_hdf5(path))
    if b"\0" not in start:
        return _read_text(path, fixed, moving)
    if suffix == ".mat":
        return itk.parts_of(itk_records.read_matlab(path))
    from .dicom.image_file import starts_like_dicom
    from .dicom.registration_reading import read_registration

    if starts_like_dicom(start):
        return read_registration(path, fixed, moving)
    raise _unknown()


def _read_text(path: Path, fixed: Volume | None, moving: Volume | None) -> list[Part]:
    text = itk_records.read_text(path)
    if re.search(r"^[ \t]*Transform[ \t]*:", text, re.MULTILINE):
        return itk.parts_of(itk_records.records_in(text))
    if elastix.is_parameter_text(text):
        return elastix.read(path, text, fixed, moving)
    if fsl.is_matrix_text(text):
        # Other programs write bare matrices too, with other axes and the other direction.
        if suffix_of(path) != ".mat":
            raise InputError(
                "It is a bare matrix, which does not say what axes and direction it uses. If it is from FSL, name it "
                ".mat; otherwise convert it to ITK's format."
            )
        return [fsl.matrix_in(text, fixed, moving)]
    raise _unknown()


def _unknown() -> InputError:
    return InputError(
        "The file is truncated or is not a transform from ITK, Slicer, ANTs, elastix or FSL, nor a DICOM registration. "
        "A transform in text must be saved as UTF-8, with decimal points.",
        public="It is truncated, or is not a transform that can be read.",
    )
