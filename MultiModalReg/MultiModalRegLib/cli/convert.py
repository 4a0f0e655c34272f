"""Write a transform, or a chain of them, as one file for ANTs, FSL, Slicer or a planning system.

An OUTPUT named .nii.gz, .nii or .nrrd gets a displacement field on the grid of the fixed scan. One named .mat gets a
matrix, .h5 every step as it is, and .dcm a DICOM registration object.
"""

from argparse import ArgumentParser, Namespace

from ..jobs.arguments import CHOICES
from ..registration.options import SETTINGS
from .flags import add_overwrite, add_settings, flag, given, path
from .terminal import OK, say
from .transform_flags import add_transforms, transform_files

_ROLES = ("fixed", "moving")


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s TRANSFORM [TRANSFORM ...] --output OUTPUT [--for PROGRAM] [--fixed SCAN] [options]"
    add_transforms(parser)
    parser.add_argument("--output", type=path, required=True, help="The transform file to write.")
    text = "The program that will read OUTPUT. Needed for a field or a .mat file, which each reads in its own way."
    parser.add_argument("--for", dest="program", choices=("ants", "fsl", "slicer", "dicom"), help=text)
    text = "The scan that OUTPUT carries data to: FSL's --ref. Needed for a field, for FSL and for DICOM."
    parser.add_argument("--fixed", metavar="SCAN", type=path, help=text)
    text = "The scan that OUTPUT carries data from: FSL's --in. Needed for FSL and for DICOM."
    parser.add_argument("--moving", metavar="SCAN", type=path, help=text)
    for role in _ROLES:
        metavar, text = CHOICES[f"{role}_series"]
        parser.add_argument(flag(f"{role}_series"), metavar=metavar, help=text)
    text = "The distance between a field's vectors. Default: the fixed scan's own grid."
    parser.add_argument("--spacing", metavar="MM", type=float, help=text)
    add_overwrite(parser)
    add_settings(parser, [SETTINGS["device"]])


def run(arguments: Namespace) -> int:
    from ..jobs.conversion import convert

    series = {role: key for role in _ROLES if (key := getattr(arguments, f"{role}_series"))}
    convert(
        transform_files(arguments),
        arguments.output,
        arguments.program,
        given(arguments, _ROLES),
        series,
        arguments.spacing,
        arguments.device or "auto",
        arguments.overwrite,
    )
    say(f"Wrote {arguments.output}.")
    return OK
