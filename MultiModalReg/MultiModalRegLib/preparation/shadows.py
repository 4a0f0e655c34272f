"""Skin and shadows, found along the beams of an ultrasound view.

A detector takes echoes of shape (depths, beams), from 0 to 255 and NaN outside the fan. For each beam it returns the
number of leading samples that count. The thresholds are those of Wachinger's thesis (2007), section 5.3.2.
"""

import math
from collections.abc import Callable

import numpy as np

from ..compute import Workspace
from ..compute.device import teams_for_rows
from ..compute.source import constant, record, rows
from ..geometry.morphology import eroded
from .fan import Beams, Fan
from .pyramid import Level

_INTENSITY, _VARIANCE_FROM_TOP, _VARIANCE_FROM_BOTTOM = 170, 775, 550
_REFLECTOR_DEPTHS, _REFLECTOR_ECHO, _SHADOW_SHARE = 3, 127.5, 0.2
"""From so many samples behind an echo that bright, a shadow stays under that share of it."""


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
    kept, behind = np.full(echoes.shape[1], len(echoes)), np.zeros(echoes.shape[1], echoes.dtype)
    for depth in range(len(echoes) - _REFLECTOR_DEPTHS)[::-1]:
        beyond = echoes[depth + _REFLECTOR_DEPTHS]
        np.fmax(behind, beyond, out=behind)
        bright = np.flatnonzero(echoes[depth] > _REFLECTOR_ECHO)
        blocked = (behind[bright] < _SHADOW_SHARE * echoes[depth, bright]) & (beyond[bright] >= 0)
        kept[bright[blocked]] = max(depth - 1, 0)
    return kept


DETECTORS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "auto": by_reflector,
    "intensity": by_intensity,
    "variance-top": by_variance_from_top,
    "variance-bottom": by_variance_from_bottom,
    "maximum": by_maximum,
}


def _spread(beams: Beams) -> float:
    return 2 * math.tan(beams.half_angle / 2) / (constant("BEAMS") - 1)


def sample_beams(workspace: Workspace, stack: Level, beams: Beams) -> np.ndarray:
    """The echoes (depths, views, beams) of a stack of views, at its resolution and on the detectors' scale."""
    (near_mm, far_mm), views = beams.depths_mm, stack.voxels.shape[0]
    count = max(round((far_mm - near_mm) / stack.spacing_mm.mean()), 2 * _REFLECTOR_DEPTHS)
    to_ijk = np.linalg.inv(stack.ijk_to_frame) @ beams.to_frame
    with workspace.scope():
        out = workspace.empty((count, views, constant("BEAMS") ** 2), np.float32)
        workspace.launch(
            "sample_beams",
            count * views,
            level=record("Level", voxels=stack.voxels, size=stack.size, frame_to_ijk=rows(to_ijk)),
            views=views,
            spread=_spread(beams),
            first_depth=near_mm,
            depth_step=(far_mm - near_mm) / count,
            out=out,
        )
        return workspace.download(out)


def usable_depths(echoes: np.ndarray, beams: Beams, detector: str, skin_mm: float) -> np.ndarray:
    """For each beam of each view, the depths in mm from which and up to which it counts. Overwrites ``echoes``."""
    (near_mm, far_mm), (count, views, _) = beams.depths_mm, echoes.shape
    side, step_mm = constant("BEAMS"), (far_mm - near_mm) / count
    depths_mm = np.full((views, 2, side, side), np.inf, np.float32)
    entries = _first(echoes[:, 0] >= 0)
    # A beam that grazes the fan enters it late, but has passed the skin like the others.
    entry = np.minimum(entries, np.sort(entries)[np.count_nonzero(entries < count) // 2 - 1])
    starts_mm = near_mm + entry * step_mm + skin_mm if skin_mm else np.zeros(side * side)
    depths_mm[:, 0] = starts_mm.reshape(side, side)
    if detector != "none":
        in_skin = (near_mm + step_mm * np.arange(count))[:, None] < starts_mm
        deepest = np.count_nonzero(in_skin.any(axis=1))
        np.copyto(echoes[:deepest], np.nan, where=in_skin[:deepest, None])
        kept = DETECTORS[detector](echoes.reshape(count, -1)).reshape(views, side, side).astype(np.int16)
        kept = _median_of_nine(kept)
        if detector == "auto":
            # The blurred rim of a shadow is as misleading as its core.
            kept = np.minimum.reduce(_neighbours(kept))
        depths_mm[:, 1] = np.where(kept < count, near_mm + (kept - 0.5) * step_mm, np.inf)
    return depths_mm


def _neighbours(planes: np.ndarray) -> list[np.ndarray]:
    """The nine values around each of some squares'."""
    side = planes.shape[-1]
    border = np.clip(np.arange(-1, side + 1), 0, side - 1)
    padded = planes.take(border, -2).take(border, -1)
    return [padded[..., j : j + side, i : i + side] for j in range(3) for i in range(3)]


def _median_of_nine(planes: np.ndarray) -> np.ndarray:
    """Each pass carries the greatest of the rest to its end, which is far faster than many small sorts."""
    values = _neighbours(planes)
    for end in range(8, 3, -1):
        for n in range(end):
            values[n], values[n + 1] = np.minimum(values[n], values[n + 1]), np.maximum(values[n], values[n + 1])
    return values[4]


def fill_holes(workspace: Workspace, stack: Level, fan: Fan) -> None:
    """Make what is missing deep inside the fan an echo of zero, in place."""
    with workspace.scope():
        to_cells = rows(np.linalg.inv(fan.cell_to_frame) @ stack.ijk_to_frame)
        _crop(workspace, stack, interior=workspace.stored(eroded(fan.inside)), ijk_to_interior=to_cells)


def crop_beams(workspace: Workspace, stack: Level, beams: Beams, depths_mm: np.ndarray) -> None:
    """Leave out what lies beyond ``usable_depths``, in place."""
    with workspace.scope():
        to_beams = rows(np.linalg.inv(beams.to_frame) @ stack.ijk_to_frame)
        _crop(workspace, stack, ijk_to_beams=to_beams, spread=_spread(beams), depths=workspace.upload(depths_mm))


def _crop(workspace: Workspace, stack: Level, **how: object) -> None:
    views, size = stack.voxels.shape[0], stack.size
    teams = teams_for_rows(size[1] * size[2] * views, size[0])
    workspace.launch("crop_fan", teams, level=stack.record, views=views, **how)
