"""The whole panel."""

import qt

from ..scene import SceneLogic
from .mosaic_tab import MosaicTab
from .register_tab import RegisterTab


class Panel:
    def __init__(self, logic: SceneLogic) -> None:
        self.register = RegisterTab(logic)
        self.mosaic = MosaicTab(logic)
        self._tabs: dict[str, RegisterTab | MosaicTab] = {"Register": self.register, "Mosaic": self.mosaic}
        self.widget = qt.QTabWidget()
        for title, tab in self._tabs.items():
            self.widget.addTab(tab.widget, title)

    def refresh(self) -> None:
        for tab in self._tabs.values():
            tab.fields.refresh()

    def leave(self) -> None:
        """The user goes to another module, from where the flicker could not be stopped."""
        self.register.result.views.stop_flicker()

    def close(self) -> None:
        for tab in self._tabs.values():
            tab.close()
