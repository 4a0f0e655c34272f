"""Misalign a PET-like and a CT-like phantom, register them, and measure the true error."""

from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path

from ..errors import InputError
from ..registration.options import SETTINGS
from .flags import add_overwrite, add_settings, given, path
from .terminal import exit_code, progress_bar, say, say_verdict


def add_arguments(parser: ArgumentParser) -> None:
    text = "The before/after picture. Default: multimodalreg-demo.png, numbered if that exists."
    parser.add_argument("--output", metavar="P.png", type=path, help=text)
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="Another seed gives another misalignment.")
    add_overwrite(parser)
    add_settings(parser, [SETTINGS["device"]])


def run(arguments: Namespace) -> int:
    from ..io.files import checked_suffix
    from ..jobs.outputs import check_outputs, write_together
    from ..phantoms.torso import pet_ct_pair
    from ..presets import register
    from ..report.overlays import Comparison, contact_sheet
    from ..transforms.linear import as_linear
    from ..transforms.resampling import resample

    if arguments.seed < 0:
        raise InputError(f"The seed must not be negative, as {arguments.seed} is.")
    picture = arguments.output or _free_name(arguments.overwrite)
    checked_suffix(picture, [".png"], "the picture")
    check_outputs([picture], [], arguments.overwrite)
    device = given(arguments, ["device"])
    with progress_bar() as show:
        show(0, "Making phantoms")
        pair = pet_ct_pair(arguments.seed)
        # The first use on a machine compiles the kernels, which would swamp the time shown.
        show(0, "Loading the kernels")
        resample(pair.moving, **device)
        result = register(pair.fixed, pair.moving, progress=show, **device)
    write_together({picture: contact_sheet(Comparison(pair.fixed, pair.moving, result.transform).fusions()).save})

    say("Registered a PET phantom to a CT phantom.")
    say_verdict(result.verdict, result.reasons)
    say(f"True error: {pair.error_mm(result.transform):.2f} mm, down from {pair.error_mm(as_linear(None)):.0f} mm")
    say(f"Took {result.seconds:.2f} s on {result.device_reason}")
    say(f"Wrote {picture}")
    return exit_code([result.verdict])


def _free_name(overwrite: bool) -> Path:
    names = (Path(f"multimodalreg-demo{f'-{number}' if number > 1 else ''}.png") for number in count(1))
    return next(name for name in names if overwrite or not name.exists())
