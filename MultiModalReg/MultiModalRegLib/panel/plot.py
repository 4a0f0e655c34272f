"""The convergence plot. It is drawn in the panel, so that it takes no view and adds no node."""

import math
import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

import qt

_WIDTH, _ROW_HEIGHT = 320, 110
_STAGES_IN_A_ROW = 6
_TEXT_HEIGHT = 16
_GAP = 6
_SHARPNESS = 2
# Both can be read on light and on dark themes.
_LINE, _FRAME = "#2f8fdd", "#808080"


def convergence_picture(stages: Sequence[tuple[str, Sequence[float]]]) -> Any:
    """A ``QPixmap`` of the metric over each stage's steps. Stages are not comparable, so each has its own scale."""
    drawn = [(name, values) for name, values in stages if values]
    rows = math.ceil(len(drawn) / _STAGES_IN_A_ROW) or 1
    columns = math.ceil(len(drawn) / rows) or 1
    picture = qt.QPixmap(_WIDTH * _SHARPNESS, rows * _ROW_HEIGHT * _SHARPNESS)
    picture.setDevicePixelRatio(_SHARPNESS)
    picture.fill(qt.QColor(0, 0, 0, 0))
    painter = qt.QPainter(picture)
    try:
        painter.setRenderHint(qt.QPainter.Antialiasing)
        font = qt.QFont()
        font.setPixelSize(10)
        painter.setFont(font)
        for first in range(0, len(drawn), columns):
            _draw_row(painter, drawn[first : first + columns], _WIDTH / columns)
            painter.translate(qt.QPointF(0, _ROW_HEIGHT))
    finally:
        painter.end()
    return picture


def _draw_row(painter: Any, stages: list[tuple[str, Sequence[float]]], width: float) -> None:
    """A stage's name is its kind and, after a comma, its scale. Neighbours of one kind share that word."""
    left = 0.0
    for kind, group in groupby(stages, lambda stage: stage[0].split(",")[0]):
        first = left
        for name, values in group:
            _draw_curve(painter, values, left + _GAP / 2, width - _GAP)
            scale = re.search(r"[\d.]+ mm", name)
            _draw_text(painter, f"{values[-1]:.3f}", left, 0, width)
            _draw_text(painter, scale[0] if scale else "", left, _ROW_HEIGHT - 2 * _TEXT_HEIGHT, width)
            left += width
        _draw_text(painter, kind, first, _ROW_HEIGHT - _TEXT_HEIGHT, left - first)


def _draw_text(painter: Any, text: str, left: float, top: float, width: float) -> None:
    painter.setPen(qt.QPen(qt.QColor(_FRAME)))
    painter.drawText(qt.QRectF(left, top, width, _TEXT_HEIGHT), int(qt.Qt.AlignCenter), text)


def _draw_curve(painter: Any, values: Sequence[float], left: float, width: float) -> None:
    top, height = _TEXT_HEIGHT, _ROW_HEIGHT - 3 * _TEXT_HEIGHT
    low, high = min(values), max(values)
    painter.setPen(qt.QPen(qt.QColor(_FRAME)))
    painter.drawRect(qt.QRectF(left, top, width, height))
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
