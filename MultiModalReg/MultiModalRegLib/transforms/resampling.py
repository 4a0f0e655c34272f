"""Resampling a volume through a transform, on the device."""

import math
from dataclasses import replace

import numpy as np

from ..compute import DeviceChoice, Workspace, run_on
from ..compute.device import stored_type, teams_for_rows
from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..compute.source import rows
from ..errors import InputError
from ..geometry.background import background_value
from ..geometry.volume import Volume, checked_volume
from .base import Transform
from .deformable import DeformableTransform
from .fields import Field
from .linear import as_linear

_ORDERS = {"linear": 1, "cubic": 3, "labels": 0}
_SLAB_VOXELS = 1 << 22


def resample(
    volume: Volume,
    transform: Transform | np.ndarray | None = None,
    like: Volume | None = None,
    *,
    interpolation: str = "linear",
    fill: float | None = None,
    device: str = "auto",
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> Volume:
    """``volume`` on the grid of ``like``, in its own pixel type. ``transform`` maps that grid's RAS to the volume's.

    ``linear`` and ``cubic`` (Catmull-Rom) interpolate; ``labels`` copies the nearest voxel. Outside the volume the
    result is ``fill``: by default 0 for labels, and otherwise the scan's background.
    """
    checked_volume(volume, "volume")
    grid = volume if like is None else checked_volume(like, "reference volume")
    if interpolation not in _ORDERS:
        raise InputError(f"interpolation must be one of {', '.join(_ORDERS)}, not {interpolation!r}.")
    dtype = volume.array.dtype.newbyteorder("=")
    lowest, highest = _limits(dtype)
    if fill is None:
        fill = 0 if interpolation == "labels" or dtype.kind == "b" else max(background_value(volume), lowest)
    elif dtype.kind != "f" and not lowest <= fill <= highest:
        raise InputError(f"The fill value {fill} does not fit the volume's pixel type, {dtype}.")
    bent = transform if isinstance(transform, DeformableTransform) else None
    to_source = np.linalg.inv(volume.ijk_to_ras) @ (bent or as_linear(transform)).matrix
    report = Progress(progress, cancel)
    voxels, labels = volume.array, None
    if interpolation == "labels" and dtype.kind in "iu" and dtype.itemsize == 8:
        # No type of the kernels holds every 64-bit label, so they move as indices.
        labels, indices = np.unique(np.append(voxels, dtype.type(fill)), return_inverse=True)
        voxels, fill = indices[:-1].reshape(voxels.shape).astype(np.int32), indices[-1]

    def work(workspace: Workspace, _: DeviceChoice) -> np.ndarray:
        source = workspace.stored(voxels)
        field = bent.field(workspace) if bent else Field(None, np.eye(4))
        result = np.empty(grid.array.shape, stored_type(voxels.dtype))
        slices = max(1, _SLAB_VOXELS // result[0].size)
        for first in range(0, len(result), slices):
            report(first / len(result), "Resampling")
            slab = result[first : first + slices]
            with workspace.filling(slab) as out:
                workspace.launch(
                    "resample",
                    teams_for_rows(len(slab) * slab.shape[1], slab.shape[2]),
                    source=source,
                    order=_ORDERS[interpolation],
                    out_to_source=rows(_snapped(to_source @ grid.ijk_to_ras)),
                    field=field.record,
                    out_to_lattice=rows(np.linalg.inv(field.lattice_to_mm) @ grid.ijk_to_ras),
                    shift_to_source=rows(to_source),
                    padding=math.nan if volume.padding is None else volume.padding,
                    fill=fill if dtype.kind == "f" else round(fill),
                    lowest=lowest,
                    highest=highest,
                    out=out,
                    size=slab.shape[::-1],
                    first_slice=first,
                )
        return result

    result = run_on(device, work)
    if labels is not None:
        result = labels[result]
    elif dtype.kind in "iu" and result.dtype.kind == "f":
        result = np.rint(result.clip(np.iinfo(dtype).min, np.iinfo(dtype).max))
    report(1, "Resampling")
    return replace(volume, array=result.astype(dtype, copy=False), ijk_to_ras=grid.ijk_to_ras, oriented=grid.oriented)


def _limits(dtype: np.dtype) -> tuple[float, float]:
    """The range of a pixel type, narrowed to numbers that float32 holds."""
    if dtype.kind == "f":
        return -math.inf, math.inf
    if dtype.kind == "b":
        return 0, 1
    limits = np.iinfo(dtype)
    return limits.min, limits.max - (limits.max >> 24)


def _snapped(matrix: np.ndarray) -> np.ndarray:
    """Without rounding errors near whole numbers, so that a volume comes back unchanged on its own grid."""
    return np.where(np.abs(matrix - np.rint(matrix)) < 1e-9, np.rint(matrix), matrix)
