"""FSL's matrices and warps. They are in each scan's own voxel axes, scaled to millimetres, so they need both scans."""

import re
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...geometry.matrices import affine, checked_matrix, map_points, turned
from ...geometry.volume import Volume
from ..atomic import replacing
from ..files import FilePath
from .parts import Displacements, Part, Spline, added, checked_finite

FIELD_INTENT = 2006
_CUBIC_INTENT = 2007
INTENTS = range(FIELD_INTENT, 2019)

_MOST_MATRIX_CHARACTERS = 4096
_PLAINLY_ABSOLUTE = np.log(1.25)


def ras_to_fsl(scan: Volume | None) -> np.ndarray:
    """Into FSL's coordinates: voxel indices times their size, with the first axis reversed in a right-handed scan."""
    if scan is None:
        raise InputError(
            "It is from FSL, and means nothing without the two scans that it was made with. Give them: "
            "--images N FIXED MOVING on the command line, or fixed= and moving= in Python.",
            public="It is from FSL, and its two scans were not given.",
        )
    if scan.source is not None:
        raise InputError(
            "FSL's transforms count the voxels of NIfTI files, whose order need not be that of the DICOM series. "
            "Give the NIfTI files that FSL works on.",
            public="FSL's transforms need the scans as NIfTI, not as DICOM.",
        )
    spacing_mm, right_handed = scan.spacing_mm, np.linalg.det(scan.ijk_to_ras) > 0
    if (forms := scan.stated_forms) and (header := forms.nifti):
        spacing_mm = np.abs(header["pixdim"][1:4]).astype(np.float64)
        if header["sform_code"] > 0:  # FSL takes the sform even where Slicer takes the qform.
            right_handed = np.linalg.det([header[row][:3] for row in ("srow_x", "srow_y", "srow_z")]) > 0
    to_fsl = affine(np.diag(spacing_mm))
    if right_handed and scan.oriented:
        to_fsl = to_fsl @ affine(np.diag([-1, 1, 1]), (scan.size[0] - 1, 0, 0))
    return checked_matrix(to_fsl @ np.linalg.inv(scan.ijk_to_ras), "The scan's voxel size")


def is_matrix_text(text: str) -> bool:
    return len(text) < _MOST_MATRIX_CHARACTERS and bool(re.fullmatch(r"\s*[-+.\d][-+.\da-fA-FpPxX\s]*", text))


def matrix_in(text: str, fixed: Volume | None, moving: Volume | None) -> np.ndarray:
    """The map from fixed to moving RAS. FLIRT stores the other direction, and with --hex in hexadecimal."""
    try:
        numbers = [float.fromhex(word) if "x" in word.lower() else float(word) for word in text.split()]
    except (ValueError, OverflowError):
        numbers = []
    if len(numbers) != 16:
        raise InputError("The file is truncated or damaged: FSL's matrix has four rows of four numbers.")
    stored = checked_matrix(np.reshape(numbers, (4, 4)), "FSL's matrix")
    return np.linalg.inv(stored @ ras_to_fsl(moving)) @ ras_to_fsl(fixed)


def write_matrix(fixed_to_moving: np.ndarray, path: FilePath, fixed: Volume | None, moving: Volume | None) -> None:
    stored = ras_to_fsl(fixed) @ np.linalg.inv(ras_to_fsl(moving) @ fixed_to_moving)
    with replacing(path) as draft:
        Path(draft).write_bytes("".join(" ".join(f"{x:.12f}" for x in row) + "\n" for row in stored).encode())


def warp_parts(
    header: Any, vectors: np.ndarray, own_grid: np.ndarray | None, fixed: Volume | None, moving: Volume | None
) -> list[Part]:
    """The parts of a FNIRT file: a field on the grid that its header gives, if any, or spline coefficients."""
    to_fsl, from_fsl = ras_to_fsl(fixed), np.linalg.inv(ras_to_fsl(moving))
    assert fixed is not None
    intent, to_ras = int(header["intent_code"]), np.linalg.inv(to_fsl)
    if intent == _CUBIC_INTENT:
        # The sform holds FLIRT's matrix. FSL adds the spline to what its inverse makes of a point.
        first = to_ras @ np.linalg.inv(checked_matrix(header.get_sform(), "Its initial matrix")) @ to_fsl
        return [*added(Spline(turned(vectors, to_ras), to_ras @ _knots_to_fsl(header)), first), from_fsl @ to_fsl]
    if intent > _CUBIC_INTENT and intent in INTENTS:
        raise InputError("Of FSL's coefficients only FNIRT's cubic ones can be read. Make a field with convertwarp.")
    grid = _field_grid(header, vectors.shape[:3], own_grid, fixed)
    if _is_absolute(vectors, to_fsl @ grid, intent == FIELD_INTENT):
        for k, plane in enumerate(vectors):
            j, i = np.indices(plane.shape[:2])
            plane -= map_points(to_fsl @ grid, np.stack([i, j, np.full_like(i, k)], axis=-1))
    return [Displacements(turned(vectors, to_ras), grid, repeats_edge=True), from_fsl @ to_fsl]


def _knots_to_fsl(header: Any) -> np.ndarray:
    """Knots are some voxels of the original reference apart. The first lies outside, unless each voxel has one."""
    voxels = np.rint(checked_finite(header["pixdim"][1:4]))
    steps_mm = voxels * [header[f"intent_p{axis}"] for axis in (1, 2, 3)]
    return checked_matrix(affine(np.diag(steps_mm), -steps_mm * (voxels > 1)), "The grid of its knots")


def _field_grid(header: Any, shape: tuple[int, ...], own_grid: np.ndarray | None, fixed: Volume) -> np.ndarray:
    to_fsl = ras_to_fsl(fixed)
    if own_grid is None:  # Older versions of convertwarp wrote no orientation.
        if shape == fixed.array.shape:
            return fixed.ijk_to_ras
        return np.linalg.inv(to_fsl) @ affine(np.diag(np.abs(header["pixdim"][1:4])))
    corners = map_points(to_fsl @ own_grid, list(product(*((0, count - 1) for count in shape[::-1]))))
    voxel_mm = max(np.linalg.norm(own_grid[:3, :3]), np.linalg.norm(fixed.spacing_mm))
    if not np.linalg.norm(corners, axis=1).min() <= voxel_mm:
        raise InputError(
            "The warp does not lie on the fixed scan. Give FSL's --ref as the fixed scan, and its --in as the moving.",
            public="FSL's warp does not lie on the fixed scan.",
        )
    return fixed.ijk_to_ras if shape == fixed.array.shape and _alike(own_grid, fixed) else own_grid


def _alike(grid: np.ndarray, scan: Volume) -> bool:
    return bool(np.allclose(np.linalg.inv(scan.ijk_to_ras) @ grid, np.eye(4), atol=1e-3))


def _is_absolute(vectors: np.ndarray, ijk_to_fsl: np.ndarray, said_relative: bool) -> bool:
    """Whether a field holds positions and not displacements: the reading that is nearer to keeping lengths.

    FNIRT marks its displacements as such, but fslpy marks positions alike.
    """
    if min(vectors.shape[:3]) < 2:
        return False
    layers = [np.moveaxis(vectors, axis, 0) for axis in (2, 1, 0)]
    rises = np.column_stack(
        [(stack[-1] - stack[0]).mean(axis=(0, 1), dtype=float) / (len(stack) - 1) for stack in layers]
    )
    slopes = checked_finite(rises @ np.linalg.inv(ijk_to_fsl[:3, :3]))
    absolute, relative = (np.abs(np.log(np.linalg.svdvals(each))).max() for each in (slopes, slopes + np.eye(3)))
    return bool(absolute < (min(relative, _PLAINLY_ABSOLUTE) if said_relative else relative))
