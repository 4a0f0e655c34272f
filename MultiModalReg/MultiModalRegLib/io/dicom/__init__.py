"""DICOM as scanners write it: files give frames, frames sort into stacks, and one stack becomes a volume."""

import warnings
from pathlib import Path

from ...errors import InputError
from ...geometry.volume import Volume
from ..files import reading
from .assembly import assemble
from .scanning import scan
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
        raise InputError(
            f"{path} holds no DICOM images. Give a DICOM folder or file, or a .nrrd, .nhdr, .nii, .nii.gz, .mha or "
            ".mhd file."
        )
    return stacks


def read(path: Path, series: str | int | None = None) -> Volume:
    stacks = find_stacks(path)
    with reading(path), warnings.catch_warnings(action="ignore"):
        return assemble(_chosen(stacks, series))


def _chosen(stacks: dict[str, Stack], series: str | int | None) -> Stack:
    matches = stacks
    if series is not None:
        wanted = str(series).strip().replace(",", ".")  # A spreadsheet may take a key for a decimal number.
        matches = {key: stack for key, stack in stacks.items() if wanted in (key, key.split(".")[0], stack.series_uid)}
        if not matches:
            raise InputError(f"There is no series {wanted}. Choose one of: {_listing(stacks)}.")
    # Scouts and screenshots lie beside most scans, and nobody means them.
    matches = {key: stack for key, stack in matches.items() if stack.is_scan} or matches
    if len(matches) > 1:
        raise InputError(
            f"It holds {len(matches)} volumes. Choose one by its key, with series=KEY or the command's series option: "
            f"{_listing(matches)}."
        )
    return next(iter(matches.values()))


def _listing(stacks: dict[str, Stack]) -> str:
    lines = [f"[{key}] {stack.description}" for key, stack in stacks.items()]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"and {len(lines) - _MOST_LISTED} more, which 'multimodalreg series' lists"]
    return "; ".join(lines)
