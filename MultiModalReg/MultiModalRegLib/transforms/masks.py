"""Masks that leave a region out."""

from ..geometry.volume import Volume, checked_volume
from .resampling import resample


def excluding(region: Volume, like: Volume) -> Volume:
    """A mask for the volume ``like`` that keeps everything but the non-zero voxels of ``region``, on any grid."""
    voxels = checked_volume(region, "region to exclude").array
    marked = Volume((voxels != 0) & (voxels == voxels), region.ijk_to_ras)
    return Volume(~resample(marked, like=like, interpolation="labels").array, like.ijk_to_ras)
