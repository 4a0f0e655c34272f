"""The views of a mosaic, prepared on a device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..compute import Workspace
from ..geometry.matrices import map_points
from ..geometry.volume import Volume
from ..preparation.fan import Fan, census, eroded, fan_block, find_fan, sparse_fan
from ..preparation.pyramid import Level, pyramid, shrink
from ..preparation.samples import SamplingDensity
from ..preparation.scan import Scan, examine
from ..preparation.shadows import carve, sound, usable_depths

FINE, MIDDLE, COARSE = range(3)
_FINE_CELLS, _COARSE_CELLS = (24, 64), 16
_LEAST_CELLS = 16
_SKIN_SHARE, _SKIN_MM = 0.1, 20.0


def examine_view(volume: Volume, name: str) -> Scan:
    """Around a fan lies the declared padding, or the value that half the corners share, or else zero."""
    padding = volume.padding
    if padding is None:
        values, counts = np.unique(volume.array[np.ix_(*[[0, -1]] * 3)], return_counts=True, equal_nan=False)
        padding = float(values[counts.argmax()]) if counts.max() >= 4 else 0.0
    volume = replace(volume, modality="US")
    if not padding and (mask := sparse_fan(volume)) is not None:
        return examine(volume, name, mask, "none")
    return examine(volume, name, padding=padding)


def on_one_scale(scans: Sequence[Scan]) -> list[Scan]:
    """The scans with one range of intensities, so that equal echoes stay equal."""
    values = np.concatenate([scan.values[:: len(scans)] for scan in scans])
    return [replace(scan, values=values) for scan in scans]


def resolutions(scans: Sequence[Scan]) -> list[float]:
    """For the three levels. The finest averages the speckle of single voxels."""
    size_mm = float(np.median([scan.size_mm for scan in scans]))
    spacing_mm = float(np.median([scan.spacing_mm for scan in scans]))
    finest = max(min(2 * spacing_mm, size_mm / _FINE_CELLS[0]), size_mm / _FINE_CELLS[1], spacing_mm)
    coarsest = max(size_mm / _COARSE_CELLS, finest)
    return [finest, math.sqrt(finest * coarsest), coarsest]


@dataclass(frozen=True, eq=False)
class Footprint:
    """What is known of a view's shape, on the host."""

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
        """The same view with its header mapped by a matrix."""
        volume = replace(self.scan.volume, ijk_to_ras=to_ras @ self.scan.volume.ijk_to_ras)
        return replace(self, scan=replace(self.scan, volume=volume, frame_to_ras=to_ras @ self.scan.frame_to_ras))

    @property
    def origin_ras(self) -> np.ndarray | None:
        return None if self.fan.beams is None else map_points(self.scan.frame_to_ras, self.fan.beams.origin)


class View:
    """One view's pyramid without speckle, skin and shadows."""

    def __init__(
        self,
        workspace: Workspace,
        scan: Scan,
        resolutions_mm: list[float],
        shadows: str,
        skin: str | float,
        like: Fan | None = None,
    ) -> None:
        self.scan = scan
        # Only the finished level stays on the device, which makes room for hundreds of views.
        with workspace.scope():
            (level,) = pyramid(workspace, scan, resolutions_mm[:1], equalised=0.0)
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
            self.footprint = Footprint(scan, fan, census(workspace, level, fan_block(level))[0] >= 0.5)
            voxels = workspace.download(level.voxels)
        self.levels: list[Level] = [replace(level, voxels=workspace.upload(voxels))]
        for resolution_mm in resolutions_mm[1:]:
            self.levels.append(shrink(workspace, self.levels[-1], resolution_mm))
        self.density = SamplingDensity(workspace, self.levels[COARSE])
        centres = np.empty((0, 3)) if self.density.empty else self.density.cell_centres
        self.cells = np.vstack([centres.T, np.ones(len(centres))]).astype(np.float32)
        """The homogeneous centres (4, n) of the cells in which samples can lie."""
        self.usable = len(centres) >= _LEAST_CELLS
