"""From the numbers that a file stores to the voxels of a volume."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, cast

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..geometry.volume import MAX_VOXELS

GZIP_START = b"\x1f\x8b\x08"

_BEST_DEFLATE_RATIO = 1032
_TRAILING_BYTES = 2**24
_CHUNK_BYTES = 2**20


def check_voxel_count(*size: int) -> None:
    """Refuse a header that claims too much, before any memory is set aside for it."""
    count = math.prod(map(int, size))
    if count > MAX_VOXELS:
        raise InputError(
            f"The header claims {count:,} voxels; the limit is {MAX_VOXELS:,}. Crop or downsample it.",
            public="It has more voxels than the limit.",
        )


def check_shape(size: Sequence[int], components: int = 1) -> None:
    """Refuse anything but one value for each point of a 3D grid. Further axes of length one are harmless."""
    shape = "x".join(map(str, size))
    if min(size, default=0) < 1:
        raise InputError(f"The volume is empty: its size is {shape}.")
    check_voxel_count(*size)
    if components > 1:
        raise InputError(
            f"Each voxel has {components} values, as in a colour, vector or 4D image. Save one of them as a volume.",
            public="Each voxel has several values, as in a colour image.",
        )
    if math.prod(size[3:]) > 1:
        raise InputError(
            f"The image is 4D, of size {shape}. Save one time point or channel as a volume. "
            "To correct a time series for motion, use the command motion or read_time_series.",
            public="It is a 4D image.",
        )
    if len(size) < 3:
        raise InputError(
            f"The image is {len(size)}D: a single slice, not a volume. Give the whole series.",
            public="It is a single slice, not a volume.",
        )


def check_length(path: Path, offset: int, voxel_bytes: int, *, deflated: bool = False) -> None:
    """Refuse a file that is too short to hold its voxels, without reading them."""
    length = path.stat().st_size
    if length * (_BEST_DEFLATE_RATIO if deflated else 1) < offset + voxel_bytes:
        raise InputError(
            f"The file is truncated: {length:,} bytes cannot hold {voxel_bytes:,} bytes of voxels. Copy it again.",
            public="It is damaged or truncated.",
        )


def check_gzip_end(path: Path, content_bytes: int) -> None:
    """Refuse most truncated gzip files without unpacking them.

    Their last four bytes, which should give the unpacked length, are random and so mostly far too large.
    """
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        if int.from_bytes(file.read(), "little") > content_bytes + _TRAILING_BYTES:
            raise InputError(
                "The file is truncated: its compressed voxels have no proper end. Copy it again.",
                public="It is damaged or truncated.",
            )


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == GZIP_START


@contextmanager
def unpacking(path: Path, start: int = 0, deflated: bool | None = None) -> Iterator[IO[bytes]]:
    """A file's content from ``start`` on, unpacked on the fly. Damage raises ``OSError``.

    Unless ``deflated`` says so, the file's first bytes tell whether it is gzipped, whatever its name.
    """
    from isal import igzip, isal_zlib

    deflated = is_gzip(path) if deflated is None else deflated
    damage: tuple[type[Exception], ...] = (EOFError, cast(type[Exception], isal_zlib.error))
    try:
        with path.open("rb") as file:
            file.seek(start)
            with igzip.open(file) if deflated else file as content:
                yield cast(IO[bytes], content)
    except damage as error:
        raise OSError(str(error)) from error


@contextmanager
def packing(file: IO[bytes], deflated: bool = True) -> Iterator[IO[bytes]]:
    """A stream that gzips what is written to it into an open file, or else the file itself."""
    from isal import igzip

    # ISA-L deflates many times as fast as zlib. Without a name and a time, equal volumes give equal files.
    with igzip.IGzipFile("", "wb", 1, file, mtime=0) if deflated else nullcontext(file) as stream:
        yield cast(IO[bytes], stream)


def read_into(file: IO[bytes], array: np.ndarray) -> None:
    """Fill a contiguous array from a stream, in pieces, so that unpacking needs no second copy."""
    raw = array.reshape(-1).view(np.uint8)
    for start in range(0, len(raw), _CHUNK_BYTES):
        piece = raw[start : start + _CHUNK_BYTES]
        data = file.read(len(piece))
        if len(data) < len(piece):
            raise EOFError("the voxels end early")
        piece[:] = np.frombuffer(data, np.uint8)


def read_voxels(path: Path, offset: int, size: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """The voxels that a file, gzipped or not, holds from ``offset`` on. ``size`` is along i, j and k."""
    if dtype.kind not in "iuf":
        raise InputError(f"Voxels must be real numbers, but their type is {dtype}.")
    voxel_bytes, deflated = math.prod(map(int, size)) * dtype.itemsize, is_gzip(path)
    check_length(path, offset, voxel_bytes, deflated=deflated)
    if deflated:
        check_gzip_end(path, offset + voxel_bytes)
    with unpacking(path) as file:
        try:
            stored = np.empty(size[2::-1], dtype)
        except MemoryError:  # Say so only if the voxels are really there.
            file.seek(offset + voxel_bytes - 1)
            if not file.read(1):
                raise EOFError("the voxels end early") from None
            raise
        file.seek(offset)
        read_into(file, stored)
        if deflated:
            file.read(_CHUNK_BYTES)  # Reaching the end makes gzip compare its checksum.
    return stored if dtype.isnative else stored.byteswap(inplace=True).view(dtype.newbyteorder("="))


def rescaled(stored: np.ndarray, slopes: ArrayLike, intercepts: ArrayLike) -> np.ndarray:
    """``stored * slope + intercept``, with one pair for all slices or for each. May reuse the memory of ``stored``.

    Whole results keep a compact integer type, which halves the memory and upload time of a CT.
    """
    slope, intercept = (np.broadcast_to(np.asarray(values, float), len(stored)) for values in (slopes, intercepts))
    if not (np.isfinite(slope).all() and np.isfinite(intercept).all()):
        raise InputError("The rescale slope or intercept is not a number. Export the scan again.")
    if (slope == 1).all() and not intercept.any():
        return stored
    dtype = np.dtype(np.float64 if stored.dtype == np.float64 else np.float32)
    if stored.dtype.kind in "iu" and not (slope % 1).any() and not (intercept % 1).any():
        ends = np.array([stored.min(axis=(1, 2)), stored.max(axis=(1, 2))]) * slope + intercept
        for limits in (np.iinfo(np.int16), np.iinfo(np.uint16), np.iinfo(np.int32)):
            if limits.min <= ends.min() and ends.max() <= limits.max:
                dtype = limits.dtype
                break
    reusable = dtype.itemsize == stored.itemsize and stored.flags.writeable
    result = stored.view(dtype) if reusable else np.empty(stored.shape, dtype)
    if dtype.kind in "iu" and (slope == 1).all():
        # Every sum fits the type, so it is right even where a term wraps around.
        shifts = intercept.astype(np.int64).astype(dtype)[:, None, None]
        return np.add(result if reusable else stored, shifts, out=result, dtype=dtype, casting="unsafe")
    for k, plane in enumerate(stored):
        result[k] = plane * slope[k] + intercept[k]
    return result
