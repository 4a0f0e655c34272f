"""List the volumes in a DICOM folder, each with the key that chooses it."""

from argparse import ArgumentParser, Namespace

from .flags import path
from .terminal import OK, say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", type=path, help="A DICOM folder, DICOMDIR or file.")


def run(arguments: Namespace) -> int:
    from ..io import list_series

    volumes = list_series(arguments.folder)
    width = max(map(len, volumes))
    for key, description in volumes.items():
        say(f"{key:{width}}  {description}")
    return OK
