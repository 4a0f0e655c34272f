"""DICOM time series: the stacks of one series that differ only in when they were taken."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom.valuerep import DT

from ...errors import InputError
from ...geometry.time_series import TimeSeries, Timing, too_few_frames
from ...geometry.volume import Volume
from ..atomic import replacing_folder
from ..files import FilePath, reading
from . import chosen_stack, find_stacks, listing, matching_stacks
from .assembly import assemble
from .derived import check_series_folder, series_header, write_slices
from .frames import Frame
from .objects import decimals, item
from .source import Source, source_of
from .stacks import Stack

_TEMPORAL_TRAIT = re.compile(r"(time point|acquisition|trigger time|frame time|time|repeat|b-value) ")
_COUNTERS = ("TemporalPositionIdentifier", "TemporalPositionIndex")
_MILLISECONDS = ("FrameReferenceTime", "TriggerTime", "NominalCardiacTriggerDelayTime")
_SAME_STEP = 0.05
_SHARED_TAGS = ("SeriesInstanceUID", "SeriesNumber", "SeriesDescription")


def read(path: Path, series: Sequence[str], option: str) -> TimeSeries:
    """``series`` holds no key, one that names the time series or a frame of it, or one for each frame."""
    found = find_stacks(path)
    with reading(path), warnings.catch_warnings(action="ignore"):
        if len(series) > 1:
            stacks = [chosen_stack(found, key, option) for key in series]
        else:
            stacks = _in_order(_chosen_run(path, found, next(iter(series), None), option))
        if damage := next((stack.damage for stack in stacks if stack.damage), None):
            raise damage
        timing = _timing(stacks)

    def frames(numbers: Sequence[int]) -> Iterator[Volume]:
        for number in numbers:
            with reading(path), warnings.catch_warnings(action="ignore"):
                volume = assemble(stacks[number])
            yield volume

    return TimeSeries(len(stacks), frames, timing)


def frame_count(folder: Path, series: str | None) -> int:
    """How many volumes ``series`` names, if they are the frames of one time series; else 1."""
    with reading(folder):
        runs = _runs(matching_stacks(find_stacks(folder), series))
    return len(runs[0]) if len(runs) == 1 else 1


def write_dicom_time_series(frames: Sequence[Volume], folder: FilePath, *, like: Volume) -> None:
    """Write frames that were read from DICOM, and resampled on the grid of ``like``, as one derived series.

    ``like`` is as it was read from DICOM. The folder is treated as by ``write_dicom_series``.
    """
    space = source_of(like, "reference")
    check_series_folder(folder, like)
    shared = item()
    with warnings.catch_warnings(action="ignore"), replacing_folder(folder) as draft:
        for number, frame in enumerate(frames):
            if not isinstance(frame.source, Source):
                raise InputError("DICOM output refers to the original series, so read the frames from DICOM.")
            dataset = series_header(frame.source, space, len(frame.array))
            if not number:
                check_series_folder(folder, frame)
                shared = item(**{keyword: dataset.get(keyword) for keyword in _SHARED_TAGS})
            dataset.update(shared)
            dataset.AcquisitionNumber = number + 1
            if "Units" in dataset:  # PET counts its time slices in its own way.
                dataset.SeriesType, dataset.NumberOfTimeSlices = ["DYNAMIC", "IMAGE"], len(frames)
                (dataset.FrameReferenceTime,) = decimals([dataset.FrameReferenceTime])
            elif dataset.Modality == "MR":
                dataset.TemporalPositionIdentifier, dataset.NumberOfTemporalPositions = number + 1, len(frames)
            write_slices(frame, dataset, frame.source, draft, number * len(frame.array))


def _runs(stacks: dict[str, Stack]) -> list[dict[str, Stack]]:
    """The stacks by series and by what else sets them apart, such as their echo."""
    runs: dict[object, dict[str, Stack]] = defaultdict(dict)
    for key, stack in stacks.items():
        runs[stack.series_uid, *(trait for trait in stack.traits if not _TEMPORAL_TRAIT.match(trait))][key] = stack
    return list(runs.values())


def _chosen_run(path: Path, found: dict[str, Stack], series: str | None, option: str) -> list[Stack]:
    named = matching_stacks(found, series)
    paths = {file for stack in named.values() for file in stack.paths}
    if path in paths:  # One file stands for its whole time series.
        found = find_stacks(path.parent)
        named = {key: stack for key, stack in found.items() if path in stack.paths}
    runs = [run for run in _runs(matching_stacks(found, None)) if run.keys() & named.keys()]
    if len(longer := [run for run in runs if len(run) > 1]) == 1:
        return list(longer[0].values())
    if longer:
        firsts = dict(next(iter(run.items())) for run in longer)
        raise InputError(
            f"It holds {len(longer)} time series. Choose one by a key, with {option}: {listing(firsts)}.",
            public="It holds several time series, and none is chosen.",
        )
    if len(runs) > 1:
        raise InputError(
            f"It holds {len(runs)} volumes, but no time series. If each is a frame, as the phases of a 4D CT are, "
            f"give all their keys in order, with {option}: {listing(named)}.",
            public="It holds several volumes, but no time series.",
        )
    raise next((stack.damage for stack in named.values() if stack.damage), too_few_frames(1))


def _in_order(stacks: list[Stack]) -> list[Stack]:
    """By the first tag that tells them all apart. Without one, they stay in the order of their instance numbers."""
    for keyword in (*_COUNTERS, *_MILLISECONDS, None):
        if (times := _times(stacks, keyword)) is not None and len(set(times)) == len(stacks):
            return [stacks[n] for n in np.argsort(times)]
    return stacks


def _timing(stacks: list[Stack]) -> Timing:
    for keyword in (*_MILLISECONDS, None):
        if (times := _times(stacks, keyword)) is None or (np.diff(times) <= 0).any():
            continue
        seconds = times / 1000 if keyword else times - times[0]
        # The clock times of an fMRI run jitter around its repetition time, which is what its analysis needs.
        step = float(stacks[0].frames[0].get("RepetitionTime") or 0) / 1000
        if np.abs(np.diff(seconds) - step).max() < _SAME_STEP * step:
            seconds = seconds[0] + step * np.arange(len(stacks))
        return Timing.of_seconds(seconds)
    return Timing()


def _times(stacks: list[Stack], keyword: str | None) -> np.ndarray | None:
    """The least value of a tag in each stack or, without a keyword, its earliest time of acquisition in seconds."""
    with suppress(TypeError, ValueError):  # It is missing or malformed in some slice.
        return np.array(
            [
                min(float(frame.get(keyword)) if keyword else _acquired(frame) for frame in stack.frames)
                for stack in stacks
            ]
        )
    return None


def _acquired(frame: Frame) -> float:
    text = frame.get("FrameAcquisitionDateTime")
    if not text:
        text = str(frame.get("AcquisitionDate") or "20000101") + frame.get("AcquisitionTime")
    moment = DT(str(text))
    return (datetime.combine(moment.date(), moment.time()) - datetime(2000, 1, 1)).total_seconds()
