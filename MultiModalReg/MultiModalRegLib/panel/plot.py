"""The convergence plots. They are shown in the panel, so that they take no view and add no node."""

import qt

from ..report.convergence import convergence_chart
from .widgets import section

_WIDTH = 320
_SHARPNESS = 2

Stages = list[tuple[str, list[float]]]


class ConvergenceSection:
    """The chart that reports have too. It is folded away, and drawn only when it is unfolded."""

    def __init__(self) -> None:
        tip = "The metric after each step, from the coarsest stage to the finest. Higher is better."
        self.widget, form = section("Convergence", tip)
        self.plot = qt.QLabel()
        self.plot.alignment = qt.Qt.AlignCenter
        form.addRow(self.plot)
        self._stages: Stages = []
        self._drawn: Stages = []
        self.widget.connect("contentsCollapsed(bool)", self._draw)

    def show(self, stages: Stages) -> None:
        self._stages = stages
        self.widget.visible = bool(stages)
        self._draw(self.widget.collapsed)

    def _draw(self, collapsed: bool) -> None:
        if not collapsed and self._stages != self._drawn:
            self._drawn = self._stages
            picture = qt.QPixmap()
            picture.loadFromData(qt.QByteArray(convergence_chart(self._stages, 2, _WIDTH * _SHARPNESS).encode()))
            picture.setDevicePixelRatio(_SHARPNESS)
            self.plot.setPixmap(picture)
