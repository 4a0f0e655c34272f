"""RT Structure Sets."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage

from ...errors import InputError
from ...geometry.contours import Contours
from ...geometry.matrices import map_points
from ...geometry.slabs import slabs_shown
from ...geometry.stacking import Outlines, stacked
from ...geometry.structures import MOST_STRUCTURES, Colour, Structure, Structures
from ...geometry.volume import Volume
from ..files import LPS_SIGNS, FilePath
from .frames import normal_of
from .items import element, encoded, sequence, set_sequence
from .objects import decimals, item, new_series, reference, save_object, slice_axes, text
from .source import Source, source_of
from .structure_tags import coded, codes_of, details_of, has_even_slices, items_of, repeated, text_of

_FURTHEST_MM = 100_000
_MOST_POINTS = 1_000_000
_FLAT_MM = 0.001
_CONTOUR_DATA, _CONTOUR_TYPE = 0x30060050, 0x30060042
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_OF_THE_ROI = ("ROIDescription",)
_OF_THE_OBSERVATION = ("RTROIInterpretedType", "ROIPhysicalPropertiesSequence", "RTROIIdentificationCodeSequence")


def read(dataset: Dataset) -> Structures:
    if "StructureSetROISequence" not in dataset or "ROIContourSequence" not in dataset:
        raise EOFError("it ends before its contours")
    rois = items_of(dataset, "StructureSetROISequence")
    if len(rois) > MOST_STRUCTURES:
        raise InputError(f"It lists {len(rois):,} structures; the limit is {MOST_STRUCTURES:,}. Export fewer.")
    drawings, observations = (_by_roi(dataset, name) for name in ("ROIContourSequence", "RTROIObservationsSequence"))
    numbers = [int(roi.ROINumber) for roi in rois]
    if len(set(numbers)) < len(numbers):
        raise InputError("Two structures have one number, so their contours cannot be told apart. Export it again.")
    # Some programs count from zero, which a label map keeps for the background.
    shift = max(0, 1 - min(numbers, default=1))
    read = [
        _structure(roi, number + shift, drawings[number], observations[number])
        for roi, number in zip(rois, numbers, strict=True)
    ]
    regions = iter(stacked([outlines for _, outlines in read if outlines]))
    members = []
    for structure, outlines in read:
        if outlines:
            region = next(regions)
            fault = "" if region else "its closed contours do not lie on parallel planes"
            structure = replace(structure, region=region, fault=fault)
        members.append(structure)
    return Structures(tuple(members), format="RTSTRUCT", label=text_of(dataset, "StructureSetLabel"))


def _by_roi(dataset: Dataset, keyword: str) -> dict[int, list[Dataset]]:
    entries = defaultdict(list)
    for entry in items_of(dataset, keyword):
        entries[int(entry.ReferencedROINumber)].append(entry)
    return entries


def _structure(
    roi: Dataset, number: int, drawings: list[Dataset], observations: list[Dataset]
) -> tuple[Structure, Outlines | None]:
    """The structure without its region, for which the other structures are needed, and the outlines of that."""
    closed, lines, xor = [], [], False
    for contour in (contour for drawing in drawings for contour in items_of(drawing, "ContourSequence")):
        kind, points = _bytes(contour, _CONTOUR_TYPE).strip().upper(), _points(contour)
        if not len(points):
            continue
        if kind == b"POINT":
            lines += list(points[:, None])
        elif kind.startswith(b"OPEN"):
            lines.append(points)
        elif kind.startswith(b"CLOSED"):
            closed.append(points)
            xor |= kind.endswith(b"XOR")
        else:
            raise ValueError("a contour does not say whether it is closed")
    outlines = Outlines.of(closed, xor, _stated_spacing(drawings))
    structure = Structure(
        text_of(roi, "ROIName") or f"ROI {number}",
        number,
        None,
        colour=_colour(drawings),
        lines=tuple(lines if outlines else lines + closed),
        codes=codes_of(observations[0], "RTROIIdentificationCodeSequence") if observations else None,
        details=details_of([roi, *observations[:1]], _OF_THE_ROI + _OF_THE_OBSERVATION),
        frame=text_of(roi, "ReferencedFrameOfReferenceUID"),
    )
    return structure, outlines


def _bytes(contour: Dataset, tag: int) -> bytes:
    """A value as it is stored. pydicom would make an object of each number, which takes fifty times as long."""
    stored: Any = contour.get_item(tag, keep_deferred=True)
    return (stored.value or b"").rstrip(b"\0 ") if stored else b""


def _points(contour: Dataset) -> np.ndarray:
    stored = _bytes(contour, _CONTOUR_DATA).rstrip(b"\\")
    if stored.count(b"\\") >= 3 * _MOST_POINTS:
        raise InputError(f"A contour has more than {_MOST_POINTS:,} points, which is the limit. Export it coarser.")
    numbers = np.fromiter(map(float, stored.split(b"\\") if stored else ()), float)
    if numbers.size % 3:
        raise ValueError(f"a contour has {numbers.size} coordinates, which are not whole points")
    if not np.abs(numbers).max(initial=0) < _FURTHEST_MM:
        raise InputError("A contour's coordinates are not numbers, or lie over 100 m away. Export it again.")
    return numbers.reshape(-1, 3) * LPS_SIGNS


def _stated_spacing(drawings: list[Dataset]) -> float | None:
    with suppress(Exception):  # Both tags are optional, and the contours' own spacing will do.
        planes = items_of(drawings[0], "SourcePixelPlanesCharacteristicsSequence")
        spacing = planes[0].SpacingBetweenSlices if planes else drawings[0].ContourSequence[0].ContourSlabThickness
        return abs(float(spacing)) if 0.001 < abs(float(spacing)) < 100 else None
    return None


def _colour(drawings: list[Dataset]) -> Colour | None:
    with suppress(Exception):
        red, green, blue = (min(max(round(float(value)), 0), 255) for value in drawings[0].ROIDisplayColor)
        return red, green, blue
    return None


def write(structures: Structures, path: FilePath, scan: Volume) -> None:
    """Write structures whose contours lie on the slices of ``scan``."""
    source = source_of(scan, "reference")
    dataset = _header(structures.label, source)
    dataset.StructureSetROISequence = [_roi(structure, source) for structure in structures]
    dataset.RTROIObservationsSequence = [_observation(structure) for structure in structures]
    images = [encoded(ContourImageSequence=[reference(*each.image)]) for each in source.slices]
    planes = _pixel_planes(scan, source)
    set_sequence(dataset, "ROIContourSequence", (_drawing(each, source, images, planes) for each in structures))
    # The explicit syntax cannot hold a contour of more than about 2,500 points.
    save_object(dataset, path, ImplicitVRLittleEndian)


def _header(label: str, source: Source) -> Dataset:
    description = f"Registered {label or 'structures'}"
    dataset = new_series(RTStructureSetStorage, "RTSTRUCT", text(description), study=source, frame=source)
    dataset.StructureSetDate, dataset.StructureSetTime = dataset.ContentDate, dataset.ContentTime
    del dataset.ContentDate, dataset.ContentTime, dataset.Laterality
    series = item(
        SeriesInstanceUID=source.tags.SeriesInstanceUID,
        ContourImageSequence=[reference(*image, frames) for image, frames in source.images.items()],
    )
    study = reference(_STUDY_CLASS, source.tags.StudyInstanceUID)
    study.RTReferencedSeriesSequence = [series]
    dataset.update(
        item(
            OperatorsName=None,
            StructureSetLabel=text(label).encode()[:16].decode(errors="ignore") or "Registered",
            StructureSetDescription="Carried from another series by registration. For research use.",
            ReferencedFrameOfReferenceSequence=[
                item(FrameOfReferenceUID=source.tags.FrameOfReferenceUID, RTReferencedStudySequence=[study])
            ],
            ApprovalStatus="UNAPPROVED",
        )
    )
    return dataset


def _roi(structure: Structure, source: Source) -> Dataset:
    return item(
        ROINumber=structure.number,
        ReferencedFrameOfReferenceUID=source.tags.FrameOfReferenceUID,
        ROIName=text(structure.name),
        ROIGenerationAlgorithm="AUTOMATIC",
        **repeated(structure, _OF_THE_ROI),
    )


def _observation(structure: Structure) -> Dataset:
    tags: dict[str, Any] = {"RTROIInterpretedType": None, "ROIInterpreter": None}
    if structure.codes:
        tags["SegmentedPropertyCategoryCodeSequence"] = coded(structure.codes[0])
        tags["RTROIIdentificationCodeSequence"] = coded(structure.codes[1])
    tags |= repeated(structure, _OF_THE_OBSERVATION)
    return item(ObservationNumber=structure.number, ReferencedROINumber=structure.number, **tags)


def _pixel_planes(scan: Volume, source: Source) -> bytes:
    """The scan's grid, if its slices are an even, upright stack. It tells how thick a structure on one slice is."""
    axes = slice_axes(scan)
    step = scan.ijk_to_ras[:3, 2] * LPS_SIGNS
    if not has_even_slices(scan, source) or np.abs(axes @ step).max() > 1e-3:
        return b""
    planes = item(
        SpacingBetweenSlices=decimals([step @ normal_of(axes)])[0],
        ImagePositionPatient=decimals(scan.ijk_to_ras[:3, 3] * LPS_SIGNS),
        ImageOrientationPatient=decimals(axes.ravel()),
        NumberOfFrames=len(source.slices),
        Rows=int(scan.size[1]),
        Columns=int(scan.size[0]),
        PixelSpacing=decimals(scan.spacing_mm[1::-1]),
    )
    return encoded(SourcePixelPlanesCharacteristicsSequence=[planes])


def _drawing(structure: Structure, source: Source, images: list[bytes], planes: bytes) -> bytes:
    contours = [_contour(_kind_of(line), line) for line in structure.lines]
    if isinstance(structure.region, Contours):
        closed = _on_slices(structure.region, source)
        contours += [images[index] + _contour(b"CLOSED_PLANAR", points) for index, points in closed]
    parts = [
        encoded(ROIDisplayColor=list(structure.colour)) if structure.colour else b"",
        element("ContourSequence", sequence(contours)) if contours else b"",
        planes if _hides_its_spacing(structure) else b"",
        encoded(ReferencedROINumber=structure.number),
    ]
    return b"".join(parts)


def _hides_its_spacing(structure: Structure) -> bool:
    """Whether its contours alone do not tell how thick their slices are. Only then is that written with them."""
    if not isinstance(structure.region, Contours) or structure.lines:
        return False
    slabs = structure.region.slabs
    return len(slabs) < 4 or bool((slabs[1:, 0] > slabs[:-1, 2]).any())


def _on_slices(region: Contours, source: Source) -> Iterator[tuple[int, np.ndarray]]:
    """Each contour with the index of its image. Where a scan's slices are uneven, they are not those of its grid."""
    positions = np.array([each.position_ras for each in source.slices])
    heights = map_points(np.linalg.inv(region.to_ras), positions)[:, 2]
    for index, plane in enumerate(slabs_shown(region.slabs, heights)):
        if plane >= 0:
            lift = (heights[index] - region.slabs[plane, 1]) * region.to_ras[:3, 2]
            yield from ((index, points + lift) for points in region.on_plane(plane))


def _kind_of(line: np.ndarray) -> bytes:
    if len(line) == 1:
        return b"POINT"
    flat = len(line) < 4 or np.linalg.svd(line - line.mean(axis=0), compute_uv=False)[2] < _FLAT_MM
    return b"OPEN_PLANAR" if flat else b"OPEN_NONPLANAR"


def _contour(kind: bytes, points_ras: np.ndarray) -> bytes:
    numbers = (points_ras * LPS_SIGNS).ravel().tolist()
    return (
        element("ContourGeometricType", kind)
        + element("NumberOfContourPoints", b"%d" % len(points_ras))
        + element("ContourData", (b"%.4f\\" * len(numbers))[:-1] % tuple(numbers))
    )
