"""Exceptions as one line for the user."""

from ..errors import DeviceError, InputError


def one_line(error: BaseException) -> str:
    if isinstance(error, InputError | DeviceError):
        text = str(error)
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    elif isinstance(error, MemoryError):
        text = "There is not enough memory. Close other programs, or crop the volumes."
    elif isinstance(error, ModuleNotFoundError):
        text = f"The Python package {error.name} is missing. Install MultiModalReg with its dependencies."
    else:
        text = f"Unexpected {type(error).__name__}: {error}"
    return printable(text)


def printable(text: str) -> str:
    """Without line breaks, or the codes that steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text).strip()
