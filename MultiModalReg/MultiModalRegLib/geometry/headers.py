"""Noticing that a scan and its own mask are placed apart by their headers."""

from itertools import product

import numpy as np

from .matrices import map_points
from .volume import Volume

_SAME_PLACE_VOXELS, _SAME_BOX_VOXELS = 0.05, 0.5
_OTHER_FORM = (
    "It fits its scan only by a part of a header that Slicer ignores, such as an sform that differs from the qform, "
    "or a unit. So the two were placed apart. Give the mask the header of its scan."
)


def mask_doubts(scan: Volume, mask: Volume) -> tuple[str, ...]:
    """A mask's own doubts, and one more if it was drawn on the scan's voxels but its header puts it elsewhere."""
    doubts = tuple(doubt for doubt in mask.doubts if doubt not in scan.doubts)
    cause = _why_apart(scan, mask)
    return (*doubts, cause) if cause and cause not in doubts else doubts


def _why_apart(scan: Volume, mask: Volume) -> str | None:
    in_use, *ignored = (
        np.linalg.inv(to_ras) @ other for to_ras, other in product(_placements(scan), _placements(mask))
    )
    if not np.array_equal(scan.size, mask.size):
        is_crop = not _on_lattice(in_use, mask) and any(_on_lattice(reading, mask) for reading in ignored)
        return _OTHER_FORM if is_crop else None
    if _is_near(in_use, np.eye(4), mask):
        return None
    if any(_is_near(reading, np.eye(4), mask) for reading in ignored):
        return _OTHER_FORM
    # A mask that fills the same box may just have been saved with its axes in another order.
    gap_mm = np.linalg.norm(mask.corners_ras[:, None] - scan.corners_ras, axis=2).min(axis=1).max()
    if gap_mm <= _SAME_BOX_VOXELS * scan.spacing_mm.min():
        return None
    return (
        f"It has as many voxels as its scan along each axis, but is placed up to {gap_mm:.3g} mm apart from it. "
        "If it was drawn on that scan, give it the scan's header."
    )


def _placements(volume: Volume) -> list[np.ndarray]:
    """The matrix in use, and then the others that the header states."""
    forms = volume.stated_forms
    return [volume.ijk_to_ras, *(forms.unused if forms else ())]


def _on_lattice(mask_to_scan: np.ndarray, mask: Volume) -> bool:
    """Whether the mask's voxels are the scan's own, though perhaps fewer, or in another order."""
    whole = np.rint(mask_to_scan)
    return bool((np.abs(whole[:3, :3]).sum(axis=0) == 1).all()) and _is_near(mask_to_scan, whole, mask)


def _is_near(mask_to_scan: np.ndarray, other: np.ndarray, mask: Volume) -> bool:
    corners = list(product(*((0, count) for count in mask.size)))
    return bool(np.abs(map_points(mask_to_scan - other, corners)).max() < _SAME_PLACE_VOXELS)
