"""4D NIfTI files, frame by frame."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry.time_series import TimeSeries, Timing
from ..geometry.volume import Volume
from . import nifti
from .files import suffix_of
from .stored_frames import StoredFrames, too_many_axes
from .voxels import is_gzip, packing, rescaled

_SECONDS = 8
_SECONDS_PER_UNIT = {_SECONDS: 1.0, 16: 1e-3, 24: 1e-6}
_EVEN_STEPS = 0.05  # Scanners note each frame's time only to a few hundredths of a second.


def frame_count(path: Path) -> int:
    with nifti.opened(path) as (header, _, _):
        return math.prod(header.get_data_shape()[3:4])


def read(path: Path) -> TimeSeries:
    with nifti.opened(path) as (header, data_path, offset):
        size, dtype = header.get_data_shape(), header.get_data_dtype()
        if math.prod(size[4:]) > 1:
            raise too_many_axes(size)
        stored = StoredFrames(data_path, size[:3], math.prod(size[3:]), dtype, is_gzip(data_path), offset=offset)
        slope, intercept = header.get_slope_inter()
        grid = Volume(np.broadcast_to(np.uint8(0), size[2::-1]), **nifti.volume_fields(header))

    def frames(numbers: Sequence[int]) -> Iterator[Volume]:
        return (replace(grid, array=rescaled(array, slope or 1, intercept or 0)) for array in stored.read(numbers))

    return TimeSeries(stored.count, frames, _timing(header, stored.count))


def write(series: TimeSeries, arrays: Iterable[np.ndarray], dtype: np.dtype, path: Path) -> None:
    header = nifti.new_header(series.first, dtype, len(series))
    header["pixdim"][4] = 0  # NIfTI has one step for all frames, and a wrong one would be worse than none.
    seconds, numbers = series.timing.seconds, series.timing.numbers
    times = numbers if seconds is None else seconds
    if times is not None and len(times) > 1:
        step = (times[-1] - times[0]) / (len(times) - 1)
        if step > 0 and np.abs(np.diff(times) - step).max() <= _EVEN_STEPS * step:
            header["pixdim"][4], header["toffset"] = step, times[0]
            header["xyzt_units"] |= 0 if seconds is None else _SECONDS
    with path.open("wb") as file, packing(file, suffix_of(path) == ".nii.gz") as stream:
        header.write_to(stream)
        for array in arrays:
            stream.write(array.tobytes())


def _timing(header: Any, count: int) -> Timing:
    step = float(str(header["pixdim"][4]))  # As it was typed: 0.72, and not its nearest float32.
    if not 0 < step < math.inf or "toffset" not in header:
        return Timing()
    scale = _SECONDS_PER_UNIT.get(int(header["xyzt_units"]) & 0x38)
    times = np.nan_to_num(float(str(header["toffset"]))) + step * np.arange(count)
    timing = Timing.of_seconds((scale or 1) * times)
    return timing if scale else replace(timing, unit="")
