"""NRRD headers for the files that ITK cannot write as a stream: layered segmentations and sequences."""

import numpy as np

from ..geometry.volume import Volume
from .files import LPS_SIGNS

_TYPES = {"float32": "float", "float64": "double"}  # The integers have numpy's names.


def grid_lines(grid: Volume, dtype: np.dtype, list_axis: int | None = None, length: int = 1) -> list[str]:
    """The fields for gzipped little-endian voxels on ``grid``. A list of ``length`` items may be axis 0 or 3."""
    columns = (grid.ijk_to_ras[:3].T * LPS_SIGNS + 0.0).tolist()
    *steps, origin = (f"({','.join(map(repr, column))})" for column in columns)
    axes = [(str(count), step, "domain") for count, step in zip(grid.size, steps, strict=True)]
    if list_axis is not None:
        axes.insert(list_axis, (str(length), "none", "list"))
    sizes, directions, kinds = (" ".join(words) for words in zip(*axes, strict=True))
    return [
        "NRRD0004",
        f"type: {_TYPES.get(dtype.name, dtype.name)}",
        f"dimension: {len(axes)}",
        "space: left-posterior-superior",
        f"sizes: {sizes}",
        f"space directions: {directions}",
        f"kinds: {kinds}",
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
    ]
