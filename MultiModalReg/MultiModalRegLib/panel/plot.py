"""The convergence plot. It is shown in the panel, so that it takes no view and adds no node."""

from collections.abc import Sequence
from typing import Any

import qt

from ..report.convergence import convergence_chart

_WIDTH = 340
_SHARPNESS = 2


def convergence_picture(stages: Sequence[tuple[str, Sequence[float]]]) -> Any:
    """A ``QPixmap`` of the chart that reports have too."""
    picture = qt.QPixmap()
    picture.loadFromData(qt.QByteArray(convergence_chart(stages, 2, _WIDTH * _SHARPNESS).encode()))
    picture.setDevicePixelRatio(_SHARPNESS)
    return picture
