"""Resampling through the parent transforms that only VTK can evaluate."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import VTK_FLOAT
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkImagingCore import vtkImageReslice

from ..errors import InputError
from ..geometry.matrices import affine, map_points, nearest_orthogonal
from ..geometry.volume import Volume
from .mappings import Mapping

# VTK may keep the interpreter's lock while it works, so the panel answers only between blocks.
_BLOCK_VOXELS = 1 << 15
_PROBES = 9
_MAX_GROWTH = 16


def image_of(voxels: np.ndarray, *, copy: bool) -> Any:
    """A ``vtkImageData`` of an array indexed [k, j, i]. Without ``copy`` it must not outlive the array."""
    voxels = voxels.view(np.uint8) if voxels.dtype == bool else voxels
    native = np.ascontiguousarray(voxels, np.float32 if voxels.dtype == np.float16 else voxels.dtype.newbyteorder("="))
    image = vtkImageData()
    image.SetDimensions(*voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(native.reshape(-1), deep=copy))
    return image


def grid_around(volume: Volume, mapping: Mapping, name: str) -> Volume:
    """An empty volume that covers the mapped one, turned like it and as fine."""
    ijk = np.array(list(product(*(np.linspace(0, count - 1, _PROBES) for count in volume.size))))
    mapped = mapping(map_points(volume.ijk_to_ras, ijk))
    if np.isfinite(mapped).all():
        fit = np.linalg.lstsq(np.column_stack([ijk, np.ones(len(ijk))]), mapped, rcond=None)[0][:3].T
        spacing_mm = np.where(volume.size > 1, np.linalg.norm(fit, axis=0), volume.spacing_mm).clip(1e-9)
        axes = nearest_orthogonal(fit) * spacing_mm
        on_grid = mapped @ np.linalg.inv(axes).T
        first = on_grid.min(axis=0) - 1
        size = np.ceil(on_grid.max(axis=0) - first + 2)
        if size.prod() <= _MAX_GROWTH * (volume.size + 3.0).prod():
            return Volume(np.broadcast_to(np.uint8(0), size[::-1].astype(int)), affine(axes, axes @ first))
    raise InputError(f"The transform above {name} folds or tears it. Remove that transform, or harden it first.")


def warped_voxels(
    volume: Volume, grid_to_volume: Mapping, grid: Volume, fill: float, labels: bool, check: Callable[[], None]
) -> np.ndarray:
    """The voxels of ``volume`` on ``grid``, in their own type or, if ``fill`` is NaN, as float32."""
    reslice = vtkImageReslice()
    reslice.SetInputData(image_of(volume.array, copy=False))
    reslice.SetResliceTransform(
        Mapping((grid.ijk_to_ras,)).then(grid_to_volume, np.linalg.inv(volume.ijk_to_ras)).to_vtk()
    )
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetBackgroundLevel(fill)
    if not labels:
        reslice.SetInterpolationModeToLinear()
    if math.isnan(fill):
        reslice.SetOutputScalarType(VTK_FLOAT)
    result: np.ndarray = np.empty(grid.array.shape, np.float32 if math.isnan(fill) else volume.array.dtype)
    slices, rows, columns = result.shape
    row_step = max(1, _BLOCK_VOXELS // columns)
    slice_step = max(1, row_step // rows)
    for k, j in product(range(0, slices, slice_step), range(0, rows, row_step)):
        check()
        block = result[k : k + slice_step, j : j + row_step]
        reslice.SetOutputExtent(0, columns - 1, j, j + block.shape[1] - 1, k, k + len(block) - 1)
        reslice.UpdateWholeExtent()
        block[...] = vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars()).reshape(block.shape)
    return result
