"""DICOM as scanners write it: files give frames, frames sort into stacks, and one stack becomes a volume."""

import warnings
from pathlib import Path

from ...errors import InputError
from ...geometry.volume import Volume
from ..files import reading
from ..other_formats import not_a_volume
from .assembly import assemble
from .image_file import class_name
from .scanning import archived_names, scan
from .stacks import Stack, sort_into_stacks

_MOST_LISTED = 12


def find_stacks(path: Path) -> dict[str, Stack]:
    """The volumes at ``path`` by key. A file stands for the volumes that it is part of."""
    with warnings.catch_warnings(action="ignore"):  # pydicom remarks on every breach of the standard.
        frames, damaged = scan(path)
        stacks = sort_into_stacks(frames, damaged)
    if any(frame.file.path == path for frame in frames):
        stacks = {key: stack for key, stack in stacks.items() if path in stack.paths}
    if not stacks:
        raise _no_images(path)
    return stacks


def read(path: Path, series: str | int | None = None, option: str | None = None) -> Volume:
    """``option`` is how the user can choose a series, if at all."""
    stacks = find_stacks(path)
    with reading(path), warnings.catch_warnings(action="ignore"):
        return assemble(chosen_stack(stacks, series, option))


def _no_images(path: Path) -> InputError:
    from . import structure_objects

    if structure_objects.find(path):
        message = f"{path} holds structures, but no scan. Give the file of the structures, or a series of images."
        return InputError(message, path=path, public="It holds structures, but no scan.")
    if path.is_file() and (kind := class_name(path)):
        message = f"{path} is a DICOM object without an image ({kind}). Give the series of images instead."
        return InputError(message, path=path, public="It is a DICOM object without an image.")
    return not_a_volume(path, archived_names(path))


def matching_stacks(stacks: dict[str, Stack], series: str | int | None) -> dict[str, Stack]:
    matches = stacks
    if series is not None:
        wanted = str(series).strip().replace(",", ".")  # A spreadsheet may take a key for a decimal number.
        matches = {key: stack for key, stack in stacks.items() if wanted in (key, key.split(".")[0], stack.series_uid)}
        if not matches:
            raise InputError(
                f"There is no series {wanted}. Choose one of: {listing(stacks)}.", public="It has no such series."
            )
    # Scouts and screenshots lie beside most scans, and nobody means them.
    return {key: stack for key, stack in matches.items() if stack.is_scan} or matches


def chosen_stack(stacks: dict[str, Stack], series: str | int | None, option: str | None) -> Stack:
    matches = matching_stacks(stacks, series)
    if len(matches) > 1:
        remedy = (
            f"Choose one by its key, with {option}" if option else "Give a file of one of them, or a folder with one"
        )
        raise InputError(
            f"It holds {len(matches)} volumes. {remedy}: {listing(matches)}. "
            "If they are the frames of a time series, the command motion or read_time_series takes them all.",
            public="It holds several volumes, and none is chosen.",
        )
    return next(iter(matches.values()))


def listing(stacks: dict[str, Stack]) -> str:
    lines = [f"[{key}] {stack.description}" for key, stack in stacks.items()]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"and {len(lines) - _MOST_LISTED} more, which 'multimodalreg series' lists"]
    return "; ".join(lines)
