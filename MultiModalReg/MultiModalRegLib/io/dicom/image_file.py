"""One DICOM image file: its tags now, its pixels when asked."""

import copy
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.pixels import get_decoder
from pydicom.tag import BaseTag
from pydicom.uid import UID, ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from ...errors import InputError
from ..files import cause_of, reading
from ..voxels import check_length, check_voxel_count

PREFIX_BYTES = 132
_PIXEL_TAGS = tuple(map(BaseTag, (0x7FE00010, 0x7FE00008, 0x7FE00009)))
_CONTEXT_FREE = {"CS", "DA", "DS", "FD", "IS", "TM", "UI", "UL", "US"}
"""Value representations whose meaning depends on no other tag."""


@dataclass(frozen=True, eq=False)
class ImageFile:
    path: Path
    tags: Any

    @classmethod
    def open(cls, path: Path) -> "ImageFile | None":
        """The file, or None if it is not DICOM or not an image."""
        with reading(path, Exception), path.open("rb") as stream:
            start = stream.read(PREFIX_BYTES)
            # Old files lack the preamble, and start with a low tag of group 2 or 8.
            if start[128:] != b"DICM" and not (start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0"):
                if (
                    len(start) < PREFIX_BYTES
                    and path.suffix.lower() in (".dcm", ".ima")
                    and not path.name.startswith(".")
                ):
                    raise EOFError(f"it has only {len(start)} bytes")
                return None
            stream.seek(0)
            file = cls(path, pydicom.dcmread(stream, defer_size=1024, force=True))
            if file._pixel_element() is not None:
                return file
            kind = UID(file.tags.file_meta.get("MediaStorageSOPClassUID") or file.get("SOPClassUID") or "")
            cut_short = start[128:] == b"DICM" and not file.tags
            return file if "Image Storage" in kind.name or cut_short else None

    def get(self, keyword: str, tags: Any = None) -> Any:
        """A tag of this file, or of an item within it. None if absent or empty."""
        tags = self.tags if tags is None else tags
        tag, kind = _tag(keyword)
        element = tags.get_item(tag, keep_deferred=True)
        if element is None:
            return None
        if isinstance(element, RawDataElement) and element.value is not None and kind in _CONTEXT_FREE:
            value = _converted(element._replace(value_tell=0))
        else:
            value = tags[tag].value
        return None if value is None or (isinstance(value, str) and not value) else value

    @cached_property
    def series_uid(self) -> str:
        """Empty if unknown, as in a file that ends within it."""
        uid = self.get("SeriesInstanceUID")
        return str(uid) if uid and next(reversed(self.tags.keys())) != _tag("SeriesInstanceUID")[0] else ""

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """Frames, rows and columns as stored."""
        return int(self.get("NumberOfFrames") or 1), int(self.get("Rows") or 0), int(self.get("Columns") or 0)

    @cached_property
    def syntax(self) -> UID:
        implicit, little = self.tags.original_encoding
        plain = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian if little else ExplicitVRBigEndian
        return UID(self.tags.file_meta.get("TransferSyntaxUID") or plain)

    def check_complete(self) -> None:
        element, shape = self._pixel_element(), self.shape
        check_voxel_count(*shape)
        if element is None or min(shape) < 1:
            raise InputError("The file is truncated: it has no complete pixel data. Copy or export it again.")
        if self.syntax in (ImplicitVRLittleEndian, ExplicitVRLittleEndian, ExplicitVRBigEndian):
            check_length(self.path, element.value_tell, math.prod(shape) * self.get("BitsAllocated") // 8)
        elif shape[0] > self.path.stat().st_size // 8:
            raise InputError(f"The file is too short for the {shape[0]:,} frames that it claims. Copy it again.")

    def pixels(self) -> np.ndarray:
        """The stored values, indexed [frame, row, column]."""
        with reading(self.path, Exception):
            if (self.get("SamplesPerPixel") or 1) > 1 or self.get("PhotometricInterpretation") == "PALETTE COLOR":
                raise InputError("The image is in colour. Export the grey-value series instead.")
            if self.syntax in (ImplicitVRLittleEndian, ExplicitVRLittleEndian) and self.get("BitsAllocated") == 16:
                return self._plain_pixels()
            try:
                decoder = get_decoder(self.syntax)
            except NotImplementedError:
                raise InputError(f"{self.syntax.name} cannot be decoded. Export the series uncompressed.") from None
            if not decoder.is_available:
                plugins = "; or ".join(decoder.missing_dependencies)
                raise InputError(f"Decoding {self.syntax.name} needs a plug-in. Install one with pip: {plugins}.")
            element = copy.copy(self._pixel_element())
            try:
                return decoder.as_array(self.tags)[0].reshape(self.shape)
            except RuntimeError as error:
                raise InputError(
                    f"Its pixels in {self.syntax.name} are damaged, or need another decoder ({cause_of(error)}). "
                    "Export the series uncompressed, or run: pip install pylibjpeg[all]"
                ) from error
            finally:
                self.tags[element.tag] = element  # Else every file would keep its pixels in memory.

    def _plain_pixels(self) -> np.ndarray:
        """The usual case, in which setting up pydicom's decoder for each slice would take longer than the reading."""
        element = self._pixel_element()
        pixels = np.empty(self.shape, "<i2" if self.get("PixelRepresentation") else "<u2")
        with self.path.open("rb", buffering=0) as stream:
            stream.seek(element.value_tell)
            length = sum(stream.readinto(frame.data) for frame in pixels)
        if not pixels.nbytes == length <= element.length < 2 * length:
            raise ValueError(f"its {element.length:,} bytes of pixels do not fit its size")
        if unused := 16 - (self.get("BitsStored") or 16):  # The spare bits may hold an overlay.
            pixels <<= unused
            pixels >>= unused
        return pixels

    def _pixel_element(self) -> Any:
        return next((self.tags.get_item(tag, keep_deferred=True) for tag in _PIXEL_TAGS if tag in self.tags), None)


@lru_cache
def _tag(keyword: str) -> tuple[BaseTag, str]:
    return BaseTag(tag_for_keyword(keyword) or 0), pydicom.datadict.dictionary_VR(keyword)


@lru_cache(maxsize=256)
def _converted(element: RawDataElement) -> Any:
    """Most tags repeat in every slice, and converting them is the larger part of reading a series."""
    return convert_raw_data_element(element).value
