"""Carrying structures and dose from file to file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..errors import InputError
from ..geometry.structures import Structures
from ..geometry.volume import Volume
from ..io import itk_images
from ..io.atomic import replacing_folder
from ..io.files import reading, suffix_of
from ..io.structures import holds_structures, read_structures
from ..io.volumes import check_dicom_source
from ..masks.carrying import carry_structures, cut_off
from ..masks.structure_files import form_of, format_for, write_structures
from ..transforms.base import Transform
from .carriage import Carriage

STRUCTURE_OPTIONS = ("like", "like_series", "structure", "format", "dicom", "interpolation")


def takes_structures(carriage: Carriage) -> bool:
    """A label map counts if it is asked for what only structures have: names, or a DICOM object."""
    if carriage.given("structure", "format") or holds_structures(carriage.input):
        return True
    return _is_for_dicom(carriage) and itk_images.is_segmentation(carriage.input)


def carry_structure_file(carriage: Carriage) -> str:
    if carriage.options.get("interpolation") in ("linear", "cubic"):
        raise InputError(f"{carriage.input} holds structures, which keep sharp edges. Leave out --interpolation.")
    carriage.progress(0, "Reading")
    like, structures = carriage.like, read_structures(carriage.input)
    with reading(carriage.input):
        structures = structures.select(*carriage.given("structure").values())
    name = carriage.output.parent / "new.dcm" if carriage.options.get("dicom") else carriage.output
    format = format_for(name, structures, like, carriage.options.get("format"))
    transform, report = carriage.transform(), carriage.progress.part(0.1, 0.9)
    carried = carry_structures(
        structures, transform, like=like, form=form_of(format), device=carriage.device, progress=report
    )
    if any(each.region for each in structures) and not any(each.region for each in carried):
        raise InputError("No structure lands on the reference. Is the transform for these scans, and not inverted?")
    carriage.progress(0.9, "Writing")
    _write_object(partial(write_structures, carried, format=format or None), carriage, format)
    count = f"{len(carried)} structure{'s' * (len(carried) != 1)}"
    losses = _losses(structures, transform, like, format)
    return " ".join([count, *[f"as {format}"] * bool(format), *[f"({'; '.join(losses)})"] * bool(losses)])


def dose_writer(carriage: Carriage, volume: Volume, transform: Transform) -> Callable[[Volume, Path], None] | None:
    """What writes the resampled volume as an RT Dose object, if it is a dose and DICOM is asked for."""
    if volume.kind != "dose" or not _is_for_dicom(carriage):
        return None
    from ..io.dicom.dose import write_dose

    check_dicom_source(carriage.like, "reference")
    write = partial(write_dose, fixed=carriage.like, transform=transform)
    return lambda dose, _: _write_object(partial(write, dose), carriage, "RTDOSE")


def _is_for_dicom(carriage: Carriage) -> bool:
    return bool(carriage.options.get("dicom")) or suffix_of(carriage.output) == ".dcm"


def _write_object(write: Callable[[Path], None], carriage: Carriage, format: str) -> None:
    if carriage.options.get("dicom"):
        with replacing_folder(carriage.output) as draft:
            write(draft / f"{format.lower()}.dcm")
    else:
        write(carriage.output)


def _losses(structures: Structures, transform: Transform, like: Volume, format: str) -> list[str]:
    """What the output cannot hold."""
    names = {
        "cut off at the edge of the reference": cut_off(structures, transform, like),
        "points and lines left out, as only an RTSTRUCT holds them": [
            each.name for each in structures if each.lines and format != "RTSTRUCT"
        ],
    }
    return [f"{loss}: {', '.join(map(repr, listed))}" for loss, listed in names.items() if listed]
