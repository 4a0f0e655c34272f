"""Ultrasound mosaics: the overlap graph, strategies, compounding and calibration.

``MultiModalRegLib.mosaic`` names both this package and its main function, so calling the package calls
``pipeline.mosaic``.
"""

import inspect
import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    def __call__(self, *views: Any, **keywords: Any) -> Any:
        from .pipeline import mosaic

        return mosaic(*views, **keywords)

    @property
    def __signature__(self) -> inspect.Signature:
        from .pipeline import mosaic

        return inspect.signature(mosaic)


sys.modules[__name__].__class__ = _CallablePackage
