"""The metric over each stage's steps, as one SVG picture for reports and the panel."""

import math
from collections.abc import Sequence

import numpy as np

from .charts import ChartFrame, Scale, axes, curve, picture
from .page import Html, tag

_FRAME = ChartFrame(width=220, height=132, left=58, right=206, top=26, bottom=106, font_size=11, most_ticks=5)


def convergence_chart(stages: Sequence[tuple[str, Sequence[float]]], columns: int, width: int) -> Html:
    """One small chart for each stage's name and values. Stages are not comparable, so each has its own scale."""
    drawn = [
        (name, np.where(np.isfinite(values), values, np.nan)) for name, values in stages if np.isfinite(values).any()
    ]
    charts = []
    for index, (name, values) in enumerate(drawn):
        x = Scale(0, max(len(values) - 1, _FRAME.most_ticks), _FRAME.left, _FRAME.right)
        y = Scale.around(values, _FRAME.bottom, _FRAME.top)
        row, column = divmod(index, columns)
        chart = axes(_FRAME, name, x, y, curve(x(np.arange(len(values))), y(values)))
        charts.append(tag("g", *chart, transform=f"translate({column * _FRAME.width} {row * _FRAME.height})"))
    rows = max(1, math.ceil(len(drawn) / columns))
    scale = width / (columns * _FRAME.width)
    return picture(columns * _FRAME.width, rows * _FRAME.height, _FRAME.font_size, *charts, scale=scale)
