"""Resampling a volume through a transform, on the device."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..compute import DeviceChoice, Workspace, run_on
from ..compute.device import stored_type, teams_for_rows
from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..compute.source import rows
from ..errors import InputError
from ..geometry.background import background_value
from ..geometry.volume import Volume, checked_volume
from .base import Transform
from .linear import LinearTransform, as_transform
from .warps import Route, as_one_warp

_ORDERS = {"linear": 1, "cubic": 3, "labels": 0}
_SLAB_VOXELS = 1 << 22
_ROWS_AHEAD = 3


def resample(
    volume: Volume,
    transform: Transform | np.ndarray | None = None,
    like: Volume | None = None,
    *,
    interpolation: str = "auto",
    fill: float | None = None,
    device: str = "auto",
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> Volume:
    """``volume`` on the grid of ``like``, in its own pixel type. ``transform`` maps that grid's RAS to the volume's.

    ``linear`` and ``cubic`` (Catmull-Rom) interpolate, and ``labels`` copies the nearest voxel; ``auto`` is ``labels``
    for a volume of that kind, and otherwise ``linear``. Outside the volume the result is ``fill``: by default the
    background of a scan, and 0 for labels and dose.
    """
    checked_volume(volume, "volume")
    grid = volume if like is None else checked_volume(like, "reference volume")
    given, report = as_transform(transform), Progress(progress, cancel)
    interpolation = interpolation_for(volume, interpolation)
    dtype = volume.array.dtype.newbyteorder("=")
    fill = _checked_fill(volume, interpolation, fill)
    voxels, labels = volume.array, None
    if interpolation == "labels" and dtype.kind in "iu" and dtype.itemsize == 8:
        # No type of the kernels holds every 64-bit label, so they move as indices.
        labels, indices = np.unique(np.append(voxels, dtype.type(fill)), return_inverse=True)
        voxels, fill = indices[:-1].reshape(voxels.shape).astype(np.int32), indices[-1]
    lowest, highest = _limits(dtype)

    def work(workspace: Workspace, _: DeviceChoice) -> np.ndarray:
        source = workspace.stored(voxels)
        result = np.empty(grid.array.shape, stored_type(voxels.dtype))
        for slices, places in _places(workspace, np.linalg.inv(volume.ijk_to_ras), given, grid):
            report(slices.start / len(result), "Resampling")
            slab = result[slices]
            with workspace.filling(slab) as out:
                workspace.launch(
                    "resample",
                    teams_for_rows(len(slab) * slab.shape[1], slab.shape[2]),
                    source=source,
                    order=_ORDERS[interpolation],
                    padding=math.nan if volume.padding is None else volume.padding,
                    fill=fill,
                    lowest=lowest,
                    highest=highest,
                    out=out,
                    size=slab.shape[::-1],
                    first_slice=slices.start,
                    ahead=_ahead(places, volume),
                    **places,
                )
        return result

    result = run_on(device, work)
    if labels is not None:
        result = labels[result]
    elif dtype.kind in "iu" and result.dtype.kind == "f":
        result = np.rint(result.clip(np.iinfo(dtype).min, np.iinfo(dtype).max))
    report(1, "Resampling")
    place = {name: getattr(grid, name) for name in ("ijk_to_ras", "oriented", "forms", "doubts")}
    return replace(volume, array=result.astype(dtype, copy=False), **place)


def interpolation_for(volume: Volume, choice: str = "auto") -> str:
    """What a choice of interpolation stands for."""
    if choice == "auto":
        return "labels" if volume.kind == "labels" else "linear"
    if choice not in _ORDERS:
        raise InputError(f"interpolation must be one of auto, {', '.join(_ORDERS)}, not {choice!r}.")
    return choice


def _places(
    workspace: Workspace, ras_to_source: np.ndarray, transform: Transform, grid: Volume
) -> Iterator[tuple[slice, dict[str, Any]]]:
    """Slabs of the grid, each with the arguments that tell the kernel where in the source its voxels lie."""
    if isinstance(transform, LinearTransform):
        places = {"out_to_source": rows(_snapped(ras_to_source @ transform.matrix @ grid.ijk_to_ras))}
    elif warp := as_one_warp(transform, "SPLINE", "LINEAR"):
        to_warp, to_source = warp.before @ grid.ijk_to_ras, ras_to_source @ warp.after
        places = {
            "out_to_source": rows(_snapped(to_source @ to_warp)),
            "warp": warp.record(workspace),
            "out_to_lattice": rows(np.linalg.inv(warp.lattice_to_ras) @ to_warp),
            "shift_to_source": rows(to_source),
        }
    else:
        route = Route(workspace, ras_to_source @ transform)
        slabs = list(route.slabs(grid))
        buffer = workspace.empty((*grid.array[slabs[0][0]].shape, 3), np.float64)
        for slices, ijk_to_ras in slabs:
            route.follow(replace(buffer, shape=(*grid.array[slices].shape, 3)), ijk_to_ras)
            yield slices, {"places": buffer}
        return
    count = max(1, _SLAB_VOXELS // grid.array[0].size)
    for first in range(0, len(grid.array), count):
        yield slice(first, first + count), places


def _ahead(places: dict[str, Any], volume: Volume) -> int:
    """How far on in the source's memory the next slice reads, some rows from now. The CPU fetches that early."""
    if "out_to_source" not in places:
        return 0
    steps = places["out_to_source"].reshape(3, 4)[:, :3] @ (0, _ROWS_AHEAD, 1)
    return int(np.rint(steps).clip(-volume.size, volume.size) @ (1, volume.size[0], volume.size[:2].prod()))


def _checked_fill(volume: Volume, interpolation: str, fill: float | None) -> float:
    dtype = volume.array.dtype
    lowest, highest = _limits(dtype)
    if fill is None:
        is_scan = volume.kind == "intensities" and interpolation != "labels" and dtype.kind != "b"
        fill = max(background_value(volume), lowest) if is_scan else 0
    elif dtype.kind != "f" and not lowest <= fill <= highest:
        raise InputError(f"The fill value {fill} does not fit the volume's pixel type, {dtype}.")
    return fill if dtype.kind == "f" else round(fill)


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
