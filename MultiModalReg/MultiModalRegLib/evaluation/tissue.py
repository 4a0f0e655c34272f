"""The part of the fixed scan over which a transform is measured."""

from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..geometry.background import measured, padding_value
from ..geometry.boxes import cropped
from ..geometry.matrices import affine, map_points
from ..geometry.volume import Volume
from ..masks.body import body_of
from ..transforms.base import Transform
from ..transforms.resampling import resample

_MOST_POINTS = 1 << 14


@dataclass(frozen=True, eq=False)
class Tissue:
    marks: Volume
    """True in the tissue, on a grid that may be coarser than the scan's."""

    @property
    def points_ras(self) -> np.ndarray:
        """Points that are spread through it."""
        indices = np.flatnonzero(self.marks.array)
        if len(indices) > _MOST_POINTS:
            indices = indices[np.random.default_rng(0).integers(len(indices), size=_MOST_POINTS)]
        kji = np.unravel_index(indices, self.marks.array.shape)
        return map_points(self.marks.ijk_to_ras, np.column_stack(kji[::-1]))


def shared_tissue(
    transform: Transform, fixed: Volume, moving: Volume | None, mask: Volume | None, most_voxels: int, device: str
) -> Tissue:
    """The mask, or else the body, as far as the moving scan covers it. All of it if that scan covers none."""
    if mask is None:
        coarse = _thinned(fixed, most_voxels)
        voxels = np.ascontiguousarray(coarse.array)
        marks = body_of(voxels, measured(voxels, padding_value(fixed)))
    else:
        coarse = _thinned_mask(mask, most_voxels)
        marks = coarse.array
    if moving is not None:
        box = Volume(
            np.ones((1, 1, 1), np.uint8), moving.ijk_to_ras @ affine(np.diag(moving.size), (moving.size - 1) / 2)
        )
        covered = marks & (resample(box, transform, coarse, interpolation="labels", fill=0, device=device).array > 0)
        marks = covered if covered.any() else marks
    return Tissue(Volume(marks, coarse.ijk_to_ras))


def _thinned_mask(mask: Volume, most_voxels: int) -> Volume:
    region = cropped((mask.array != 0) & (mask.array == mask.array), mask.ijk_to_ras)
    if region is None:
        raise InputError("The fixed mask is empty. Mark its region with non-zero voxels, or leave it out.")
    coarse = _thinned(region, most_voxels)
    return coarse if coarse.array.any() else region


def _thinned(volume: Volume, most_voxels: int) -> Volume:
    """Every so many voxels, leaving out the most along the axes where they lie closest."""
    steps = np.ones(3, int)
    while np.prod(np.ceil(volume.size / steps)) > most_voxels:
        steps[np.where(steps < volume.size, steps * volume.spacing_mm, np.inf).argmin()] += 1
    first = (volume.size - 1) % steps // 2
    index = tuple(slice(start, None, step) for start, step in zip(first[::-1], steps[::-1], strict=True))
    return replace(volume, array=volume.array[index], ijk_to_ras=volume.ijk_to_ras @ affine(np.diag(steps), first))
