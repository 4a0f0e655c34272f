"""Lets tests hand SimpleITK any path on Windows. The library's calls get no such help, so its own faults still show."""

import sys
from functools import wraps
from pathlib import Path

from MultiModalRegLib.io.itk_names import itk_name

_TESTS = Path(__file__).parent


def install():
    import SimpleITK as sitk

    calls = {
        sitk: ["ReadImage", "WriteImage", "ReadTransform", "WriteTransform"],
        sitk.ImageFileReader: ["Execute", "ReadImageInformation"],
        sitk.ImageFileWriter: ["Execute"],
        sitk.ImageSeriesReader: ["Execute"],
    }
    for owner, names in calls.items():
        for name in names:
            setattr(owner, name, _helped_in_tests(getattr(owner, name)))


def _helped_in_tests(function):
    @wraps(function)
    def call(*arguments, **keywords):
        if not Path(sys._getframe(1).f_code.co_filename).is_relative_to(_TESTS):
            return function(*arguments, **keywords)
        with itk_name(_TESTS):
            return function(*arguments, **keywords)

    return call
