"""The volumes of a pair, from their files."""

from collections.abc import Mapping
from pathlib import Path

from ..compute.progress import Progress
from ..errors import InputError
from ..geometry.volume import Volume
from ..io import undo
from ..io.files import reading, suffix_of
from ..io.structures import holds_structures, read_structures
from ..io.volumes import read_input
from ..masks.regions import excluding
from .arguments import CHOICES, EXCLUSIONS, MASKS, STRUCTURES
from .failures import concerning


def read_volumes(inputs: Mapping[str, Path], choices: Mapping[str, str], progress: Progress) -> dict[str, Volume]:
    """Those of ``inputs`` that are volumes, by role."""
    roles = [role for role in ("fixed", "moving", *MASKS, *EXCLUSIONS) if role in inputs]
    check_structure_choices(STRUCTURES, inputs, choices)
    volumes: dict[str, Volume] = {}
    for index, role in enumerate(roles):
        progress(index / len(roles), f"Reading the {role.replace('_', ' ')} volume")
        own_half = role if suffix_of(inputs[role]) == undo.SUFFIX else None
        option = f"--{role}-series KEY, or a manifest's column {role}_series" if f"{role}_series" in CHOICES else None
        with concerning(inputs[role]):
            if f"{role}_structure" in STRUCTURES:
                scan = volumes.get("moving" if role.startswith("moving") else "fixed")
                volumes[role] = read_mask(inputs[role], choices.get(f"{role}_structure"), scan, own_half)
            else:
                volumes[role] = read_input(inputs[role], choices.get(f"{role}_series", own_half), option)
    return volumes


def check_structure_choices(roles: Mapping[str, str], inputs: Mapping[str, Path], choices: Mapping[str, str]) -> None:
    """``roles`` gives for each choice of structures the role of the file that holds them."""
    for name, role in roles.items():
        if name in choices and role not in inputs:
            words = role.replace("_", " ")
            message = f"Structures are named for the {words}, but there is no {words} file. Give the file with them."
            raise InputError(message, public="Structures are named, but not the file that holds them.")


def read_mask(path: Path, names: str | None, scan: Volume | None, series: str | None = None) -> Volume:
    """A volume, or the named structures of a file as a mask for ``scan``. Without names, all of them count."""
    if names is None and not holds_structures(path):
        return read_input(path, series)
    with reading(path):
        return read_structures(path).mask(*([] if names is None else [names]), like=scan)


def with_masks(volumes: Mapping[str, Volume]) -> dict[str, Volume]:
    """The volumes as ``register`` takes them: each excluded region is cut out of its scan's mask."""
    result = dict(volumes)
    for side in ("fixed", "moving"):
        if (region := result.pop(f"{side}_exclude", None)) is not None:
            result[f"{side}_mask"] = excluding(region, volumes[side], within=volumes.get(f"{side}_mask"))
    return result
