"""Transforms from their files."""

from ..io.files import FilePath
from ..io.transform_files import read_matrix
from .base import Transform
from .linear import LinearTransform


def read_transform(path: FilePath) -> Transform:
    """Read an ITK transform file (.h5, .tfm, .txt or .mat) as the map from fixed to moving RAS."""
    return LinearTransform(read_matrix(path))
