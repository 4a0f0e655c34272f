"""The exceptions that users are meant to see. Each message names the cause and, where there is one, the remedy."""


class InputError(ValueError):
    """An input cannot be used."""


class DeviceError(RuntimeError):
    """The requested device is missing, is out of memory, or its kernels cannot be built."""


class Cancelled(Exception):
    """The ``cancel`` callback asked to stop."""
