"""Masks brought onto a volume's grid."""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..geometry.background import measured, padding_value
from ..geometry.headers import mask_doubts
from ..geometry.matrices import affine
from ..geometry.volume import Volume, checked_volume
from ..transforms.resampling import resample


def marked_on(like: Volume, region: Volume, name: str) -> np.ndarray:
    """Which voxels of ``like`` lie in the non-zero voxels of ``region``, on any grid."""
    voxels = checked_volume(region, name).array
    marked = Volume((voxels != 0) & (voxels == voxels), region.ijk_to_ras)
    return resample(marked, like=like, interpolation="labels").array


def excluding(region: Volume, like: Volume, *, within: Volume | None = None) -> Volume:
    """A mask for the volume ``like`` that keeps everything but the non-zero voxels of ``region``, on any grid.

    With the mask ``within``, it keeps nothing outside that either.
    """
    kept = ~marked_on(like, region, "region to exclude")
    doubts = mask_doubts(like, region)
    if within is not None:
        kept &= marked_on(like, within, "mask")
        doubts += mask_doubts(like, within)
    return Volume(kept, like.ijk_to_ras, doubts=doubts, forms=like.forms)


def clipped(volume: Volume, mask: Volume) -> Volume:
    """The volume in the smallest box around a mask, as floats that are NaN outside the mask."""
    kept = marked_on(volume, mask, "mask")
    if not kept.any():
        raise InputError("The mask covers no voxel of its volume. Does it belong to the other volume?")
    spans = [np.flatnonzero(np.moveaxis(kept, axis, 0).any(axis=(1, 2))) for axis in range(3)]
    box = tuple(slice(span[0], span[-1] + 1) for span in spans)
    voxels = volume.array[box].astype(np.float32)
    voxels[~(kept[box] & measured(voxels, padding_value(volume)))] = np.nan
    to_ras = volume.ijk_to_ras @ affine(shift=[span[0] for span in spans[::-1]])
    return replace(volume, array=voxels, ijk_to_ras=to_ras, padding=None, source=None)
