"""4D NRRD files, frame by frame: Slicer's ``.seq.nrrd``, with time as the last axis or, in older files, the first."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from ..errors import InputError
from ..geometry.time_series import TimeSeries, Timing, too_few_frames
from ..geometry.volume import Volume
from . import itk_images
from .files import reading
from .notes import note_for
from .nrrd_headers import grid_lines
from .stored_frames import StoredFrames, too_many_axes
from .voxels import packing

_SPATIAL = ("domain", "space")
_TEMPORAL = ("list", "time", "domain", "space", "none", "???")


def frame_count(path: Path) -> int:
    """1 for a volume, and also for the layers of a segmentation and the components of a colour or vector."""
    with reading(path, ValueError):
        fields, _ = itk_images.read_header(path)
        size = _sizes(fields)
        axis = _time_axis(fields) if len(size) > 3 else None
    return 1 if axis is None or itk_images.is_segmentation(path) else size[axis]


def read(path: Path) -> TimeSeries:
    with reading(path, ValueError):
        size = _sizes(itk_images.read_header(path)[0])
        if len(size) > 4:
            raise too_many_axes(size)
    with itk_images.opened(path) as (reader, fields, offset):
        if len(size) < 4:
            raise too_few_frames(1)
        if (axis := _time_axis(fields)) is None or itk_images.is_segmentation(path):
            raise InputError(
                "Its fourth axis holds colours, vectors or the layers of a segmentation, not time points.",
                public="It is not a time series.",
            )
        encoding = fields.get("encoding", "").lower()
        data = itk_images.detached_files(path)[1:]
        skips = fields.get("byteskip", "0"), fields.get("lineskip", "0")
        if encoding not in ("raw", "gz", "gzip") or len(data) != ("datafile" in fields) or skips != ("0", "0"):
            raise InputError(
                "Its voxels are missing, or are not in one raw or gzip block. Load it in Slicer and save it as "
                ".seq.nrrd.",
                public="Its voxels are not in one raw or gzip block.",
            )
        count = size.pop(axis)
        stored = StoredFrames(
            data[0] if data else path,
            tuple(size),
            count,
            itk_images.voxel_type(reader).newbyteorder(">" if fields.get("endian", "").lower() == "big" else "<"),
            deflated=encoding != "raw",
            start=0 if data else offset,
            interleaved=axis == 0,
        )
        grid = Volume(np.broadcast_to(np.uint8(0), size[::-1]), **itk_images.volume_fields(reader, fields))
        key = f"axis {axis} index values"
        values = tuple(map(unquote, reader.GetMetaData(key).split())) if reader.HasMetaDataKey(key) else ()
    name, unit = (_quoted(fields.get(field, ""), axis) for field in ("labels", "units"))

    def frames(numbers: Sequence[int]) -> Iterator[Volume]:
        return (replace(grid, array=array) for array in stored.read(numbers))

    return TimeSeries(count, frames, Timing(values, unit, name or "time") if len(values) == count else Timing())


def write(series: TimeSeries, arrays: Iterable[np.ndarray], dtype: np.dtype, path: Path) -> None:
    grid, timing = series.first, series.timing
    if not timing.values:
        timing = Timing(tuple(map(str, range(len(series)))), name="frame")
    name, unit = (re.sub(r'["\\\x00-\x1f]', " ", text) for text in (timing.name, timing.unit))
    lines = [
        *grid_lines(grid, dtype, 3, len(series)),
        f'labels: "" "" "" "{name}"',
        f'units: "" "" "" "{unit}"',
        f"DataNodeClassName:=vtkMRML{'LabelMap' if grid.kind == 'labels' else 'Scalar'}VolumeNode",
        f"axis 3 index type:={'text' if timing.numbers is None else 'numeric'}",
        f"axis 3 index values:={' '.join(map(_escaped, timing.values))}",
        f"{itk_images.NOTE_KEY}:={note_for(grid)}",
    ]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode())
        with packing(file) as stream:
            for array in arrays:
                stream.write(array.astype(dtype.newbyteorder("<"), copy=False).tobytes())


def _escaped(value: str) -> str:
    """Slicer undoes this for these few signs, and for no others."""
    return re.sub(r"""[%'<>"\s]""", lambda sign: quote(sign[0]), value)


def _sizes(fields: dict[str, str]) -> list[int]:
    size = [int(count) for count in fields.get("sizes", "").split()]
    return size if math.prod(size[4:]) > 1 else size[:4]


def _time_axis(fields: dict[str, str]) -> int | None:
    kinds = fields.get("kinds", "").lower().split() or ["domain"] * 4
    axis = 3 if kinds[0] in _SPATIAL else 0
    others = kinds[:axis] + kinds[axis + 1 : 4]
    return axis if len(kinds) > 3 and kinds[axis] in _TEMPORAL and set(others) <= set(_SPATIAL) else None


def _quoted(field: str, axis: int) -> str:
    texts = re.findall(r'"((?:[^"\\]|\\.)*)"', field)
    return texts[axis] if axis < len(texts) else ""
