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
from ...geometry.polygons import FULL
from ...geometry.slabs import slabs_around, slabs_shown
from ...geometry.structures import Code, Structure, Structures
from ...geometry.volume import Volume
from ..files import LPS_SIGNS, FilePath
from .colours import to_cielab
from .frames import normal_of
from .items import element, encoded, sequence, set_sequence
from .objects import MAKER, code, decimals, item, new_series, new_uid, reference, save_object, slice_axes, text
from .seg_reading import KEPT
from .source import Source, source_of
from .structure_tags import coded, has_even_slices, repeated, slice_numbers

_TISSUE = Code("SCT", "85756007", "Tissue")
_MOST_PIXEL_BYTES = 2**32 - 2
_DIMENSIONS = {
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
    "ImagePositionPatient": "PlanePositionSequence",
}

Frame = tuple[int, int]
"""The index of a structure, and that of one of the scan's own slices."""


def write(structures: Structures, path: FilePath, scan: Volume) -> None:
    """Write structures whose voxels are those of ``scan``. They are numbered from 1, as the standard demands."""
    source = source_of(scan, "reference")
    regions = {index: each.region for index, each in enumerate(structures) if isinstance(each.region, Volume)}
    boxes = {index: box for index, region in regions.items() if (box := box_of(region, scan)) is not None}
    heights = slice_numbers(scan, source)
    planes = {index: _planes_shown(regions[index], heights - box[0, 2]) for index, box in boxes.items()}
    frames = [(index, n) for index, shown in planes.items() for n in shown]
    fractional = [each for each in structures if each.fractional or repeated(each, ["SegmentationFractionalType"])]
    bits = 8 if fractional else 1
    if len(frames) * scan.array[0].size * bits // 8 > _MOST_PIXEL_BYTES:
        raise InputError("The segments would take more than the 4 GB that DICOM allows. Write fewer in one file.")

    dataset = _header(structures, source, scan)
    dataset.SegmentationType = "FRACTIONAL" if fractional else "BINARY"
    if fractional:
        dataset.update(item(SegmentationFractionalType="PROBABILITY", MaximumFractionalValue=FULL))
        dataset.update(item(**repeated(fractional[0], ["SegmentationFractionalType"])))
    dataset.update(item(NumberOfFrames=len(frames) or 1, BitsAllocated=bits, BitsStored=bits, HighBit=bits - 1))
    set_sequence(dataset, "PerFrameFunctionalGroupsSequence", _groups(frames or [(0, 0)], source, scan))

    pixels = BytesIO()
    for first in range(0, len(frames) or 1, 8):  # Eight frames end with a whole byte. An empty object needs one.
        block = np.zeros((len(frames[first : first + 8]) or 1, *scan.array.shape[1:]), np.uint8)
        for frame, (index, n) in zip(block, frames[first : first + 8], strict=False):
            part = regions[index].array[planes[index][n]]
            frame[index_of(boxes[index])[1:]] = part * np.uint8(FULL) if fractional and part.dtype == bool else part
        pixels.write(block.data if fractional else np.packbits(block, bitorder="little").data)
    pixels.write(bytes(pixels.tell() % 2))
    pixels.seek(0)
    dataset.add_new("PixelData", "OB", pixels)
    save_object(dataset, path, ImplicitVRLittleEndian)


def _planes_shown(region: Volume, heights: np.ndarray) -> dict[int, int]:
    """For each of the scan's slices that shows a region, which plane of it. ``heights`` count in those planes."""
    marked = np.flatnonzero(region.array.any(axis=(1, 2)))
    shown = slabs_shown(slabs_around(marked, 1.0), heights).tolist() if marked.size else []
    return {n: int(marked[slab]) for n, slab in enumerate(shown) if slab >= 0}


def _header(structures: Structures, source: Source, scan: Volume) -> Dataset:
    description = f"Registered {structures.label or 'segments'}"
    dataset = new_series(SegmentationStorage, "SEG", text(description), study=source, frame=source)
    del dataset.Laterality
    axes, organisation = slice_axes(scan), new_uid()
    shared = item(PlaneOrientationSequence=[item(ImageOrientationPatient=decimals(axes.ravel()))])
    if has_even_slices(scan, source):
        shared.PixelMeasuresSequence = _measures(scan, 1)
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
            SharedFunctionalGroupsSequence=[shared],
        )
    )
    return dataset


def _measures(scan: Volume, slices: float) -> list[Dataset]:
    """For a frame that is as thick as so many slices of the grid."""
    (spacing,) = decimals([slices * abs(scan.ijk_to_ras[:3, 2] * LPS_SIGNS @ normal_of(slice_axes(scan)))])
    return [item(PixelSpacing=decimals(scan.spacing_mm[1::-1]), SliceThickness=spacing, SpacingBetweenSlices=spacing)]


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
    used = {n: source.slices[n] for n in sorted({n for _, n in frames})}
    derivations = {n: encoded(DerivationImageSequence=_derivation(each.image)) for n, each in used.items()}
    places = {n: item(ImagePositionPatient=decimals(each.position_ras * LPS_SIGNS)) for n, each in used.items()}
    positions = {n: encoded(PlanePositionSequence=[place]) for n, place in places.items()}
    measures = {}
    if not has_even_slices(scan, source):
        thicknesses = np.gradient(slice_numbers(scan, source))
        measures = {n: encoded(PixelMeasuresSequence=_measures(scan, thicknesses[n])) for n in used}
    ranks = {n: rank for rank, n in enumerate(used, 1)}
    for index, n in frames:
        indices = element("DimensionIndexValues", struct.pack("<II", index + 1, ranks[n]))
        segment = element("ReferencedSegmentNumber", struct.pack("<H", index + 1))
        yield (
            derivations[n]
            + element("FrameContentSequence", sequence([indices]))
            + positions[n]
            + measures.get(n, b"")
            + element("SegmentIdentificationSequence", sequence([segment]))
        )


def _derivation(image: tuple[str, str, int]) -> list[Dataset]:
    source = reference(*image)
    source.PurposeOfReferenceCodeSequence = code("121322", "Source image for image processing operation")
    source.SpatialLocationsPreserved = "YES"
    return [item(SourceImageSequence=[source], DerivationCodeSequence=code("113076", "Segmentation"))]
