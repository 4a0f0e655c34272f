"""Reading and writing volumes, whatever their format."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..geometry.kinds import guess_kind
from ..geometry.volume import Volume
from . import undo
from .atomic import replacing
from .files import FilePath, as_path, checked_suffix, existing, reading, suffix_of
from .formats import FORMATS, Format, format_of

if TYPE_CHECKING:
    from ..geometry.structures import Structures

_ALL_STRUCTURES = "all"
WRITABLE_SUFFIXES = tuple(suffix for entry in FORMATS if entry.write for suffix in entry.suffixes)


def read_volume(path: FilePath, series: str | int | None = None) -> Volume:
    """Read a NRRD, NIfTI, MetaImage, Analyze, MGZ, MINC or TIFF file, or DICOM.

    DICOM is a folder, a DICOMDIR, an archive, or any one file of a series. Where it holds several volumes, ``series``
    chooses one, by its key in ``list_series`` or by its series' UID. Of an UNDO pair, it is ``fixed`` or ``moving``.
    Structures, as ``read_structures`` takes them, give a label map in which the smaller of two that overlap shows.
    """
    return read_input(path, series, "series=KEY")


def read_input(path: FilePath, series: str | int | None = None, option: str | None = None) -> Volume:
    """``read_volume`` for a command. ``option`` is how its user chooses a series, such as "--fixed-series KEY"."""
    volume = _read(existing(path), series, option)
    return replace(volume, kind=guess_kind(volume))


def _read(source: Path, series: str | int | None, option: str | None) -> Volume:
    if source.is_file() and suffix_of(source) == undo.SUFFIX:
        return undo.read_role(source, series, option)
    if (structures := _structures(source)) is not None:
        with reading(source):
            return _label_map(structures if series in (None, _ALL_STRUCTURES) else structures.select(str(series)))
    entry = _image_format(source)
    if entry is None:
        from . import dicom

        return dicom.read(source, series, option)
    if series is not None:
        raise no_series(source)
    return entry.read(source)


def list_series(path: FilePath) -> dict[str, str]:
    """The volumes in a DICOM folder, archive or file: the key that ``read_volume`` takes, and a description."""
    from . import dicom

    source = existing(path)
    if is_image_file(source):
        raise no_series(source)
    if (structures := _structures(source)) is not None:
        return {_ALL_STRUCTURES: f"{structures.format}, {len(structures)} structures"}
    return {key: stack.description for key, stack in dicom.find_stacks(source).items()}


def _structures(path: Path) -> "Structures | None":
    from .structures import holds_structures, read_structures

    return read_structures(path) if holds_structures(path) else None


def _label_map(structures: "Structures") -> Volume:
    from .segmentation_files import header_fields

    return replace(structures.labels(), segments=header_fields(structures))


def no_series(path: Path) -> InputError:
    message = f"{path} is not DICOM, so it has no series to choose from."
    return InputError(message, path=path, public="It is not DICOM, so it has no series to choose from.")


def check_dicom_source(volume: Volume, role: str) -> None:
    """Refuse, before any long work, a "fixed" or "moving" volume that DICOM output could not refer to."""
    from .dicom.source import source_of

    source_of(volume, role)


def write_volume(volume: Volume, path: FilePath) -> None:
    """Write a ``.nrrd``, ``.mha``, ``.nii`` or ``.nii.gz`` file. An existing one is replaced atomically."""
    if not isinstance(volume, Volume):
        raise InputError(f"write_volume takes a Volume and then a path, but got {type(volume).__name__} first.")
    check_volume_name(path, volume)
    entry = format_of(as_path(path))
    assert entry and entry.write
    with replacing(path) as draft:
        entry.write(volume, volume.array.astype(file_type(volume.array.dtype), copy=False), draft)


def file_type(dtype: np.dtype) -> np.dtype:
    """The nearest type that image files can hold."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


def check_volume_name(path: FilePath, grid: Volume | None = None) -> str:
    """The suffix of ``path``, if ``write_volume`` can write that format, and a volume on ``grid`` in it."""
    target = as_path(path)
    entry = format_of(target)
    if entry and entry.files:
        raise InputError(
            f"{target}: a header and its separate data file cannot be replaced in one safe step. "
            "Use .nrrd, .mha or .nii, which hold the same in one file."
        )
    suffix = checked_suffix(target, WRITABLE_SUFFIXES, "a volume")
    if grid is not None and entry and entry.check_grid:
        entry.check_grid(grid, target)
    return suffix


def is_image_file(path: Path) -> bool:
    """Whether ``path`` is in one of the table's formats, and so not DICOM."""
    return _image_format(path) is not None


def image_files(path: Path) -> list[Path]:
    """The files that reading an image file involves: itself, and any that hold its header or voxels."""
    entry = _image_format(path)
    return sorted({path, *(entry.files(path) if entry and entry.files else ())})


def _image_format(path: Path) -> Format | None:
    entry = None if path.is_dir() else format_of(path)
    # Some scanners name their DICOM files .img, and slide scanners write files that are both DICOM and TIFF.
    return None if entry is None or _has_dicom_prefix(path) else entry


def _has_dicom_prefix(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(134)[128:] == b"DICM\2\0"
    except OSError:  # The format's reader says why.
        return False
