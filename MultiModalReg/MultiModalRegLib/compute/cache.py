"""Compiled kernels: those that came with the package, and those kept for each user."""

import atexit
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TypeVar

from ..errors import DeviceError
from .settings import cache_folder
from .source import kernel_source

T = TypeVar("T")


def cached_build(recipe: str, suffix: str, build: Callable[[Path], None], load: Callable[[Path], T]) -> T:
    """Load the file that ``build`` writes to the path it is given, made once for each source and ``recipe``.

    Where the cache folder cannot be written, or its programs may not run, a temporary one serves this process.
    """

    def loaded_from(folder: Path) -> T:
        return load(find_build(folder, recipe, suffix) or _add_build(folder, recipe, suffix, build))

    with suppress(OSError):
        if folder := cache_folder():
            return loaded_from(folder)
    try:
        return loaded_from(_temporary_folder())
    except OSError as error:
        raise DeviceError(
            f"Neither the kernel cache nor a temporary folder can be used ({error.strerror or error}). "
            "Set MULTIMODALREG_CACHE to a folder that can be written and whose programs may run."
        ) from error


def find_build(folder: Path, recipe: str, suffix: str) -> Path | None:
    """A file's name holds the digests of its source and its content, so a stale or damaged one is never found."""
    key = _key(recipe)
    return next((path for path in folder.glob(f"{key}-*{suffix}") if path.stem == _stem(key, path.read_bytes())), None)


def _add_build(folder: Path, recipe: str, suffix: str, build: Callable[[Path], None]) -> Path:
    """Processes that build at the same time cannot disturb each other, since different content has different names."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="build-", dir=folder, ignore_cleanup_errors=True) as scratch:
        built = Path(scratch, f"kernels{suffix}")
        build(built)
        content = built.read_bytes()
        path = folder / f"{_stem(_key(recipe), content)}{suffix}"
        # Windows cannot replace a library that another process has just built and loaded.
        if not (path.exists() and path.read_bytes() == content):
            built.replace(path)
    return path


@cache
def _temporary_folder() -> Path:
    folder = Path(mkdtemp(prefix="MultiModalReg-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _key(recipe: str) -> str:
    return _digest((recipe + kernel_source()).encode())


def _stem(key: str, content: bytes) -> str:
    return f"{key}-{_digest(content)}"


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:20]
