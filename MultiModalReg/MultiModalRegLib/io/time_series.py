"""Reading and writing time series, whatever their format. Both go frame by frame."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from types import ModuleType

import numpy as np

from ..errors import InputError
from ..geometry.time_series import TimeSeries, as_time_series, too_few_frames
from ..geometry.volume import Volume
from . import nifti, nifti_series, nrrd_series
from .atomic import replacing
from .files import FilePath, as_path, checked_suffix, existing, reading
from .formats import format_of
from .volumes import check_volume_name, file_type, is_image_file, no_series, read_input

_MODULES = {"NIfTI": nifti_series, "Analyze": nifti_series, "NRRD": nrrd_series}
_SAME_PLACE_MM = 1e-4

Keys = str | int | Sequence[str | int] | None


def read_time_series(path: FilePath | Sequence[FilePath], series: Keys = None) -> TimeSeries:
    """Open a 4D NIfTI or NRRD file, such as Slicer's ``.seq.nrrd``, a DICOM time series, or a list of 3D files.

    Frames are read when they are needed, so the files must stay in place. Where DICOM holds several time series,
    ``series`` is a key of ``list_series``. Where each frame is a series of its own, it lists all their keys.
    """
    return read_series_input(path, series, "series=")


def read_series_input(path: FilePath | Sequence[FilePath], series: Keys, option: str) -> TimeSeries:
    """``read_time_series`` for a command. ``option`` is how its user chooses a series."""
    paths = [existing(each) for each in (path if isinstance(path, Sequence) and not isinstance(path, str) else [path])]
    keys = [] if series is None else [str(key) for key in (series if isinstance(series, list | tuple) else [series])]
    if len(paths) != 1:
        if keys:
            raise InputError("A series is chosen within one DICOM folder, but several inputs were given.")
        return as_time_series(TimeSeries(len(paths), lambda numbers: (read_input(paths[n]) for n in numbers)))
    (source,) = paths
    if not is_image_file(source):
        from .dicom import time_series

        return time_series.read(source, keys, option)
    if keys:
        raise no_series(source)
    if (module := _module(source)) is None:
        read_input(source)  # Refuses a 4D file of another format.
        with reading(source):
            raise too_few_frames(1)
    return module.read(source)


def is_time_series(path: Path, series: str | None = None) -> bool:
    """Whether a file has several frames, or the volumes that ``series`` names in a DICOM folder are such."""
    if path.is_dir():
        from .dicom import time_series

        return time_series.frame_count(path, series) > 1
    module = _module(path) if is_image_file(path) else None
    return module is not None and module.frame_count(path) > 1


def write_time_series(frames: Iterable[Volume], path: FilePath) -> None:
    """Write a 4D ``.nii``, ``.nii.gz`` or ``.seq.nrrd`` file. An existing one is replaced atomically."""
    if isinstance(frames, str | PathLike):
        raise InputError("write_time_series takes the frames and then a path, but got a path first.")
    series = as_time_series(frames)
    check_series_name(path, series.first)
    module, dtype = _module(as_path(path)), file_type(series.first.array.dtype)
    assert module
    with replacing(path) as draft:
        while True:
            try:
                return module.write(series, _arrays(series, dtype), dtype, draft)
            except _NeedsWiderType as found:
                dtype = found.dtype


def check_series_name(path: FilePath, grid: Volume | None = None) -> None:
    checked_suffix(as_path(path), (*nifti.SUFFIXES, ".nrrd"), "a time series")
    check_volume_name(path, grid)


class _NeedsWiderType(Exception):
    """Each frame of DICOM has its own scale, so a later one may not fit the type of the first."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype


def _arrays(series: TimeSeries, dtype: np.dtype) -> Iterator[np.ndarray]:
    for number, frame in enumerate(series):
        if np.abs(frame.ijk_to_ras - series.first.ijk_to_ras).max() > _SAME_PLACE_MM:
            raise InputError(
                f"Frame {number} lies elsewhere than frame 0, and a 4D file has one grid. Resample the frames first."
            )
        if (wider := file_type(np.result_type(dtype, frame.array.dtype))) != dtype:
            raise _NeedsWiderType(wider)
        yield frame.array.astype(dtype, copy=False)


def _module(path: Path) -> ModuleType | None:
    entry = format_of(path)
    return _MODULES.get(entry.name) if entry else None
