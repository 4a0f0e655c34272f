"""What the DICOM objects that we write have in common."""

import copy
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import UID, ExplicitVRLittleEndian, generate_uid
from pydicom.valuerep import format_number_as_ds

from ... import __version__
from ...errors import InputError
from ...geometry.volume import Volume
from ..atomic import replacing
from ..files import LPS_SIGNS, FilePath
from .source import KEPT_TAGS, Source

MAKER = "MultiModalReg"
_SERIES_NUMBER_OFFSET = 9000


def item(**tags: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    return dataset


def code(value: str, meaning: str) -> list[Dataset]:
    return [item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)]


def decimals(values: Iterable[float] | np.ndarray) -> list[str]:
    """Numbers within the 16 characters of a decimal string."""
    return [format_number_as_ds(float(value) + 0.0) for value in values]


def text(value: str, longest: int = 64) -> str:
    """As a DICOM string can hold it: one line, without the backslash that separates values."""
    printable = "".join(letter if letter.isprintable() else " " for letter in value.replace("\\", "/"))
    return printable.strip()[:longest]


def slice_axes(grid: Volume) -> np.ndarray:
    """The LPS directions along a grid's rows and columns, if DICOM can hold its slices."""
    directions = (grid.ijk_to_ras[:3, :2] / grid.spacing_mm[:2]).T * LPS_SIGNS
    if abs(directions[0] @ directions[1]) > 1e-3 or max(grid.size) >= 2**16:
        raise InputError("DICOM needs rectangular slices and fewer than 65,536 voxels on each axis. Use another grid.")
    return directions


def reference(kind: str, uid: str, frames: int | list[int] | None = None) -> Dataset:
    instance = item(ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=uid)
    if frames:
        instance.ReferencedFrameNumber = frames
    return instance


def new_uid() -> str:
    return generate_uid(prefix=None)


def take_over(dataset: Dataset, source: Source, subject: str) -> None:
    for entry in KEPT_TAGS[subject].split():
        keyword = entry.lstrip("*")
        if keyword in source.tags:
            dataset[keyword] = copy.deepcopy(source.tags[keyword])
        elif entry != keyword:
            setattr(dataset, keyword, None)


def new_series(kind: str, modality: str, description: str, *, study: Source, frame: Source) -> Dataset:
    """The start of an object in a series of its own, in the study of one source and the frame of another."""
    now = datetime.now()
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    dataset = item(
        SOPClassUID=kind,
        InstanceCreationDate=date,
        InstanceCreationTime=time,
        ContentDate=date,
        ContentTime=time,
        Modality=modality,
        SeriesInstanceUID=new_uid(),
        SeriesNumber=_SERIES_NUMBER_OFFSET + int(study.tags.get("SeriesNumber", 0)) % 1000,
        SeriesDescription=description.encode()[:64].decode(errors="ignore"),
        Laterality=None,
        Manufacturer=MAKER,
        ManufacturerModelName=MAKER,
        DeviceSerialNumber="none",
        SoftwareVersions=__version__,
        InstanceNumber=1,
    )
    take_over(dataset, study, "study")
    take_over(dataset, frame, "frame")
    if dataset.get("PatientIdentityRemoved") == "YES" and not dataset.get("DeidentificationMethodCodeSequence"):
        dataset.setdefault("DeidentificationMethod", "Not stated in the source series")
    dataset.StudyID = str(dataset.StudyID or "")[:16]  # Anonymisers overrun it, and strict readers refuse that.
    return dataset


def declare_character_set(dataset: Dataset) -> None:
    """Name UTF-8 only where it is needed, as older planning systems refuse it."""
    texts = (element.value for element in dataset.iterall() if element.VR in ("PN", "LO", "SH", "ST", "LT", "UT", "UC"))
    if not all(str(value).isascii() for value in texts):
        dataset.SpecificCharacterSet = "ISO_IR 192"


def save_object(dataset: Dataset, path: FilePath, syntax: UID = ExplicitVRLittleEndian) -> None:
    """Write an object that is one file. An existing file is replaced atomically."""
    declare_character_set(dataset)
    with replacing(path) as draft:
        save_instance(dataset, draft, syntax)


def save_instance(dataset: Dataset, path: Path, syntax: UID = ExplicitVRLittleEndian) -> None:
    """Write the dataset under a new instance UID."""
    dataset.SOPInstanceUID = new_uid()
    dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=syntax))
    try:
        dataset.save_as(path, enforce_file_format=True)
    except OSError as error:
        # pydicom repeats a failed write's error with its call stack as the message, and without its number.
        while isinstance(error.__cause__, OSError):
            error = error.__cause__
        raise error from None
