"""File names for SimpleITK. Every name that it reads or writes comes from ``itk_name``."""

import ctypes
import locale
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ..errors import InputError

_PER_THREAD_LOCALE = 1


@contextmanager
def itk_name(path: Path) -> Iterator[str]:
    """The name under which SimpleITK finds ``path``, for calls that this thread makes inside the block."""
    try:
        name = os.fsencode(path).decode()
    except UnicodeError:  # SimpleITK would abort the process.
        raise InputError("The path is not valid Unicode. Rename the file or its folder.") from None
    with _utf8_c_runtime() if sys.platform == "win32" else nullcontext():
        yield name


@contextmanager
def _utf8_c_runtime() -> Iterator[None]:
    """SimpleITK hands UTF-8 to Windows' C runtime, which takes names for the legacy code page unless told otherwise."""
    choose_scope = ctypes.CDLL("ucrtbase")._configthreadlocale
    earlier_scope = choose_scope(_PER_THREAD_LOCALE)
    earlier_locale = locale.setlocale(locale.LC_CTYPE)
    try:
        locale.setlocale(locale.LC_CTYPE, ".UTF-8")
        yield
    finally:
        locale.setlocale(locale.LC_CTYPE, earlier_locale)
        choose_scope(earlier_scope)
