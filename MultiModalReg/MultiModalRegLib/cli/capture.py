"""Register from many random starts, and plot the error against the start."""

from argparse import ArgumentParser, Namespace

from ..jobs.arguments import EXCLUSIONS, MASKS
from ..registration.options import SETTINGS
from .flags import add_pair, add_settings, given, path
from .studies import add_pair_inputs, add_study_outputs, check_study_outputs, read_pair, write_study_outputs
from .terminal import OK, progress_bar, say


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FIXED MOVING --plot P.svg [options]"
    add_pair(parser)
    add, answer = parser.add_argument, parser.add_mutually_exclusive_group()
    text = "The true transform, by which errors are measured. Default: the default preset's result."
    answer.add_argument("--truth", metavar="T.h5", type=path, help=text)
    text = "The scans are aligned as they are, so measure errors from the headers' pose."
    answer.add_argument("--aligned", action="store_true", help=text)
    add("--starts", type=int, metavar="N", help="The number of random starts. Default: 50.")
    add("--shift", dest="shift_mm", type=float, metavar="MM", help="The longest shift of a start. Default: 100.")
    add("--degrees", type=float, metavar="NUMBER", help="The largest turn of a start. Default: 90.")
    text = "The largest error at which a start counts as solved. Default: two voxels."
    add("--tolerance", dest="tolerance_mm", type=float, metavar="MM", help=text)
    add("--seed", type=int, metavar="N", help="Another seed gives other random starts. Default: 0.")
    add_study_outputs(parser)
    add_pair_inputs(parser, [*MASKS, *EXCLUSIONS])
    add_settings(parser, SETTINGS.values())


def run(arguments: Namespace) -> int:
    import numpy as np

    from ..studies.capture import capture_range
    from ..transforms.base import Transform
    from ..transforms.files import read_transform

    inputs = given(arguments, ["fixed", "moving", "truth", *MASKS, *EXCLUSIONS])
    check_study_outputs(arguments, inputs.values())
    settings = given(arguments, ["starts", "shift_mm", "degrees", "tolerance_mm", "seed", *SETTINGS])
    with progress_bar() as show:
        volumes = read_pair(inputs, arguments, show)
        truth: Transform | np.ndarray | None = np.eye(4) if arguments.aligned else None
        if arguments.truth:
            truth = read_transform(arguments.truth, fixed=volumes["fixed"], moving=volumes["moving"])
        study = capture_range(**volumes, truth=truth, **settings, progress=show)
    for line in study.summary:
        say(line)
    write_study_outputs(study, arguments)
    return OK
