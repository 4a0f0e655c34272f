"""Transforms from their files."""

import numpy as np

from ..geometry.volume import Volume, checked_volume
from ..io.files import FilePath, as_path, reading
from ..io.transform_files import read_parts
from ..io.transforms.parts import Displacements, Inverted, Part, Plate, Spline
from .base import Transform
from .chain import chained
from .deformable import DeformableTransform
from .dense import FieldTransform
from .linear import LinearTransform
from .thin_plate import ThinPlateTransform


def read_transform(
    path: FilePath, *, fixed: Volume | None = None, moving: Volume | None = None, written_by: str | None = None
) -> Transform:
    """Read a transform as the map from fixed to moving RAS.

    It may be from ITK, Slicer, ANTs, elastix or FSL, or be a DICOM registration object. FSL's files need the scans
    ``fixed`` and ``moving``, and for DICOM they choose the direction. ``written_by`` is ``itk``, ``slicer`` or ``fsl``,
    for a displacement field that does not say.
    """
    for role, scan in (("fixed", fixed), ("moving", moving)):
        if scan is not None:
            checked_volume(scan, f"{role} volume")
    parts = read_parts(path, fixed, moving, written_by)
    with reading(as_path(path)):
        return chained(map(transform_of, parts))


def transform_of(part: Part) -> Transform:
    if isinstance(part, Inverted):
        return transform_of(part.part).inverse()
    if isinstance(part, Spline):
        return DeformableTransform(np.eye(4), part.coefficients, part.ijk_to_ras)
    if isinstance(part, Displacements):
        interpolation, outside = "cubic" if part.cubic else "linear", "edge" if part.repeats_edge else "zero"
        return FieldTransform(part.vectors, part.ijk_to_ras, interpolation=interpolation, outside=outside)
    if isinstance(part, Plate):
        return ThinPlateTransform(part.sources, part.targets, part.stiffness)
    return LinearTransform(part)
