"""Writing structures, whatever the format."""

import warnings
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..geometry.structures import Structures, checked_structures
from ..geometry.volume import Volume
from ..io import segmentation_files
from ..io.atomic import checked_target, replacing
from ..io.files import FilePath, as_path, checked_suffix
from ..io.volumes import WRITABLE_SUFFIXES, check_dicom_source, check_volume_name, write_volume
from .carrying import carry_structures

DICOM_FORMATS = ("RTSTRUCT", "SEG")


def write_structures(
    structures: Structures, path: FilePath, *, like: Volume | None = None, format: str | None = None
) -> None:
    """Write structures on the scan that they were carried to, or on the scan ``like`` in their own space.

    A ``.dcm`` file is an ``RTSTRUCT`` or a ``SEG``, as ``format`` says or else as they were read, and refers to that
    scan's series. A ``.seg.nrrd`` file has layers for those that overlap. Any other volume file is one label map.
    """
    scan = like or checked_structures(structures).grid
    if scan is None:
        raise InputError("Give the scan that the structures lie on, with like=.")
    target = as_path(path)
    format = format_for(target, checked_structures(structures), scan, format)
    if scan is not structures.grid or form_of(format) != form_of(structures.format):
        structures = carry_structures(structures, like=scan, form=form_of(format))
    if format in DICOM_FORMATS:
        from ..io.dicom import rtstruct, seg_writing

        with warnings.catch_warnings(action="ignore"):
            (rtstruct if format == "RTSTRUCT" else seg_writing).write(structures, target, scan)
    elif target.name.lower().endswith(".seg.nrrd") or _overlap(structures, target):
        with replacing(target) as draft:
            segmentation_files.write(structures, scan, draft)
    else:
        segments = segmentation_files.header_fields(structures)
        write_volume(replace(structures.labels(scan), segments=segments), target)


def format_for(path: Path, structures: Structures, scan: Volume, wanted: str | None = None) -> str:
    """The DICOM format that a file of this name gets, or nothing for a label map. Refuses what cannot be written."""
    if wanted is not None and str(wanted).upper() not in DICOM_FORMATS:
        raise InputError(f"The format must be {' or '.join(DICOM_FORMATS)}, not {wanted!r}.")
    checked_target(path)
    if checked_suffix(path, (".dcm", *WRITABLE_SUFFIXES), "a file of structures") != ".dcm":
        if wanted:
            raise InputError(f"{path}: the name of a DICOM {wanted.upper()} must end in .dcm.")
        check_volume_name(path, scan)
        return ""
    check_dicom_source(scan, "reference")
    if not structures:
        raise InputError("There are no structures, and a DICOM object needs at least one.")
    return (wanted or structures.format or "SEG").upper()


def form_of(format: str) -> str:
    return "contours" if format == "RTSTRUCT" else "voxels"


def _overlap(structures: Structures, path: Path) -> bool:
    """Whether layers are needed. Only NRRD has them."""
    layers = structures.layers()
    if any(layers) and path.suffix.lower() != ".nrrd":
        raise InputError(
            f"{structures[layers.index(1)].name!r} overlaps another structure, so one label map would lose voxels. "
            "Write a .seg.nrrd file, or choose structures that do not overlap by name."
        )
    return any(layers)
