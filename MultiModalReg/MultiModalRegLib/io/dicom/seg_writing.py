"""Writing DICOM Segmentations, frame by frame, so that no segment is ever held on the whole grid."""

import struct
from collections.abc import Iterator
from io import BytesIO

import numpy as np
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.uid import ImplicitVRLittleEndian, SegmentationStorage

from ...errors import InputError
from ...geometry.boxes import box_of, index_of
from ...geometry.matrices import map_points
from ...geometry.polygons import FULL
from ...geometry.structures import Code, Structure, Structures
from ...geometry.volume import Volume
from ..files import LPS_SIGNS, FilePath
from .colours import to_cielab
from .frames import normal_of
from .items import element, encoded, sequence, set_sequence
from .objects import MAKER, code, decimals, item, new_series, new_uid, reference, save_object, slice_axes, text
from .seg_reading import KEPT
from .source import Source, source_of
from .structure_tags import coded, repeated

_TISSUE = Code("SCT", "85756007", "Tissue")
_MOST_PIXEL_BYTES = 2**32 - 2
_DIMENSIONS = {
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
    "ImagePositionPatient": "PlanePositionSequence",
}

Frame = tuple[int, int]
"""The index of a structure, and a slice."""


def write(structures: Structures, path: FilePath, scan: Volume) -> None:
    """Write structures whose voxels are those of ``scan``. They are numbered from 1, as the standard demands."""
    source = source_of(scan, "reference")
    regions = {index: each.region for index, each in enumerate(structures) if isinstance(each.region, Volume)}
    boxes = {index: box for index, region in regions.items() if (box := box_of(region, scan)) is not None}
    frames = [
        (index, int(box[0, 2] + k))
        for index, box in boxes.items()
        for k in np.flatnonzero(regions[index].array.any((1, 2)))
    ] or [(0, 0)]
    fractional = [structure for structure in structures if structure.fractional]
    bits = 8 if fractional else 1
    if len(frames) * scan.array[0].size * bits // 8 > _MOST_PIXEL_BYTES:
        raise InputError("The segments would take more than the 4 GB that DICOM allows. Write fewer in one file.")

    dataset = _header(structures, source, scan)
    dataset.SegmentationType = "FRACTIONAL" if fractional else "BINARY"
    if fractional:
        dataset.update(item(SegmentationFractionalType="PROBABILITY", MaximumFractionalValue=FULL))
        dataset.update(item(**repeated(fractional[0], ["SegmentationFractionalType"])))
    dataset.update(item(NumberOfFrames=len(frames), BitsAllocated=bits, BitsStored=bits, HighBit=bits - 1))
    set_sequence(dataset, "PerFrameFunctionalGroupsSequence", _groups(frames, source, scan))

    pixels = BytesIO()
    for first in range(0, len(frames), 8):  # Eight frames end with a whole byte.
        block = np.zeros((len(frames[first : first + 8]), *scan.array.shape[1:]), np.uint8)
        for plane, (index, k) in zip(block, frames[first : first + 8], strict=True):
            if index in boxes:
                part = regions[index].array[k - boxes[index][0, 2]]
                plane[index_of(boxes[index])[1:]] = part * np.uint8(FULL) if fractional and part.dtype == bool else part
        pixels.write(block.data if fractional else np.packbits(block, bitorder="little").data)
    pixels.write(bytes(pixels.tell() % 2))
    pixels.seek(0)
    dataset.add_new("PixelData", "OB", pixels)
    save_object(dataset, path, ImplicitVRLittleEndian)


def _header(structures: Structures, source: Source, scan: Volume) -> Dataset:
    description = f"Registered {structures.label or 'segments'}"
    dataset = new_series(SegmentationStorage, "SEG", text(description), study=source, frame=source)
    del dataset.Laterality
    axes, organisation = slice_axes(scan), new_uid()
    (spacing,) = decimals([abs(scan.ijk_to_ras[:3, 2] * LPS_SIGNS @ normal_of(axes))])
    measures = item(PixelSpacing=decimals(scan.spacing_mm[1::-1]), SliceThickness=spacing, SpacingBetweenSlices=spacing)
    images = [reference(*image) for image in source.images]
    dataset.update(
        item(
            ImageType=["DERIVED", "PRIMARY"],
            ContentLabel="SEGMENTATION",
            ContentDescription="Carried from another series by registration. For research use.",
            ContentCreatorName=None,
            ReferencedSeriesSequence=[
                item(SeriesInstanceUID=source.tags.SeriesInstanceUID, ReferencedInstanceSequence=images)
            ],
            DimensionOrganizationSequence=[item(DimensionOrganizationUID=organisation)],
            DimensionIndexSequence=[
                item(
                    DimensionOrganizationUID=organisation,
                    DimensionIndexPointer=tag_for_keyword(keyword),
                    FunctionalGroupPointer=tag_for_keyword(group),
                )
                for keyword, group in _DIMENSIONS.items()
            ],
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            Rows=int(scan.size[1]),
            Columns=int(scan.size[0]),
            PixelRepresentation=0,
            LossyImageCompression="00",
            SegmentsOverlap="YES" if any(structures.layers()) else "NO",
            SegmentSequence=[_segment(structure, number) for number, structure in enumerate(structures, 1)],
            SharedFunctionalGroupsSequence=[
                item(
                    PlaneOrientationSequence=[item(ImageOrientationPatient=decimals(axes.ravel()))],
                    PixelMeasuresSequence=[measures],
                )
            ],
        )
    )
    return dataset


def _segment(structure: Structure, number: int) -> Dataset:
    category, kind = structure.codes or (_TISSUE, _TISSUE)
    segment = item(
        SegmentNumber=number,
        SegmentLabel=text(structure.name) or f"Segment {number}",
        SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName=MAKER,
        SegmentedPropertyCategoryCodeSequence=coded(category),
        SegmentedPropertyTypeCodeSequence=coded(kind),
    )
    segment.update(item(**repeated(structure, KEPT)))
    if structure.colour:
        segment.RecommendedDisplayCIELabValue = to_cielab(structure.colour)
    return segment


def _groups(frames: list[Frame], source: Source, scan: Volume) -> Iterator[bytes]:
    numbers = map_points(np.linalg.inv(scan.ijk_to_ras), [each.position_ras for each in source.slices])[:, 2]
    images = {round(k): each.image for k, each in zip(numbers, source.slices, strict=True) if abs(k - round(k)) < 0.1}
    slices = sorted({k for _, k in frames})
    derivations = {k: encoded(DerivationImageSequence=_derivation(images.get(k))) for k in slices}
    places = {k: decimals(map_points(scan.ijk_to_ras, (0, 0, k)) * LPS_SIGNS) for k in slices}
    positions = {k: encoded(PlanePositionSequence=[item(ImagePositionPatient=places[k])]) for k in slices}
    ranks = {k: rank for rank, k in enumerate(slices, 1)}
    for index, k in frames:
        indices = element("DimensionIndexValues", struct.pack("<II", index + 1, ranks[k]))
        segment = element("ReferencedSegmentNumber", struct.pack("<H", index + 1))
        yield (
            derivations[k]
            + element("FrameContentSequence", sequence([indices]))
            + positions[k]
            + element("SegmentIdentificationSequence", sequence([segment]))
        )


def _derivation(image: tuple[str, str, int] | None) -> list[Dataset]:
    """None is for a slice of the grid between two uneven slices of the scan."""
    if image is None:
        return []
    source = reference(*image)
    source.PurposeOfReferenceCodeSequence = code("121322", "Source image for image processing operation")
    source.SpatialLocationsPreserved = "YES"
    return [item(SourceImageSequence=[source], DerivationCodeSequence=code("113076", "Segmentation"))]
