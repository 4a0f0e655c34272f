"""Carrying a time series through transforms, frame by frame."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..geometry.background import background_value
from ..geometry.kinds import guess_kind
from ..geometry.time_series import TimeSeries
from ..io.time_series import check_series_name, is_time_series, read_series_input, write_time_series
from ..io.volumes import check_dicom_source
from ..transforms.base import Transform
from ..transforms.resampling import interpolation_for
from ..transforms.time_series import resample_frames
from .carriage import Carriage
from .frame_transforms import transform_paths
from .time_series import reporting


def takes_frames(carriage: Carriage) -> bool:
    return is_time_series(carriage.input, carriage.options.get("series"))


def carry_frames(carriage: Carriage) -> str:
    carriage.progress(0, "Reading")
    like, frames = carriage.like, read_series_input(carriage.input, carriage.options.get("series"), "--series KEY")
    if carriage.options.get("dicom"):
        from ..io.dicom.time_series import write_dicom_time_series

        check_dicom_source(like, "reference")
        check_dicom_source(frames.first, "input")
        write = partial(write_dicom_time_series, like=like)
    else:
        check_series_name(carriage.output, like)
        write = partial(write_time_series)
    # All frames are treated as the last one is, since the first of a PET are as sparse as a label map.
    last = frames[-1]
    last = replace(last, kind=guess_kind(last))
    interpolation = interpolation_for(last, carriage.options.get("interpolation", "auto"))
    fill = carriage.options.get("fill")
    if fill is None and interpolation != "labels" and last.kind == "intensities":
        fill = background_value(last)
    transform_of = _transforms(carriage, frames)
    carried = resample_frames(
        frames, transform_of, like, interpolation=interpolation, fill=fill, device=carriage.device
    )
    write(reporting(carried, carriage.progress), carriage.output)
    return f"{len(frames)} frames " + (
        "of labels" if interpolation == "labels" else f"by {interpolation} interpolation"
    )


def _transforms(carriage: Carriage, frames: TimeSeries) -> Callable[[int], Transform]:
    """A folder among the transforms holds one for each frame, as the command motion writes it."""
    paths = carriage.transforms.paths
    if not (folders := {path: transform_paths(path, len(frames)) for path in paths if path.is_dir()}):
        shared = carriage.transform(frames.first)
        return lambda _: shared

    def own(number: int) -> Transform:
        files = replace(
            carriage.transforms, paths=[folders[path][number] if path in folders else path for path in paths]
        )
        return files.read(carriage.like, frames.first)

    return own
