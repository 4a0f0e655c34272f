"""The mean of some frames, aligned: a template with less noise than any frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ..compute import Workspace
from ..errors import InputError
from ..geometry.background import measured, padding_value
from ..geometry.time_series import TimeSeries
from ..geometry.volume import Volume
from ..registration.options import SETTINGS, Options
from ..transforms.resampling import resample
from .batches import batch_size, probe_values
from .request import MotionRequest
from .template import Template
from .tracking import RULES, Tracker

_MEMBERS = 12
_LEAST_MEMBERS = 3


@dataclass(frozen=True, eq=False)
class Mean:
    volume: Volume
    """In the pose and the units of the typical frame."""
    typical: int
    """The number of the frame that is most like the others."""
    options: Options
    """The user's, with the padding and the modality that the typical frame showed. They hold for all frames."""
    usual_score: float
    agreement: float
    """The best score of another frame against the typical one, as a share of that frame's against itself."""


def aligned_mean(workspace: Workspace, request: MotionRequest, device: str, check: Callable[[], None]) -> Mean:
    """A mask lies on the reference frame, if there is one. That frame then gives the pose, unless it is blank."""
    frames, mask = request.frames, request.mask
    masked_frame = None if mask is None else request.number
    members = _members(frames, masked_frame)
    numbers, volumes = list(members), list(members.values())
    seed = numbers.index(masked_frame) if masked_frame in members else _most_typical(volumes)
    with workspace.scope():
        template = Template(workspace, volumes[seed], mask, request.options)
        batch, tracker = template.prepare(volumes), Tracker(template, check)
        fits = tracker.place(batch)
    motions = template.motions_of(fits.poses, np.array([volume.ijk_to_ras for volume in volumes]))
    motions[seed] = np.eye(4)

    # For Gaussian noise this is the ratio of signal to noise. So a noisy frame leaves too little in the mean to be
    # drawn to its own copy. The seed matches its own noise, and counts as the best of the others.
    scores = np.where(fits.scores >= RULES.placed, fits.scores, 0)
    scores[seed] = np.delete(scores, seed).max(initial=RULES.placed)
    agreement = scores[seed] / max(fits.scores[seed], RULES.placed)
    weights = np.expm1(2 * scores)
    gains, offsets = batch.to_units_of(seed)
    total, weight = np.zeros((2, *volumes[0].array.shape), np.float32)
    for n in np.flatnonzero(weights):
        check()
        values = _with_gaps(volumes[n], template.scan.padding)
        moved = resample(values, motions[n], volumes[seed], interpolation="cubic", fill=np.nan, device=device).array
        present = np.isfinite(moved)
        moved *= np.float32(weights[n] * gains[n])
        moved += np.float32(weights[n] * offsets[n])
        np.add(total, moved, out=total, where=present)
        np.add(weight, np.float32(weights[n]), out=weight, where=present)
    voxels = np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0)
    usual = float(np.percentile(scores[scores > 0], 75))
    scan = template.scan
    modality = scan.modality if scan.modality in SETTINGS["moving_modality"].choices else "auto"
    padding = "none" if scan.padding is None else scan.padding
    options = replace(request.options, moving_padding=padding, moving_modality=modality)
    return Mean(replace(volumes[seed], array=voxels), numbers[seed], options, usual, float(agreement))


def _members(frames: TimeSeries, wanted: int | None) -> dict[int, Volume]:
    """Frames from all over the series that are not constant, by their numbers."""
    count = min(max(batch_size(frames.first, "cpu"), _LEAST_MEMBERS), _MEMBERS)
    spread = sorted({*frames.spread(count), *([] if wanted is None else [wanted])})
    for numbers in (spread, range(len(frames))):
        shown = ((n, frame) for n, frame in zip(numbers, frames.select(numbers), strict=True) if _varies(frame))
        if members := dict(islice(shown, len(spread))):
            return members
    raise InputError("Every frame is constant, so nothing can be aligned.", public="Every frame is constant.")


def _varies(frame: Volume) -> bool:
    return bool(np.fmin.reduce(frame.array, axis=None) < np.fmax.reduce(frame.array, axis=None))


def _most_typical(volumes: Sequence[Volume]) -> int:
    """The one that correlates best with the others. Noise, a jump and an odd contrast all lower that."""
    values = np.nan_to_num(probe_values(volumes, padding_value(volumes[-1]))).astype(np.float64)
    values -= values.mean(axis=1, keepdims=True)
    values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-30)
    return int((values @ values.sum(axis=0)).argmax())


def _with_gaps(volume: Volume, padding: float | None) -> Volume:
    """As floats, with NaN where nothing was measured."""
    voxels = volume.array.astype(np.float32, copy=False)
    if padding is not None:
        voxels = np.where(measured(voxels, padding), voxels, np.float32(np.nan))
    return Volume(voxels, volume.ijk_to_ras)
