"""Resampling a time series, frame by frame as it is read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..geometry.time_series import TimeSeries
from ..geometry.volume import Volume
from .base import Transform
from .resampling import resample


def resample_frames(
    frames: TimeSeries,
    transform_of: Callable[[int], Transform | np.ndarray | None],
    like: Volume,
    *,
    interpolation: str,
    fill: float | None = None,
    device: str = "auto",
) -> TimeSeries:
    """As ``resample``, with a transform for each frame's number. No frame is resampled before it is asked for."""

    def read(numbers: Sequence[int]) -> Iterator[Volume]:
        for number, frame in zip(numbers, frames.select(numbers), strict=True):
            # A frame of a few counts passes for a label map, so what all frames hold follows from how they are treated.
            if (interpolation == "labels") != (frame.kind == "labels"):
                frame = replace(frame, kind="labels" if interpolation == "labels" else "intensities")
            yield resample(frame, transform_of(number), like, interpolation=interpolation, fill=fill, device=device)

    return TimeSeries(len(frames), read, frames.timing)
