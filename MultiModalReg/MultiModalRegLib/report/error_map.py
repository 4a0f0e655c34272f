"""A report's sections on how far off the result may be, and where most."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from ..evaluation.uncertainty import Uncertainty
from ..geometry.matrices import map_points
from .charts import Scale, picture, text
from .checks import place
from .document import Part, pictures
from .overlays import Comparison, fusion
from .page import Html, tag
from .planes import Plane

DOUBTFUL_MM = 5.0
_RAMP = np.array([(11, 102, 195), (96, 190, 180), (255, 224, 90), (240, 110, 20), (190, 20, 40)]) / 255
_RAMP_TOLERANCES = 10 / 3
"""Where the colours end: at 10 mm as a rule, so that all reports can be compared."""
_OPACITY = 0.5
_ZOOM = 2.5
_KEY_WIDTH, _KEY_CELLS = 1000, 50


def error_map(uncertainty: Uncertainty, view: Comparison, tolerance_mm: float) -> Part:
    worst_ras, most_mm = uncertainty.worst_ras, scale_end_mm(tolerance_mm)
    data = {
        "median_mm": uncertainty.median_mm,
        "share_over_5_mm": uncertainty.share_over(DOUBTFUL_MM),
        "worst_mm": float(uncertainty(worst_ras)),
        "worst_ras": worst_ras,
    }
    whole, near = view.through(worst_ras), view.through(worst_ras, _ZOOM)
    opacity = _OPACITY * _in_tissue(uncertainty, whole.points_ras)[..., None]
    tinted = opacity * error_colours(uncertainty(whole.points_ras) / most_mm) + (1 - opacity) * whole.fixed[..., None]
    note = (
        f"The distance that the true error stays under 9 times in 10. It is under {data['median_mm']:.1f} mm in half "
        f"of the tissue, and over {DOUBTFUL_MM:g} mm in {data['share_over_5_mm']:.0%}. The ring marks the worst place."
    )
    overview = pictures("Error map", note, whole.planes, {"Error": _ringed(whole, tinted, worst_ras)})

    fixed, aligned = near.fixed, near.moving["After"]
    rows = {"Fixed": _grey(fixed), "Aligned": _grey(aligned), "Fusion": fusion(fixed, aligned)}
    note = f"At {place(worst_ras)} mm the result may be {data['worst_mm']:.1f} mm off."
    note += " Does the ring hold the same anatomy in both scans?"
    close = pictures(
        "Worst place", note, near.planes, {name: _ringed(near, row, worst_ras) for name, row in rows.items()}
    )
    return Part([overview, _key(most_mm), close], {"uncertainty": data})


def _in_tissue(uncertainty: Uncertainty, points_ras: np.ndarray) -> np.ndarray:
    from scipy.ndimage import map_coordinates

    kji = np.moveaxis(map_points(np.linalg.inv(uncertainty.bounds.ijk_to_ras), points_ras)[..., ::-1], -1, 0)
    return map_coordinates(uncertainty.tissue.astype(np.float32), kji, order=1, mode="grid-constant")


def scale_end_mm(tolerance_mm: float) -> float:
    return _RAMP_TOLERANCES * tolerance_mm


def error_colours(shares: np.ndarray) -> np.ndarray:
    """RGB from 0 to 1, for errors as shares of the scale's end."""
    return np.stack([np.interp(shares, np.linspace(0, 1, len(_RAMP)), channel) for channel in _RAMP.T], axis=-1)


def _grey(shades: np.ndarray) -> np.ndarray:
    return np.repeat(shades[..., None], 3, axis=-1)


def _ringed(view: Comparison, planes: Iterable[np.ndarray], point_ras: np.ndarray) -> list[Image.Image]:
    images = view.images(planes)
    for image, plane in zip(images, view.planes, strict=True):
        _draw_ring(image, plane, point_ras)
    return images


def _draw_ring(image: Image.Image, plane: Plane, point_ras: np.ndarray) -> None:
    column, row, _ = map_points(np.linalg.inv(plane.pixel_to_ras), point_ras)
    for radius, width, colour in ((19, 4, "black"), (18, 2, "white")):
        box = column - radius, row - radius, column + radius, row + radius
        ImageDraw.Draw(image).ellipse(box, outline=colour, width=width)


def _key(most_mm: float) -> Html:
    scale = Scale(0, most_mm, 10, _KEY_WIDTH / 3)
    edges = scale(np.linspace(0, most_mm, _KEY_CELLS + 1))
    colours = np.rint(255 * error_colours((np.arange(_KEY_CELLS) + 0.5) / _KEY_CELLS)).astype(int)
    cells = (
        tag("path", d=f"M{left} 2H{right + 0.5}v12H{left}z", fill="#{:02x}{:02x}{:02x}".format(*colour))
        for left, right, colour in zip(edges, edges[1:], colours, strict=False)
    )
    numbers = (text(words, at, 29) for at, words in scale.ticks())
    return picture(_KEY_WIDTH, 34, 13, *cells, *numbers, text("mm", scale.end + 12, 13, "start"))
