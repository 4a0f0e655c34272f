"""TIFF stacks that state their voxel size, as ImageJ and OME-TIFF do."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..errors import InputError
from ..geometry.matrices import affine
from ..geometry.volume import Volume
from .files import LPS_SIGNS, mm_per_unit, reading
from .voxels import check_length, check_shape, rescaled

SUFFIXES = (".tif", ".tiff")

_BITS, _COMPRESSION, _DESCRIPTION, _X_RESOLUTION, _Y_RESOLUTION = 258, 259, 270, 282, 283
_STRIPS, _TILES = (273, 279), (324, 325)
_UNREAD_BY_SLICER = (
    "Slicer does not read the voxel size of a TIFF stack, so the transform will not fit the file there. "
    "Convert the file to .nrrd with read_volume and write_volume."
)


def read(path: Path) -> Volume:
    with reading(path, Exception), _opened(path) as image:
        tags = dict(image.tag_v2)
        description = str(tags.get(_DESCRIPTION, ""))
        imagej = dict(re.findall(r"^(\w+)=(.*)$", description, re.MULTILINE)) if "ImageJ=" in description else {}
        spacing_mm, (slices, frames, channels) = _ome(description) if "<OME" in description else _imagej(imagej, tags)
        check_shape((*image.size, slices, frames), channels * len(image.getbands()))
        _check_pages(path, image, slices)
        voxels = _pages(image, slices)
        if imagej.get("cf") == "0":  # A straight-line calibration, which is how ImageJ stores signed values.
            voxels = rescaled(voxels, float(imagej["c1"]), float(imagej["c0"]))
        matrix = affine(np.diag(np.multiply(spacing_mm, LPS_SIGNS)))
        return Volume(voxels, matrix, oriented=False, doubts=(_UNREAD_BY_SLICER,))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from PIL import TiffImagePlugin

    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "(?i).*(truncated|corrupt|larger than file)")  # Pillow would read on.
        with TiffImagePlugin.TiffImageFile(path) as image:
            yield image


def _imagej(fields: dict[str, str], tags: dict[int, Any]) -> tuple[list[float], list[int]]:
    """The voxel size in millimetres, and the numbers of slices, time points and channels."""
    if "unit" not in fields or not tags.get(_X_RESOLUTION):
        raise _no_voxel_size()
    frames, channels = (int(fields.get(name, 1)) for name in ("frames", "channels"))
    slices = int(fields.get("slices", 1 if frames * channels > 1 else fields.get("images", 1)))
    # ImageJ leaves out a spacing of 1, and a unit that is that of x.
    across, down = (1 / float(tags.get(tag, tags[_X_RESOLUTION])) for tag in (_X_RESOLUTION, _Y_RESOLUTION))
    lengths = across, down, float(fields.get("spacing", 1))
    units = (fields.get(name, fields["unit"]).replace("\\u00B5", "u") for name in ("unit", "yunit", "zunit"))
    return [_in_mm(*size) for size in zip(lengths, units, strict=True)], [slices, frames, channels]


def _ome(description: str) -> tuple[list[float], list[int]]:
    # Pillow decodes every tag as Latin-1.
    images = ElementTree.fromstring(description.encode("latin-1")).findall(".//{*}Pixels")
    if len(images) != 1:
        raise InputError(f"It holds {len(images)} images. Save one of them as a stack of its own.")
    pixels = images[0].attrib
    if any(f"PhysicalSize{axis}" not in pixels for axis in "XYZ"):
        raise _no_voxel_size()
    sizes = [(float(pixels[f"PhysicalSize{axis}"]), pixels.get(f"PhysicalSize{axis}Unit", "um")) for axis in "XYZ"]
    return [_in_mm(*size) for size in sizes], [int(pixels[f"Size{axis}"]) for axis in "ZTC"]


def _in_mm(length: float, unit: str) -> float:
    scale = mm_per_unit(unit)
    if scale is None or not 0 < abs(length) < math.inf:
        raise _no_voxel_size()
    return abs(length) * scale


def _no_voxel_size() -> InputError:
    return InputError(
        "This TIFF does not state its voxel size in a unit of length. Set it in ImageJ under Image > Properties and "
        "save the stack, or save it as OME-TIFF.",
        public="It does not state its voxel size.",
    )


def _check_pages(path: Path, image: Any, count: int) -> None:
    """Refuse a stack whose pages are missing, unlike or cut short, without decoding any."""
    first = image.size, image.mode
    page_bytes = math.prod(image.size) * image.tag_v2.get(_BITS, (1,))[0] // 8
    check_length(path, 0, count * page_bytes, deflated=image.tag_v2.get(_COMPRESSION, 1) != 1)
    if image.n_frames != count:
        raise InputError(
            f"It describes {count} slices but holds {image.n_frames}. If it is not truncated, save it again as one "
            "file with one page for each slice.",
            public="It is damaged or truncated.",
        )
    for page in range(count):
        image.seek(page)
        if (image.size, image.mode) != first:
            raise InputError("Its pages differ in size or type, so they form no volume.")
        offsets, lengths = (image.tag_v2[tag] for tag in (_STRIPS if _STRIPS[0] in image.tag_v2 else _TILES))
        check_length(path, *max(zip(offsets, lengths, strict=True), key=sum))


def _pages(image: Any, count: int) -> np.ndarray:
    voxels = np.empty(0)
    for page in range(count):
        image.seek(page)
        plane = np.asarray(image)
        if page == 0:
            voxels = np.empty((count, *plane.shape), plane.dtype.newbyteorder("="))
        voxels[page] = plane
    return voxels
