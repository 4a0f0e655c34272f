"""NVIDIA's driver library as ctypes shows it, for machines that we do not have."""

import ctypes
from types import SimpleNamespace

from MultiModalRegLib.compute import nvidia


def install_driver(monkeypatch, version=12040, capability=(8, 6), status=0):
    """With no ``version`` there is no driver. ``status`` is what starting it returns."""

    def answer(pointer, value):
        getattr(pointer, "_obj", pointer).value = value
        return 0

    def load(name):
        if version is None:
            raise OSError(name)
        return SimpleNamespace(
            cuInit=lambda flags: status,
            cuDriverGetVersion=lambda pointer: answer(pointer, version),
            cuDeviceGet=lambda pointer, index: answer(pointer, index),
            cuDeviceGetName=lambda text, length, card: answer(text, b"Test card"),
            cuDeviceGetAttribute=lambda pointer, attribute, card: answer(pointer, capability[attribute - 75]),
        )

    monkeypatch.setattr(nvidia, "ctypes", SimpleNamespace(**vars(ctypes) | {"CDLL": load}))
