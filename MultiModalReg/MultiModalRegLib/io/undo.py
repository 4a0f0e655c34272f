"""The UNDO format of the 2006 thesis (table 5.1): a fixed and a moving volume as one byte for each voxel.

The file has no positions or directions. Its voxels run as an axial DICOM series does: to the left, back and head.
"""

import math
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry.background import measured, padding_value
from ..geometry.matrices import affine
from ..geometry.volume import MAX_VOXELS, Volume, checked_volume
from .atomic import replacing
from .files import LPS_SIGNS, FilePath, as_path, checked_suffix, existing, reading

SUFFIX = ".undo"
ROLES = ("fixed", "moving")
_SIGNATURE, _VERSION = b"UNDO", 3
_GRID = np.dtype([("size", "<u4", 3), ("spacing", "<f4", 3)])
_HEADER = np.dtype([("signature", "S4"), ("version", "<u4"), ("grids", _GRID, 2)])
_SPACINGS_MM = (1e-6, 1e6)


def read_undo(path: FilePath) -> tuple[Volume, Volume]:
    """The fixed and the moving volume of an UNDO file of either byte order, both centred on the origin."""
    source = existing(path)
    with reading(source), source.open("rb") as file:
        grids = _checked_header(file.read(_HEADER.itemsize), source.stat().st_size)
        fixed, moving = (
            _centred(np.fromfile(file, np.uint8, math.prod(size)).reshape(size[::-1]), spacing)
            for size, spacing in zip(grids["size"].tolist(), grids["spacing"].astype(np.float64), strict=True)
        )
    return fixed, moving


def write_undo(fixed: Volume, moving: Volume, path: FilePath) -> None:
    """Write two volumes to an ``.undo`` file, which keeps neither position nor tilt. Replaces the file atomically.

    Intensities other than bytes are scaled from their lowest and highest to 0 and 255. NaN and padding become 0.
    """
    check_undo_name(path)
    pair = [
        _axial(checked_volume(volume, f"{role} volume"), role)
        for volume, role in zip((fixed, moving), ROLES, strict=True)
    ]
    header = np.array((_SIGNATURE, _VERSION, [(greys.shape[::-1], spacing) for greys, spacing in pair]), _HEADER)
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(header.tobytes())
        for greys, _ in pair:
            file.write(np.ascontiguousarray(greys).data)


def check_undo_name(path: FilePath) -> None:
    checked_suffix(as_path(path), [SUFFIX], "an UNDO pair")


def read_role(path: Path, role: str | int | None, option: str | None) -> Volume:
    if role not in ROLES:
        remedy = (
            f"Choose one with {option}, where KEY is fixed or moving" if option else "Unpack it with the command undo"
        )
        raise InputError(
            f"{path} holds two volumes. {remedy}.", path=path, public="It holds several volumes, and none is chosen."
        )
    return read_undo(path)[ROLES.index(role)]


def _checked_header(start: bytes, file_bytes: int) -> np.ndarray:
    if not _SIGNATURE.startswith(start[: len(_SIGNATURE)]):
        raise InputError("This is not an UNDO file: it does not begin with the letters UNDO.")
    if len(start) < _HEADER.itemsize:
        raise InputError(f"The file ends after {len(start)} of the header's {_HEADER.itemsize} bytes. Copy it again.")
    # The writer's byte order shows in the version.
    header = min(
        (np.frombuffer(start, layout)[0] for layout in (_HEADER, _HEADER.newbyteorder())), key=lambda h: h["version"]
    )
    if header["version"] != _VERSION:
        raise InputError(f"The file is of version {header['version']}, or damaged. Only version {_VERSION} is known.")
    grids, counts = header["grids"], [math.prod(size) for size in header["grids"]["size"].tolist()]
    for role, grid, count in zip(ROLES, grids, counts, strict=True):
        if not 0 < count <= MAX_VOXELS:
            raise InputError(f"The header is damaged: the {role} volume has {'x'.join(map(str, grid['size']))} voxels.")
        if not ((grid["spacing"] >= _SPACINGS_MM[0]) & (grid["spacing"] <= _SPACINGS_MM[1])).all():
            spacing = "x".join(f"{step:g}" for step in grid["spacing"])
            raise InputError(f"The header is damaged: the {role} volume's spacing is {spacing} mm.")
    expected = _HEADER.itemsize + sum(counts)
    if file_bytes != expected:
        fault = "cut short" if file_bytes < expected else "too long, so its header may be damaged"
        raise InputError(f"The file is {fault}: it has {file_bytes:,} bytes, and its header calls for {expected:,}.")
    return grids


def _centred(voxels: np.ndarray, spacing_mm: np.ndarray) -> Volume:
    steps = spacing_mm * LPS_SIGNS
    return Volume(voxels, affine(np.diag(steps), steps * (1 - np.array(voxels.shape[::-1])) / 2), oriented=False)


def _axial(volume: Volume, role: str) -> tuple[np.ndarray, np.ndarray]:
    """The greys, turned and flipped as near to the file's order as whole axes allow, and their spacing."""
    from scipy.optimize import linear_sum_assignment

    directions = np.diag(LPS_SIGNS) @ volume.ijk_to_ras[:3, :3] / volume.spacing_mm
    if np.abs(directions.T @ directions - np.eye(3)).max() > 1e-3:
        raise InputError(f"The {role} volume's grid is sheared, which UNDO cannot hold. Resample it on a square grid.")
    order = linear_sum_assignment(np.abs(directions), maximize=True)[1]
    flipped = tuple(axis for axis in range(3) if directions[axis, order[axis]] < 0)
    return np.flip(_greys(volume).T.transpose(order), flipped).T, volume.spacing_mm[order]


def _greys(volume: Volume) -> np.ndarray:
    if volume.array.dtype == np.uint8 and not volume.padding:
        return volume.array
    present = measured(volume.array, padding_value(volume))
    values, greys = volume.array[present], np.zeros(present.shape, np.uint8)
    if values.size and (span := float(values.max()) - float(values.min())):
        greys[present] = (values.astype(np.float64) - float(values.min())) * (255 / span) + 0.5
    return greys
