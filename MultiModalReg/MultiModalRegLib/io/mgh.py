"""FreeSurfer's MGH and MGZ files, placed by their scanner coordinates, as in Slicer."""

from pathlib import Path

import numpy as np

from ..geometry.volume import Volume
from .files import not_in_format, reading
from .voxels import check_shape, read_voxels, unpacking

SUFFIXES = (".mgz", ".mgh", ".mgh.gz")


def read(path: Path) -> Volume:
    from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader, header_dtype

    with reading(path, KeyError, ValueError):
        with unpacking(path) as file:
            start = file.read(header_dtype.itemsize)
        # FreeSurfer keeps a code for the kind of volume in the upper bytes of the version.
        if len(start) < header_dtype.itemsize or start[0] != 0 or start[3] != 1:
            raise not_in_format("MGH")
        stored = np.frombuffer(start, header_dtype)[0]
        header, size = MGHHeader(start, check=False), stored["dims"].tolist()
        check_shape(size)
        voxels = read_voxels(path, DATA_OFFSET, size, header.get_data_dtype())
        if stored["goodRASFlag"] == 0:
            doubt = "It gives no voxel size, so 1 mm was assumed."
            return Volume(voxels, header.get_affine(), oriented=False, doubts=(doubt,))
        with np.errstate(all="ignore"):
            return Volume(voxels, header.get_affine())
