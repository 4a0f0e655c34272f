"""Displacement fields stored as images of vectors: NIfTI, NRRD and MetaImage."""

import math
import re
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...geometry.volume import Volume
from .. import itk_images, nifti
from ..atomic import replacing
from ..files import FilePath, suffix_of
from ..voxels import packing, read_voxels
from . import fsl
from .parts import FLIP, Displacements, Inverted, Part, checked_finite, checked_size, flipped, in_slicers_way

SUFFIXES = (*nifti.SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")

# NIfTI's intents. ITK takes the vectors of the first to be RAS, and those of any other to be LPS.
SLICER_INTENT, ANTS_INTENT = 1006, 1007
_OTHER_PROGRAMS = {b"NREG_TRANS": "NiftyReg", b"Mapping": "SPM", b"Inverse": "SPM"}
_SLICERS_KEY = "displacement field type"


def read(path: Path, fixed: Volume | None, moving: Volume | None, written_by: str | None) -> list[Part]:
    if suffix_of(path) in nifti.SUFFIXES:
        return _read_nifti(path, fixed, moving, written_by)
    field, notes = _read_with_itk(path)
    parts: list[Part] = [Inverted(field) if notes.get(_SLICERS_KEY) == "modeling" else field]
    from_slicer = _SLICERS_KEY in notes or notes.get("intent_code") == str(SLICER_INTENT)
    return in_slicers_way(parts) if from_slicer and not written_by else parts


def _read_nifti(path: Path, fixed: Volume | None, moving: Volume | None, written_by: str | None) -> list[Part]:
    with nifti.opened(path) as (header, _, offset):
        size, intent = header.get_data_shape(), int(header["intent_code"])
        if program := _OTHER_PROGRAMS.get(header["intent_name"].item()):
            raise InputError(f"It is a field of {program}'s, which cannot be read. Convert it to ITK's format first.")
        if size[3:] not in ((3,), (1, 3)) or header.get_data_dtype().kind not in "fiu":
            raise _not_a_field()
        # ITK puts the components on the fifth axis, and FSL on the fourth.
        from_fsl = written_by == "fsl" if written_by else len(size) == 4 or intent in fsl.INTENTS
        vectors = _nifti_vectors(path, header, offset, checked_size(np.array(size[:3])))
        if intent in fsl.INTENTS[1:] and from_fsl:  # The forms of coefficients hold other things.
            return fsl.warp_parts(header, vectors, None, fixed, moving)
        place = nifti.volume_fields(header)
        if from_fsl:
            return fsl.warp_parts(header, vectors, place["ijk_to_ras"] if place["oriented"] else None, fixed, moving)
        if intent != SLICER_INTENT:
            return [Displacements(flipped(vectors), place["ijk_to_ras"])]
        parts: list[Part] = [Displacements(vectors, place["ijk_to_ras"])]
        return parts if written_by else in_slicers_way(parts)


def _nifti_vectors(path: Path, header: Any, offset: int, shape: tuple[int, int, int]) -> np.ndarray:
    stored = read_voxels(path, offset, (shape[2], shape[1], 3 * shape[0]), header.get_data_dtype())
    vectors = np.stack(list(stored.reshape(3, *shape)), axis=-1, dtype=np.float32, casting="unsafe")
    slope, intercept = header.get_slope_inter()
    if slope not in (None, 1) or intercept:
        vectors = vectors * np.float32(slope) + np.float32(intercept or 0)
    return checked_finite(vectors)


def _read_with_itk(path: Path) -> tuple[Displacements, dict[str, str]]:
    import SimpleITK as sitk

    with itk_images.quiet_itk(), itk_images.opened(path) as (reader, fields, offset):
        dtype = itk_images.voxel_type(reader)
        if reader.GetDimension() != 3 or reader.GetNumberOfComponents() != 3 or dtype.kind != "f":
            raise _not_a_field()
        shape = checked_size(np.array(reader.GetSize()))
        _check_lps(fields)
        itk_images.check_complete(path, fields, offset, 3 * math.prod(shape) * dtype.itemsize)
        image = reader.Execute()
        vectors = checked_finite(flipped(sitk.GetArrayViewFromImage(image)))
        notes = {
            key: image.GetMetaData(key).strip() for key in (_SLICERS_KEY, "intent_code") if image.HasMetaDataKey(key)
        }
        return Displacements(vectors, itk_images.ijk_to_ras_of(image)), notes


def _check_lps(fields: dict[str, str]) -> None:
    """ITK turns the axes of a NRRD in another space, but not its vectors, so programs disagree on such a field."""
    frame = [float(number) for number in re.findall(r"[^\s(),]+", fields.get("measurementframe", "1 0 0 0 1 0 0 0 1"))]
    if (
        fields.get("space", "lps").lower() not in ("lps", "left-posterior-superior")
        or frame != np.eye(3).ravel().tolist()
    ):
        raise InputError("Its vectors are not stated in LPS, and programs disagree on such a field. Save it in LPS.")


def _not_a_field() -> InputError:
    return InputError(
        "It is an image, not a displacement field with three numbers for each voxel. Give the transform first.",
        public="It is an image, not a displacement field.",
    )


def write_nifti(vectors: np.ndarray, grid: Volume, intent: int, path: FilePath) -> None:
    """Write vectors as they are, in the layout that the programs of that intent expect."""
    header = nifti.new_header(grid, vectors.dtype, frames=3)
    if intent != fsl.FIELD_INTENT:
        header.set_data_shape((*grid.size.tolist(), 1, 3))
    header["intent_code"], header["descrip"] = intent, b""
    with replacing(path) as draft, draft.open("wb") as file, packing(file, suffix_of(draft) == ".nii.gz") as stream:
        header.write_to(stream)
        for axis, plane in product(range(3), vectors):
            stream.write(plane[..., axis].tobytes())


def write_nrrd(vectors: np.ndarray, grid: Volume, for_slicer: bool, path: FilePath) -> None:
    """Write RAS vectors. Slicer's mark makes it load the file as a transform."""
    i, j, k, origin = (f"({','.join(map(repr, column))})" for column in (FLIP @ grid.ijk_to_ras)[:3].T.tolist())
    header = [
        *("NRRD0005", "type: float", "dimension: 4", "space: left-posterior-superior"),
        f"sizes: 3 {' '.join(map(str, grid.size))}",
        f"space directions: none {i} {j} {k}",
        *("kinds: vector domain domain domain", "endian: little", "encoding: raw", f"space origin: {origin}"),
        *([f"{_SLICERS_KEY}:=resampling", f"intent_code:={SLICER_INTENT}"] if for_slicer else []),
    ]
    with replacing(path) as draft, draft.open("wb") as file:
        file.write("\n".join([*header, "", ""]).encode())
        for plane in vectors:
            file.write(flipped(plane).astype("<f4", copy=False).tobytes())
