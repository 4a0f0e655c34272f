"""Transforms from their files."""

import numpy as np

from ..geometry.volume import Volume
from ..io.files import FilePath, existing, reading
from ..io.itk_records import read_records
from ..io.transform_files import check_transform_name, parts_of
from ..io.transform_parts import Displacements, Inverted, Part, Plate, Spline
from .base import Transform
from .chain import chained
from .deformable import DeformableTransform
from .dense import FieldTransform
from .linear import LinearTransform
from .thin_plate import ThinPlateTransform


def read_transform(
    path: FilePath, *, fixed: Volume | None = None, moving: Volume | None = None, written_by: str | None = None
) -> Transform:
    """Read an ITK transform file (.h5, .tfm, .txt or .mat) as the map from fixed to moving RAS."""
    source = existing(path)
    suffix = check_transform_name(source)
    with reading(source):
        return chained(map(transform_of, parts_of(read_records(source, suffix))))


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
