"""Compressed pixels, decoded by the GDCM inside SimpleITK."""

import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate, generate_frames

from ...errors import InputError
from ..itk_images import quiet_itk
from ..itk_names import itk_name

if TYPE_CHECKING:
    from .image_file import ImageFile

_JPEG = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes)
_SYNTAXES = (*_JPEG, *uid.JPEG2000TransferSyntaxes, *uid.RLETransferSyntaxes)
_HIGH_THROUGHPUT = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
_FRAME_MARKERS = {0xC0, 0xC1, 0xC2, 0xC3, 0xF7}
_END_OF_IMAGE, _START_OF_CODESTREAM = b"\xff\xd9", b"\xff\x4f\xff\x51"
_START_OF_DATA = b"\xff\x93"


def decoded_frames(file: "ImageFile", stream: Any, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """The stored values of frames, in ascending order. ``stream`` holds the pixel data."""
    if file.syntax not in _SYNTAXES:
        raise InputError(
            f"Its pixels are in {file.syntax.name}, which cannot be decoded. Export the series uncompressed.",
            public="Its pixels are compressed in a way that cannot be decoded.",
        )
    wanted = set(indices)
    with tempfile.TemporaryDirectory() as folder, quiet_itk():
        for index, code in enumerate(generate_frames(stream, number_of_frames=file.shape[0])):
            if index in wanted:
                _check_code(file, code)
                yield _decoded(_bare_image(file, code), Path(folder, "frame.dcm"))
                wanted.remove(index)
            if not wanted:
                return
    raise EOFError("it has fewer frames than it claims")


def _bare_image(file: "ImageFile", code: bytes) -> Dataset:
    """One frame with no tags but those that decoding needs, so that ITK neither rescales nor inverts it."""
    image = Dataset()
    image.SOPClassUID, image.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2"
    image.SamplesPerPixel, image.PhotometricInterpretation = 1, "MONOCHROME2"
    image.Rows, image.Columns = file.shape[1:]
    image.BitsAllocated = file.get("BitsAllocated")
    image.BitsStored = file.get("BitsStored") or image.BitsAllocated
    image.HighBit, image.PixelRepresentation = image.BitsStored - 1, int(bool(file.get("PixelRepresentation")))
    if image.BitsAllocated not in (8, 16, 32) or image.BitsStored > image.BitsAllocated:
        raise ValueError(f"it claims to store {image.BitsStored} bits in {image.BitsAllocated}")
    # GDCM picks its first decoder by this tag, and complains on the terminal if that does not fit.
    if file.syntax == uid.JPEGExtended12Bit and _jpeg_size(code)[3] == image.BitsStored == 12:
        image.BitsAllocated = 12
    image.add_new("PixelData", "OB", encapsulate([code]))
    image.file_meta = FileMetaDataset()
    # GDCM's JPEG 2000 decoder knows the high-throughput kind, even where GDCM does not know its UIDs.
    image.file_meta.TransferSyntaxUID = uid.JPEG2000 if file.syntax in _HIGH_THROUGHPUT else file.syntax
    return image


def _decoded(image: Dataset, path: Path) -> np.ndarray:
    import SimpleITK as sitk

    image.save_as(path, enforce_file_format=True)
    with itk_name(path) as name:
        plane = sitk.GetArrayFromImage(sitk.ReadImage(name, imageIO="GDCMImageIO"))
    return plane.reshape(image.Rows, image.Columns)


def _check_code(file: "ImageFile", code: bytes) -> None:
    """GDCM fills in a frame that is cut short, and trusts the tags to describe it. So both are checked here."""
    if file.syntax in uid.RLETransferSyntaxes:
        count, *starts = struct.unpack_from("<16I", code)
        starts = [*starts[:count], len(code)]
        # Two bytes give at most 128 pixels.
        if (
            8 * count != file.get("BitsAllocated")
            or starts[0] != 64
            or min(np.diff(starts)) * 64 < np.prod(file.shape[1:])
        ):
            raise ValueError("its compressed pixels do not fit its size")
        return
    if _END_OF_IMAGE not in code:
        raise EOFError("its compressed pixels have no end")
    rows, columns, samples, bits = _jpeg_size(code) if file.syntax in _JPEG else _jpeg_2000_size(code)
    if (rows, columns, samples) != (*file.shape[1:], 1) or not 1 <= bits <= file.get("BitsAllocated"):
        raise ValueError("its compressed pixels do not fit its size")


def _jpeg_size(code: bytes) -> tuple[int, int, int, int]:
    place = 2
    while code[place] == 0xFF and code[place + 1] not in _FRAME_MARKERS:
        is_fill = code[place + 1] == 0xFF
        place += 1 if is_fill else 2 + int.from_bytes(code[place + 2 : place + 4])
    bits, rows, columns, samples = struct.unpack_from(">BHHB", code, place + 4)
    return rows, columns, samples, bits


def _jpeg_2000_size(code: bytes) -> tuple[int, int, int, int]:
    start = code.index(_START_OF_CODESTREAM)
    # GDCM follows the segments of the header too, and crashes where they lead past the end.
    place = start + 2
    while code[place : place + 2] != _START_OF_DATA:
        if code[place : place + 1] != b"\xff":
            raise ValueError("the header of its compressed pixels is broken")
        place += 2 + int.from_bytes(code[place + 2 : place + 4])
    right, bottom, left, top, samples, depth = struct.unpack_from(">4I16xHB", code, start + 8)
    return bottom - top, right - left, samples, depth % 128 + 1
