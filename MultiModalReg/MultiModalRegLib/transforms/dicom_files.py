"""Transforms as DICOM objects, for planning systems."""

from ..errors import InputError
from ..geometry.volume import Volume
from ..io.dicom.registration import write_field, write_matrix
from ..io.files import FilePath
from .base import Transform
from .linear import LinearTransform


def write_dicom_registration(
    transform: Transform, path: FilePath, *, fixed: Volume, moving: Volume, spacing_mm: float | None = None
) -> None:
    """Write a transform from fixed to moving RAS as one DICOM file. An existing file is replaced atomically.

    ``fixed`` and ``moving`` are as ``read_volume`` gave them from DICOM; ``io.check_dicom_source`` tells in advance
    whether they will do. A linear transform becomes a Spatial Registration. Any other becomes a Deformable Spatial
    Registration, sampled every ``spacing_mm``: by default at the fixed volume's finest spacing, or as much coarser as
    keeps it to about two million nodes.
    """
    if isinstance(transform, LinearTransform):
        write_matrix(transform.matrix, path, fixed, moving)
    elif isinstance(transform, Transform):
        write_field(transform, path, fixed, moving, spacing_mm)
    else:
        raise InputError(f"Give a Transform, such as result.transform, not {type(transform).__name__}.")
