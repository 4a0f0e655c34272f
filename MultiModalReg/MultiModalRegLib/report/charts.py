"""Charts with labelled axes, as SVG."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .page import Html, tag

INK, FAINT, BLUE = "#1d2530", "#dde2e9", "#0b66c3"


@dataclass(frozen=True)
class ChartFrame:
    """A chart's size, and where its axes lie in it."""

    width: int
    height: int
    left: int
    right: int
    top: int
    bottom: int
    font_size: int
    most_ticks: int


FULL = ChartFrame(width=680, height=440, left=84, right=540, top=44, bottom=384, font_size=13, most_ticks=8)
LEFT, RIGHT, TOP, BOTTOM = FULL.left, FULL.right, FULL.top, FULL.bottom


@dataclass(frozen=True)
class Scale:
    """From the values ``low`` to ``high`` onto the picture's coordinates ``start`` to ``end``."""

    low: float
    high: float
    start: float
    end: float
    logarithmic: bool = False

    @classmethod
    def around(cls, values: np.ndarray, start: float, end: float) -> "Scale":
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        margin = 0.04 * (high - low) or 0.5
        return cls(low - margin, high + margin, start, end)

    def __call__(self, values: ArrayLike) -> np.ndarray:
        warp = np.log if self.logarithmic else np.asarray
        share = (warp(values) - warp(self.low)) / (warp(self.high) - warp(self.low))
        return np.round(self.start + share * (self.end - self.start), 2)

    def ticks(self, most: int = FULL.most_ticks) -> Iterator[tuple[float, str]]:
        """The place and the text of round values."""
        if self.logarithmic:
            values = 10.0 ** np.arange(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
        else:
            least = (self.high - self.low) / most
            step = next(
                each for each in np.array([1, 2, 5, 10]) * 10.0 ** math.floor(math.log10(least)) if each >= least
            )
            values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return ((float(self(value)), f"{value:.7g}") for value in values)


def text(words: str, x: float, y: float, anchor: str = "middle", **attributes: object) -> Html:
    return tag("text", words, x=x, y=y, text_anchor=anchor, **attributes)


def curve(xs: np.ndarray, ys: np.ndarray, colour: str = BLUE) -> Html:
    """A line through points of the picture, with a gap at each that is not finite."""
    known = np.isfinite(ys)
    pens = np.where(np.append(False, known[:-1]), "L", "M")
    path = "".join(f"{pen}{x} {y}h0" for pen, x, y in zip(pens[known], xs[known], ys[known], strict=True))
    return tag(
        "path", d=path, stroke=colour, stroke_width=2, stroke_linecap="round", stroke_linejoin="round", fill="none"
    )


def axes(frame: ChartFrame, title: str, x: Scale, y: Scale, *content: Html) -> list[Html]:
    """The content over a grid, with numbered axes and a title."""
    across, up = list(x.ticks(frame.most_ticks)), list(y.ticks(frame.most_ticks))
    lines = [f"M{at} {frame.top}V{frame.bottom + 4}" for at, _ in across]
    lines += [f"M{frame.left - 4} {at}H{frame.right}" for at, _ in up]
    return [
        tag("path", d="".join(lines), stroke=FAINT, fill="none"),
        *content,
        tag("path", d=f"M{frame.left} {frame.top}V{frame.bottom}H{frame.right}", stroke=INK, fill="none"),
        *(text(words, at, frame.bottom + frame.font_size + 6) for at, words in across),
        *(text(words, frame.left - 6, at + 4, "end") for at, words in up),
        text(title, frame.width / 2, frame.top - frame.font_size, font_weight="bold"),
    ]


def picture(width: int, height: int, font_size: int, *content: Html, scale: float = 1) -> Html:
    return tag(
        "svg",
        tag("rect", width=width, height=height, fill="white"),
        *content,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width} {height}",
        width=round(scale * width),
        height=round(scale * height),
        font_family="sans-serif",
        font_size=font_size,
        fill=INK,
    )


def chart(title: str, x: Scale, x_label: str, y: Scale, y_label: str, *content: Html) -> str:
    """The text of an SVG file."""
    middle = (TOP + BOTTOM) / 2
    labels = (
        text(x_label, (LEFT + RIGHT) / 2, BOTTOM + 42),
        text(y_label, 20, middle, transform=f"rotate(-90 20 {middle})"),
    )
    return picture(FULL.width, FULL.height, FULL.font_size, *axes(FULL, title, x, y, *content), *labels) + "\n"
