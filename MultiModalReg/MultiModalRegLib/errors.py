"""The exceptions that users are meant to see. Each message names the cause and, where there is one, the remedy."""

from pathlib import Path
from typing import LiteralString


class InputError(ValueError):
    """An input cannot be used.

    The message is for the user alone, and may name files, folders and series. It never reaches a page that is meant
    to be passed on. Such a page says which input ``path`` belongs to, and adds ``public``: a fixed sentence with
    nothing filled in, such as "It does not exist."
    """

    def __init__(self, message: str, *, path: Path | None = None, public: LiteralString = "") -> None:
        super().__init__(message)
        self.path = path
        self.public = public


class DeviceError(RuntimeError):
    """The requested device is missing, is out of memory, or its kernels cannot be built."""


class Cancelled(Exception):
    """The ``cancel`` callback asked to stop."""
