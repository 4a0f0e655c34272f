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
    for name, role in STRUCTURES.items():
        if name in choices and role not in inputs:
            words = role.replace("_", " ")
            message = f"Structures are named for the {words}, but there is no {words} file. Give the file with them."
            raise InputError(message, public="Structures are named, but not the file that holds them.")
    volumes: dict[str, Volume] = {}
    for index, role in enumerate(roles):
        progress(index / len(roles), f"Reading the {role.replace('_', ' ')} volume")
        own_half = role if suffix_of(inputs[role]) == undo.SUFFIX else None
        option = f"--{role}-series KEY, or a manifest's column {role}_series" if f"{role}_series" in CHOICES else None
        with concerning(inputs[role]):
            names = [choices[name] for name in [f"{role}_structure"] if name in choices]
            if f"{role}_structure" in STRUCTURES and (names or holds_structures(inputs[role])):
                scan = volumes.get("moving" if role.startswith("moving") else "fixed")
                with reading(inputs[role]):
                    volumes[role] = read_structures(inputs[role]).mask(*names, like=scan)
                continue
            volumes[role] = read_input(inputs[role], choices.get(f"{role}_series", own_half), option)
    return volumes


def with_masks(volumes: Mapping[str, Volume]) -> dict[str, Volume]:
    """The volumes as ``register`` takes them: each excluded region is cut out of its scan's mask."""
    result = dict(volumes)
    for side in ("fixed", "moving"):
        if (region := result.pop(f"{side}_exclude", None)) is not None:
            result[f"{side}_mask"] = excluding(region, volumes[side], within=volumes.get(f"{side}_mask"))
    return result
