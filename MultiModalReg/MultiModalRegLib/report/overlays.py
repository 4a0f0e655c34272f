"""Two volumes in one picture. Pictures are RGB arrays from 0 to 1 until ``labelled`` makes images of them."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..geometry.volume import Volume
from ..transforms.base import Transform
from . import thumbnails
from .planes import PIXELS, Plane, Shader, three_planes

# They add up to white, and most colour-blind people tell them apart.
_BLUE, _ORANGE = np.array([0.0, 0.5, 1.0]), np.array([1.0, 0.5, 0.0])
_SQUARES = 8
_MARGIN = 0.2


def fusion(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The first brightness in blue and the second in orange."""
    return first[..., None] * _BLUE + second[..., None] * _ORANGE


def checkerboard(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = (np.indices(first.shape) * _SQUARES // PIXELS).sum(axis=0)
    return np.repeat(np.where(squares % 2, second, first)[..., None], 3, axis=-1)


def diverging(values: np.ndarray) -> np.ndarray:
    """Blue at -1, white at 0 and orange at 1."""
    tint = np.where(values[..., None] < 0, _BLUE, _ORANGE)
    return 1 + np.minimum(np.abs(values), 1)[..., None] * (tint - 1)


def labelled(picture: np.ndarray, plane: Plane) -> Image.Image:
    """The picture as an image, with the anatomical directions at its edges."""
    image = Image.fromarray(np.rint(255 * picture).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    for letter, place in zip(plane.edges, [(10, plane.pixels / 2), (plane.pixels / 2, 11)], strict=True):
        draw.text(place, letter, "white", ImageFont.load_default(13), "mm", stroke_width=1, stroke_fill="black")
    return image


class Comparison:
    """A fixed and a moving volume on three planes through their common tissue, before and after a transform."""

    def __init__(self, fixed: Volume, moving: Volume, transform: Transform) -> None:
        self._shade_fixed, self._shade_moving, self._transform = Shader(fixed), Shader(moving), transform
        self._low, self._high = low, high = _box_of_interest(fixed, moving, transform)
        lattice = low + (high - low) * (np.indices((20, 20, 20)).reshape(3, -1).T + 0.5) / 20
        weights = self._shade_fixed(lattice) * (self._shade_moving(transform(lattice)) + 1e-6) + 1e-12
        self._middle = np.average(lattice, axis=0, weights=weights)
        self.planes = three_planes(low, high, self._middle)

    def through(self, point_ras: np.ndarray, zoom: float = 1) -> "Comparison":
        """The same volumes on planes that meet in another point. Planes that are enlarged have it in their middle."""
        other = copy.copy(self)
        for cached in ("points_ras", "fixed", "moving"):
            vars(other).pop(cached, None)
        reach = np.full(3, (self._high - self._low).max() / zoom / 2)
        low, high = (self._low, self._high) if zoom == 1 else (point_ras - reach, point_ras + reach)
        other.planes = three_planes(low, high, point_ras)
        return other

    @cached_property
    def points_ras(self) -> np.ndarray:
        return np.stack([plane.points_ras for plane in self.planes])

    @cached_property
    def fixed(self) -> np.ndarray:
        return self._shade_fixed(self.points_ras)

    @cached_property
    def moving(self) -> dict[str, np.ndarray]:
        mapped = {"Before": self.points_ras, "After": self._transform(self.points_ras)}
        return {when: self._shade_moving(points) for when, points in mapped.items()}

    def fusions(self) -> dict[str, list[Image.Image]]:
        return {when: self.images(map(fusion, self.fixed, moving)) for when, moving in self.moving.items()}

    def checkerboards(self) -> dict[str, list[Image.Image]]:
        return {when: self.images(map(checkerboard, self.fixed, moving)) for when, moving in self.moving.items()}

    def thumbnail(self) -> str:
        planes = three_planes(self._low, self._high, self._middle, thumbnails.PIXELS)
        points = np.stack([plane.points_ras for plane in planes])
        pictures = map(fusion, self._shade_fixed(points), self._shade_moving(self._transform(points)))
        return thumbnails.thumbnail(list(map(labelled, pictures, planes)))

    def images(self, pictures: Iterable[np.ndarray]) -> list[Image.Image]:
        return list(map(labelled, pictures, self.planes))


def contact_sheet(rows: Mapping[str, Sequence[Image.Image]]) -> Image.Image:
    """Named rows of planes as one image."""
    sheet = Image.new("RGB", (PIXELS * max(map(len, rows.values())), PIXELS * len(rows)))
    for row, (name, images) in enumerate(rows.items()):
        for column, image in enumerate(images):
            sheet.paste(image, (column * PIXELS, row * PIXELS))
        ImageDraw.Draw(sheet).text((8, row * PIXELS + 4), name, "white", ImageFont.load_default(20))
    return sheet


def _box_of_interest(fixed: Volume, moving: Volume, transform: Transform) -> tuple[np.ndarray, np.ndarray]:
    """The fixed volume's box, cut to the surroundings of the aligned moving volume if the two meet."""
    low, high = fixed.corners_ras.min(axis=0), fixed.corners_ras.max(axis=0)
    corners = transform.inverse()(moving.corners_ras)
    margin = _MARGIN * np.ptp(corners, axis=0).max()
    near_low, near_high = np.maximum(low, corners.min(axis=0) - margin), np.minimum(high, corners.max(axis=0) + margin)
    return (near_low, near_high) if (near_high - near_low > margin).all() else (low, high)
