"""Skin and shadows, found along the beams of an ultrasound view.

A detector takes echoes of shape (depths, beams), from 0 to 255 and NaN outside the fan. For each beam it returns the
number of leading samples that count. The thresholds are those of Wachinger's thesis (2007), section 5.3.2.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..compute import Workspace
from ..compute.device import teams_for_rows
from ..compute.source import constant, record, rows
from ..geometry.morphology import eroded
from .fan import Beams, Fan
from .pyramid import Level

_INTENSITY, _VARIANCE_FROM_TOP, _VARIANCE_FROM_BOTTOM = 170, 775, 550
_REFLECTOR_DEPTHS = 3


def _first(found: np.ndarray) -> np.ndarray:
    """For each beam, the first depth at which something is found, or the number of depths."""
    return np.where(found.any(axis=0), found.argmax(axis=0), len(found))


def _running_variance(echoes: np.ndarray) -> np.ndarray:
    counts = np.maximum(np.cumsum(~np.isnan(echoes), axis=0), 1)
    return np.nancumsum(echoes**2, axis=0) / counts - (np.nancumsum(echoes, axis=0) / counts) ** 2


def by_intensity(echoes: np.ndarray) -> np.ndarray:
    """Up to the deepest bright echo."""
    return len(echoes) - _first(echoes[::-1] > _INTENSITY)


def by_variance_from_top(echoes: np.ndarray) -> np.ndarray:
    """Until the variance of all echoes so far is high."""
    return np.minimum(_first(_running_variance(echoes) >= _VARIANCE_FROM_TOP) + 1, len(echoes))


def by_variance_from_bottom(echoes: np.ndarray) -> np.ndarray:
    """All but the deepest echoes, as far up as their variance is low."""
    return len(echoes) - _first(_running_variance(echoes[::-1]) >= _VARIANCE_FROM_BOTTOM)


def by_maximum(echoes: np.ndarray) -> np.ndarray:
    """Up to the brightest echo of the smoothed beam."""
    from scipy.ndimage import gaussian_filter1d

    return gaussian_filter1d(np.nan_to_num(echoes), 1.0, axis=0).argmax(axis=0) + 1


def by_reflector(echoes: np.ndarray) -> np.ndarray:
    """Up to a strong reflector behind which the beam stays dark. A beam without one counts in full."""
    known = np.fmax(echoes, 0)
    behind = np.maximum.accumulate(known[::-1], axis=0)[::-1][_REFLECTOR_DEPTHS:]
    echo = known[:-_REFLECTOR_DEPTHS]
    blocks = (echo > 0.5 * 255) & (behind < 0.2 * echo) & (echoes[_REFLECTOR_DEPTHS:] >= 0)
    return np.where(blocks.any(axis=0), np.maximum(blocks.argmax(axis=0) - 1, 0), len(echoes))


DETECTORS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "auto": by_reflector,
    "intensity": by_intensity,
    "variance-top": by_variance_from_top,
    "variance-bottom": by_variance_from_bottom,
    "maximum": by_maximum,
}


def _spread(beams: Beams) -> float:
    return 2 * math.tan(beams.half_angle / 2) / (constant("BEAMS") - 1)


def sound(workspace: Workspace, level: Level, beams: Beams) -> np.ndarray:
    """The echoes along all beams at the level's resolution, as the detectors take them."""
    near_mm, far_mm = beams.depths_mm
    count = max(round((far_mm - near_mm) / level.spacing_mm.mean()), 2 * _REFLECTOR_DEPTHS)
    to_ijk = np.linalg.inv(level.ijk_to_frame) @ beams.to_frame
    with workspace.scope():
        out = workspace.empty((count, constant("BEAMS") ** 2), np.float32)
        workspace.launch(
            "sound",
            count,
            level=record("Level", voxels=level.voxels, size=level.size, frame_to_ijk=rows(to_ijk)),
            spread=_spread(beams),
            first_depth=near_mm,
            depth_step=(far_mm - near_mm) / count,
            out=out,
        )
        echoes = workspace.download(out)
    echoes[echoes < 0] = np.nan
    return echoes * np.float32(255 / constant("BRIGHTEST"))


def usable_depths(echoes: np.ndarray, beams: Beams, detector: str, skin_mm: float) -> np.ndarray:
    """For each beam, the depths in mm from which and up to which it counts."""
    (near_mm, far_mm), count = beams.depths_mm, len(echoes)
    side, step_mm = constant("BEAMS"), (far_mm - near_mm) / count
    entries = _first(echoes >= 0)
    # A beam that grazes the fan enters it late, but has passed the skin like the others.
    entry = np.minimum(entries, np.sort(entries)[np.count_nonzero(entries < count) // 2 - 1])
    starts = near_mm + entry * step_mm + skin_mm if skin_mm else np.zeros(side * side)
    ends = np.full((side, side), np.inf)
    if detector != "none":
        below_skin = np.where((near_mm + step_mm * np.arange(count))[:, None] >= starts, echoes, np.nan)
        kept = np.sort(_neighbours(DETECTORS[detector](below_skin).reshape(side, side)), axis=0)[4]
        if detector == "auto":
            # The blurred rim of a shadow is as misleading as its core.
            kept = _neighbours(kept).min(axis=0)
        ends = np.where(kept < count, near_mm + (kept - 0.5) * step_mm, np.inf)
    return np.array([starts.reshape(side, side), ends], np.float32)


def _neighbours(plane: np.ndarray) -> np.ndarray:
    """The nine values around each of a square's."""
    side = len(plane)
    border = np.clip(np.arange(-1, side + 1), 0, side - 1)
    padded = plane[border][:, border]
    return np.array([padded[j : j + side, i : i + side] for j in range(3) for i in range(3)])


def carve(workspace: Workspace, level: Level, fan: Fan, fill: bool, depths_mm: np.ndarray | None = None) -> Level:
    """The level without what lies beyond ``usable_depths``. With ``fill``, holes in the fan are echoes of zero."""
    voxels = workspace.empty(level.voxels.shape, np.int16)
    with workspace.scope():
        along = {}
        if depths_mm is not None and fan.beams is not None:
            along = {
                "ijk_to_beams": rows(np.linalg.inv(fan.beams.to_frame) @ level.ijk_to_frame),
                "spread": _spread(fan.beams),
                "depths": workspace.upload(depths_mm),
            }
        workspace.launch(
            "carve",
            teams_for_rows(level.size[1] * level.size[2], level.size[0]),
            level=level.record,
            interior=workspace.stored(eroded(fan.inside) & fill),
            ijk_to_interior=rows(np.linalg.inv(fan.cell_to_frame) @ level.ijk_to_frame),
            out=voxels,
            **along,
        )
    return replace(level, voxels=voxels)
