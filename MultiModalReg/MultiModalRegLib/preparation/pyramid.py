"""Gaussian pyramids, made on the device for each axis in millimetres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..compute import Buffer, Workspace
from ..compute.device import teams_for_rows
from ..compute.source import record, rows
from ..geometry.matrices import affine
from .intensity import intensity_curve
from .scan import Scan


@dataclass(frozen=True, eq=False)
class Level:
    """Scaled intensities as int16 on the device; negative voxels are missing. A leading axis counts frames."""

    voxels: Buffer
    ijk_to_frame: np.ndarray
    blur_mm: np.ndarray
    """The standard deviation of the blur along i, j and k, counting the scan's own."""

    @property
    def size(self) -> np.ndarray:
        return np.array(self.voxels.shape[::-1][:3])

    @cached_property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.ijk_to_frame[:3, :3], axis=0)

    def patch_widths_mm(self, width_mm: float) -> np.ndarray:
        """The sides of a cube, cut down to fit in a thin slab."""
        return np.minimum(width_mm, 0.8 * (self.size - 1) * self.spacing_mm)

    @cached_property
    def record(self) -> np.ndarray:
        return record("Level", voxels=self.voxels, size=self.size, frame_to_ijk=rows(np.linalg.inv(self.ijk_to_frame)))


def pyramid(workspace: Workspace, scan: Scan, resolutions_mm: Sequence[float], equalised: float = 0.5) -> list[Level]:
    """One level for each resolution, from fine to coarse. An axis that is coarser already is left as it is."""
    levels = [ingest(workspace, scan, resolutions_mm[0], equalised)]
    for resolution_mm in resolutions_mm:
        levels.append(shrink(workspace, levels[-1], resolution_mm))
    return levels[1:]


def ingest(workspace: Workspace, scan: Scan, resolution_mm: float, equalised: float) -> Level:
    """The scan's voxels that count, scaled, and averaged in blocks no larger than the resolution."""
    curve = intensity_curve(scan.values, equalised)
    windows = np.array([[curve.low, curve.high]])
    stack = ingest_stack(workspace, scan, resolution_mm, [scan.volume.array], curve.knots, windows)
    return replace(stack, voxels=stack.voxels.part(0))


def ingest_stack(
    workspace: Workspace,
    scan: Scan,
    resolution_mm: float,
    arrays: Sequence[np.ndarray],
    knots: np.ndarray,
    windows: np.ndarray,
) -> Level:
    """``ingest`` in one launch for frames on the scan's grid. Only a single frame can have a mask.

    ``windows`` holds for each the voxel values that the first and the last of the ``knots`` stand for.
    """
    volume = scan.volume
    start = np.array([span.start for span in scan.box[::-1]])
    extent = np.array([span.stop for span in scan.box[::-1]]) - start
    block = np.clip((resolution_mm / volume.spacing_mm * 0.8).astype(int), 1, extent // 2)
    size = extent // block
    origin = start + extent % block // 2
    to_stored = affine(np.diag(block), origin + (block - 1) / 2)
    slices = slice(origin[2], origin[2] + size[2] * block[2])
    spans = np.column_stack([windows[:, 0], (len(knots) - 1) / (windows[:, 1] - windows[:, 0])])
    voxels = workspace.empty((len(arrays), *size[::-1]), np.int16)
    with workspace.scope():
        masking = {}
        if (mask := scan.mask or scan.body) is not None:
            to_mask = np.linalg.inv(mask.ijk_to_ras) @ volume.ijk_to_ras @ to_stored
            masking = {"mask": workspace.stored(mask.array), "ijk_to_mask": rows(to_mask), "blank": mask is scan.body}
        workspace.launch(
            "ingest",
            teams_for_rows(size[1] * size[2] * len(arrays), size[0]),
            source=workspace.stacked([array[slices] for array in arrays]),
            origin=(*origin[:2], 0),
            block=block,
            padding=math.nan if scan.padding is None else scan.padding,
            curve=workspace.upload(knots),
            spans=workspace.upload(spans.astype(np.float32)),
            frame_slices=size[2],
            out=voxels,
            size=size * (1, 1, len(arrays)),
            **masking,
        )
    return Level(voxels, scan.ijk_to_frame @ to_stored, volume.spacing_mm * np.sqrt(0.5**2 + (block**2 - 1) / 12))


def shrink(
    workspace: Workspace, level: Level, resolution_mm: float | Sequence[float], blur_mm: float | None = None
) -> Level:
    """The level at a coarser resolution, for all axes or for each of i, j and k.

    Its first and last voxels stay in place, so a thin slab loses nothing.
    """
    resolutions_mm = resolution_mm if isinstance(resolution_mm, Sequence) else [resolution_mm] * 3
    voxels, lengths, spacings_mm = level.voxels, level.size.tolist(), level.spacing_mm.tolist()
    scales, blurs_mm = [1.0] * 4, level.blur_mm.tolist()
    # The pass along i gathers, so it comes last, when the fewest voxels are left.
    for axis in (2, 1, 0):
        length, spacing_mm = lengths[axis], spacings_mm[axis]
        wanted_mm = 0.5 * resolutions_mm[axis] if blur_mm is None else blur_mm
        sigma = math.sqrt(max(wanted_mm**2 - blurs_mm[axis] ** 2, 0)) / spacing_mm
        if sigma < 0.3:
            continue
        new_length = min(length, math.ceil((length - 1) * spacing_mm / resolutions_mm[axis] - 1e-6) + 1)
        # A narrow Gaussian between two voxels would shift the image.
        new_length = max(new_length, 2) if sigma >= 0.5 else length
        scales[axis], blurs_mm[axis] = (length - 1) / (new_length - 1), wanted_mm
        voxels = filtered(workspace, voxels, axis, *gaussian_taps(length, new_length, sigma))
    return level if voxels is level.voxels else Level(voxels, level.ijk_to_frame * scales, np.array(blurs_mm))


def filtered(workspace: Workspace, source: Buffer, axis: int, first: np.ndarray, weights: np.ndarray) -> Buffer:
    """A level's voxels under taps, as ``gaussian_taps`` gives them, along i, j or k."""
    size = list(source.shape[::-1])
    inner, length, outer = math.prod(size[:axis]), size[axis], math.prod(size[axis + 1 :])
    size[axis] = len(first)
    voxels = workspace.empty(tuple(size[::-1]), np.int16)
    taps = workspace.upload(np.concatenate([first[None], weights.view(np.int32)]))
    workspace.launch(
        "shrink",
        teams_for_rows(outer * len(first), inner) if axis else teams_for_rows(outer, len(first)),
        source=source,
        outer=outer,
        length=length,
        inner=inner,
        first=taps,
        weights=taps.part(1),
        taps=len(weights),
        new_length=len(first),
        out=voxels,
    )
    return voxels


def gradient_magnitude(workspace: Workspace, level: Level) -> Level:
    """The length of a level's gradient, as the change of intensity across the level's own resolution."""
    voxels = workspace.empty(level.voxels.shape, np.int16)
    size, gain = level.size, level.spacing_mm.min() / level.spacing_mm
    workspace.launch(
        "gradient_magnitude", teams_for_rows(size[1] * size[2], size[0]), level=level.record, gain=gain, out=voxels
    )
    return replace(level, voxels=voxels)


def gaussian_taps(length: int, new_length: int, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """For each output voxel, its first input voxel; and the weights, of shape (taps, new_length)."""
    centres = np.arange(new_length) * ((length - 1) / (new_length - 1))
    taps = min(length, 2 * math.ceil(2.5 * sigma - 0.5) + (1 if new_length == length else 2))
    first = np.minimum(np.maximum(np.floor(centres - (taps / 2 - 1)), 0), length - taps)
    weights = np.exp(-0.5 * ((first + np.arange(taps)[:, None] - centres) / sigma) ** 2)
    return first.astype(np.int32), (weights / weights.sum(axis=0)).astype(np.float32)
