"""Pack two volumes into the 2006 thesis's UNDO format, or unpack them."""

from argparse import ArgumentParser, Namespace
from functools import partial

from .flags import add_overwrite, add_pair, given, path
from .studies import REGIONS, add_pair_inputs, read_pair
from .terminal import OK, progress_bar, say


def add_arguments(parser: ArgumentParser) -> None:
    ways = parser.add_subparsers(dest="way", required=True, metavar="pack|unpack")
    pack = ways.add_parser("pack", help="Scale two volumes to bytes, and cut them to their masks.", allow_abbrev=False)
    unpack = ways.add_parser("unpack", help="Write a file's two volumes in another format.", allow_abbrev=False)
    pack.add_argument("--output", metavar="PAIR.undo", type=path, required=True, help="The UNDO file to write.")
    unpack.add_argument("pair", metavar="PAIR.undo", type=path, help="The UNDO file to read.")
    for role in ("fixed", "moving"):
        text = f"The file to write the {role} volume to."
        unpack.add_argument(f"--{role}", metavar="V.nrrd", type=path, required=True, help=text)
    add_pair(pack)
    add_pair_inputs(pack)
    for way in (pack, unpack):
        add_overwrite(way)


def run(arguments: Namespace) -> int:
    (_pack if arguments.way == "pack" else _unpack)(arguments)
    return OK


def _pack(arguments: Namespace) -> None:
    from ..io.undo import ROLES, check_undo_name, write_undo
    from ..jobs.outputs import check_outputs
    from ..masks.regions import clipped

    inputs = given(arguments, [*ROLES, *REGIONS])
    check_undo_name(arguments.output)
    check_outputs([arguments.output], inputs.values(), arguments.overwrite)
    with progress_bar() as show:
        read = read_pair(inputs, arguments, show)
    fixed, moving = (
        clipped(read[role], read[f"{role}_mask"]) if f"{role}_mask" in read else read[role] for role in ROLES
    )
    write_undo(fixed, moving, arguments.output)
    say(f"Wrote {arguments.output}, which keeps neither the volumes' positions nor their units.")


def _unpack(arguments: Namespace) -> None:
    from ..io.undo import read_undo
    from ..io.volumes import check_volume_name, write_volume
    from ..jobs.outputs import check_outputs, write_together

    outputs = [arguments.fixed, arguments.moving]
    for output in outputs:
        check_volume_name(output)
    check_outputs(outputs, [arguments.pair], arguments.overwrite)
    write_together(
        {out: partial(write_volume, each) for out, each in zip(outputs, read_undo(arguments.pair), strict=True)}
    )
    say(f"Wrote {outputs[0]} and {outputs[1]}")
