"""sRGB colours as the CIELab values of a segment. The white point is D65, as in highdicom and dcmqi."""

from collections.abc import Sequence

import numpy as np

from ...geometry.structures import Colour

_RGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
_TO_RELATIVE_XYZ = _RGB_TO_XYZ / _RGB_TO_XYZ.sum(axis=1, keepdims=True)
_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])
_OFFSET, _SCALE = np.array([-16, 128, 128]), 0xFFFF / np.array([100, 255, 255])
_KNEE = 6 / 29


def to_cielab(colour: Colour) -> list[int]:
    rgb = np.array(colour) / 255
    xyz = _TO_RELATIVE_XYZ @ np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    roots = np.where(xyz > _KNEE**3, np.cbrt(xyz), xyz / (3 * _KNEE**2) + 4 / 29)
    return np.rint((_TO_LAB @ roots + _OFFSET) * _SCALE).clip(0, 0xFFFF).astype(int).tolist()


def from_cielab(stored: Sequence[int]) -> Colour:
    roots = np.linalg.solve(_TO_LAB, np.array(stored) / _SCALE - _OFFSET)
    xyz = np.where(roots > _KNEE, roots**3, (roots - 4 / 29) * 3 * _KNEE**2)
    linear = np.linalg.solve(_TO_RELATIVE_XYZ, xyz).clip(0, 1)
    rgb = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return tuple(np.rint(255 * rgb).astype(int).tolist())
