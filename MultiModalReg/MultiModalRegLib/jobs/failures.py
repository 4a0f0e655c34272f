"""Exceptions as one line for the user, and as one for a page that is passed on."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..errors import DeviceError, InputError

_NO_MEMORY = "There is not enough memory. Close other programs, or crop the volumes."


def one_line(error: BaseException) -> str:
    if isinstance(error, InputError | DeviceError):
        text = str(error)
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    elif isinstance(error, MemoryError):
        text = _NO_MEMORY
    elif isinstance(error, ModuleNotFoundError):
        text = f"The Python package {error.name} is missing. Install MultiModalReg with its dependencies."
    else:
        text = f"Unexpected {type(error).__name__}: {error}"
    return printable(text)


def public_line(error: BaseException, inputs: Mapping[str, Path]) -> str:
    """What went wrong, and with which of the ``inputs``. It takes no word from the message, so it names nobody."""
    if isinstance(error, InputError):
        places = [error.path, *error.path.parents] if error.path else []
        roles = [role for place in places for role, path in inputs.items() if path == place]
        if roles:
            return f"The {roles[0].replace('_', ' ')} input cannot be used. {error.public}".strip()
        return error.public or "An input or a setting cannot be used."
    if isinstance(error, DeviceError):
        return "The GPU or the CPU kernels cannot be used."
    if isinstance(error, OSError) and error.errno:
        return f"A file cannot be read or written: {os.strerror(error.errno)}."
    return _NO_MEMORY if isinstance(error, MemoryError) else "The row ended in an unexpected error."


@contextmanager
def concerning(path: Path) -> Iterator[None]:
    """Let an ``InputError`` of the block say that it is about this input."""
    try:
        yield
    except InputError as error:
        error.path = path
        raise


def printable(text: str) -> str:
    """Without line breaks, or the codes that steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text).strip()
