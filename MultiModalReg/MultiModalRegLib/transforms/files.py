"""Transforms from their files."""

from ..io.files import FilePath
from ..io.spline_files import Spline, read_matrix_or_spline
from .base import Transform
from .deformable import DeformableTransform
from .linear import LinearTransform


def read_transform(path: FilePath) -> Transform:
    """Read an ITK transform file (.h5, .tfm, .txt or .mat) as the map from fixed to moving RAS."""
    content = read_matrix_or_spline(path)
    if isinstance(content, Spline):
        return DeformableTransform(content.matrix, content.coefficients, content.ijk_to_ras)
    return LinearTransform(content)
