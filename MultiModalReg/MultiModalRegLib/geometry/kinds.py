"""Telling label maps from scans, since interpolating labels invents ones that were never there."""

import numpy as np

from .volume import Kind, Volume

_FEW_VALUES = 32
_PLANES = 24
_FIRST_LOOK_ROWS = 16
_ROUNDING = 0.02  # Labels that were stored with a scale factor, as SPM and nibabel do, come back only nearly whole.


def guess_kind(volume: Volume, from_dicom: bool = False) -> Kind:
    """What a volume holds, for a source that may not say. A kind other than the default is kept.

    ``from_dicom`` is for a volume whose modality comes from DICOM, though it has no ``source``.
    """
    if volume.kind != "intensities":
        return volume.kind
    if volume.modality == "RTDOSE":
        return "dose"
    # Only DICOM's own word counts: segmentation tools copy the scan's header, with its modality, to their label maps.
    if (from_dicom or volume.source is not None) and volume.modality in ("CT", "MR", "PT", "NM", "US"):
        return "intensities"
    return "labels" if volume.segments or _looks_like_labels(volume.array) else "intensities"


def _looks_like_labels(array: np.ndarray) -> bool:
    """Whether the voxels are whole numbers that are few, or that form flat regions. A scan's noise does neither."""
    # A few rows settle it for nearly every scan, which spares reading them all.
    rows = array[:: max(1, len(array) // _FIRST_LOOK_ROWS), :: max(1, array.shape[1] // _FIRST_LOOK_ROWS)]
    if _flat_share(rows) < 0.3:
        return False
    marked = [index for index, plane in enumerate(array) if plane.any()]
    return _flat_share(array[marked[:: max(1, len(marked) // _PLANES)]]) > 0.55


def _flat_share(sample: np.ndarray) -> float:
    """The share of voxels that equal their neighbour: 1 if there are few values, and 0 if any is a fraction."""
    if sample.dtype.kind == "f" and not np.allclose(sample, np.rint(sample), 0, _ROUNDING, equal_nan=True):
        return 0.0
    # Counting runs in place of voxels leaves little to sort in a label map.
    voxels = sample.ravel()
    if not voxels.size:
        return 1.0
    starts = np.flatnonzero(np.r_[True, voxels[1:] != voxels[:-1]])
    values, value_of_run, runs = np.unique(voxels[starts], return_inverse=True, return_counts=True)
    if len(values) <= _FEW_VALUES:
        return 1.0
    counts = np.bincount(value_of_run, np.diff(starts, append=voxels.size))
    # The commonest values are left aside: air and padding are flat in scans too.
    others = np.argsort(counts)[:-3]
    return float(1 - runs[others].sum() / counts[others].sum())
