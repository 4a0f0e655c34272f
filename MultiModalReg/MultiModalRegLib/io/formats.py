"""The table of volume formats. Whatever matches no entry is tried as DICOM, whose files may have any name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..geometry.volume import Volume
from . import itk_images, mgh, minc, nifti, tiff


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Path], Volume]
    write: Callable[[Volume, np.ndarray, Path], None] | None = None
    """Gets the volume, its voxels in a type that files can hold, and a draft that has the target's suffix."""
    check_grid: Callable[[Volume, Path], None] | None = None
    """Refuses, before any long work, a grid that the format cannot hold."""
    files: Callable[[Path], list[Path]] | None = None
    """All the files that are read, if the header and the voxels are apart."""


FORMATS = (
    Format("NRRD", (".nrrd",), itk_images.read, itk_images.write),
    Format("NRRD", (".nhdr",), itk_images.read, files=itk_images.detached_files),
    Format("MetaImage", (".mha",), itk_images.read, itk_images.write),
    Format("MetaImage", (".mhd",), itk_images.read, files=itk_images.detached_files),
    Format("NIfTI", nifti.SUFFIXES, nifti.read, nifti.write, nifti.check_grid),
    Format("Analyze", nifti.PAIR_SUFFIXES, nifti.read, files=nifti.pair_files),
    Format("MGZ", mgh.SUFFIXES, mgh.read),
    Format("MINC", minc.SUFFIXES, minc.read),
    Format("TIFF", tiff.SUFFIXES, tiff.read),
)


def format_of(path: Path) -> Format | None:
    """The entry for a file's name, in upper or lower case."""
    name = path.name.lower()
    return next((entry for entry in FORMATS if name.endswith(entry.suffixes)), None)
