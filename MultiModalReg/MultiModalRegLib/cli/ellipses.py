"""Make a mask from ellipses on some slices, interpolated between them."""

from argparse import ArgumentParser, Namespace

from ..jobs.arguments import series_help
from .flags import add_overwrite, given, path
from .terminal import OK, say


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s VOLUME ELLIPSES --output MASK.nrrd [options]"
    add = parser.add_argument
    add("volume", metavar="VOLUME", type=path, help="The scan whose grid the mask gets.")
    text = "A label map drawn on some slices, or a .csv file of slice, x, y, radius_x and radius_y in voxels."
    add("ellipses", metavar="ELLIPSES", type=path, help=text)
    add("--output", metavar="MASK.nrrd", type=path, required=True, help="The mask to write, on the grid of VOLUME.")
    add("--axis", choices=("i", "j", "k"), help="The axis across the slices. Default: k, or as the label map shows.")
    text = "Beyond the first and the last ellipse, repeat them or stop the mask. Default: repeat."
    add("--ends", choices=("repeat", "stop"), help=text)
    add("--series", metavar="KEY", help=series_help("VOLUME"))
    add_overwrite(parser)


def run(arguments: Namespace) -> int:
    from ..io.files import suffix_of
    from ..io.volumes import check_volume_name, read_input, write_volume
    from ..jobs.outputs import check_outputs
    from ..masks.ellipse_files import read_ellipses
    from ..masks.ellipses import ellipse_mask

    check_volume_name(arguments.output)
    check_outputs([arguments.output], [arguments.volume, arguments.ellipses], arguments.overwrite)
    is_table = suffix_of(arguments.ellipses) in (".csv", ".tsv", ".txt")
    ellipses = read_ellipses(arguments.ellipses) if is_table else read_input(arguments.ellipses)
    volume = read_input(arguments.volume, arguments.series, "--series KEY")
    mask = ellipse_mask(volume, ellipses, **given(arguments, ["axis", "ends"]))
    write_volume(mask, arguments.output)
    say(f"Wrote {arguments.output}: it keeps {mask.array.mean():.0%} of the volume.")
    return OK
