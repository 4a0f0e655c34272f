"""One DICOM image file: its tags now, its pixels when asked."""

import math
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import get_decoder
from pydicom.tag import BaseTag
from pydicom.uid import (
    UID,
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    UncompressedTransferSyntaxes,
)

from ...errors import InputError
from ..archives import Member, Window, check_unpacked_size
from ..files import reading
from ..voxels import check_voxel_count
from .compressed import decoded_frames

PREFIX_BYTES = 132
_META_BYTES = 1024
_PIXEL_TAGS = tuple(map(BaseTag, (0x7FE00010, 0x7FE00008, 0x7FE00009)))
# The tag of a class UID, its length, and the classes of structure sets, segmentations and label map segmentations.
_STRUCTURE_CLASS = re.compile(
    rb"(?:\x02\0\x02\0|\x08\0\x16\0).{4}1\.2\.840\.10008\.5\.1\.4\.1\.1\.(481\.3|66\.4|66\.7)(?![\d.])", re.DOTALL
)
_SERIES_TRAITS = (
    *("PatientID", "StudyInstanceUID", "FrameOfReferenceUID", "SOPClassUID", "Modality"),
    *("SeriesNumber", "SeriesDescription", "Rows", "Columns"),
)
_CONTEXT_FREE = {"CS", "DA", "DS", "FD", "IS", "TM", "UI", "UL", "US"}
"""Value representations whose meaning depends on no other tag."""


@dataclass(frozen=True, eq=False)
class ImageFile:
    path: Path
    tags: Any
    member: Member | None = None
    """Where the content is, if the file lies in an archive. Then ``path`` only names it."""

    @classmethod
    def open(cls, path: Path, member: Member | None = None) -> "ImageFile | None":
        """The file, or None if it is not DICOM or not an image."""
        with parsing(path), _opened(path, member) as stream:
            start = stream.read(_META_BYTES)
            if not starts_like_dicom(start):
                named_so = path.suffix.lower() in (".dcm", ".ima") and not path.name.startswith(".")
                if len(start) < PREFIX_BYTES and named_so:
                    raise EOFError(f"it has only {len(start)} bytes")
                return None
            if structure_kind(start):
                return None
            if DeflatedExplicitVRLittleEndian.encode() in start:
                check_deflated_size(stream)
            stream.seek(0)
            file = cls(path, pydicom.dcmread(stream, defer_size=1024, force=True), member)
            if file._pixel_element() is not None:
                return file
            kind = UID(file.tags.file_meta.get("MediaStorageSOPClassUID") or file.get("SOPClassUID") or "")
            cut_short = start[128:PREFIX_BYTES] == b"DICM" and not file.tags
            return file if "Image Storage" in kind.name or cut_short else None

    def get(self, keyword: str, tags: Any = None) -> Any:
        """A tag of this file, or of an item within it. None if absent or empty."""
        tags = self.tags if tags is None else tags
        tag, kind = _tag(keyword)
        element = tags.get_item(tag, keep_deferred=True)
        if element is None:
            return None
        try:
            if isinstance(element, RawDataElement) and element.value is not None and kind in _CONTEXT_FREE:
                value = _converted(element._replace(value_tell=0))
            else:
                value = tags[tag].value
        except Exception:
            with parsing(self.path):  # Not around the whole, where it would slow down every look-up.
                raise
        return None if value is None or (isinstance(value, str) and not value) else value

    @cached_property
    def series_uid(self) -> str:
        """Empty if unknown, as in a file that ends within it."""
        uid = self.get("SeriesInstanceUID")
        return str(uid) if uid and next(reversed(self.tags.keys())) != _tag("SeriesInstanceUID")[0] else ""

    @cached_property
    def series_traits(self) -> tuple[str, ...]:
        """What the files of one series have in common, besides its UID."""
        return tuple(str(self.get(keyword)) for keyword in _SERIES_TRAITS)

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """Frames, rows and columns as stored."""
        return int(self.get("NumberOfFrames") or 1), int(self.get("Rows") or 0), int(self.get("Columns") or 0)

    @cached_property
    def syntax(self) -> UID:
        implicit, little = self.tags.original_encoding
        plain = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian if little else ExplicitVRBigEndian
        return UID(self.tags.file_meta.get("TransferSyntaxUID") or plain)

    @cached_property
    def size_bytes(self) -> int:
        return self.member.size if self.member else self.path.stat().st_size

    def check_complete(self) -> None:
        element, shape = self._pixel_element(), self.shape
        check_voxel_count(*shape)
        if element is None or min(shape) < 1:
            raise EOFError("it has no complete pixel data")
        pixel_bytes = math.prod(shape) * self.get("BitsAllocated") // 8
        if self.syntax == DeflatedExplicitVRLittleEndian:
            complete = element.length >= pixel_bytes
        elif self.syntax in UncompressedTransferSyntaxes:
            complete = self.size_bytes >= max(element.value_tell + pixel_bytes, element.length)
        else:
            complete = self.size_bytes >= 8 * shape[0]
        if not complete:
            raise EOFError(f"it is too short for {'x'.join(map(str, shape[::-1]))} pixels")

    def pixels(self, frames: Sequence[int] | None = None) -> np.ndarray:
        """The stored values, indexed [frame, row, column]: of all frames, or of some in ascending order."""
        frames = range(self.shape[0]) if frames is None else frames
        with reading(self.path, Exception):
            if (self.get("SamplesPerPixel") or 1) > 1 or self.get("PhotometricInterpretation") == "PALETTE COLOR":
                raise InputError(
                    "The image is in colour. Export the grey-value series instead.", public="It is in colour."
                )
            if self.syntax not in UncompressedTransferSyntaxes:
                with _opened(self.path, self.member) as stream:
                    start = self._pixel_element().value_tell
                    planes = decoded_frames(self, Window(stream, start, self.size_bytes - start), frames)
                    return self._without_spare_bits(np.stack(list(planes)))
            if self.syntax in (ImplicitVRLittleEndian, ExplicitVRLittleEndian) and self.get("BitsAllocated") == 16:
                return self._without_spare_bits(self._plain_pixels(frames))
            element = self._pixel_element()
            try:
                return get_decoder(self.syntax).as_array(self.tags)[0].reshape(self.shape)[list(frames)]
            finally:
                self.tags[element.tag] = element  # Else every file would keep its pixels in memory.

    def _plain_pixels(self, frames: Sequence[int]) -> np.ndarray:
        """The usual case, in which setting up pydicom's decoder for each slice would take longer than the reading."""
        element = self._pixel_element()
        if not 2 * math.prod(self.shape) <= element.length < 4 * math.prod(self.shape):
            raise ValueError(f"its {element.length:,} bytes of pixels do not fit its size")
        pixels = np.empty((len(frames), *self.shape[1:]), "<i2" if self.get("PixelRepresentation") else "<u2")
        with _opened(self.path, self.member) as stream:
            for index, plane in zip(frames, pixels, strict=True):
                stream.seek(element.value_tell + index * plane.nbytes)
                if stream.readinto(plane.data) < plane.nbytes:
                    raise EOFError("its pixels end early")
        return pixels

    def _without_spare_bits(self, pixels: np.ndarray) -> np.ndarray:
        bits = 8 * pixels.itemsize
        if (unused := bits - (self.get("BitsStored") or bits)) > 0:  # The spare bits may hold an overlay.
            pixels <<= unused
            pixels >>= unused
        return pixels

    def _pixel_element(self) -> Any:
        return next((self.tags.get_item(tag, keep_deferred=True) for tag in _PIXEL_TAGS if tag in self.tags), None)


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """``reading`` for tags. pydicom sets aside as much memory as a tag claims, so running out of it means damage."""
    with reading(path, Exception):
        try:
            yield
        except MemoryError:
            raise EOFError("a tag claims to be longer than the file") from None


def starts_like_dicom(start: bytes) -> bool:
    # Old files lack the preamble, and start with a low tag of group 2 or 8.
    return start[128:PREFIX_BYTES] == b"DICM" or (start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0")


def structure_kind(start: bytes) -> str:
    """``RTSTRUCT`` or ``SEG`` if a file's first bytes name such a class, and else nothing."""
    match = starts_like_dicom(start) and _STRUCTURE_CLASS.search(start)
    return "" if not match else "RTSTRUCT" if match[1] == b"481.3" else "SEG"


def class_name(path: Path) -> str | None:
    """What kind of object a DICOM file says that it holds. None for a DICOMDIR, and for what is not DICOM."""
    with parsing(path), path.open("rb") as stream:
        if not starts_like_dicom(stream.read(PREFIX_BYTES)):
            return None
        stream.seek(0)
        kind = pydicom.dcmread(stream, force=True, specific_tags=["SOPClassUID"]).get("SOPClassUID")
        return UID(kind).name if kind else None


def _opened(path: Path, member: Member | None) -> Any:
    # A member stays open, since pydicom comes back to it for the values that it has put off.
    return nullcontext(member.open()) if member else path.open("rb")


def check_deflated_size(stream: BinaryIO) -> None:
    """pydicom inflates a whole data set at once, however large it turns out."""
    stream.seek(0)
    read_preamble(stream, force=True)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != DeflatedExplicitVRLittleEndian:
        return
    inflater, packed_bytes, unpacked_bytes = zlib.decompressobj(-zlib.MAX_WBITS), 0, 0
    while not inflater.eof and (packed := stream.read(2**14)):
        packed_bytes += len(packed)
        unpacked_bytes += len(inflater.decompress(packed))
        check_unpacked_size(unpacked_bytes, packed_bytes)


@lru_cache
def _tag(keyword: str) -> tuple[BaseTag, str]:
    return BaseTag(tag_for_keyword(keyword) or 0), pydicom.datadict.dictionary_VR(keyword)


@lru_cache(maxsize=256)
def _converted(element: RawDataElement) -> Any:
    """Most tags repeat in every slice, and converting them is the larger part of reading a series."""
    return convert_raw_data_element(element).value
