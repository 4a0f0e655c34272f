"""The whole panel."""

import qt

from ..scene import SceneLogic
from .register_tab import RegisterTab


class Panel:
    def __init__(self, logic: SceneLogic) -> None:
        self.register = RegisterTab(logic)
        self._tabs = {"Register": self.register}
        self.widget = qt.QTabWidget()
        self.widget.tabBarAutoHide = True
        for title, tab in self._tabs.items():
            self.widget.addTab(tab.widget, title)

    def refresh(self) -> None:
        for tab in self._tabs.values():
            tab.fields.refresh()

    def close(self) -> None:
        for tab in self._tabs.values():
            tab.close()
