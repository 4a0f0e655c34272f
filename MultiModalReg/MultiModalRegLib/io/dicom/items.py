"""Sequences of thousands of items, one for each contour or frame, as bytes in the implicit little-endian syntax.

pydicom would take seconds to build and encode them. Here it encodes each part that repeats once. Items hold no text,
so their bytes do not depend on the character set.
"""

import struct
from collections.abc import Iterable
from functools import cache
from typing import Any

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset

from .objects import item

_ITEM = struct.pack("<HH", 0xFFFE, 0xE000)


def encoded(**tags: Any) -> bytes:
    """Elements, as they stand in an item. Parts must be joined in the order of their tags."""
    stream = DicomBytesIO()
    stream.is_implicit_VR = stream.is_little_endian = True
    write_dataset(stream, item(**tags))
    return stream.getvalue()


def element(keyword: str, value: bytes) -> bytes:
    """One element whose value is encoded already."""
    padding = b" " * (len(value) % 2)
    return b"".join([_tag(keyword), struct.pack("<I", len(value) + len(padding)), value, padding])


def sequence(items: Iterable[bytes]) -> bytes:
    """The value of a sequence."""
    return b"".join(part for content in items for part in (_ITEM, struct.pack("<I", len(content)), content))


def set_sequence(dataset: Dataset, keyword: str, items: Iterable[bytes]) -> None:
    """The implicit syntax stores no value representations, so plain bytes are read back as the sequence."""
    dataset.add_new(keyword, "OB", sequence(items))


@cache
def _tag(keyword: str) -> bytes:
    return struct.pack("<HH", *divmod(tag_for_keyword(keyword) or 0, 1 << 16))
