"""Line plots as SVG."""

import math
from collections.abc import Sequence

from .page import Html, tag

_WIDTH, _HEIGHT = 320, 150
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 306, 12, 128


def line_plot(values: Sequence[float], caption: str) -> Html:
    """A figure of values over their steps, with the range of each axis at its ends."""
    steps = {step: value for step, value in enumerate(values) if math.isfinite(value)}
    low, high = min(steps.values(), default=0), max(steps.values(), default=0)
    last = max(len(values) - 1, 1)
    points = [
        (_LEFT + (_RIGHT - _LEFT) * step / last, _BOTTOM - (_BOTTOM - _TOP) * (value - low) / (high - low or 1))
        for step, value in steps.items()
    ]
    digits = min(7, max(2, 1 - math.floor(math.log10(high - low or 1))))
    labels = [
        (f"{low:.{digits}f}", _LEFT - 5, _BOTTOM),
        (f"{high:.{digits}f}" if high > low else "", _LEFT - 5, _TOP + 4),
        ("0", _LEFT + 3, _BOTTOM + 15),
        (f"step {last}", _RIGHT, _BOTTOM + 15),
    ]
    drawing = tag(
        "svg",
        tag("path", d=f"M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}", fill="none", stroke="#aab3bf"),
        tag("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points), fill="none", stroke="#0b66c3"),
        *(tag("circle", cx=f"{x:.1f}", cy=f"{y:.1f}", r=2.5, fill="#0b66c3") for x, y in points[-1:]),
        *(tag("text", text, x=x, y=y, text_anchor="end", font_size=11, fill="#566173") for text, x, y in labels),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=caption,
    )
    return tag("figure", drawing, tag("figcaption", caption))
