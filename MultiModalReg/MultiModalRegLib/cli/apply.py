"""Carry a volume, a time series, a label map, structures, a dose or points through one or more transforms.

INPUT lies in the moving scan's space and OUTPUT in the fixed scan's, as when Slicer applies the transform.
--inverse goes the other way. However many transforms there are, a volume is interpolated once.
For a time series, a TRANSFORM may also be the folder in which the command motion wrote one for each frame.
"""

from argparse import ArgumentParser, Namespace

from ..jobs.arguments import CHOICES, series_help
from ..registration.options import SETTINGS
from .flags import Listing, add_overwrite, add_settings, given, path
from .terminal import OK, progress_bar, say
from .transform_flags import add_transforms, transform_files


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s TRANSFORM [TRANSFORM ...] INPUT --output OUTPUT [--like REFERENCE] [options]"
    add_transforms(parser)
    text = "A volume, a 4D file, an RTSTRUCT, SEG, RTDOSE or .seg.nrrd file, or points as .mrk.json, .fcsv or .csv."
    parser.add_argument("input", metavar="INPUT", type=path, help=text)
    text = "The file to write: a volume, points in the format of INPUT, or for structures and dose a .dcm file."
    parser.add_argument("--output", type=path, required=True, help=text)
    add_overwrite(parser)
    volumes = parser.add_argument_group("volumes and label maps")
    text = "The volume whose grid OUTPUT gets. Required for all but points."
    volumes.add_argument("--like", metavar="REFERENCE", type=path, help=text)
    volumes.add_argument(
        "--interpolation",
        choices=("auto", "linear", "cubic", "labels"),
        help="How INPUT is read between its voxels. cubic is sharper than linear, and labels copies the nearest voxel. "
        "Default: auto, which is labels for a label map and else linear.",
    )
    text = "Treat INPUT as a label map: copy the nearest voxel, and never mix values."
    volumes.add_argument("--labels", dest="interpolation", action="store_const", const="labels", help=text)
    text = "The value outside INPUT. Default: a scan's background, and 0 for labels and dose."
    volumes.add_argument("--fill", metavar="NUMBER", type=float, help=text)
    volumes.add_argument("--series", metavar="KEY", help=series_help("INPUT"))
    volumes.add_argument("--like-series", metavar="KEY", help=series_help("REFERENCE"))
    text = "Write OUTPUT as a folder of DICOM slices. INPUT and REFERENCE must be DICOM."
    volumes.add_argument("--dicom", action="store_const", const=True, help=text)
    structures = parser.add_argument_group("structures")
    text = "Carry only the structures of these names or numbers, with semicolons between them. Default: all."
    structures.add_argument("--structure", metavar="NAMES", action=Listing, help=text)
    text = "The DICOM object that OUTPUT is. Default: the same kind as INPUT, or else SEG."
    structures.add_argument("--format", type=str.upper, choices=("RTSTRUCT", "SEG"), help=text)
    metavar, text = CHOICES["coordinates"]
    parser.add_argument_group("points").add_argument("--coordinates", metavar=metavar, help=text)
    add_settings(parser, [SETTINGS["device"]])


def run(arguments: Namespace) -> int:
    from ..compute.progress import Progress
    from ..jobs.carriage import Carriage
    from ..jobs.carrying import CARRIERS, carry

    options = given(arguments, [name for carrier in CARRIERS for name in carrier.options])
    files, device = transform_files(arguments), arguments.device or "auto"
    with progress_bar() as show:
        carriage = Carriage(files, arguments.input, arguments.output, options, device, Progress(show))
        what = carry(carriage, arguments.overwrite)
    direction = "fixed to moving" if arguments.inverse else "moving to fixed"
    say(f"Wrote {arguments.output}: {what}, from {direction} space.")
    return OK
