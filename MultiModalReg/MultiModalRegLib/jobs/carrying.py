"""Carrying a file through transforms. Each kind of data is one entry of ``CARRIERS``."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..errors import InputError
from ..geometry.volume import Volume
from ..io.files import existing
from ..io.point_files import is_point_file, read_points
from ..io.volumes import check_dicom_source, check_volume_name, read_input, write_volume
from ..transforms.resampling import interpolation_for, resample
from .carriage import Carriage
from .carrying_frames import carry_frames, takes_frames
from .outputs import check_outputs
from .radiotherapy import STRUCTURE_OPTIONS, carry_structure_file, dose_writer, takes_structures


@dataclass(frozen=True)
class Carrier:
    holds: str
    """What such an input holds, for messages."""
    takes: Callable[[Carriage], bool]
    """Whether the input is of this kind. It should look at no more than a header."""
    carry: Callable[[Carriage], str]
    """Reads, carries and writes atomically. Says in a few words what it wrote."""
    options: tuple[str, ...]
    """Those that apply. Any other is refused."""


def carry(carriage: Carriage, overwrite: bool = False) -> str:
    """Write the output, and say in a few words what it holds."""
    inputs = [*carriage.transforms.files, carriage.input, *carriage.given("like").values()]
    check_outputs([carriage.output], inputs, overwrite, [carriage.output] if carriage.options.get("dicom") else [])
    for path in inputs:
        existing(path)
    carrier = next(carrier for carrier in CARRIERS if carrier.takes(carriage))
    for name in carriage.options:
        if name not in carrier.options:
            meant = next(other.holds for other in CARRIERS[::-1] if name in other.options)
            flag = "--" + name.replace("_", "-")
            raise InputError(f"{flag} is for {meant}, but {carriage.input} holds {carrier.holds}. Leave it out.")
    return carrier.carry(carriage)


def _carry_points(carriage: Carriage) -> str:
    points = read_points(carriage.input, carriage.options.get("coordinates"))
    points.write_mapped(carriage.transform().inverse(), carriage.output)
    return f"{len(points.ras)} point{'s' * (len(points.ras) != 1)}"


def _carry_volume(carriage: Carriage) -> str:
    carriage.progress(0, "Reading")
    like = carriage.like
    volume = read_input(carriage.input, carriage.options.get("series"), "--series KEY")
    transform = carriage.transform(volume)
    write = dose_writer(carriage, volume, transform) or _volume_writer(carriage, volume)
    interpolation = interpolation_for(volume, carriage.options.get("interpolation", "auto"))
    carried = resample(
        volume,
        transform,
        like,
        interpolation=interpolation,
        fill=carriage.options.get("fill"),
        device=carriage.device,
        progress=carriage.progress,
    )
    carriage.progress(1, "Writing")
    write(carried, carriage.output)
    if volume.kind == "dose":
        return f"a dose by {interpolation} interpolation"
    return "a label map" if interpolation == "labels" else f"a volume by {interpolation} interpolation"


def _volume_writer(carriage: Carriage, volume: Volume) -> Callable[[Volume, Path], None]:
    """What writes the output, once it is known that it can."""
    if not carriage.options.get("dicom"):
        check_volume_name(carriage.output, carriage.like)
        return write_volume
    from ..io.dicom.derived import write_dicom_series

    check_dicom_source(carriage.like, "reference")
    check_dicom_source(volume, "input")
    return partial(write_dicom_series, fixed=carriage.like, moving=volume)


_FOR_VOLUMES = ("like", "like_series", "series", "interpolation", "fill", "dicom")

CARRIERS = (
    Carrier("points", lambda carriage: is_point_file(carriage.input), _carry_points, ("coordinates",)),
    Carrier("structures", takes_structures, carry_structure_file, STRUCTURE_OPTIONS),
    Carrier("time series", takes_frames, carry_frames, _FOR_VOLUMES),
    Carrier("volumes", lambda _: True, _carry_volume, _FOR_VOLUMES),
)
"""The first that takes an input carries it."""
