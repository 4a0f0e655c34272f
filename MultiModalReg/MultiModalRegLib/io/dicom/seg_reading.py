"""DICOM Segmentations: binary, fractional and label maps. Each frame is one slice, and empty ones are left out."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, get_decoder, iter_pixels
from pydicom.uid import UID

from ...errors import InputError
from ...geometry.boxes import blank, index_of, labelled_boxes, marked_box
from ...geometry.matrices import affine
from ...geometry.polygons import FULL
from ...geometry.slabs import SAME_PLANE_MM, distinct_heights, even_planes, likely_spacings, on_lattice, slabs_around
from ...geometry.structures import Colour, Structure, Structures
from ...geometry.volume import Volume
from ..files import LPS_SIGNS
from ..voxels import check_voxel_count
from .colours import from_cielab
from .compressed import decoded_frames
from .frames import normal_of
from .image_file import ImageFile
from .structure_tags import codes_of, details_of, items_of, text_of

KEPT = (
    "SegmentDescription",
    "AnatomicRegionSequence",
    "SegmentedPropertyTypeCodeSequence",
    "TrackingID",
    "TrackingUID",
)
_MOST_PIXELS_IN_A_FRAME = 1 << 26
_FURTHEST_MM = 100_000

Piece = tuple[np.ndarray, np.ndarray]
"""A box of the grid that is one slice thick, and a segment's voxels in it."""


def read(dataset: Dataset) -> Structures:
    kind = text_of(dataset, "SegmentationType")
    if kind not in ("BINARY", "FRACTIONAL", "LABELMAP"):
        raise InputError(f"Its segmentation type is {kind!r}. Export it as BINARY, FRACTIONAL or LABELMAP.")
    if "ConcatenationUID" in dataset:
        raise InputError("It is one part of a segmentation that is spread over several files. Export it as one file.")
    count, rows, columns = _checked_shape(dataset)
    background = int(dataset.get("PixelPaddingValue") or 0)
    segments = {int(segment.SegmentNumber): segment for segment in items_of(dataset, "SegmentSequence")}
    if kind == "LABELMAP":
        segments.pop(background, None)
    grid, corners, slices = _placed(dataset, rows, columns)
    if kind == "LABELMAP":
        owners = [0] * count
    elif len(segments) == 1:
        owners = list(segments) * count
    else:
        owners = _each(dataset, "SegmentIdentificationSequence", lambda group: int(group.ReferencedSegmentNumber))

    highest = int(dataset.get("MaximumFractionalValue") or FULL)
    pieces: dict[int, list[Piece]] = defaultdict(list)
    for pixels, owner, corner, planes in zip(_frames(dataset, count), owners, corners, slices, strict=True):
        for number, box, voxels in _labelled(pixels, background) if kind == "LABELMAP" else _whole(pixels, owner):
            shares = np.rint(voxels.clip(0, highest) * (FULL / highest)) if kind == "FRACTIONAL" else voxels
            kept = shares.astype(np.uint8 if kind == "FRACTIONAL" else bool)
            pieces[number] += [(box + np.append(corner, k), kept) for k in planes]
    if not pieces.keys() <= segments.keys():
        raise ValueError("some pixels belong to no segment that it lists")
    check_voxel_count(sum(math.prod(np.diff(_bounds(own), axis=0)[0].tolist()) for own in pieces.values() if own))
    shift = max(0, 1 - min(segments, default=1))
    members = (
        Structure(
            text_of(segment, "SegmentLabel") or f"Segment {number}",
            number + shift,
            _assembled(pieces.pop(number, []), grid),
            colour=_colour(dataset, segment),
            codes=codes_of(segment, "SegmentedPropertyTypeCodeSequence"),
            details=details_of([segment, dataset], (*KEPT, "SegmentationFractionalType")),
            frame=text_of(dataset, "FrameOfReferenceUID"),
        )
        for number, segment in segments.items()
    )
    return Structures(tuple(members), format="SEG", grid=grid, label=text_of(dataset, "SeriesDescription"))


def _checked_shape(dataset: Dataset) -> tuple[int, int, int]:
    if "PixelData" not in dataset:
        raise EOFError("it ends before its pixels")
    count, rows, columns = int(dataset.get("NumberOfFrames") or 1), int(dataset.Rows), int(dataset.Columns)
    if not 0 < rows * columns <= _MOST_PIXELS_IN_A_FRAME:
        raise InputError(f"Its frames are {columns}x{rows} pixels; the limit is 8192x8192. Crop or downsample it.")
    if not _compressed(dataset) and 8 * len(dataset.PixelData) < count * rows * columns * dataset.BitsAllocated:
        raise EOFError(f"its pixels are too few for {count:,} frames")
    if len(items_of(dataset, "PerFrameFunctionalGroupsSequence")) != count:
        raise ValueError(f"it does not describe each of its {count:,} frames")
    return count, rows, columns


def _compressed(dataset: Dataset) -> bool:
    syntax = UID(dataset.file_meta.get("TransferSyntaxUID") or "")
    return syntax.is_transfer_syntax and syntax.is_encapsulated


def _each(dataset: Dataset, keyword: str, value_of: Callable[[Dataset], Any]) -> list[Any]:
    """For each frame, what its own or the shared functional group says, or None. Equal groups are parsed once."""
    shared = [items_of(groups, keyword) for groups in items_of(dataset, "SharedFunctionalGroupsSequence")]
    default = value_of(shared[0][0]) if shared and shared[0] else None
    known: dict[object, Any] = {}
    values = []
    for groups in dataset.PerFrameFunctionalGroupsSequence:
        stored = groups.get_item(keyword)
        key = None if stored is None else stored.value if isinstance(stored.value, bytes) else id(stored)
        if key not in known:
            own = items_of(groups, keyword)
            known[key] = value_of(own[0]) if own else default
        values.append(known[key])
    return values


def _numbers(dataset: Dataset, group: str, keyword: str) -> np.ndarray:
    values = _each(dataset, group, lambda tags: tuple(map(float, tags.get(keyword) or ())))
    if not all(values):
        raise InputError(f"Its frames have no {keyword}, so they have no place in the patient. Export it from a scan.")
    numbers = np.array(values)
    if not np.abs(numbers).max() < _FURTHEST_MM:
        raise ValueError(f"its {keyword} is out of range")
    return numbers


def _placed(dataset: Dataset, rows: int, columns: int) -> tuple[Volume, np.ndarray, list[np.ndarray]]:
    """One grid for all frames, the column and row at which each starts in it, and the slices that each fills."""
    positions = _numbers(dataset, "PlanePositionSequence", "ImagePositionPatient")
    axes = _numbers(dataset, "PlaneOrientationSequence", "ImageOrientationPatient").reshape(-1, 2, 3)
    all_steps = axes * _numbers(dataset, "PixelMeasuresSequence", "PixelSpacing")[:, ::-1, None]
    steps = all_steps[0]
    if np.abs(all_steps - steps).max() * max(rows, columns) > 0.25 * np.abs(steps).max():
        raise InputError("Its frames differ in orientation or pixel size, so they form no volume. Export it again.")
    if not np.linalg.norm(np.cross(*steps)) > 1e-12:
        raise ValueError("its orientation or pixel spacing is singular")
    normal = normal_of(steps)
    origin = positions[np.argmin(positions @ normal)]
    offsets = (positions - origin) @ np.linalg.inv(np.vstack([steps, normal]))
    heights, planes = distinct_heights(offsets[:, 2])
    first, step, slabs = even_planes(slabs_around(heights, _slice_spacing(dataset, heights, planes)))

    # Frames may be cropped, each by whole pixels. Any other drift from slice to slice is a tilted gantry's.
    drift = np.zeros(2)
    if len(heights) > 1 and np.abs(offsets[:, :2] - np.rint(offsets[:, :2])).max() > 0.05:
        drift = offsets[offsets[:, 2].argmax(), :2] / heights[-1]
    corners = np.rint(offsets[:, :2] - offsets[:, 2:] * drift).astype(int)
    size = [*(np.ptp(corners, axis=0) + np.array([columns, rows])), len(slabs)]
    check_voxel_count(*size)
    across = normal + drift @ steps
    start = origin + corners.min(axis=0) @ steps + first * across
    ijk_to_ras = affine(np.diag(LPS_SIGNS)) @ affine(np.column_stack([*steps, step * across]), start)
    slices = [np.flatnonzero(slabs == plane) for plane in range(len(heights))]
    return blank(size[::-1], ijk_to_ras), corners - corners.min(axis=0), [slices[plane] for plane in planes]


def _slice_spacing(dataset: Dataset, heights: np.ndarray, planes: np.ndarray) -> float | np.ndarray:
    """At each height. ``planes`` gives the index of each frame's."""
    between, thicknesses = (_lengths(dataset, keyword) for keyword in ("SpacingBetweenSlices", "SliceThickness"))
    if thicknesses.all() and np.ptp(thicknesses) > SAME_PLANE_MM:
        return thicknesses[np.unique(planes, return_index=True)[1]]
    # Thickness comes second, as slices may overlap or leave gaps.
    for stated in (between[0], thicknesses[0]):
        if stated and on_lattice(heights, stated):
            return float(stated)
    likely = likely_spacings(heights, heights)
    return float(thicknesses[0] or 1) if likely is None else likely


def _lengths(dataset: Dataset, keyword: str) -> np.ndarray:
    """For each frame, or 0 where it states none."""
    stated = _each(dataset, "PixelMeasuresSequence", lambda tags: tags.get(keyword))
    lengths = np.abs([float(value or 0) for value in stated])
    return np.where((lengths > 0.001) & (lengths < _FURTHEST_MM), lengths, 0)


def _frames(dataset: Dataset, count: int) -> Iterator[np.ndarray]:
    if _compressed(dataset) and not get_decoder(dataset.file_meta.TransferSyntaxUID).is_available:
        yield from decoded_frames(ImageFile(Path(), dataset), BytesIO(dataset.PixelData), range(count))
        return
    if dataset.BitsAllocated != 1 or _compressed(dataset):
        yield from iter_pixels(dataset, raw=True)
        return
    data, pixels = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    # Frames follow each other bit by bit, but some writers start each with a new byte.
    whole_bytes = -(-pixels // 8)
    stride = 8 * whole_bytes if len(data) >= count * whole_bytes > -(-count * pixels // 8) + 1 else pixels
    for frame in range(count):
        byte, bit = divmod(frame * stride, 8)
        bits = np.unpackbits(data[byte : byte + whole_bytes + 1], bitorder="little")
        yield bits[bit : bit + pixels].reshape(dataset.Rows, dataset.Columns)


def _whole(pixels: np.ndarray, number: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    if (box := marked_box(pixels[None])) is not None:
        yield number, box, pixels[None][index_of(box)]


def _labelled(pixels: np.ndarray, background: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    labels = pixels[None] ^ background  # Makes the background zero, and keeps all values apart.
    for label, box in labelled_boxes(labels).items():
        yield label ^ background, box, labels[index_of(box)] == label


def _bounds(pieces: list[Piece]) -> np.ndarray:
    boxes = np.array([box for box, _ in pieces])
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def _assembled(pieces: list[Piece], grid: Volume) -> Volume | None:
    if not pieces:
        return None
    first, end = _bounds(pieces)
    voxels = np.zeros((end - first)[::-1], pieces[0][1].dtype)
    for box, part in pieces:
        place = voxels[index_of(box - first)]
        np.maximum(place, part, out=place)
    if voxels.dtype != bool and not (voxels % FULL).any():  # Some write plain masks as fractions, to compress them.
        voxels = voxels.astype(bool)
    return Volume(voxels, grid.ijk_to_ras @ affine(shift=first))


def _colour(dataset: Dataset, segment: Dataset) -> Colour | None:
    with suppress(Exception):
        return from_cielab(list(segment.RecommendedDisplayCIELabValue))
    with suppress(Exception):  # A label map may have a palette instead.
        rgb = apply_color_lut(np.array([[int(segment.SegmentNumber)]], np.uint16), dataset)[0, 0, :3]
        return tuple((rgb >> 8 * (rgb.itemsize - 1)).tolist())
    return None
