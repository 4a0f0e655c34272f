"""A start that is not linear: the moving scan is resampled through what its linear part leaves."""

from dataclasses import replace
from itertools import product

import numpy as np

from ..geometry.background import measured
from ..geometry.matrices import affine, map_points
from ..geometry.volume import Volume
from ..preparation.scan import Scan, examine
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform, as_linear
from ..transforms.resampling import resample

_PROBES = np.array(list(product(np.linspace(0.15, 0.85, 5), repeat=3)))


def split_initial(initial: Transform | np.ndarray | None, fixed: Volume) -> tuple[np.ndarray, Transform | None]:
    """The matrix nearest to ``initial`` inside the fixed volume, and what must follow that to give ``initial``."""
    if not isinstance(initial, Transform) or isinstance(initial, LinearTransform):
        return as_linear(initial).matrix, None
    points = map_points(fixed.ijk_to_ras, _PROBES * fixed.size - 0.5)
    rows = np.linalg.lstsq(np.column_stack([points, np.ones(len(points))]), initial(points))[0].T
    linear = LinearTransform(affine(rows[:, :3], rows[:, 3]))
    return linear.matrix, initial @ linear.inverse()


def warped(scan: Scan, transform: Transform, device: str) -> Scan:
    """The scan on its own grid, showing at each point what it showed where the transform maps that point."""
    volume = scan.volume
    voxels = np.where(measured(volume.array, scan.padding), volume.array, np.nan).astype(np.float32)
    voxels = resample(Volume(voxels, volume.ijk_to_ras), transform, volume, fill=np.nan, device=device).array
    mask = scan.mask and resample(scan.mask, transform, volume, interpolation="labels", device=device)
    outlined = scan.surround is not None and scan.padding is None
    moved = examine(
        replace(volume, array=voxels, padding=None), scan.name, mask, "auto" if outlined else "none", scan.modality
    )
    return replace(moved, modality_guessed=scan.modality_guessed)
