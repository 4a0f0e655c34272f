"""Transforms in the forms that other programs read."""

import numpy as np

from ..errors import InputError
from ..geometry.matrices import turned
from ..geometry.volume import Volume, checked_volume
from ..io.files import FilePath, as_path, checked_suffix
from ..io.nifti_forms import is_sheared
from ..io.transform_files import write_parts
from ..io.transforms import field_images, fsl
from ..io.transforms.parts import MAX_NODES, flipped
from .base import Transform
from .grids import grid_over, outline, square_axes
from .linear import LinearTransform, as_transform
from .sampling import displacements

_FIELDS = (".nii.gz", ".nii")
SUFFIXES = {
    "ants": (".mat", ".txt", ".tfm", ".h5", ".hdf5", *_FIELDS, ".nrrd"),
    "fsl": (".mat", *_FIELDS),
    "slicer": (".h5", ".hdf5", ".tfm", ".txt", ".mat", ".nrrd", *_FIELDS),
}
"""For each program, what the name of a file for it may end in."""


def write_transform(
    transform: Transform | np.ndarray,
    path: FilePath,
    program: str,
    *,
    fixed: Volume | None = None,
    moving: Volume | None = None,
    spacing_mm: float | None = None,
    device: str = "auto",
) -> None:
    """Write a map from fixed to moving RAS for ``ants``, ``fsl`` or ``slicer``. Replaces the file atomically.

    A NIfTI or NRRD file gets a displacement field on the grid of ``fixed``, or over it with vectors ``spacing_mm``
    apart. Any other gets the matrix, or the steps as they are. FSL's files need both scans.
    """
    given, suffix = as_transform(transform), check_export_name(path, program)
    is_field = suffix in (*_FIELDS, ".nrrd")
    if spacing_mm is not None and (program == "fsl" or not is_field):
        raise InputError("A spacing is only for a displacement field for ANTs or Slicer. Leave it out.")
    if program == "fsl" and (fixed is None or moving is None):
        raise InputError("FSL's files count the voxels of the two scans. Give the fixed and the moving scan.")
    if is_field:
        _write_field(given, path, suffix, program, _grid(fixed, spacing_mm, program), moving, device)
    elif program != "fsl":
        write_parts(given.slicer_parts(fixed) if program == "slicer" else given.parts(fixed), path)
    elif isinstance(given, LinearTransform):
        fsl.write_matrix(given.matrix, path, fixed, moving)
    else:
        raise InputError(f"{path}: a matrix cannot hold a deformation. Name the file .nii.gz, for a warp field.")


def check_export_name(path: FilePath, program: str) -> str:
    if program not in SUFFIXES:
        raise InputError(f"The program must be one of {', '.join(SUFFIXES)}, not {program!r}.")
    return checked_suffix(as_path(path), SUFFIXES[program], f"a transform for {program}")


def _grid(fixed: Volume | None, spacing_mm: float | None, program: str) -> Volume:
    if fixed is None:
        raise InputError("A displacement field needs a grid. Give the fixed scan.")
    grid = checked_volume(fixed, "fixed volume")
    axes = square_axes(grid.ijk_to_ras[:3, :3])
    if spacing_mm is not None:
        if not 0 < spacing_mm < np.inf:
            raise InputError(f"The spacing must be a positive number of millimetres, not {spacing_mm}.")
        axes *= spacing_mm / grid.spacing_mm
    if (np.ptp(outline(grid) @ np.linalg.inv(axes).T, axis=0) + 1).prod() > MAX_NODES:
        raise InputError(f"The field would have more than {MAX_NODES:,} vectors. Choose a wider spacing.")
    # ITK cannot read a sheared grid from NIfTI.
    keeps = spacing_mm is None and (program == "fsl" or not is_sheared(grid.ijk_to_ras, grid.size))
    return grid if keeps else grid_over(outline(grid), axes)


def _write_field(
    transform: Transform, path: FilePath, suffix: str, program: str, grid: Volume, moving: Volume | None, device: str
) -> None:
    if program == "fsl":
        to_fsl = fsl.ras_to_fsl(grid)
        vectors = displacements(np.linalg.inv(to_fsl) @ fsl.ras_to_fsl(moving) @ transform, grid, device)
        field_images.write_nifti(turned(vectors, to_fsl), grid, fsl.FIELD_INTENT, path)
        return
    vectors = displacements(transform, grid, device)
    if suffix == ".nrrd":
        field_images.write_nrrd(vectors, grid, program == "slicer", path)
    elif program == "slicer":
        field_images.write_nifti(vectors, grid, field_images.SLICER_INTENT, path)
    else:
        field_images.write_nifti(flipped(vectors), grid, field_images.ANTS_INTENT, path)
