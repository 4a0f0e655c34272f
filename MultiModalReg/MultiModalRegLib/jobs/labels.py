"""Telling label maps from scans, since interpolating labels invents ones that were never there."""

import numpy as np

from ..geometry.volume import Volume

_FEW_VALUES = 32
_PLANES = 24


def is_label_map(volume: Volume) -> bool:
    """Whether the voxels are whole numbers that are few, or that form flat regions. A scan's noise does neither."""
    # Only DICOM's own word counts: segmentation tools copy the scan's header, with its modality, to their label maps.
    if volume.source is not None and volume.modality in ("CT", "MR", "PT", "NM", "US"):
        return False
    marked = [index for index, plane in enumerate(volume.array) if plane.any()]
    sample = volume.array[marked[:: max(1, len(marked) // _PLANES)]]
    if sample.dtype.kind == "f" and not np.array_equal(sample, np.rint(sample)):
        return False
    values, counts = np.unique(sample, return_counts=True)
    if len(values) <= _FEW_VALUES:
        return True
    # The commonest values are left aside: air and padding are flat in scans too.
    inside = ~np.isin(sample[..., 1:], values[np.argsort(counts)[-3:]])
    return bool((sample[..., 1:] == sample[..., :-1])[inside].mean() > 0.55) if inside.any() else False
