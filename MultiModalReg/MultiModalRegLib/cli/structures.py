"""List the structures in an RTSTRUCT, a SEG, a .seg.nrrd file or a label map, each with its number and volume."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from .flags import path
from .terminal import OK, say

if TYPE_CHECKING:
    from ..geometry.structures import Structure


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=path, help="The file, or a folder that holds one such object.")


def run(arguments: Namespace) -> int:
    from ..io.structures import read_structures
    from ..jobs.failures import printable

    structures = read_structures(arguments.file)
    width = max(map(len, structures.names), default=0)
    for structure in structures:
        say(printable(f"{f'#{structure.number}':>4}  {structure.name:{width}}  {_content(structure)}"))
    return OK


def _content(structure: "Structure") -> str:
    points = sum(len(line) == 1 for line in structure.lines)
    counts = {"point": points, "line": len(structure.lines) - points}
    parts = [f"{count} {what}{'s' * (count > 1)}" for what, count in counts.items() if count]
    volume = [f"{structure.volume_ml:.2f} ml"] if structure.region else []
    return structure.fault or ", ".join(volume + parts) or "empty"
