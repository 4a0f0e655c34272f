"""Files inside zip, tar and gzip archives.

They are unpacked, one after another, into a single nameless temporary file. So no name from an archive reaches the file
system, and the system removes the data even after a kill.
"""

import gzip
import io
import os
import tarfile
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any

from ..errors import InputError
from .files import reading
from .voxels import GZIP_START, is_gzip, unpacking

MOST_FILES = 100_000
MOST_BYTES = 2**33
MOST_RATIO, FREE_BYTES = 100, 2**28

START_BYTES = 512
_CHUNK_BYTES = 2**20
_ZIP, _TAR = b"PK\3\4", b"ustar"
_ONE_READER = threading.RLock()
"""All the stretches of one file share its position."""
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError)


class Window(io.RawIOBase):
    """A stretch of an open file, as a file of its own. A read never sets aside more memory than there is to read."""

    def __init__(self, file: IO[bytes], start: int, size: int, owner: object = None) -> None:
        self._file, self._start, self._size, self._place = file, start, size, 0
        self._owner = owner  # It would close the file if nothing referred to it.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._place

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = max(0, int(offset) + (0, self._place, self._size)[whence])
        return self._place

    def read(self, size: int = -1) -> bytes:
        left = self._size - self._place
        if left <= 0:
            return b""
        with _ONE_READER:
            self._file.seek(self._start + self._place)
            data = self._file.read(left if size < 0 else min(size, left))
        self._place += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        data = self.read(len(target))
        target[: len(data)] = data
        return len(data)


@dataclass(frozen=True, eq=False)
class Member:
    path: Path
    """The archive's path followed by the name within it. For messages: there is no such file."""
    size: int
    scratch: "Scratch"
    start: int

    def open(self) -> Window:
        return Window(self.scratch.file, self.start, self.size, self.scratch)


class Scratch:
    """Room for unpacked files. It lasts as long as any of them is in use."""

    def __init__(self) -> None:
        self._packed = self._used = self._count = 0

    @cached_property
    def file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def unpack(self, path: Path, wanted: Callable[[bytes], bool]) -> list[Member]:
        """Those files of an archive whose first bytes are ``wanted``."""
        members = []
        with reading(path, *_DAMAGE):
            for name, entry in self._entries(path):
                stream: Any = gzip.GzipFile(fileobj=entry) if entry.peek(3).startswith(GZIP_START) else entry
                start = stream.read(START_BYTES)
                if wanted(start):
                    members.append(self._add(name, start, stream))
        return members

    def unpack_single(self, path: Path, wanted: Callable[[bytes], bool]) -> Member | None:
        """The content of a file, gzipped or not, if its first bytes are ``wanted``."""
        with reading(path), unpacking(path) as stream:
            start = stream.read(START_BYTES)
            if not wanted(start):
                return None
            self._packed += path.stat().st_size
            return self._add(path, start, stream)

    def names(self, path: Path) -> list[Path]:
        with reading(path, *_DAMAGE):
            return [name for name, _ in self._entries(path)]

    def _entries(self, path: Path) -> Iterator[tuple[Path, Any]]:
        self._packed += path.stat().st_size
        with unpacking(path) as stream:
            start = stream.read(START_BYTES)
        with unpacking(path) as stream:
            if start.startswith(_ZIP) and not is_gzip(path):
                yield from self._zip_entries(path)
            elif _is_tar(start):
                yield from self._tar_entries(path, stream)
            else:
                yield path, stream

    def _zip_entries(self, path: Path) -> Iterator[tuple[Path, Any]]:
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                self._count_file()
                if entry.flag_bits & 1:
                    raise InputError("The archive is protected by a password. Unpack it first.")
                # Python unpacks the other methods in steps of unbounded size.
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise InputError("The archive is packed by another method than deflate. Unpack it first.")
                if not entry.filename.endswith("/"):
                    with archive.open(entry) as stream:
                        yield _within(path, entry.filename), stream

    def _tar_entries(self, path: Path, stream: IO[bytes]) -> Iterator[tuple[Path, Any]]:
        with tarfile.open(fileobj=stream, mode="r:", tarinfo=_ShortTarInfo) as archive:
            for entry in archive:
                self._count_file()
                check_unpacked_size(entry.offset_data + entry.size, self._packed)  # Skipping a file unpacks it too.
                if entry.isfile() and (member := archive.extractfile(entry)):
                    yield _within(path, entry.name), member
            # tarfile takes a cut between two files for the end. A whole archive ends in blocks of zeros.
            if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("the archive has no proper end")
            stream.read(_CHUNK_BYTES)  # Reaching the end makes gzip compare its checksum.

    def _count_file(self) -> None:
        self._count += 1
        if self._count > MOST_FILES:
            raise InputError(
                f"The archive holds more than {MOST_FILES:,} files, which is the limit. Unpack the series first.",
                public="The archive holds too many files.",
            )

    def _add(self, name: Path, data: bytes, stream: IO[bytes]) -> Member:
        first = self._used
        while data:
            check_unpacked_size(self._used + len(data), self._packed)
            try:
                self.file.seek(self._used)
                self.file.write(data)
                self.file.flush()
            except OSError as error:
                raise InputError(f"It cannot be unpacked in {tempfile.gettempdir()}: {error.strerror}.") from error
            self._used += len(data)
            data = stream.read(_CHUNK_BYTES)
        return Member(name, self._used - first, self, first)


class _ShortTarInfo(tarfile.TarInfo):
    """tarfile reads the entries that hold long names and attributes into memory, whatever their size."""

    @classmethod
    def frombuf(cls, buf: Any, encoding: str, errors: str) -> "_ShortTarInfo":
        entry = super().frombuf(buf, encoding, errors)
        if entry.size < 0 or (entry.size > _CHUNK_BYTES and not entry.isfile()):
            raise ValueError("an entry's header is too long")
        return entry


def is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(START_BYTES)
    return start.startswith(_ZIP) or _is_tar(start) or is_gzip(path)


@contextmanager
def contents_of(path: Path) -> Iterator[Window]:
    """One file, unpacked if it is gzipped."""
    if is_gzip(path) and (member := Scratch().unpack_single(path, bool)):
        yield member.open()
    else:
        with path.open("rb") as file:
            yield Window(file, 0, path.stat().st_size)


def check_unpacked_size(unpacked_bytes: int, packed_bytes: int) -> None:
    """Scans shrink to about a third. Masks shrink far more, but are small."""
    allowed_bytes = min(FREE_BYTES + MOST_RATIO * packed_bytes, MOST_BYTES)
    if unpacked_bytes > allowed_bytes:
        raise InputError(
            f"It unpacks to more than {allowed_bytes:,} bytes, which is the limit for its size. If you trust it, "
            "unpack it first.",
            public="It unpacks to more than the limit.",
        )


def _is_tar(start: bytes) -> bool:
    return start[257:262] == _TAR


def _within(archive: Path, name: str) -> Path:
    printable = "".join(letter if letter.isprintable() and letter != ":" else "_" for letter in name)
    parts = PurePosixPath(printable.replace("\\", "/").lstrip("/")).parts
    return archive.joinpath(*(part for part in parts if part != ".."))
