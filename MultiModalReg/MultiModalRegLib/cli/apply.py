"""Carry a volume, a label map or points through a transform.

INPUT lies in the moving scan's space and OUTPUT in the fixed scan's, as when Slicer applies the transform.
--inverse goes the other way.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..jobs.arguments import CHOICES
from ..registration.options import SETTINGS
from .flags import add_overwrite, add_settings, flag, given, path
from .terminal import OK, progress_bar, say

if TYPE_CHECKING:
    from ..geometry.volume import Volume

_FOR_VOLUMES = ("like", "interpolation", "fill", "series", "like_series", "dicom")


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s TRANSFORM INPUT --output OUTPUT [--like REFERENCE] [--inverse] [options]"
    parser.add_argument("transform", metavar="TRANSFORM", type=path, help="An ITK transform, as register writes it.")
    parser.add_argument("input", metavar="INPUT", type=path, help="A volume, or points as .mrk.json, .fcsv or .csv.")
    parser.add_argument("--output", type=path, required=True, help="A volume file, or points in the format of INPUT.")
    parser.add_argument("--inverse", action="store_true", help="Carry INPUT from fixed to moving space.")
    add_overwrite(parser)
    volumes = parser.add_argument_group("volumes and label maps")
    volumes.add_argument("--like", metavar="REFERENCE", type=path, help="The volume whose grid OUTPUT gets. Required.")
    volumes.add_argument(
        "--interpolation",
        choices=("auto", "linear", "cubic", "labels"),
        help="labels never mixes values. Default: auto, which is labels for a label map and else linear.",
    )
    volumes.add_argument("--labels", dest="interpolation", action="store_const", const="labels", help="Short for it.")
    volumes.add_argument(
        "--fill", metavar="NUMBER", type=float, help="The value outside INPUT. Default: its background."
    )
    volumes.add_argument("--series", metavar="KEY", help="Which volume of a DICOM folder is INPUT.")
    volumes.add_argument("--like-series", metavar="KEY", help="Which volume of a DICOM folder is REFERENCE.")
    text = "Write OUTPUT as a folder of DICOM slices. INPUT and REFERENCE must be DICOM."
    volumes.add_argument("--dicom", action="store_const", const=True, help=text)
    metavar, text = CHOICES["coordinates"]
    parser.add_argument_group("points").add_argument("--coordinates", metavar=metavar, help=text)
    add_settings(parser, [SETTINGS["device"]])


def run(arguments: Namespace) -> int:
    from ..io.point_files import is_point_file
    from ..jobs.outputs import check_outputs

    inputs = given(arguments, ["transform", "input", "like"]).values()
    check_outputs([arguments.output], inputs, arguments.overwrite, [arguments.output] if arguments.dicom else [])
    carry = _carry_points if is_point_file(arguments.input) else _carry_volume
    what = carry(arguments)
    say(
        f"Wrote {arguments.output}: {what}, from {'fixed to moving' if arguments.inverse else 'moving to fixed'} space."
    )
    return OK


def _carry_points(arguments: Namespace) -> str:
    from ..io.point_files import read_points
    from ..transforms.files import read_transform

    for name in given(arguments, _FOR_VOLUMES):
        raise InputError(f"{flag(name)} is for volumes, but {arguments.input} holds points. Leave it out.")
    points = read_points(arguments.input, arguments.coordinates)
    transform = read_transform(arguments.transform)
    # A transform tells each fixed point where to look, so points travel against it and volumes along it.
    points.write_mapped(transform if arguments.inverse else transform.inverse(), arguments.output)
    return f"{len(points.ras)} point{'s' * (len(points.ras) != 1)}"


def _carry_volume(arguments: Namespace) -> str:
    from ..io import read_volume
    from ..transforms.files import read_transform
    from ..transforms.resampling import resample

    if arguments.like is None:
        usual = "moving" if arguments.inverse else "fixed"
        raise InputError(
            f"A volume needs a grid to be resampled on. Pass --like with the {usual} scan. "
            f"If {arguments.input} holds points, save them as .mrk.json, .fcsv or .csv."
        )
    transform = read_transform(arguments.transform)
    with progress_bar() as show:
        show(0, "Reading")
        like = read_volume(arguments.like, arguments.like_series)
        volume = read_volume(arguments.input, arguments.series)
        write = _writer(arguments, volume, like)
        interpolation = arguments.interpolation or "auto"
        if interpolation == "auto":
            interpolation = "labels" if volume.kind == "labels" else "linear"
        carried = resample(
            volume,
            transform.inverse() if arguments.inverse else transform,
            like,
            interpolation=interpolation,
            progress=show,
            **given(arguments, ["fill", "device"]),
        )
        show(1, "Writing")
        write(carried, arguments.output)
    return "a label map" if interpolation == "labels" else f"a volume by {interpolation} interpolation"


def _writer(arguments: Namespace, volume: "Volume", like: "Volume") -> Callable[["Volume", Path], None]:
    """What writes the output, once it is known that it can."""
    from ..io import check_dicom_source, write_volume
    from ..io.volumes import check_volume_name

    if not arguments.dicom:
        check_volume_name(arguments.output, like)
        return write_volume
    from ..io.dicom.derived import write_dicom_series

    check_dicom_source(like, "reference")
    check_dicom_source(volume, "input")
    return partial(write_dicom_series, fixed=like, moving=volume)
