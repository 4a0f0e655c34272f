"""Reading and writing volumes, whatever their format."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry.kinds import guess_kind
from ..geometry.volume import Volume
from . import itk_images, nifti, undo
from .atomic import replacing
from .files import FilePath, as_path, checked_suffix, existing, suffix_of

WRITABLE_SUFFIXES = (*itk_images.SUFFIXES, *nifti.SUFFIXES)
_IMAGE_SUFFIXES = (*WRITABLE_SUFFIXES, *itk_images.DETACHED_SUFFIXES)


def read_volume(path: FilePath, series: str | int | None = None) -> Volume:
    """Read a NRRD, NIfTI or MetaImage file, or DICOM: a folder, a DICOMDIR, or any one file of a series.

    Where DICOM holds several volumes, ``series`` chooses one, by its key in ``list_series`` or by its series' UID.
    Of an UNDO pair it chooses ``fixed`` or ``moving``.
    """
    volume = _read(existing(path), series)
    return replace(volume, kind=guess_kind(volume))


def _read(source: Path, series: str | int | None) -> Volume:
    if source.is_file() and suffix_of(source) == undo.SUFFIX:
        return undo.read_role(source, series)
    if not is_image_file(source):
        from . import dicom

        return dicom.read(source, series)
    if series is not None:
        raise InputError(f"{source} is not DICOM, so it has no series to choose from.")
    return nifti.read(source) if suffix_of(source) in nifti.SUFFIXES else itk_images.read(source)


def list_series(path: FilePath) -> dict[str, str]:
    """The volumes in a DICOM folder or file: for each, the key that ``read_volume`` takes and a description."""
    from . import dicom

    if is_image_file(existing(path)):
        raise InputError(f"{path} is not DICOM, so it has no series to choose from.")
    return {key: stack.description for key, stack in dicom.find_stacks(existing(path)).items()}


def check_dicom_source(volume: Volume, role: str) -> None:
    """Refuse, before any long work, a "fixed" or "moving" volume that DICOM output could not refer to."""
    from .dicom.source import source_of

    source_of(volume, role)


def write_volume(volume: Volume, path: FilePath) -> None:
    """Write a ``.nrrd``, ``.mha``, ``.nii`` or ``.nii.gz`` file. An existing one is replaced atomically."""
    if not isinstance(volume, Volume):
        raise InputError(f"write_volume takes a Volume and then a path, but got {type(volume).__name__} first.")
    module = nifti if check_volume_name(path, volume) in nifti.SUFFIXES else itk_images
    dtype = volume.array.dtype.newbyteorder("=")
    if dtype.kind == "b":
        dtype = np.dtype(np.uint8)
    elif dtype.kind == "f":
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    with replacing(path) as draft:
        module.write(volume, volume.array.astype(dtype, copy=False), draft)


def check_volume_name(path: FilePath, grid: Volume | None = None) -> str:
    """The suffix of ``path``, if ``write_volume`` can write that format, and a volume on ``grid`` in it."""
    target = as_path(path)
    if suffix_of(target) in itk_images.DETACHED_SUFFIXES:
        raise InputError(
            f"{target}: a header and its separate data file cannot be replaced in one safe step. "
            "Use .nrrd or .mha, which hold the same in one file."
        )
    suffix = checked_suffix(target, WRITABLE_SUFFIXES, "a volume")
    if grid is not None and suffix in nifti.SUFFIXES:
        nifti.check_grid(grid, target)
    return suffix


def is_image_file(path: Path) -> bool:
    return not path.is_dir() and suffix_of(path) in _IMAGE_SUFFIXES
