"""The one CTK widget that the panel uses."""

from PySide6 import QtCore, QtWidgets

from . import qt

_HEADER = 26


class ctkCollapsibleButton(qt.QWidget):
    """A title bar that folds the widget's own layout away."""

    contentsCollapsed = QtCore.Signal(bool)

    def __init__(self):
        super().__init__()
        self._header = QtWidgets.QToolButton(self)
        self._header.setToolButtonStyle(QtCore.Qt.ToolButtonTextBesideIcon)
        self.setContentsMargins(0, _HEADER, 0, 0)
        self.collapsed = False

    text = property(lambda self: self._header.text(), lambda self, text: self._header.setText(text))

    @property
    def collapsed(self):
        return self.maximumHeight == _HEADER

    @collapsed.setter
    def collapsed(self, collapsed):
        self._header.setArrowType(QtCore.Qt.RightArrow if collapsed else QtCore.Qt.DownArrow)
        self.setMinimumHeight(_HEADER if collapsed else 0)
        self.setMaximumHeight(_HEADER if collapsed else 1 << 20)
        self.contentsCollapsed.emit(collapsed)

    def resizeEvent(self, event):
        self._header.setGeometry(0, 0, self.width, _HEADER)
