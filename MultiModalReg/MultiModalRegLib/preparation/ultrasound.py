"""An ultrasound scan made ready: what lies in its fan, without skin and shadows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..compute import Workspace
from ..geometry.matrices import map_points
from ..geometry.morphology import eroded
from ..geometry.volume import Volume
from .fan import Fan, census, fan_block, find_fan, sparse_fan
from .pyramid import Level, pyramid
from .scan import Scan, examine
from .shadows import carve, sound, usable_depths

# Skin and fat move with the probe. They take about this share of a fan's depth, and are seldom thicker than that.
_SKIN_SHARE, _SKIN_MM = 0.1, 20.0


def examine_ultrasound(volume: Volume, name: str) -> Scan:
    """Around a fan lies the declared padding, or the value that half the corners share, or else zero."""
    padding = volume.padding
    if padding is None:
        values, counts = np.unique(volume.array[np.ix_(*[[0, -1]] * 3)], return_counts=True, equal_nan=False)
        padding = float(values[counts.argmax()]) if counts.max() >= 4 else 0.0
    volume = replace(volume, modality="US")
    if not padding and (mask := sparse_fan(volume)) is not None:
        return examine(volume, name, mask, "none")
    return examine(volume, name, padding=padding)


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
        volume = replace(self.scan.volume, ijk_to_ras=to_ras @ self.scan.volume.ijk_to_ras)
        return replace(self, scan=replace(self.scan, volume=volume, frame_to_ras=to_ras @ self.scan.frame_to_ras))

    @property
    def origin_ras(self) -> np.ndarray | None:
        return None if self.fan.beams is None else map_points(self.scan.frame_to_ras, self.fan.beams.origin)


def clear_level(
    workspace: Workspace, scan: Scan, resolution_mm: float, shadows: str, skin: str | float, like: Fan | None = None
) -> tuple[Level, Footprint]:
    """A level of the scan without its skin and shadows. ``like`` is the fan of another scan by the same probe."""
    # Only the finished level stays on the device, which makes room for hundreds of scans.
    with workspace.scope():
        (level,) = pyramid(workspace, scan, [resolution_mm], equalised=0.0)
        fan = find_fan(workspace, level, like)
        array = scan.volume.array
        dark_surround = scan.padding is not None and scan.padding <= scan.values.min()
        holes_are_echoes = dark_surround and (array.dtype.kind != "f" or bool(np.isfinite(array).all()))
        level = carve(workspace, level, fan, holes_are_echoes)
        if fan.beams is not None:
            near_mm, far_mm = fan.beams.depths_mm
            skin_mm = min(_SKIN_SHARE * (far_mm - near_mm), _SKIN_MM) if skin == "auto" else float(skin)
            depths_mm = usable_depths(sound(workspace, level, fan.beams), fan.beams, shadows, skin_mm)
            level = carve(workspace, level, fan, False, depths_mm)
        if scan.mask is not None:
            # The mask is tighter than the fan, and compounding must lose no echo.
            corners = map_points(np.linalg.inv(scan.frame_to_ras @ fan.cell_to_frame), scan.volume.corners_ras)
            scan, fan = replace(scan, padding=0.0), replace(fan, rim=corners.T)
        footprint = Footprint(scan, fan, census(workspace, level, fan_block(level))[0] >= 0.5)
        voxels = workspace.download(level.voxels)
    return replace(level, voxels=workspace.upload(voxels)), footprint
