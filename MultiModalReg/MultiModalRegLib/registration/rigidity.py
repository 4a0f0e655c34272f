"""Regions that must move rigidly."""

import numpy as np

from ..errors import InputError
from ..geometry.background import AIR_HU, background_value
from ..geometry.matrices import map_points
from ..geometry.volume import Volume
from ..preparation.scan import trimmed_mask
from .options import Options

BONE_HU = 200
_SMALLEST_BONE_VOXELS = 30


def rigid_points(mask: Volume) -> np.ndarray:
    """The RAS centres of a mask's voxels."""
    mask = trimmed_mask(mask, "rigidity mask")
    return map_points(mask.ijk_to_ras, np.argwhere(mask.array)[:, ::-1])


def bone_points(volume: Volume) -> np.ndarray | None:
    """The RAS centres of a CT's bone voxels, without specks of noise or calcium. None for another kind of scan."""
    if volume.modality not in ("", "CT") or background_value(volume) != AIR_HU:
        return None
    from scipy import ndimage

    pieces, _ = ndimage.label(volume.array >= BONE_HU)
    kji = np.nonzero(pieces)
    large = np.bincount(pieces[kji])[pieces[kji]] >= _SMALLEST_BONE_VOXELS
    return map_points(volume.ijk_to_ras, np.transpose(kji[::-1])[large])


def rigid_regions(
    fixed: Volume, moving: Volume, mask: Volume | None, options: Options
) -> tuple[np.ndarray, np.ndarray]:
    """The points that must move rigidly, in fixed RAS and in moving RAS."""
    none = np.empty((0, 3))
    if options.model == "affine" and (mask is not None or options.bone == "rigid"):
        raise InputError("An affine transform cannot keep a region rigid. Choose the model rigid or deformable.")
    if options.model != "deformable":
        return none, none
    in_fixed, in_moving = none if mask is None else rigid_points(mask), none
    if mask is not None:
        ijk = map_points(np.linalg.inv(fixed.ijk_to_ras), in_fixed)
        if not ((ijk >= -0.5) & (ijk <= fixed.size - 0.5)).all(axis=1).any():
            raise InputError("The rigidity mask lies outside the fixed volume. Does it belong to the moving one?")
    if options.bone == "rigid":
        if (found := bone_points(fixed)) is not None:
            in_fixed = np.concatenate([in_fixed, found])
        elif (found := bone_points(moving)) is not None:
            in_moving = found
        else:
            raise InputError("Bone can only be found in a CT in Hounsfield units. Give a rigidity mask instead.")
    return in_fixed, in_moving
