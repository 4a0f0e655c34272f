"""Naming what a file or folder is, when it is no volume that can be read."""

import os
from itertools import islice
from pathlib import Path

from ..errors import InputError
from .formats import FORMATS, format_of

_CONVERT = "Convert it to NIfTI or NRRD, for example with {}."
_IN_SLICER = _CONVERT.format("Slicer")
_STACK = "Load the pictures as a stack, for example in ImageJ, set the voxel size, and save one TIFF."
_UNPACK = "Unpack it first."
_NO_VOLUME = "Give a volume."

# What a file is, the endings of its name, and the remedy.
_OTHERS = (
    ("a Philips PAR/REC scan", ".par .rec", _CONVERT.format("dcm2niix")),
    ("an AFNI data set", ".head .brik .brik.gz", _CONVERT.format("3dAFNItoNIFTI")),
    ("an ECAT scan", ".v", _CONVERT.format("dcm2niix")),
    ("an MRtrix image", ".mif .mih .mif.gz", _CONVERT.format("mrconvert")),
    ("a Bruker ParaVision scan", "2dseq", _CONVERT.format("BrkRaw")),
    ("a Varian FDF image", ".fdf", _CONVERT.format("its scanner's software")),
    ("an Interfile header", ".h33 .hv", _CONVERT.format("XMedCon")),
    ("a GE Kretz ultrasound volume", ".vol", _CONVERT.format("SlicerHeart")),
    ("a VTK file", ".vtk .vti", _IN_SLICER),
    ("a GIPL image", ".gipl .gipl.gz", _IN_SLICER),
    ("an MRC map", ".mrc .map", _IN_SLICER),
    ("a Scanco micro-CT scan", ".isq .aim", _IN_SLICER),
    ("a microscope's image", ".lsm .czi .lif .nd2 .ims .oib .pic", _CONVERT.format("Fiji")),
    ("a Zarr or N5 store", ".zarr .n5", _CONVERT.format("Fiji")),
    ("an archive of another kind than zip, tar or gzip", ".7z .rar .bz2 .xz .zst .iso", _UNPACK),
    ("an archive", ".zip .tar .tgz .tar.gz", "Give the archive that holds the images itself."),
    ("a picture without a voxel size", ".png .jpg .jpeg .bmp .gif .jp2 .webp", _STACK),
    ("a film", ".mp4 .avi .mov", _NO_VOLUME),
    ("raw voxels without a header", ".raw .zraw .raw.gz", "Give the .mhd or .nhdr file that describes them."),
    ("a NumPy array without a voxel size", ".npy .npz", "Make a Volume(array, ijk_to_ras) of it, and write that."),
    ("a surface mesh", ".stl .obj .ply .vtp .gii", _NO_VOLUME),
    ("a Slicer scene", ".mrb .mrml", "Open it in Slicer and save the volume."),
    ("a transform", ".tfm .xfm .lta", _NO_VOLUME),
    ("an HDF5 or MATLAB file, such as a transform", ".h5 .hdf5 .mat", _NO_VOLUME),
    ("a table or a list of points", ".csv .tsv .fcsv .json .xlsx", _NO_VOLUME),
    ("a document", ".pdf .html .txt .xml .docx", _NO_VOLUME),
)
_FILES_LOOKED_AT = 1000


def not_a_volume(path: Path, names: list[Path]) -> InputError:
    """The error for a path that holds no DICOM images. ``names`` are of the files in it, if it is an archive."""
    if path.is_dir():
        files = (Path(parent, name) for parent, _, names in os.walk(path) for name in sorted(names))
        names = list(islice(files, _FILES_LOOKED_AT))
    inside = [name for name in names if name != path and not name.name.startswith(".")]
    readable = next(((name, entry) for name in inside if (entry := format_of(name))), None)
    if (other := _other(path)) and (path.is_dir() or not inside):
        message = f"{path} is {other[0]}, which cannot be read as a volume. {other[1]}"
    elif readable:
        remedy = "Give that file itself." if path.is_dir() else "Unpack it, and give that file."
        message = f"{path} holds {readable[1].name}, such as {readable[0].name}, and not DICOM. {remedy}"
    elif found := min(filter(None, map(_other, inside)), key=_rank, default=None):
        message = f"{path} holds {found[0]}, but no DICOM images. {found[1]}"
    elif path.is_dir() or inside:
        message = f"{path} holds no DICOM images. {_choices()}"
    else:
        message = f"{path} is in no format that can be read as a volume. {_choices()}"
    return InputError(message, path=path, public="It holds no volume in a format that can be read.")


def _other(path: Path) -> tuple[str, str] | None:
    name = path.name.lower()
    return next(((what, remedy) for what, endings, remedy in _OTHERS if name.endswith(tuple(endings.split()))), None)


def _rank(other: tuple[str, str]) -> int:
    """Scans come first in the table, and say more about a folder than the notes beside them."""
    return [what for what, _, _ in _OTHERS].index(other[0])


def _choices() -> str:
    *others, last = (entry.suffixes[0] for entry in FORMATS)
    return f"Give DICOM, as a folder, file or zip archive, or a {', '.join(others)} or {last} file."
