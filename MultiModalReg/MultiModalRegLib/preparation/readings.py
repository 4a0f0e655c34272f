"""How two scans are read against each other: what counts, and what only helps to find the pose."""

from dataclasses import replace

import numpy as np

from ..geometry.background import has_flat_faces, probe_indices, probe_lines
from ..geometry.matrices import affine
from ..geometry.morphology import enclosed, eroded
from ..geometry.volume import Volume
from .body import find_body
from .scan import Scan, examine
from .surround import LEAST_SURROUND, Surround, edge_brightness

_SMALL_PART = 0.97
"""A mask that leaves less than this share of a scan's size may hide the outline by which a search finds its way."""
_LESS_CONTENT = 0.7
"""Of one subject, a scan with less than this share of the other's content was cut from within it."""
_RIM_VOXELS, _SHARP_RIM = 3, 0.1
"""So many voxels are dropped from a fan whose first voxel has less than that share of the tissue's echo."""


def comparable(fixed: Scan, moving: Scan, same_subject: bool) -> tuple[Scan, Scan]:
    """The scans as they are compared. Around an extracted organ, nothing counts if the other scan has tissue there.

    Objects beside the patient can only match each other if both scans are CTs. Then they are taken for air.
    """
    if fixed.modality == moving.modality == "CT":
        return _without_objects(fixed), _without_objects(moving)
    if fixed.ultrasound != moving.ultrasound:
        return _without_rim(fixed), _without_rim(moving)
    return _against(fixed, moving, same_subject), _against(moving, fixed, same_subject)


def context_of(scan: Scan) -> Scan:
    """The scan with what its mask leaves out, or with the outline that padding or NaN leaves. Else the scan itself."""
    if scan.masked:
        whole = examine(scan.volume, scan.name, None, "auto" if scan.padding is None else scan.padding, scan.modality)
        return context_of(whole) if scan.size_mm < _SMALL_PART * whole.size_mm else scan
    if scan.surround is not None and scan.surround.outline and scan.padding == scan.surround.value:
        return examine(replace(scan.volume, padding=None), scan.name, None, "auto", scan.modality)
    return _with_outline(scan) if _lies_among_nan(scan) else scan


def _lies_among_nan(scan: Scan) -> bool:
    array = scan.volume.array
    if array.dtype.kind != "f" or scan.ultrasound:
        return False
    if np.isnan(array[tuple(probe_indices(array.shape))]).mean() < LEAST_SURROUND:
        return False
    return not has_flat_faces([~np.isnan(lines) for lines in probe_lines(array)])


def _with_outline(scan: Scan) -> Scan:
    darkest = min(float(scan.values.min()), 0.0)
    voxels = np.where(np.isnan(scan.volume.array), np.float32(darkest), scan.volume.array)
    return examine(replace(scan.volume, array=voxels, padding=None), scan.name, None, "auto", scan.modality)


def _without_objects(scan: Scan) -> Scan:
    return scan if scan.mask or scan.surround else replace(scan, body=find_body(scan.volume))


def _without_rim(scan: Scan) -> Scan:
    """Smoothing and interpolation blur a fan into its surround, and that ramp would pass for the strongest echo."""
    if not scan.ultrasound or scan.mask or scan.padding is None:
        return scan
    if edge_brightness(probe_lines(scan.volume.array), scan.padding, 0) > _SHARP_RIM:
        return scan
    inner = eroded(enclosed(scan.volume.array[::_RIM_VOXELS, ::_RIM_VOXELS, ::_RIM_VOXELS] != scan.padding))
    if inner.mean() < 0.05:
        return scan
    return replace(scan, mask=Volume(inner, scan.volume.ijk_to_ras @ affine(_RIM_VOXELS * np.eye(3))))


def _against(scan: Scan, other: Scan, same_subject: bool) -> Scan:
    if (surround := _extracted(scan)) is None:
        return scan
    theirs = _extracted(other)
    if theirs is not None and not (same_subject and surround.content_mm3 < _LESS_CONTENT * theirs.content_mm3):
        return scan
    inside = examine(scan.volume, scan.name, None, surround.value, scan.modality)
    return replace(inside, modality_guessed=scan.modality_guessed)


def _extracted(scan: Scan) -> Surround | None:
    """The surround of a scan whose outline is in use and may have been cut through tissue. In a CT it is the skin."""
    outlined = scan.surround is not None and scan.surround.outline and scan.padding is None and not scan.masked
    return scan.surround if outlined and scan.modality != "CT" and not scan.emission else None
