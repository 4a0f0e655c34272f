"""The arguments of the commands that take a chain of transform files."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ..errors import InputError
from .flags import path

if TYPE_CHECKING:
    from ..jobs.transform_inputs import TransformFiles


def add_transforms(parser: ArgumentParser) -> None:
    text = (
        "A transform from register, ITK, Slicer, ANTs, elastix or FSL, or a DICOM registration object. "
        "Give several in the order in which data passes them: a_to_b.h5 b_to_c.h5."
    )
    parser.add_argument("transforms", metavar="TRANSFORM", type=path, nargs="+", help=text)
    group = parser.add_argument_group("transforms")
    group.add_argument("--inverse", action="store_true", help="Go through the whole chain from fixed to moving space.")
    text = "Invert the Nth TRANSFORM, counted from 1. Repeat it for each one to invert."
    group.add_argument("--invert", metavar="N", type=int, action="append", default=[], help=text)
    text = "The scans that FSL made the Nth TRANSFORM with: its --ref, then its --in."
    group.add_argument("--images", metavar=("N", "FIXED", "MOVING"), nargs=3, action="append", default=[], help=text)
    text = "The program that wrote a displacement field. Slicer interpolates cubically. Default: told from the file."
    group.add_argument("--written-by", choices=("itk", "slicer", "fsl"), help=text)


def transform_files(arguments: Namespace) -> "TransformFiles":
    from ..jobs.transform_inputs import TransformFiles

    images = {}
    for number, fixed, moving in arguments.images:
        if not number.isdecimal():
            raise InputError(f"--images takes a transform's number first, such as 1, not {number!r}.")
        images[int(number)] = path(fixed), path(moving)
    return TransformFiles(arguments.transforms, arguments.invert, images, arguments.inverse, arguments.written_by)
