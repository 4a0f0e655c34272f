"""Compiled kernels, kept for each user."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import DeviceError
from .settings import cache_folder
from .source import kernel_source


def cached_build(recipe: str, suffix: str, build: Callable[[Path], None]) -> Path:
    """The file that ``build`` writes to the path it is given, made once for each source and ``recipe``.

    A file's name holds the digest of its content. So a damaged one is never loaded, and processes that build at
    the same time cannot disturb each other.
    """
    folder = cache_folder()
    key = _digest((recipe + kernel_source()).encode())
    try:
        for path in folder.glob(f"{key}-*{suffix}"):
            if path.stem == f"{key}-{_digest(path.read_bytes())}":
                return path
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix="build-", dir=folder, ignore_cleanup_errors=True) as scratch:
            built = Path(scratch, f"kernels{suffix}")
            build(built)
            content = built.read_bytes()
            path = folder / f"{key}-{_digest(content)}{suffix}"
            # Windows cannot replace a library that another process has just built and loaded.
            if not (path.exists() and path.read_bytes() == content):
                built.replace(path)
        return path
    except OSError as error:
        raise DeviceError(
            f"The kernel cache {folder} cannot be used ({error.strerror}). Set MULTIMODALREG_CACHE to another folder."
        ) from error


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:20]
