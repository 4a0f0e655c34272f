"""Paths that are not ASCII, when the tests run on Windows.

The outside readers that tests compare with, such as Slicer's MRML, need the C runtime to take names for UTF-8, as it
does in Slicer. That would hide the library's own faults, so each of its file calls to SimpleITK is checked instead.
"""

import ctypes
import locale
import sys
from functools import wraps


def install():
    import SimpleITK as sitk

    locale.setlocale(locale.LC_CTYPE, ".UTF-8")
    calls = {
        sitk: ["ReadImage", "WriteImage", "ReadTransform", "WriteTransform"],
        sitk.ImageFileReader: ["Execute", "ReadImageInformation"],
        sitk.ImageFileWriter: ["Execute"],
        sitk.ImageSeriesReader: ["Execute"],
    }
    for owner, names in calls.items():
        for name in names:
            setattr(owner, name, _checked(getattr(owner, name)))


def _checked(function):
    @wraps(function)
    def call(*arguments, **keywords):
        if sys._getframe(1).f_globals["__name__"].startswith("MultiModalRegLib"):
            has_own_locale = ctypes.CDLL("ucrtbase")._configthreadlocale(0) == 1
            assert has_own_locale, "This call must stand inside itk_name."
        return function(*arguments, **keywords)

    return call
