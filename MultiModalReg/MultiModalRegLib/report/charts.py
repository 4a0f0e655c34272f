"""Charts with labelled axes, as SVG files."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .page import Html, tag

WIDTH, HEIGHT = 680, 440
LEFT, RIGHT, TOP, BOTTOM = 84, 540, 44, 384
INK, FAINT, BLUE = "#1d2530", "#dde2e9", "#0b66c3"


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

    def ticks(self) -> Iterator[tuple[float, str]]:
        """The place and the text of round values."""
        if self.logarithmic:
            values = 10.0 ** np.arange(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
        else:
            least = (self.high - self.low) / 8
            step = next(
                each for each in np.array([1, 2, 5, 10]) * 10.0 ** math.floor(math.log10(least)) if each >= least
            )
            values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return ((float(self(value)), f"{value:.7g}") for value in values)


def text(words: str, x: float, y: float, anchor: str = "middle", **attributes: object) -> Html:
    return tag("text", words, x=x, y=y, text_anchor=anchor, **attributes)


def chart(title: str, x: Scale, x_label: str, y: Scale, y_label: str, *content: Html) -> str:
    middle = (TOP + BOTTOM) / 2
    lines = [f"M{at} {TOP}V{BOTTOM + 4}" for at, _ in x.ticks()] + [f"M{LEFT - 4} {at}H{RIGHT}" for at, _ in y.ticks()]
    drawing = tag(
        "svg",
        tag("rect", width=WIDTH, height=HEIGHT, fill="white"),
        tag("path", d="".join(lines), stroke=FAINT, fill="none"),
        *content,
        tag("path", d=f"M{LEFT} {TOP}V{BOTTOM}H{RIGHT}", stroke=INK, fill="none"),
        *(text(words, at, BOTTOM + 19) for at, words in x.ticks()),
        *(text(words, LEFT - 8, at + 4, "end") for at, words in y.ticks()),
        text(x_label, (LEFT + RIGHT) / 2, BOTTOM + 42),
        text(y_label, 20, middle, transform=f"rotate(-90 20 {middle})"),
        text(title, LEFT, TOP - 16, "start", font_weight="bold"),
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {WIDTH} {HEIGHT}",
        width=WIDTH,
        height=HEIGHT,
        font_family="sans-serif",
        font_size=13,
        fill=INK,
    )
    return drawing + "\n"
