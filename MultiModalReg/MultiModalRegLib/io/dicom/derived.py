"""A resampled volume as a derived series: the moving series' values and units, in the fixed series' frame."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.errors import InvalidDicomError
from pydicom.uid import (
    CTImageStorage,
    MRImageStorage,
    PositronEmissionTomographyImageStorage,
    SecondaryCaptureImageStorage,
)

from ...errors import InputError
from ...geometry.background import measured
from ...geometry.volume import Volume, checked_volume
from ..atomic import checked_folder, replacing_folder
from ..files import LPS_SIGNS, FilePath, contents, reading
from . import structure_objects
from .frames import normal_of
from .image_file import ImageFile
from .objects import (
    MAKER,
    code,
    decimals,
    declare_character_set,
    item,
    new_series,
    save_instance,
    slice_axes,
    take_over,
)
from .scanning import walk
from .source import Source, source_of

_OWN_NAME = re.compile(r"(slice\d{5,}|rtstruct|seg|rtdose)\.dcm")
_INT16 = np.iinfo(np.int16)


def write_dicom_series(volume: Volume, folder: FilePath, *, fixed: Volume, moving: Volume) -> None:
    """Write ``volume``, which is ``moving`` resampled into the space of ``fixed``, as a folder of DICOM slices.

    ``fixed`` and ``moving`` are as ``read_volume`` gave them from DICOM. The folder appears whole or not at all. It
    must be new, be empty, or hold only a series that this function wrote, which is then replaced.
    """
    checked_volume(volume, "resampled volume")
    frame, content = source_of(fixed, "fixed"), source_of(moving, "moving")
    if np.allclose(volume.ijk_to_ras, moving.ijk_to_ras) and not np.allclose(volume.ijk_to_ras, fixed.ijk_to_ras):
        raise InputError("The volume is still on the moving grid. Give resample(moving, transform, like=fixed).")
    check_series_folder(folder, fixed, moving)
    with warnings.catch_warnings(action="ignore"), replacing_folder(folder) as draft:
        write_slices(volume, series_header(content, frame, len(volume.array)), content, draft)


def write_slices(volume: Volume, dataset: Dataset, content: Source, folder: Path, earlier: int = 0) -> None:
    """A file for each slice, with the tags of ``dataset``. ``earlier`` slices of the series come before them."""
    ijk_to_lps = np.diag(LPS_SIGNS) @ volume.ijk_to_ras[:3]
    directions = slice_axes(volume)
    normal = normal_of(directions)
    dataset.Rows, dataset.Columns = volume.array.shape[1:]
    dataset.PixelSpacing = decimals(volume.spacing_mm[1::-1])
    dataset.ImageOrientationPatient = decimals(directions.ravel())
    (dataset.SliceThickness,) = decimals([abs(ijk_to_lps[:, 2] @ normal)])
    declare_character_set(dataset)
    for k, (pixels, slope, padding) in enumerate(_stored(volume, each_slice="Units" in dataset)):
        position = ijk_to_lps @ (0, 0, k, 1)
        dataset.ImagePositionPatient = decimals(position)
        (dataset.SliceLocation,) = decimals([position @ normal])
        dataset.InstanceNumber = earlier + k + 1
        if "Units" in dataset:
            dataset.ImageIndex = earlier + k + 1
        _set_pixels(dataset, content, pixels, slope, padding)
        save_instance(dataset, folder / f"slice{earlier + k + 1:05}.dcm")


def check_series_folder(folder: FilePath, *inputs: Volume) -> None:
    """Refuse a folder whose replacement would lose anything but an earlier output that is not among ``inputs``."""
    target = checked_folder(folder)
    in_use = {volume.source.tags.get("SeriesInstanceUID") for volume in inputs if isinstance(volume.source, Source)}
    for path in contents(target) if target.exists() else ():
        series = _own_series(path)
        if series is None:
            raise InputError(f"{folder} holds other files, such as {path.name}. Give a new or an empty folder.")
        if series in in_use:
            raise InputError(f"{folder} holds an input series. Give a new or an empty folder.")


def is_read_with(file: Path, source: Path) -> bool:
    """Whether an existing file in the folder ``source``, or beside the DICOM file ``source``, may be read with it."""
    if not structure_objects.find(file) and ImageFile.open(file) is None:
        return False
    with reading(file, Exception), warnings.catch_warnings(action="ignore"):
        tags = pydicom.dcmread(file, force=True, specific_tags=["Modality", "Manufacturer"])
    if tags.get("Modality") not in ("RTSTRUCT", "SEG", "RTDOSE"):
        return True
    if tags.get("Manufacturer") != MAKER:
        return source.is_dir() or tags.Modality == "RTDOSE"  # A dose may have a file for each slice.
    # What we carried earlier is whole in its file. A folder stands for it only if it holds no scan.
    return source.is_dir() and not any(other != file and ImageFile.open(other) for other in walk(source))


def _own_series(path: Path) -> str | None:
    if not (_OWN_NAME.fullmatch(path.name) and path.is_file()):
        return None
    try:
        tags = pydicom.dcmread(path, stop_before_pixels=True)
    except (InvalidDicomError, OSError, EOFError):
        return None
    return tags.get("SeriesInstanceUID") if tags.get("Manufacturer") == MAKER else None


def series_header(content: Source, frame: Source, slices: int) -> Dataset:
    modality = content.tags.get("Modality", "OT")
    kinds = {"CT": CTImageStorage, "MR": MRImageStorage}
    if "Units" in content.tags:  # A PET image must name its unit.
        kinds["PT"] = PositronEmissionTomographyImageStorage
    description = f"Registered {content.tags.get('SeriesDescription', modality)}"
    # It stays with the patient and study whose values it shows; the frame of reference ties it to the fixed series.
    kind = kinds.get(modality, SecondaryCaptureImageStorage)
    dataset = new_series(kind, modality, description, study=content, frame=frame)
    take_over(dataset, content, "image")
    related = item(StudyInstanceUID=content.tags.StudyInstanceUID, SeriesInstanceUID=content.tags.SeriesInstanceUID)
    related.PurposeOfReferenceCodeSequence = []
    dataset.update(
        item(
            ImageType=["DERIVED", "SECONDARY", "AXIAL" if modality == "CT" else "MPR"],
            DerivationDescription="Registered to another series and resampled. For research use.",
            DerivationCodeSequence=code("113085", "Spatial resampling"),
            RelatedSeriesSequence=[related],
            PatientPosition=frame.tags.get("PatientPosition"),
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            BitsAllocated=16,
            BitsStored=16,
            HighBit=15,
        )
    )
    if modality not in kinds:
        dataset.Modality = modality if modality in ("NM", "PT", "US") else "OT"
        dataset.ConversionType = "WSD"
        dataset.PatientOrientation = None
        return dataset
    take_over(dataset, content, modality)
    if modality == "MR":
        _complete_mr(dataset)
    elif modality == "PT":
        _complete_pet(dataset, content, slices)
    return dataset


def _complete_mr(dataset: Dataset) -> None:
    dataset.setdefault("ScanningSequence", "RM")  # "Research mode", for enhanced files, which have no such tag.
    dataset.setdefault("SequenceVariant", "NONE")
    gated = any(option in (dataset.ScanOptions or "") for option in ("CG", "PPG"))
    for keyword, allowed in (("InversionTime", "IR" in dataset.ScanningSequence), ("TriggerTime", gated)):
        value = dataset.pop(keyword, None)
        if allowed:
            setattr(dataset, keyword, value and value.value)


def _complete_pet(dataset: Dataset, content: Source, slices: int) -> None:
    dataset.ImageType = ["DERIVED", "PRIMARY"]  # The standard allows PET no other second value.
    dataset.SeriesType = ["STATIC", "IMAGE"]
    dataset.NumberOfSlices = slices
    dataset.setdefault("CountsSource", "EMISSION")
    dataset.setdefault("DecayCorrection", "NONE")
    dataset.setdefault("FrameReferenceTime", 0)
    if dataset.DecayCorrection == "NONE":
        dataset.pop("DecayFactor", None)
    del dataset.PatientPosition  # PET gives it in codes.
    for element in content.tags:
        if element.is_private:
            dataset.add(element)


def _stored(volume: Volume, *, each_slice: bool) -> Iterator[tuple[np.ndarray, float, int | None]]:
    """For each slice: 16-bit pixels, the slope that restores their values, and the pixel value of padding."""
    ends = np.zeros((len(volume.array), 2))
    whole, gaps, undefined = True, False, False
    for k, plane in enumerate(volume.array):
        values = plane[measured(plane, volume.padding)]
        ends[k] = values.min(initial=0), values.max(initial=0)
        whole = whole and (plane.dtype.kind != "f" or not (values % 1).any())
        gaps, undefined = gaps or values.size < plane.size, undefined or not np.isfinite(plane).all()

    dtype = np.dtype("<u2" if whole and ends.min() >= 0 and ends.max() > _INT16.max and not undefined else "<i2")
    limits = np.iinfo(dtype)
    exact = whole and limits.min + undefined <= ends.min() and ends.max() <= limits.max
    padding = None
    if gaps:
        declared = np.nan if volume.padding is None else float(volume.padding)
        kept = declared == 0 or (exact and declared.is_integer() and limits.min <= declared <= limits.max)
        padding = int(declared) if kept else _INT16.min
        exact = exact and (kept or (dtype.kind == "i" and ends.min() > _INT16.min))
    if exact:
        slopes = np.ones(len(ends))
    else:
        dtype, peaks = np.dtype("<i2"), np.abs(ends).max(axis=1)
        peaks = np.where(each_slice & (peaks > 0), peaks, peaks.max() or _INT16.max)
        slopes = np.array(decimals(peaks / _INT16.max), float)
    for plane, slope in zip(volume.array, slopes, strict=True):
        pixels = np.where(measured(plane, volume.padding), np.rint(plane / slope), padding or 0)
        yield pixels.astype(dtype), slope, padding


def _set_pixels(dataset: Dataset, content: Source, pixels: np.ndarray, slope: float, padding: int | None) -> None:
    signed = pixels.dtype.kind == "i"
    pixel_type = "SS" if signed else "US"
    dataset.PixelRepresentation = int(signed)
    dataset.add_new("PixelData", "OW", pixels.tobytes())
    if padding is not None:
        dataset.add_new("PixelPaddingValue", pixel_type, padding)
    unit = content.tags.get("RescaleType") or content.tags.get("DoseUnits")
    if dataset.SOPClassUID != MRImageStorage or slope != 1:  # Classic MR has no rescale of its own.
        dataset.RescaleSlope, dataset.RescaleIntercept = *decimals([slope]), 0
        if "Units" not in dataset:
            dataset.RescaleType = unit or ("HU" if dataset.Modality == "CT" else "US")
    if units := content.tags.get("MeasurementUnitsCodeSequence"):
        mapping = item(LUTLabel="UNITS", LUTExplanation=units[0].get("CodeMeaning"), MeasurementUnitsCodeSequence=units)
        mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept = float(slope), 0.0
        mapping.add_new("RealWorldValueFirstValueMapped", pixel_type, int(np.iinfo(pixels.dtype).min))
        mapping.add_new("RealWorldValueLastValueMapped", pixel_type, int(np.iinfo(pixels.dtype).max))
        dataset.RealWorldValueMappingSequence = [mapping]
