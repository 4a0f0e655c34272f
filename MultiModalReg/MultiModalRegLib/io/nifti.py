"""NIfTI-1 and NIfTI-2 files.

They go through nibabel because ITK's reader turns NaN into zero, accepts truncated files, and drops or refuses shear.
"""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..geometry.matrices import affine, nearest_orthogonal
from ..geometry.volume import Volume
from .files import LPS_SIGNS, reading, suffix_of
from .notes import fields_in, note_for
from .voxels import check_gzip_end, check_length, check_shape, rescaled

SUFFIXES = (".nii", ".nii.gz")

_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_SCANNER = 1
_HARMLESS_SHEAR_VOXELS = 0.1


def read(path: Path) -> Volume:
    import nibabel
    from isal import igzip, isal_zlib
    from nibabel.spatialimages import HeaderDataError

    deflated = suffix_of(path) == ".nii.gz"
    damage: tuple[Any, ...] = (EOFError, KeyError, ValueError, isal_zlib.error, HeaderDataError)
    with reading(path, *damage), igzip.open(path) if deflated else path.open("rb") as file:
        start = file.read(540)
        header: Any
        if start[344:347] == b"n+1":
            header = nibabel.Nifti1Header(start[:348], check=False)
        elif start[4:7] == b"n+2" and len(start) == 540:
            header = nibabel.Nifti2Header(start, check=False)
        else:
            raise InputError("The file is truncated or is not NIfTI. Copy or export it again.")
        size, dtype = header.get_data_shape(), header.get_data_dtype()
        # The fifth axis is for the values of one voxel.
        check_shape(size, len(dtype.names or "1") * (size[4] if len(size) > 4 else 1))
        offset = max(header.get_data_offset(), header.single_vox_offset)
        voxel_bytes = int(np.prod(size)) * dtype.itemsize
        check_length(path, offset, voxel_bytes, deflated=deflated)
        if deflated:
            check_gzip_end(path, offset + voxel_bytes)

        stored = np.empty(size[2::-1], dtype.newbyteorder("="))
        file.seek(offset)
        for plane in stored:  # Slice by slice, so that unpacking needs no second copy of the volume.
            data = file.read(plane.nbytes)
            if len(data) < plane.nbytes:
                raise EOFError("the voxels end early")
            plane[:] = np.frombuffer(data, dtype).reshape(plane.shape)
        file.read(1)  # Reaching the end makes gzip compare its checksum.
        slope, intercept = header.get_slope_inter()
        matrix, oriented = _placement(header)
        matrix[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
        fields: dict[str, Any] = {"oriented": oriented, **fields_in(header["descrip"].item().decode("latin-1"))}
        return Volume(rescaled(stored, slope or 1, intercept or 0), matrix, **fields)


def _placement(header: Any) -> tuple[np.ndarray, bool]:
    """Choose between the two matrices of a header as ITK does, so that our transforms fit the volume in Slicer."""
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    sform = header.get_sform() if header["sform_code"] > 0 else None
    if sform is not None and (header["sform_code"] == _SCANNER or header["qform_code"] <= 0):
        return sform, True
    if header["qform_code"] <= 0:
        return affine(np.diag(header["pixdim"][1:4] * LPS_SIGNS)), False
    qform = header.get_qform()
    # A qform cannot hold shear. Where it is only the squared-up sform, the sform is the truth.
    if sform is not None and np.allclose(_without_shear(sform), qform, atol=1e-3):
        return sform, True
    return qform, True


def _without_shear(matrix: np.ndarray) -> np.ndarray:
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    return affine(nearest_orthogonal(matrix[:3, :3] / np.maximum(spacing, 1e-30)) * spacing, matrix[:3, 3])


def check_grid(grid: Volume, path: Path) -> None:
    """Refuse a grid that Slicer and other programs built on ITK would misplace."""
    drift = (np.linalg.inv(grid.ijk_to_ras) @ _without_shear(grid.ijk_to_ras) - np.eye(4))[:3, :3]
    if (np.abs(drift) @ (grid.size - 1)).max() > _HARMLESS_SHEAR_VOXELS:
        raise InputError(
            f"{path}: the grid is sheared, as with gantry tilt, and Slicer cannot read that from NIfTI. "
            "Use .nrrd or .mha."
        )


def write(volume: Volume, array: np.ndarray, path: Path) -> None:
    import nibabel
    from isal import igzip

    kind = nibabel.Nifti1Image if max(array.shape) < 2**15 else nibabel.Nifti2Image
    image = kind(array.T, volume.ijk_to_ras, dtype=array.dtype)
    image.set_qform(volume.ijk_to_ras, _SCANNER)
    image.set_sform(volume.ijk_to_ras, _SCANNER)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = note_for(volume)
    # ISA-L deflates many times as fast as zlib. Without a name and a time, equal volumes give equal files.
    deflated = suffix_of(path) == ".nii.gz"
    with path.open("wb") as file, igzip.IGzipFile("", "wb", 1, file, mtime=0) if deflated else file as stream:
        image.to_stream(stream)
