"""How many threads the CPU device uses, and where compiled kernels are kept."""

import os
from contextlib import suppress
from numbers import Integral
from pathlib import Path

from ..errors import InputError

MAX_THREADS = 1024
_threads: int | None = None
_cache_dir: Path | None = None


def configure(*, threads: int | None = None, cache_dir: str | os.PathLike[str] | None = None) -> None:
    """Set the thread count and the kernel cache folder for this process. ``None`` leaves a setting as it is."""
    global _threads, _cache_dir
    if threads is not None:
        _threads = _checked_threads(threads, "threads")
    if cache_dir is not None:
        _cache_dir = Path(cache_dir).expanduser().absolute()


def thread_count() -> int:
    if _threads:
        return _threads
    if text := os.environ.get("MULTIMODALREG_THREADS", "").strip():
        return _checked_threads(int(text) if text.isdecimal() else text, "MULTIMODALREG_THREADS")
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cache_folder() -> Path | None:
    """``None`` if the user has no home, as in some containers."""
    if _cache_dir:
        return _cache_dir
    if text := os.environ.get("MULTIMODALREG_CACHE"):
        return Path(text).expanduser().absolute()
    import platformdirs

    with suppress(RuntimeError):
        folder = platformdirs.user_cache_path("MultiModalReg", appauthor=False)
        if folder.is_absolute():
            return folder
    return None


def _checked_threads(count: object, name: str) -> int:
    if not isinstance(count, Integral) or not 1 <= int(count) <= MAX_THREADS:
        raise InputError(f"{name} must be a whole number from 1 to {MAX_THREADS}, not {count!r}.")
    return int(count)
