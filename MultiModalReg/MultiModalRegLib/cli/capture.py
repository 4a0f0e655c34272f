"""Register from many random starts, and plot the error against the start."""

from argparse import ArgumentParser, Namespace

from ..jobs.arguments import EXCLUSIONS, MASKS
from ..registration.options import SETTINGS
from .flags import add_settings, given, path
from .studies import add_pair_inputs, add_study_outputs, check_study_outputs, read_pair, write_study_outputs
from .terminal import OK, progress_bar, say


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FIXED MOVING --plot P.svg [options]"
    add = parser.add_argument
    add("fixed", metavar="FIXED", type=path, help="A DICOM folder or file, NRRD, NIfTI or MetaImage.")
    add("moving", metavar="MOVING", type=path, help="The volume to align to FIXED.")
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument("--truth", metavar="T.h5", type=path, help="The answer. Default: the default preset's result.")
    answer.add_argument("--aligned", action="store_true", help="The headers' pose is the answer.")
    add("--starts", type=int, metavar="N", help="How many. Default: 50.")
    add("--shift", dest="shift_mm", type=float, metavar="MM", help="The longest shift of a start. Default: 100.")
    add("--degrees", type=float, metavar="NUMBER", help="The largest turn of a start. Default: 90.")
    add(
        "--tolerance", dest="tolerance_mm", type=float, metavar="MM", help="The error that passes. Default: two voxels."
    )
    add("--seed", type=int, metavar="N", help="Chooses the starts. Default: 0.")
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
