"""NRRD and MetaImage files, through SimpleITK."""

import errno
import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..geometry.matrices import affine
from ..geometry.volume import Forms, Volume
from .files import LPS_SIGNS, cause_of, mm_per_unit, not_in_format, reading, suffix_of
from .itk_names import itk_name
from .notes import fields_in, note_for
from .voxels import check_gzip_end, check_length, check_shape, check_voxel_count

LONGEST_MM = 1e12

# The names under which ITK carries DICOM tags into these files.
_MODALITY, _PATIENT_ID = "0008|0060", "0010|0020"
_IDENTIFYING = ("0010|0010", "0010|0030", "0008|0050")
# What Slicer says of a segment, less what holds for one grid only.
_SEGMENT_KEY = re.compile(r"Segment\d+_(?!Extent)\w+")
_SEGMENTS = "has segments"
NOTE_KEY = "MultiModalReg"
_SPACING_FIELDS = {"spacedirections", "spacings", "elementspacing", "elementsize"}
_DIRECTION_FIELDS = {"transformmatrix", "orientation", "rotation"}
_MATRIX_FIELDS = _SPACING_FIELDS | _DIRECTION_FIELDS
_ANATOMICAL_SPACE = re.compile(r"(left|right)-|(ras|las|lps)", re.IGNORECASE)


class _Voxels:
    """Lends an image's memory to a writable array, which then keeps the image alive. A copy would double the peak."""

    def __init__(self, image: object, view: np.ndarray) -> None:
        self._owners = image, view
        self.__array_interface__ = view.__array_interface__ | {"data": (view.ctypes.data, False)}


def read(path: Path) -> Volume:
    return read_layers(path)[0]


def is_segmentation(path: Path, *, layered: bool = False) -> bool:
    """Whether a NRRD header describes segments, as Slicer's does; with ``layered``, in several layers."""
    if not _is_nrrd(path):
        return False
    with reading(path):
        fields = read_header(path)[0]
    return _has_segments(path, fields) and (not layered or _layers(fields) > 1)


def read_layers(path: Path) -> list[Volume]:
    """One volume, or one for each layer of a segmentation."""
    import SimpleITK as sitk

    with reading(path, RuntimeError, ValueError), itk_name(path) as name:
        fields, offset = read_header(path)
        size = _stated_size(path, fields)
        layers = _layers(fields) if _has_segments(path, fields) else 1
        if layers > 1:
            check_voxel_count(*size)
            check_shape(size[1:])
        else:
            _check_axes(fields, size)
        reader = _reader(path, name, fields)
        check_shape(reader.GetSize(), reader.GetNumberOfComponents() // layers)
        check_complete(path, fields, offset, int(np.prod(size)) * voxel_type(reader).itemsize)
        image = reader.Execute()

        voxels = np.asarray(_Voxels(image, sitk.GetArrayViewFromImage(image))).reshape(*image.GetSize()[2::-1], layers)
        described = volume_fields(image, fields)
        return [Volume(voxels[..., layer], **described) for layer in range(layers)]


@contextmanager
def opened(path: Path) -> Iterator[tuple[Any, dict[str, str], int]]:
    """SimpleITK's reader once it has the header, and what ``read_header`` gives. Faults in the block name it."""
    with reading(path, RuntimeError, ValueError), itk_name(path) as name:
        fields, offset = read_header(path)
        _stated_size(path, fields)
        yield _reader(path, name, fields), fields, offset


def _stated_size(path: Path, fields: dict[str, str]) -> list[int]:
    size = [int(count) for count in fields.get("sizes", fields.get("dimsize", "")).split()]
    # A wrong number of axes would crash MetaImage's reader.
    sound = _is_nrrd(path) or (fields.get("elementdatafile") and fields.get("ndims") == str(len(size)))
    if not size or not sound:
        raise not_in_format("NRRD" if _is_nrrd(path) else "MetaImage")
    return size


def volume_fields(image: Any, fields: dict[str, str]) -> dict[str, Any]:
    """All arguments of a ``Volume`` but its array, from SimpleITK's image or reader and the header's fields."""
    matrix = ijk_to_ras_of(image)
    notes = {key: _text(image.GetMetaData(key)) for key in image.GetMetaDataKeys() if key.isascii()}
    return {
        "ijk_to_ras": matrix,
        "modality": notes.get(_MODALITY, ""),
        "patient_id": notes.get(_PATIENT_ID, ""),
        "identifiers": tuple(notes.get(tag, "") for tag in _IDENTIFYING),
        "segments": tuple(item for item in notes.items() if _SEGMENT_KEY.fullmatch(item[0])),
        "oriented": bool(fields.keys() & _DIRECTION_FIELDS)
        or ("spacedirections" in fields and bool(_ANATOMICAL_SPACE.match(fields.get("space", "")))),
        **_length_fields(fields, matrix),
        **fields_in(notes.get(NOTE_KEY, "")),
    }


def voxel_type(reader: Any) -> np.dtype:
    import SimpleITK as sitk

    return sitk.GetArrayFromImage(sitk.Image([1, 1, 1], reader.GetPixelID(), reader.GetNumberOfComponents())).dtype


def _reader(path: Path, name: str, fields: dict[str, str]) -> Any:
    import SimpleITK as sitk

    _check_geometry(fields)
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if _is_nrrd(path) else "MetaImageIO")
    reader.SetFileName(name)
    reader.ReadImageInformation()
    if any(key.startswith("Seq_Frame") for key in reader.GetMetaDataKeys()):
        raise InputError(
            "This is a tracked sweep of 2D frames (it has Seq_Frame tags), not a volume. Reconstruct a volume "
            "from it first, for example with SlicerIGT's Volume Reconstruction."
        )
    return reader


def ijk_to_ras_of(image: Any) -> np.ndarray:
    """Where SimpleITK puts the first three axes of an image."""
    axes = image.GetDimension()
    linear = (np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing())[:3, :3]
    return affine(np.diag(LPS_SIGNS)) @ affine(linear, image.GetOrigin()[:3])


@contextmanager
def quiet_itk() -> Iterator[None]:
    """Keep ITK's warnings off the terminal."""
    import SimpleITK as sitk

    earlier = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(earlier)


def detached_files(path: Path) -> list[Path]:
    """A header, and those of its data files that are there."""
    fields, offset = read_header(path)
    name = _data_name(fields)
    if name.upper().startswith("LIST"):
        files = [path.parent / os.fsdecode(line.strip()) for line in path.read_bytes()[offset:].splitlines()]
    elif "%" in name:
        pattern = path.parent / name.split()[0]
        files = list(pattern.parent.glob(re.sub(r"%\d*d", "*", glob.escape(pattern.name))))
    else:
        files = [path.parent / name]
    return [path, *filter(Path.is_file, files)]


def write(volume: Volume, array: np.ndarray, path: Path) -> None:
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(array, isVector=False)
    ijk_to_lps = np.diag(LPS_SIGNS) @ volume.ijk_to_ras[:3]
    image.SetSpacing(volume.spacing_mm.tolist())
    image.SetDirection((ijk_to_lps[:, :3] / volume.spacing_mm).ravel().tolist())
    image.SetOrigin(ijk_to_lps[:, 3].tolist())
    image.SetMetaData(NOTE_KEY, note_for(volume))
    for key, value in volume.segments if _is_nrrd(path) else ():
        image.SetMetaData(key, value)
        image.SetMetaData(f"{key.partition('_')[0]}_Extent", " ".join(f"0 {count - 1}" for count in volume.size))
    try:
        with itk_name(path) as name:
            sitk.WriteImage(image, name)
    except RuntimeError as error:
        raise OSError(errno.EIO, cause_of(error), name) from error
    # ITK does not report every failed write.
    if path.stat().st_size < read_header(path)[1] + array.nbytes:
        raise OSError(errno.ENOSPC, "The file was cut short. Is the disk full?", name)
    if _is_nrrd(path) and (forms := volume.stated_forms) and forms.nrrd_units:  # ITK writes no units.
        lines = f"\nspace units: {forms.nrrd_units}\nspace directions:".encode()
        path.write_bytes(path.read_bytes().replace(b"\nspace directions:", lines, 1))


def _text(value: str) -> str:
    """SimpleITK keeps bytes that are not UTF-8 in a form that it cannot write again."""
    return value.encode(errors="replace").decode().strip()


def _is_nrrd(path: Path) -> bool:
    return suffix_of(path) in (".nrrd", ".nhdr")


def read_header(path: Path) -> tuple[dict[str, str], int]:
    """The header's fields, for what ITK does not tell, and its length. Names are lower case, without spaces."""
    fields = {}
    with path.open("rb") as file:
        while line := file.readline(2**20).decode(errors="replace"):
            if match := re.match(r"([\w ]+): (.*)" if _is_nrrd(path) else r"\s*(\w+)\s*=(.*)", line):
                fields[match[1].replace(" ", "").lower()] = match[2].strip()
            elif _SEGMENT_KEY.match(line):
                fields[_SEGMENTS] = ""
            ended = "elementdatafile" in fields or fields.get("datafile", "").startswith("LIST")
            if ended or "\0" in line or (_is_nrrd(path) and not line.strip()):
                break
        return fields, file.tell()


def _has_segments(path: Path, fields: dict[str, str]) -> bool:
    return _SEGMENTS in fields or path.name.lower().endswith((".seg.nrrd", ".seg.nhdr"))


def _layers(fields: dict[str, str]) -> int:
    sizes = fields.get("sizes", "").split()
    listed = len(sizes) == 4 and sizes[0].isdecimal() and fields.get("kinds", "").lower().startswith(("list", "vector"))
    return max(int(sizes[0][:18]), 1) if listed else 1


def _check_axes(fields: dict[str, str], size: list[int]) -> None:
    """NRRD lists colour channels, and the frames of Slicer's sequences, as a first axis."""
    kind = fields.get("kinds", "").lower().partition(" ")[0]
    if len(size) > 3 and kind == "list" and size[0] > 1:
        raise InputError(
            f"It holds {size[0]} frames, as Slicer saves a 4D sequence. Export one frame. "
            "To correct a time series for motion, use the command motion or read_time_series.",
            public="It is a 4D image.",
        )
    if len(size) > 2 + (kind == "list") and re.search("color|vector|complex|list", kind):
        check_shape(size[1:], size[0])
    else:
        check_shape(size)


def _check_geometry(fields: dict[str, str]) -> None:
    """ITK never returns from inverting a matrix whose entries overflow."""
    for name in fields.keys() & _MATRIX_FIELDS:
        numbers = re.findall(r"[-+]?(?:inf|\d*\.?\d+\.?(?:e[-+]?\d+)?)", fields[name].lower())
        if any(abs(float(number)) > LONGEST_MM for number in numbers):
            raise InputError("Its voxel-to-world matrix has entries that are far too large. Export the scan again.")


def _data_name(fields: dict[str, str]) -> str:
    return fields.get("datafile", fields.get("elementdatafile", "LOCAL"))


def check_complete(path: Path, fields: dict[str, str], offset: int, voxel_bytes: int) -> None:
    data_name = _data_name(fields)
    if data_name.upper().startswith("LIST") or "%" in data_name:
        return
    data = path
    if data_name.upper() != "LOCAL":
        data, offset = path.parent / data_name, 0
        if not data.is_file():
            raise InputError(f"Its voxels are in {data_name}, which is missing. Keep the two files together.")
    encoding = fields.get("encoding", "raw").lower()
    deflated = encoding in ("gz", "gzip") or fields.get("compresseddata", "").lower() == "true"
    if "compresseddatasize" in fields:
        check_length(data, offset, int(fields["compresseddatasize"]))
    if deflated or (encoding == "raw" and fields.get("binarydata", "").lower() != "false"):
        check_length(data, offset, voxel_bytes, deflated=deflated)
    if encoding in ("gz", "gzip"):
        check_gzip_end(data, voxel_bytes)


def _length_fields(fields: dict[str, str], ijk_to_ras: np.ndarray) -> dict[str, Any]:
    """Slicer takes every length for millimetres, and a missing one for 1 mm. Transforms must fit there."""
    if not fields.keys() & _SPACING_FIELDS:
        return {"doubts": ("It gives no voxel size, so 1 mm was assumed, as in Slicer.",)}
    stated = re.findall(
        r'"([^"]*)"', fields.get("spaceunits", "" if "spacedirections" in fields else fields.get("units", ""))
    )
    scales = [mm_per_unit(unit) or 1.0 for unit in [*stated, "", "", ""][:3]]
    if scales == [1, 1, 1]:
        return {}
    scale = next(scale for scale in scales if scale != 1)
    doubt = (
        f"It gives lengths in units of {scale:g} mm. Slicer ignores a NRRD's units and takes them for millimetres, and "
        "so they were taken here. The other volume must be in the same unit, and all distances are in that unit."
    )
    in_mm = affine(np.diag(scales)) @ ijk_to_ras
    return {"doubts": (doubt,), "forms": Forms(ijk_to_ras, (in_mm,), nrrd_units=fields.get("spaceunits", ""))}
