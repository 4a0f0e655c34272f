"""An ultrasound scan made ready: what lies in its fan, without skin and shadows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from ..compute import Workspace
from ..compute.device import teams_for_rows
from ..geometry.background import measured, probe_indices
from ..geometry.matrices import map_points
from ..geometry.morphology import eroded
from ..geometry.volume import Volume
from .fan import Fan, block_means, find_fans, sparse_fan
from .intensity import intensity_curve
from .pyramid import Level, ingest_stack, shrink
from .scan import Scan, examine, fan_padding
from .shadows import crop_beams, fill_holes, sample_beams, usable_depths

_OTHER_OUTLINE = 0.02  # Of the probed voxels. Weak echoes that are stored as zero make one outline differ by less.
_STACK_VOXELS = 1 << 25
_SHADING_VOXELS = 2.5  # The standard deviation of a blur that leaves shading, and none of the tissue's texture.
# Skin and fat move with the probe. They take about this share of a fan's depth, and are seldom thicker than that.
_SKIN_SHARE, _SKIN_MM = 0.1, 20.0


def examine_ultrasound(volume: Volume, name: str, like: Scan | None = None) -> Scan:
    """A scan with the grid and the outline of ``like`` takes over what was found about that."""
    padding = fan_padding(volume)
    volume = volume if volume.modality == "US" else replace(volume, modality="US")
    if like is not None and (twin := _twin_of(like, volume, name, padding)) is not None:
        return twin
    if not padding and (mask := sparse_fan(volume)) is not None:
        return examine(volume, name, mask, "none")
    return examine(volume, name, padding=padding)


def _twin_of(like: Scan, volume: Volume, name: str, padding: float) -> Scan | None:
    if like.mask is not None or like.padding is None or not np.array_equal(like.padding, padding, equal_nan=True):
        return None
    frame_to_ras = volume.ijk_to_ras @ np.linalg.inv(like.ijk_to_frame)
    turn = frame_to_ras[:3, :3]
    if volume.array.shape != like.volume.array.shape or np.abs(turn.T @ turn - np.eye(3)).max() > 1e-5:
        return None
    values = _probed(volume.array)
    kept = measured(values, padding)
    differing = np.count_nonzero(kept != measured(_probed(like.volume.array), padding))
    if (
        np.linalg.det(turn) < 0
        or differing >= _OTHER_OUTLINE * np.count_nonzero(kept)
        or values[kept].min() == values[kept].max()
    ):
        return None
    return replace(like, name=name, volume=volume, values=values[kept].astype(np.float32), frame_to_ras=frame_to_ras)


def _probed(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1)[_flat_probes(array.shape)]


@lru_cache(maxsize=4)
def _flat_probes(shape: tuple[int, ...]) -> np.ndarray:
    return np.ravel_multi_index(tuple(probe_indices(shape)), shape)


def stacks_of(scans: Sequence[Scan]) -> Iterator[list[Scan]]:
    """The scans in their order, in runs that share one grid and outline and can be prepared together."""
    stack = [scans[0]]
    for scan in scans[1:]:
        if not _alike(scan, stack[0]) or (len(stack) + 1) * scan.volume.array.size > _STACK_VOXELS:
            yield stack
            stack = []
        stack.append(scan)
    yield stack


def _alike(scan: Scan, other: Scan) -> bool:
    """A frame lies at the centre of what was measured, so one place in the grid means one outline."""
    unmasked = scan.mask is None and other.mask is None
    same_grid = scan.volume.array.shape == other.volume.array.shape and scan.padding == other.padding
    return unmasked and same_grid and np.abs(scan.ijk_to_frame - other.ijk_to_frame).max() < 1e-6


@dataclass(frozen=True, eq=False)
class Footprint:
    """What is known of an ultrasound scan's shape, on the host."""

    scan: Scan
    fan: Fan
    clear: np.ndarray
    """The fan's cells without skin and shadows."""

    @cached_property
    def _lookup(self) -> tuple[np.ndarray, np.ndarray]:
        depths = np.zeros(np.add(self.clear.shape, 2), np.uint8)
        depths[1:-1, 1:-1, 1:-1] = self.clear.view(np.uint8) + eroded(self.clear)
        to_index = np.linalg.inv(self.fan.cell_to_frame)[:3]
        to_index[:, 3] += 1.5
        return depths, to_index

    def depths(self, points: np.ndarray, to_frame: np.ndarray) -> np.ndarray:
        """For homogeneous points (4, n) and each of some matrices: 0 outside, 1 at the rim and 2 deep in the clear."""
        depths, to_index = self._lookup
        ijk = ((to_index @ to_frame).astype(np.float32) @ points).astype(np.int32)
        flat = np.ravel_multi_index((ijk[..., 2, :], ijk[..., 1, :], ijk[..., 0, :]), depths.shape, mode="clip")
        return depths.ravel()[flat]

    def in_ras(self, to_ras: np.ndarray) -> "Footprint":
        """The same scan with its header mapped by a matrix."""
        if np.array_equal(to_ras, np.eye(4)):
            return self
        volume = replace(self.scan.volume, ijk_to_ras=to_ras @ self.scan.volume.ijk_to_ras)
        return replace(self, scan=replace(self.scan, volume=volume, frame_to_ras=to_ras @ self.scan.frame_to_ras))

    @property
    def origin_ras(self) -> np.ndarray | None:
        return None if self.fan.beams is None else map_points(self.scan.frame_to_ras, self.fan.beams.origin)


def clear_stack(
    workspace: Workspace,
    scans: Sequence[Scan],
    resolution_mm: float,
    shadows: str,
    skin: str | float,
    like: Fan | None = None,
) -> tuple[Level, list[Footprint]]:
    """A level of one of ``stacks_of`` without skin and shadows. ``like`` is the fan of a scan by the same probe."""
    curves = [intensity_curve(scan.values, equalised=0.0) for scan in scans]
    windows, arrays = np.array([(each.low, each.high) for each in curves]), [scan.volume.array for scan in scans]
    # Only the finished level stays on the device, which makes room for hundreds of scans.
    with workspace.scope():
        stack = ingest_stack(workspace, scans[0], resolution_mm, arrays, curves[0].knots, windows)
        stack = shrink(workspace, stack, resolution_mm)
        fans = find_fans(workspace, stack, like)
        if all(map(_holes_are_echoes, scans)):
            fill_holes(workspace, stack, fans[0])
        if (beams := fans[0].beams) is not None:
            near_mm, far_mm = beams.depths_mm
            skin_mm = min(_SKIN_SHARE * (far_mm - near_mm), _SKIN_MM) if skin == "auto" else float(skin)
            depths_mm = usable_depths(sample_beams(workspace, stack, beams), beams, shadows, skin_mm)
            crop_beams(workspace, stack, beams, depths_mm)
        footprints = list(map(_footprint, scans, fans, block_means(workspace, stack)[0] >= 0.5))
        voxels = workspace.download(stack.voxels)
    return replace(stack, voxels=workspace.upload(voxels)), footprints


def _holes_are_echoes(scan: Scan) -> bool:
    """They are if the surround is as dark as no echo. NaN marks a gap."""
    array = scan.volume.array
    dark_surround = scan.padding is not None and scan.padding <= scan.values.min()
    return dark_surround and (array.dtype.kind != "f" or bool(np.isfinite(array).all()))


def _footprint(scan: Scan, fan: Fan, clear: np.ndarray) -> Footprint:
    if scan.mask is None:
        return Footprint(scan, fan, clear)
    # The mask is tighter than the fan, and compounding must lose no echo.
    corners = map_points(np.linalg.inv(scan.frame_to_ras @ fan.cell_to_frame), scan.volume.corners_ras)
    return Footprint(replace(scan, padding=0.0), replace(fan, rim=corners.T), clear)


def without_shading(workspace: Workspace, level: Level) -> Level:
    """Each echo as a ratio to those around it. That takes out gain and attenuation, and softens strong edges."""
    voxels, size, voxel_mm = workspace.empty(level.voxels.shape, np.int16), level.size, level.spacing_mm.min()
    with workspace.scope():
        shading = shrink(workspace, level, voxel_mm, _SHADING_VOXELS * voxel_mm)
        teams = teams_for_rows(size[1] * size[2], size[0])
        workspace.launch("unshade", teams, level=level.record, shading=shading.voxels, out=voxels)
    return replace(level, voxels=voxels)
