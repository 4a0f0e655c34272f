"""MINC 1 (NetCDF) and MINC 2 (HDF5) files.

They go through nibabel because ITK reads MINC 2 alone, and takes its RAS axes for LPS or not, as it was built.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry.volume import Volume
from .archives import Window, contents_of
from .files import not_in_format, reading
from .voxels import check_length, check_shape

SUFFIXES = (".mnc", ".mnc.gz")

_NETCDF, _HDF5 = b"CDF", b"\x89HD"


def read(path: Path) -> Volume:
    with reading(path, Exception), contents_of(path) as stream, _opened(stream) as minc, np.errstate(all="ignore"):
        shape = minc.get_data_shape()
        check_shape(shape[::-1])
        check_length(path, 0, math.prod(shape) * minc.get_data_dtype().itemsize, deflated=True)
        values = np.asarray(minc.get_scaled_data()).reshape(shape[-3:])
        # nibabel's matrix takes the indices in the order of the array's axes.
        return Volume(_compact(values, minc.get_data_dtype()), minc.get_affine()[:, [2, 1, 0, 3]])


@contextmanager
def _opened(stream: Window) -> Iterator[Any]:
    signature = stream.read(len(_NETCDF))
    stream.seek(0)
    if signature == _NETCDF:
        from nibabel.externals.netcdf import netcdf_file
        from nibabel.minc1 import Minc1File

        with netcdf_file(stream, mmap=False) as file:
            yield Minc1File(file)
    elif signature == _HDF5:
        import h5py
        from nibabel.minc2 import Minc2File

        with h5py.File(stream, "r") as file:
            yield Minc2File(file)
    else:
        raise not_in_format("MINC")


def _compact(values: np.ndarray, stored: np.dtype) -> np.ndarray:
    """MINC scales all whole numbers to doubles. Singles hold them as well, and take the rounding error off labels."""
    return values.astype(stored.newbyteorder("=") if stored.kind == "f" else np.float32)
