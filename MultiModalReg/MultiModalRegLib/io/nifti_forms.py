"""Where a NIfTI header puts its voxels. It can say so in three ways, which need not agree: qform, sform and pixdim."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..geometry.matrices import affine, checked_matrix, nearest_orthogonal
from ..geometry.volume import Forms, Volume
from .files import LPS_SIGNS
from .itk_images import LONGEST_MM, ijk_to_ras_of, quiet_itk
from .itk_names import itk_name

_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_SCANNER = 1
_SAME_FORM_VOXELS, _HARMLESS_VOXELS = 0.01, 0.1

_SHEARED = (
    "Its sform is sheared, as with gantry tilt. The shear was used, but Slicer cannot read it from NIfTI, so the "
    "transform will not fit the file there. Convert the file to .nrrd with read_volume and write_volume."
)
_SCALED = (
    "Its pixdim gives other voxel sizes than its sform or qform, or a negative one. As in Slicer, pixdim was used. "
    "If that scales or mirrors the scan, correct pixdim."
)


def placement(header: Any) -> dict[str, Any]:
    """``ijk_to_ras`` and the other fields of a ``Volume`` that the forms set. They follow Slicer where it can read."""
    fields = _copied_fields(header)
    size = np.array(header.get_data_shape()[:3])
    to_mm = affine(np.eye(3) * _MM_PER_UNIT.get(fields["unit"], 1.0))
    spacing = header["pixdim"][1:4]
    qform, sform = (None if form is None else to_mm @ form for form in _stated(header))
    stated = [form for form in (sform, qform) if form is not None]
    doubts: tuple[str, ...] = ()
    if not stated:
        if header["qform_code"] > 0 or header["sform_code"] > 0:
            raise InputError("Its voxel-to-world matrix is singular or not a number. Export the scan again.")
        matrix = to_mm @ affine(np.diag(spacing * LPS_SIGNS))
    elif _agree(stated, to_mm[0, 0] * spacing, size):
        matrix = stated[0]
    # A qform cannot hold shear. Where it is only the squared-up sform, the sform is the truth.
    elif sform is not None and is_sheared(sform, size) and (qform is None or _squares_up(qform, sform, size)):
        matrix, doubts = sform, (_SHEARED,)
    elif (shown := _as_itk_reads(fields, qform is not None, sform is not None)) is None:
        matrix = stated[0]
    else:
        matrix = shown
        if min(_gap_voxels(form, shown, size) for form in stated) > _HARMLESS_VOXELS:
            doubts = (_SCALED,)
    unused = tuple(form for form in stated if _gap_voxels(form, matrix, size) > _HARMLESS_VOXELS)
    forms = Forms(matrix, unused, nifti=fields)
    return {"ijk_to_ras": matrix, "oriented": bool(stated), "doubts": doubts, "forms": forms}


def set_forms(header: Any, grid: Volume) -> None:
    """Repeat the forms of the file that ``grid`` came from, so that every program places the two files alike."""
    forms = grid.stated_forms
    if forms and forms.nifti:
        _restore(header, forms.nifti)
    else:
        header.set_qform(grid.ijk_to_ras, _SCANNER)
        header.set_sform(grid.ijk_to_ras, _SCANNER)
        header.set_xyzt_units("mm")


def is_sheared(matrix: np.ndarray, size: np.ndarray) -> bool:
    return _gap_voxels(matrix, _without_shear(matrix), size) > _HARMLESS_VOXELS


def _copied_fields(header: Any) -> dict[str, Any]:
    fields = {name: header[name].copy() for name in _FIELDS}
    return fields | {"pixdim": header["pixdim"][:4].copy(), "unit": int(header["xyzt_units"]) % 8}


def _restore(header: Any, fields: dict[str, Any]) -> None:
    for name in _FIELDS:
        header[name] = fields[name]
    header["pixdim"][:4] = fields["pixdim"]
    header["xyzt_units"] = fields["unit"]


def _stated(header: Any) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The qform and the sform, each None if it is absent or unusable."""
    tidy = header.copy()
    tidy["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    tidy["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    return _usable(tidy.get_qform, header["qform_code"]), _usable(header.get_sform, header["sform_code"])


def _usable(form: Callable[[], np.ndarray], code: int) -> np.ndarray | None:
    with suppress(ValueError), np.errstate(all="ignore"):
        matrix = checked_matrix(form(), "The form")
        if code > 0 and 1 / LONGEST_MM < np.abs(matrix[:3, :3]).max() < LONGEST_MM:
            return matrix
    return None


def _agree(forms: list[np.ndarray], spacing_mm: np.ndarray, size: np.ndarray) -> bool:
    """Whether it makes no difference which form a program takes, nor where it takes the voxel size from."""
    if not ((spacing_mm > 0) & (spacing_mm < np.inf)).all():
        return False
    plain = affine(nearest_orthogonal(_directions(forms[0])) * spacing_mm, forms[0][:3, 3])
    return all(_gap_voxels(form, plain, size) <= _SAME_FORM_VOXELS for form in forms)


def _squares_up(qform: np.ndarray, sform: np.ndarray, size: np.ndarray) -> bool:
    """Writers square up a sheared grid about its first voxel: evenly, or keeping the plane of the slices."""
    same_slices = np.allclose(qform[:3, [0, 1, 3]], sform[:3, [0, 1, 3]], atol=1e-3)
    return same_slices or _gap_voxels(qform, _without_shear(sform), size) <= _HARMLESS_VOXELS


def _as_itk_reads(fields: dict[str, Any], with_qform: bool, with_sform: bool) -> np.ndarray | None:
    """ITK's choice has too many cases to copy, so it is shown a tiny file with these forms. None if it refuses."""
    import nibabel
    import SimpleITK as sitk

    header = nibabel.Nifti1Header()
    header.set_data_shape((1, 1, 2))
    header.set_data_offset(header.single_vox_offset)
    _restore(header, fields)
    header["qform_code"] *= with_qform
    header["sform_code"] *= with_sform
    if not all((np.abs(header[name]) < LONGEST_MM).all() for name in ("pixdim", *_FIELDS)):
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "forms.nii")
        path.write_bytes(header.binaryblock + bytes(16))
        with suppress(RuntimeError, InputError), quiet_itk(), itk_name(path) as name:
            return checked_matrix(ijk_to_ras_of(sitk.ReadImage(name, imageIO="NiftiImageIO")), "ITK's matrix")
    return None


def _directions(matrix: np.ndarray) -> np.ndarray:
    return matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0)


def _without_shear(matrix: np.ndarray) -> np.ndarray:
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    return affine(nearest_orthogonal(_directions(matrix)) * spacing, matrix[:3, 3])


def _gap_voxels(matrix: np.ndarray, other: np.ndarray, size: np.ndarray) -> float:
    """At most how far ``other`` puts a voxel from where ``matrix`` does."""
    drift = (np.linalg.inv(matrix) @ other - np.eye(4))[:3]
    return float((np.abs(drift) @ [*np.maximum(size - 1, 1), 1]).max())
