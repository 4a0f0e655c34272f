"""Plot a metric over one or two pose parameters.

The volumes are FIXED and MOVING or, with --view, the views of a mosaic.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from ..errors import InputError
from ..mosaicing.options import MOSAIC_SETTINGS
from ..registration.options import SETTINGS
from .flags import add_settings, flag, given, path
from .studies import (
    REGIONS,
    SERIES,
    add_pair_inputs,
    add_study_outputs,
    check_study_outputs,
    read_pair,
    write_study_outputs,
)
from .terminal import OK, progress_bar, say

_FOR_PAIRS = ("node", "variance")
_FOR_MOSAICS = ("shadows", "skin")


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s VOLUME... --vary NAME FROM TO COUNT --plot P.svg [options]"
    add = parser.add_argument
    add("volumes", metavar="VOLUME", type=path, nargs="+", help="FIXED and MOVING, or a mosaic's views.")
    text = "A parameter to vary in COUNT even steps: x, y or z in mm, or rx, ry or rz in degrees. Repeat it for two."
    add("--vary", nargs=4, action="append", required=True, metavar=("NAME", "FROM", "TO", "COUNT"), help=text)
    text = "What to plot: a metric of register, or classic (default: mi); with --view, one of mosaic (default: lncc)."
    add("--metric", help=text)
    text = "The transform at zero offset, or one for each view. Default: the headers' pose."
    add("--around", metavar="T.h5", type=path, nargs="+", help=text)
    add("--derivative", metavar="NAME", help="Plot the derivative with respect to this parameter.")
    add("--view", metavar="VOLUME", type=path, help="The view of a mosaic that moves.")
    text = "Move only the node of the classic preset's grid that is nearest to this point of FIXED, in mm."
    add("--node", nargs=3, type=float, metavar=("R", "A", "S"), help=text)
    add(
        "--level",
        type=int,
        metavar="N",
        help="The resolution to compare at, as a level of the pyramid. 0 is the finest.",
    )
    add("--samples", type=int, metavar="N", help="The number of points at which the scans are compared.")
    text = "For --metric classic: the variance of the Parzen window, in squared grey values."
    add("--variance", type=float, metavar="NUMBER", help=text)
    add_study_outputs(parser)
    add_pair_inputs(parser)
    add_settings(parser, [SETTINGS["device"], *(MOSAIC_SETTINGS[name] for name in _FOR_MOSAICS)])


def run(arguments: Namespace) -> int:
    from ..io.volumes import read_input
    from ..studies.landscapes import landscape
    from ..studies.mosaic_landscapes import mosaic_landscape
    from ..transforms.files import read_transform

    files, of_mosaic, axes = arguments.volumes, arguments.view is not None, _axes(arguments.vary)
    for name in given(arguments, (*_FOR_PAIRS, *REGIONS, *SERIES) if of_mosaic else _FOR_MOSAICS):
        raise InputError(f"{flag(name)} is not for a {'mosaic' if of_mosaic else 'pair'}. Leave it out.")
    if arguments.derivative not in (None, *axes):
        raise InputError(f"--derivative must name a parameter that varies: {' or '.join(axes)}.")
    if not of_mosaic and (len(files) != 2 or len(arguments.around or ()) > 1):
        raise InputError("A pair is two volumes and at most one transform. For a mosaic, name the --view that moves.")
    places = [file.resolve() for file in files]
    if of_mosaic and arguments.view.resolve() not in places:
        raise InputError(f"--view must be one of the volumes, and {arguments.view} is not.")
    regions = given(arguments, REGIONS)
    check_study_outputs(arguments, [*files, *regions.values(), *(arguments.around or ())])
    settings = given(arguments, ["metric", "level", "samples", "device", *_FOR_PAIRS, *_FOR_MOSAICS])
    with progress_bar() as show:
        if of_mosaic:
            views, moved = [read_input(file) for file in files], places.index(arguments.view.resolve())
            around = arguments.around and [read_transform(file) for file in arguments.around]
            study = mosaic_landscape(views, moved, axes, around=around, **settings, progress=show)
        else:
            pair = read_pair({"fixed": files[0], "moving": files[1], **regions}, arguments, show)
            pose = arguments.around and read_transform(arguments.around[0], fixed=pair["fixed"], moving=pair["moving"])
            study = landscape(**pair, axes=axes, around=pose, **settings, progress=show)
    say(f"{study.metric} is highest at {', '.join(f'{name} = {offset:.4g}' for name, offset in study.peak.items())}.")
    write_study_outputs(study, arguments, arguments.derivative)
    return OK


def _axes(varied: Sequence[Sequence[str]]) -> dict[str, Any]:
    import numpy as np

    from ..studies.sweeps import Sweep, check_point_count

    axes = {}
    for name, *numbers in varied:
        try:
            low, high, count = float(numbers[0]), float(numbers[1]), int(numbers[2])
        except ValueError:
            raise InputError(f"--vary {name} needs two numbers and a whole count, not {' '.join(numbers)}.") from None
        if name in axes:
            raise InputError(f"--vary names {name} twice. Vary two different parameters.")
        check_point_count(count)
        with np.errstate(all="ignore"):
            axes[name] = np.linspace(min(low, high), max(low, high), max(count, 0))
    return Sweep(axes).axes
