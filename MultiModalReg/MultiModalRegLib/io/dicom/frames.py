"""The slices in one DICOM file, each with its own place and scaling. Coordinates are LPS millimetres."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from pydicom.values import convert_SQ

from ...errors import InputError
from .image_file import ImageFile, parsing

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
    "FrameAcquisitionDateTime": "FrameContentSequence",
    "RepetitionTime": "MRTimingAndRelatedParametersSequence",
    "StackID": "FrameContentSequence",
    "DataType": "ImageDataTypeSequence",
}
_PHILIPS_FRAME_TAGS, _PHILIPS_SCALE_SLOPE = 0x2005140F, 0x2005100E
_UIH_CREATOR, _UIH_TILES = (0x0065, "Image Private Header"), 0x51
_TWO_DIMENSIONAL, _CENTIMETRES = 1, 3

Guess = Literal["pixel size", "slice spacing"]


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
    guess: Guess | None = None
    """The part of its size that the file does not state."""

    @property
    def stored_index(self) -> int:
        """Which of its file's frames holds it."""
        return self.index if self.shape == self.file.shape[1:] else 0

    def pixels_in(self, plane: np.ndarray) -> np.ndarray:
        """Its part of the stored frame that holds it."""
        if plane.shape == self.shape:
            return plane
        rows, columns = self.shape
        row, column = divmod(self.index, plane.shape[1] // columns)
        return plane[row * rows : (row + 1) * rows, column * columns : (column + 1) * columns]


def frames_of(file: ImageFile) -> list[Frame]:
    with parsing(file.path), np.errstate(all="ignore"):
        file.check_complete()
        count = file.shape[0]
        shared = list(file.get("SharedFunctionalGroupsSequence") or [])
        if each := file.get("PerFrameFunctionalGroupsSequence"):
            if len(each) != count:
                raise ValueError(f"it has {count} frames but describes {len(each)}")
            return [_frame(file, index, [groups, *shared]) for index, groups in enumerate(each)]
        first = _frame(file, 0, shared)
        if "MOSAIC" in (file.get("ImageType") or ()):
            return _siemens_tiles(first)
        if count == 1 and "VFRAME" in (file.get("ImageType") or ()):
            return _united_imaging_tiles(first)
        return [first] if count == 1 else _classic_frames(first, count)


def normal_of(steps: np.ndarray) -> np.ndarray:
    normal = np.cross(*steps)
    return normal / np.linalg.norm(normal)


def _frame(file: ImageFile, index: int, groups: list[Any], tile: Any = None) -> Frame:
    def get(keyword: str) -> Any:
        if tile is not None and keyword.endswith("Patient") and (value := file.get(keyword, tile)):
            return value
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
    spacing = spacing or _ultrasound_spacing(file)
    guess: Guess | None = None if spacing else "pixel size"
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
            guess = guess or (None if get("SpacingBetweenSlices") else "slice spacing")
        origin = normal_of(steps) * float(height)
    lengths = np.linalg.norm(steps, axis=1)
    if not np.isfinite(origin).all() or not abs(steps[0] @ steps[1]) < 0.999 * lengths.prod():
        raise InputError("Its position, orientation or pixel spacing is singular or not a number. Export it again.")
    slope = float(get("DoseGridScaling") or get("RescaleSlope") or 1)
    intercept = float(get("RescaleIntercept") or 0)
    if scale := _philips_scale(file, groups, get):
        slope, intercept = 1 / scale, intercept / (slope * scale)
    return Frame(file, index, get, file.shape[1:], origin, steps, oriented, thickness, slope, intercept, guess)


def _ultrasound_spacing(file: ImageFile) -> tuple[float, float] | None:
    """Between rows and between columns, if all regions that show tissue agree. Traces and spectra have other units."""
    sizes = set()
    for region in file.get("SequenceOfUltrasoundRegions") or [file.tags]:
        in_space = region.get("RegionSpatialFormat", _TWO_DIMENSIONAL) == _TWO_DIMENSIONAL
        units = region.get("PhysicalUnitsYDirection"), region.get("PhysicalUnitsXDirection")
        deltas = region.get("PhysicalDeltaY"), region.get("PhysicalDeltaX")
        if in_space and units == (_CENTIMETRES, _CENTIMETRES) and all(deltas):
            sizes.add((round(10 * abs(deltas[0]), 9), round(10 * abs(deltas[1]), 9)))
    return sizes.pop() if len(sizes) == 1 else None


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
    guess: Guess | None = first.guess if first.guess == "pixel size" else None
    if offsets := first.get("GridFrameOffsetVector") or (not first.oriented and first.get("SliceLocationVector")):
        heights = np.array(offsets, float).reshape(count) - float(offsets[0])
        if first.get("Modality") == "RTDOSE":
            # Offsets that start with the first frame's z are all z coordinates, whichever way the normal points.
            if float(offsets[0]) and abs(float(offsets[0]) - first.position[2]) < 0.1:
                heights *= np.sign(normal_of(first.steps)[2]) or 1
            first = replace(first, thickness_mm=float(np.ptp(heights)))  # Dose is known across gaps of any width.
    else:
        spacing = first.get("SpacingBetweenSlices")
        timed = first.get("FrameTime") or first.get("FrameTimeVector")
        # Ultrasound must give a frame time even for the slices of a volume.
        if timed and not (spacing and first.get("Modality") == "US"):
            spacing = 0
        elif not spacing:
            spacing, guess = first.thickness_mm, guess or "slice spacing"
        # A gated SPECT file holds each slice several times.
        places = first.get("SliceVector") or range(1, count + 1)
        heights = (np.array(places).reshape(count) - 1) * float(spacing)
    normal = normal_of(first.steps)
    places_lps = first.position + np.outer(heights, normal)
    return [replace(first, index=k, position=position, guess=guess) for k, position in enumerate(places_lps)]


def _siemens_tiles(whole: Frame) -> list[Frame]:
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


def _united_imaging_tiles(whole: Frame) -> list[Frame]:
    """The slices of United Imaging's tiled MR. A private sequence has an item with the position of each."""
    try:
        element = whole.file.tags.private_block(*_UIH_CREATOR)[_UIH_TILES]
    except KeyError:
        raise InputError(
            "This tiled image of United Imaging has lost the private tags that place its slices. "
            "Export it again with private tags kept."
        ) from None
    items = convert_SQ(element.value, True, True) if element.VR == "UN" else element.value
    across = math.ceil(math.sqrt(len(items)))
    down = math.ceil(len(items) / across)
    if whole.shape[0] % down or whole.shape[1] % across:
        raise ValueError(f"its size does not fit {len(items)} tiles")
    shape = whole.shape[0] // down, whole.shape[1] // across
    return [replace(_frame(whole.file, k, [], item), shape=shape) for k, item in enumerate(items)]
