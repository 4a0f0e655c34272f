"""The slices in one DICOM file, each with its own place and scaling. Coordinates are LPS millimetres."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import InputError
from ..files import reading
from .image_file import ImageFile

# The functional group in which an enhanced file keeps what a classic file has at its top level.
_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "ImagePositionVolume": "PlanePositionVolumeSequence",
    "ImageOrientationVolume": "PlaneOrientationVolumeSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "RescaleType": "PixelValueTransformationSequence",
    "EffectiveEchoTime": "MREchoSequence",
    "FrameType": "MRImageFrameTypeSequence",
    "ComplexImageComponent": "MRImageFrameTypeSequence",
    "DiffusionBValue": "MRDiffusionSequence",
    "NominalCardiacTriggerDelayTime": "CardiacSynchronizationSequence",
    "TemporalPositionIndex": "FrameContentSequence",
    "FrameAcquisitionNumber": "FrameContentSequence",
    "StackID": "FrameContentSequence",
    "DataType": "ImageDataTypeSequence",
}
_PHILIPS_FRAME_TAGS, _PHILIPS_SCALE_SLOPE = 0x2005140F, 0x2005100E


@dataclass(frozen=True, eq=False)
class Frame:
    file: ImageFile
    index: int
    """Its place among the file's frames, or among the tiles of a mosaic."""
    get: Callable[[str], Any]
    """Looks up a tag as it applies to this frame."""
    shape: tuple[int, int]
    position: np.ndarray
    """The centre of the first pixel."""
    steps: np.ndarray
    """Two rows: the way to the next column, and to the next row."""
    oriented: bool
    thickness_mm: float
    slope: float
    intercept: float

    def pixels_in(self, stored: np.ndarray) -> np.ndarray:
        """This frame's part of its file's pixels."""
        if stored.shape[1:] == self.shape:
            return stored[self.index]
        rows, columns = self.shape
        row, column = divmod(self.index, stored.shape[2] // columns)
        return stored[0, row * rows : (row + 1) * rows, column * columns : (column + 1) * columns]


def frames_of(file: ImageFile) -> list[Frame]:
    with reading(file.path, Exception):
        file.check_complete()
        count = file.shape[0]
        shared = list(file.get("SharedFunctionalGroupsSequence") or [])
        if each := file.get("PerFrameFunctionalGroupsSequence"):
            if len(each) != count:
                raise ValueError(f"it has {count} frames but describes {len(each)}")
            return [_frame(file, index, [groups, *shared]) for index, groups in enumerate(each)]
        first = _frame(file, 0, shared)
        if "MOSAIC" in (file.get("ImageType") or ()):
            return _tiles(first)
        return [first] if count == 1 else _classic_frames(first, count)


def normal_of(steps: np.ndarray) -> np.ndarray:
    normal = np.cross(*steps)
    return normal / np.linalg.norm(normal)


def _frame(file: ImageFile, index: int, groups: list[Any]) -> Frame:
    def get(keyword: str) -> Any:
        for group in groups if keyword in _GROUPS else ():
            if (items := file.get(_GROUPS[keyword], group)) and (value := file.get(keyword, items[0])) is not None:
                return value
        for group in groups if keyword == "RealWorldValueMappingSequence" else ():
            if value := file.get(keyword, group):
                return value
        value = file.get(keyword)
        if value is None and keyword.endswith("Patient") and (detectors := file.get("DetectorInformationSequence")):
            return file.get(keyword, detectors[0])  # Where SPECT keeps its geometry.
        return value

    position, axes, spacing = get("ImagePositionPatient"), get("ImageOrientationPatient"), get("PixelSpacing")
    oriented = bool(position and axes and spacing)
    if not position:  # 3D ultrasound places its slices relative to the probe only.
        position, axes = get("ImagePositionVolume"), get("ImageOrientationVolume") or axes
    thickness = abs(float(get("SliceThickness") or 0))
    directions = np.array(axes or (1, 0, 0, 0, 1, 0), float).reshape(2, 3)
    steps = directions * np.array(spacing or (1, 1), float)[::-1, None]
    if position:
        origin = np.array(position, float).reshape(3)
    else:
        height = get("SliceLocation")
        if height is None:
            height = int(get("InstanceNumber") or 0) * float(get("SpacingBetweenSlices") or thickness)
        origin = normal_of(steps) * float(height)
    lengths = np.linalg.norm(steps, axis=1)
    if not np.isfinite(origin).all() or not abs(steps[0] @ steps[1]) < 0.999 * lengths.prod():
        raise InputError("Its position, orientation or pixel spacing is singular or not a number. Export it again.")
    slope = float(get("RescaleSlope") or get("DoseGridScaling") or 1)
    intercept = float(get("RescaleIntercept") or 0)
    if scale := _philips_scale(file, groups, get):
        slope, intercept = 1 / scale, intercept / (slope * scale)
    return Frame(file, index, get, file.shape[1:], origin, steps, oriented, thickness, slope, intercept)


def _philips_scale(file: ImageFile, groups: list[Any], get: Callable[[str], Any]) -> float | None:
    """Philips rescales MR for display, anew in each series. Like dcm2niix, undo that unless the values have a unit."""
    tagged = bool(groups) or _PHILIPS_SCALE_SLOPE in file.tags
    if not tagged or get("Modality") != "MR" or "philips" not in str(get("Manufacturer")).lower():
        return None
    units = [mapping.get("MeasurementUnitsCodeSequence") for mapping in get("RealWorldValueMappingSequence") or ()]
    names = [get("RescaleType") or "US", *(unit[0].get("CodeMeaning") for unit in units if unit)]
    if not set(names) <= {"US", "normalized", "no units"}:
        return None
    private = groups[0].get(_PHILIPS_FRAME_TAGS) if groups else None
    scale = (private[0] if private and private.VR == "SQ" else file.tags).get(_PHILIPS_SCALE_SLOPE)
    return scale.value if scale and isinstance(scale.value, float) else None


def _classic_frames(first: Frame, count: int) -> list[Frame]:
    """A multi-frame file from before functional groups. Without any slice spacing it is a film of one slice."""
    if offsets := first.get("GridFrameOffsetVector"):
        heights = np.array(offsets, float).reshape(count) - float(offsets[0])
    else:
        spacing = 0 if first.get("FrameTime") else first.get("SpacingBetweenSlices") or first.thickness_mm
        # A gated SPECT file holds each slice several times.
        places = first.get("SliceVector") or range(1, count + 1)
        heights = (np.array(places).reshape(count) - 1) * float(spacing)
    normal = normal_of(first.steps)
    return [replace(first, index=k, position=first.position + height * normal) for k, height in enumerate(heights)]


def _tiles(whole: Frame) -> list[Frame]:
    """The slices of a Siemens mosaic, whose position tag is that of an image as large as all tiles together."""
    from nibabel.nicom import csareader

    header = csareader.get_csa_header(whole.file.tags)
    count = header and csareader.get_n_mosaic(header)
    normal = csareader.get_slice_normal(header) if count else None
    if normal is None:
        raise InputError(
            "This Siemens mosaic has lost the private header that gives the order of its slices. "
            "Export it again with private tags kept."
        )
    side = int(np.ceil(np.sqrt(count)))
    rows, columns = (length // side for length in whole.shape)
    corner = whole.position + np.array([whole.shape[1] - columns, whole.shape[0] - rows]) / 2 @ whole.steps
    step = np.asarray(normal, float) * float(whole.get("SpacingBetweenSlices") or whole.thickness_mm)
    return [replace(whole, index=k, shape=(rows, columns), position=corner + k * step) for k in range(count)]
