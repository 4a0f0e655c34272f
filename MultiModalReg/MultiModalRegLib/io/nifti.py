"""NIfTI-1 and NIfTI-2, as one file or as a .hdr with its .img, and Analyze 7.5, from which that pair comes.

They go through nibabel because ITK's reader turns NaN into zero, accepts truncated files, and drops or refuses shear.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import InputError
from ..geometry.matrices import affine
from ..geometry.volume import Volume
from .files import LPS_SIGNS, not_in_format, reading, suffix_of
from .nifti_forms import is_sheared, placement, set_forms
from .notes import fields_in, note_for
from .voxels import check_shape, packing, read_voxels, rescaled, unpacking

SUFFIXES = (".nii", ".nii.gz")
PAIR_SUFFIXES = (".hdr", ".img", ".hdr.gz", ".img.gz")

_NIFTI1_BYTES, _NIFTI2_BYTES = 348, 540
_LABEL_INTENTS = (1002, 1003)


def read(path: Path) -> Volume:
    with opened(path) as (header, data_path, offset):
        size, dtype = header.get_data_shape(), header.get_data_dtype()
        # The fifth axis is for the values of one voxel.
        check_shape(size, len(dtype.names or "1") * (size[4] if len(size) > 4 else 1))
        stored = read_voxels(data_path, offset, size, dtype)
        slope, intercept = header.get_slope_inter()
        return Volume(rescaled(stored, slope or 1, intercept or 0), **volume_fields(header))


@contextmanager
def opened(path: Path) -> Iterator[tuple[Any, Path, int]]:
    """nibabel's header, the file with the voxels, and where they start. A fault in the block names the file."""
    from nibabel.spatialimages import HeaderDataError

    with reading(path, KeyError, ValueError, OverflowError, HeaderDataError), np.errstate(all="ignore"):
        paired = path.name.lower().endswith(PAIR_SUFFIXES)
        header_path, data_path = (_half(path, "hdr"), _half(path, "img")) if paired else (path, path)
        with unpacking(header_path) as file:
            header = read_header(file, paired)
        yield header, data_path, max(header.get_data_offset(), 0 if paired else header.single_vox_offset)


def pair_files(path: Path) -> list[Path]:
    """The header and the voxels, given either."""
    return [file for half in ("hdr", "img") for file in _spellings(path, half)[:1]]


def read_header(file: IO[bytes], paired: bool = False) -> Any:
    """nibabel's header, from the start of an unpacked stream."""
    import nibabel

    start = file.read(_NIFTI2_BYTES)
    if start[344:348] == (b"ni1\0" if paired else b"n+1\0"):
        return nibabel.Nifti1Header(start[:_NIFTI1_BYTES], check=False)
    if start[4:8] == (b"ni2\0" if paired else b"n+2\0") and len(start) == _NIFTI2_BYTES:
        return nibabel.Nifti2Header(start, check=False)
    if paired and nibabel.Spm2AnalyzeHeader.may_contain_header(start):
        return nibabel.Spm2AnalyzeHeader(start[:_NIFTI1_BYTES], check=False)
    raise not_in_format("NIfTI or Analyze" if paired else "NIfTI")


def volume_fields(header: Any) -> dict[str, Any]:
    """All arguments of a ``Volume`` but its array."""
    if "sform_code" not in header:  # Analyze has no orientation that programs agree on. This is ITK's guess.
        return {"ijk_to_ras": affine(np.diag(header["pixdim"][1:4] * LPS_SIGNS)), "oriented": False}
    fields = placement(header)
    if header["intent_code"] in _LABEL_INTENTS:
        fields["kind"] = "labels"
    return fields | fields_in(header["descrip"].item().decode("latin-1"))


def _half(path: Path, half: str) -> Path:
    spellings = _spellings(path, half)
    if not spellings:
        raise InputError(
            f"Its .{half} file is missing. Keep the .hdr and the .img together, under one name.",
            public="One of its two files is missing.",
        )
    return spellings[0]


def _spellings(path: Path, half: str) -> list[Path]:
    """The files that could be the "hdr" or "img" of a pair. Either may be gzipped, or be named in capitals."""
    name = path.name[:-3] if path.suffix.lower() == ".gz" else path.name
    if name.lower().endswith(half):
        return [path]
    endings = (half, half.upper(), f"{half}.gz", f"{half.upper()}.gz", f"{half.upper()}.GZ")
    return [file for ending in endings if (file := path.with_name(name[:-3] + ending)).is_file()]


def check_grid(grid: Volume, path: Path) -> None:
    """Refuse a grid that Slicer and other programs built on ITK would misplace, unless it came from NIfTI."""
    forms = grid.stated_forms
    if not (forms and forms.nifti) and is_sheared(grid.ijk_to_ras, grid.size):
        raise InputError(
            f"{path}: the grid is sheared, as with gantry tilt, and Slicer cannot read that from NIfTI. "
            "Use .nrrd or .mha.",
            public="The grid is sheared, and Slicer cannot read that from NIfTI.",
        )


def new_header(grid: Volume, dtype: np.dtype, frames: int | None = None) -> Any:
    """The header for voxels on ``grid``: one volume, or a number of frames."""
    import nibabel

    shape = (*grid.size.tolist(), *([] if frames is None else [frames]))
    header = nibabel.Nifti1Header() if max(shape) < 2**15 else nibabel.Nifti2Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_data_offset(header.single_vox_offset)
    set_forms(header, grid)
    header["descrip"] = note_for(grid)
    return header


def write(volume: Volume, array: np.ndarray, path: Path) -> None:
    with path.open("wb") as file, packing(file, suffix_of(path) == ".nii.gz") as stream:
        new_header(volume, array.dtype).write_to(stream)
        for plane in array:
            stream.write(plane.tobytes())
