"""Writing a chain of transform files as one file for another program."""

from collections.abc import Mapping
from pathlib import Path

from ..errors import InputError
from ..io.files import suffix_of
from ..io.volumes import read_input
from ..transforms.exporting import check_export_name, write_transform
from .outputs import check_outputs
from .transform_inputs import TransformFiles

_ALIKE_FOR_ALL = (".h5", ".hdf5", ".tfm", ".txt")


def convert(
    files: TransformFiles,
    output: Path,
    program: str | None,
    scans: Mapping[str, Path],
    series: Mapping[str, str],
    spacing_mm: float | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> None:
    """``scans`` and ``series`` may have a ``fixed`` and a ``moving`` entry, which are those of the output."""
    check_outputs([output], [*files.files, *scans.values()], overwrite)
    program = program or _program_for(output)
    if program != "dicom":
        check_export_name(output, program)
    fixed, moving = (
        read_input(scans[role], series.get(role), f"--{role}-series KEY") if role in scans else None
        for role in ("fixed", "moving")
    )
    transform = files.read(fixed, moving)
    if program != "dicom":
        write_transform(transform, output, program, fixed=fixed, moving=moving, spacing_mm=spacing_mm, device=device)
    elif fixed is None or moving is None:
        raise InputError("A DICOM registration refers to its two series. Pass --fixed and --moving.")
    else:
        from ..transforms.dicom_files import write_dicom_registration

        write_dicom_registration(transform, output, fixed=fixed, moving=moving, spacing_mm=spacing_mm)


def _program_for(output: Path) -> str:
    suffix = suffix_of(output)
    if suffix == ".dcm":
        return "dicom"
    if suffix not in _ALIKE_FOR_ALL:
        raise InputError(f"Programs read {output.name} in different ways. Pass --for ants, --for fsl or --for slicer.")
    return "ants"
