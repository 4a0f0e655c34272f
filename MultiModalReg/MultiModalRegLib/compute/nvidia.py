"""What NVIDIA's driver says of the first card. Asking needs no Python package, so it comes before any download."""

import ctypes
import sys
from dataclasses import dataclass

from ..errors import DeviceError

OLDEST_CARD = {12: (6, 0), 13: (7, 5)}
"""For each supported CUDA release, the lowest compute capability that the kernels are built for."""

_NO_CARD = (34, 100)  # CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE
_CAPABILITY_ATTRIBUTES = (75, 76)


class NoCard(DeviceError):
    """The machine has no NVIDIA card, which is no fault."""

    def __init__(self) -> None:
        super().__init__("there is no NVIDIA card with a driver")


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int]
    driver: tuple[int, int]
    """The newest version of CUDA that the driver runs."""

    def check_release(self, release: int) -> None:
        """Raise a ``DeviceError`` whose message is a clause, unless the card and its driver run this CUDA."""
        if self.driver[0] < release:
            raise DeviceError(
                f"the driver of the {self.name} is for CUDA {_dotted(self.driver)}, and {release} or later is needed"
            )
        if release in OLDEST_CARD and self.capability < OLDEST_CARD[release]:
            raise DeviceError(
                f"the {self.name} has compute capability {_dotted(self.capability)}, "
                f"and CUDA {release} needs {_dotted(OLDEST_CARD[release])} or more"
            )


def usable_card() -> Card:
    """The first visible card, or a ``DeviceError`` whose message is a clause that says why there is none to use."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise NoCard from None
    handle, version, major, minor = (ctypes.c_int() for _ in range(4))
    name = ctypes.create_string_buffer(256)
    _check(driver.cuInit(0))
    _check(driver.cuDriverGetVersion(ctypes.byref(version)))
    _check(driver.cuDeviceGet(ctypes.byref(handle), 0))
    _check(driver.cuDeviceGetName(name, len(name), handle))
    for number, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
        _check(driver.cuDeviceGetAttribute(ctypes.byref(number), attribute, handle))
    card = Card(
        name.value.decode(errors="replace"),
        capability=(major.value, minor.value),
        driver=(version.value // 1000, version.value % 1000 // 10),
    )
    card.check_release(min(OLDEST_CARD))
    return card


def _check(status: int) -> None:
    if status in _NO_CARD:
        raise NoCard
    if status:
        raise DeviceError(f"NVIDIA's driver does not start (CUDA error {status})")


def _dotted(version: tuple[int, int]) -> str:
    return "{}.{}".format(*version)
