"""The convergence plot. It is drawn in the panel, so that it takes no view and adds no node."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import qt

WIDTH, HEIGHT = 320, 120
_TEXT_HEIGHT = 16
_GAP = 6
_SHARPNESS = 2
# Both can be read on light and on dark themes.
_LINE, _FRAME = "#2f8fdd", "#808080"


def convergence_picture(stages: Sequence[tuple[str, Sequence[float]]]) -> Any:
    """A ``QPixmap`` of the metric over each stage's steps. Stages are not comparable, so each has its own scale."""
    picture = qt.QPixmap(WIDTH * _SHARPNESS, HEIGHT * _SHARPNESS)
    picture.setDevicePixelRatio(_SHARPNESS)
    picture.fill(qt.QColor(0, 0, 0, 0))
    painter = qt.QPainter(picture)
    try:
        painter.setRenderHint(qt.QPainter.Antialiasing)
        font = qt.QFont()
        font.setPixelSize(10)
        painter.setFont(font)
        stages = [(name, values) for name, values in stages if values]
        for n, (name, values) in enumerate(stages):
            width = WIDTH / len(stages)
            _draw_stage(painter, name, values, n * width + _GAP / 2, width - _GAP)
    finally:
        painter.end()
    return picture


def _draw_stage(painter: Any, name: str, values: Sequence[float], left: float, width: float) -> None:
    top, height = _TEXT_HEIGHT, HEIGHT - 3 * _TEXT_HEIGHT
    low, high = min(values), max(values)
    painter.setPen(qt.QPen(qt.QColor(_FRAME)))
    painter.drawRect(qt.QRectF(left, top, width, height))
    centred = int(qt.Qt.AlignCenter)
    painter.drawText(qt.QRectF(left, 0, width, _TEXT_HEIGHT), centred, f"{values[-1]:.3f}")
    for line, text in enumerate(name.replace(", ", "\n", 1).splitlines()):
        painter.drawText(qt.QRectF(left, top + height + line * _TEXT_HEIGHT, width, _TEXT_HEIGHT), centred, text)
    values = values if len(values) > 1 else [*values, *values]
    shares = [(value - low) / (high - low) if high > low else 0.5 for value in values]
    points = [
        qt.QPointF(left + width * n / (len(values) - 1), top + height * (0.92 - 0.84 * share))
        for n, share in enumerate(shares)
    ]
    pen = qt.QPen(qt.QColor(_LINE))
    pen.setWidthF(1.6)
    painter.setPen(pen)
    for start, end in pairwise(points):
        painter.drawLine(qt.QLineF(start, end))
