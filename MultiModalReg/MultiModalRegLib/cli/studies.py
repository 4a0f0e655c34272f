"""What the commands that study a registration share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..jobs.arguments import EXCLUSIONS, MASKS, STRUCTURES
from .flags import add_choices, add_overwrite, flag, given, path
from .terminal import say

if TYPE_CHECKING:
    from ..compute.progress import ProgressCallback
    from ..studies.capture import Capture
    from ..studies.sweeps import Landscape

REGIONS = ("fixed_mask", "moving_mask", *EXCLUSIONS)
SERIES = ("fixed_series", "moving_series")
_OUTPUTS = {"plot": ".svg", "table": ".csv"}


def add_study_outputs(parser: ArgumentParser) -> None:
    parser.add_argument("--plot", metavar="P.svg", type=path, help="Write the study's plot to this SVG file.")
    parser.add_argument("--table", metavar="T.csv", type=path, help="Write the study's numbers to this CSV file.")
    add_overwrite(parser)


def add_pair_inputs(parser: ArgumentParser, regions: Collection[str] = REGIONS) -> None:
    group = parser.add_argument_group("further inputs of a pair")
    for role in regions:
        group.add_argument(flag(role), metavar="FILE", type=path, help=(MASKS | EXCLUSIONS)[role])
    add_choices(group, [*SERIES, *(name for name, role in STRUCTURES.items() if role in regions)])


def read_pair(inputs: dict[str, Path], arguments: Namespace, show: "ProgressCallback") -> dict[str, Any]:
    from ..compute.progress import Progress
    from ..jobs.inputs import read_volumes, with_masks

    choices = given(arguments, [*SERIES, *STRUCTURES.keys() & vars(arguments)])
    return with_masks(read_volumes(inputs, choices, Progress(show).part(0, 0)))


def check_study_outputs(arguments: Namespace, inputs: Iterable[Path]) -> None:
    from ..io.files import checked_suffix
    from ..jobs.outputs import check_outputs

    outputs = given(arguments, _OUTPUTS)
    if not outputs:
        raise InputError("There is no output. Pass --plot, --table or both.")
    for role, output in outputs.items():
        checked_suffix(output, [_OUTPUTS[role]], f"a {role}")
    check_outputs(outputs.values(), list(inputs), arguments.overwrite)


def write_study_outputs(study: "Landscape | Capture", arguments: Namespace, derivative: str | None = None) -> None:
    from ..jobs.outputs import write_together
    from ..report.studies import write_study

    outputs = given(arguments, _OUTPUTS).values()
    write_together(dict.fromkeys(outputs, partial(write_study, study, derivative=derivative)))
    for output in outputs:
        say(f"Wrote {output}")
