"""The slice views, and the controls that choose what they show of a result."""

from collections.abc import Callable

import qt
import slicer

from ..report.checks import place
from ..scene import SceneLogic, SceneRegistration, fusion
from ..scene.corrections import is_corrected
from ..scene.error_maps import stored_error_map
from ..scene.nodes import Node
from ..scene.placement import FIXED, MOVING
from ..scene.places import has_worst_place
from ..scene.volumes import checked_volume_node
from .run_bar import RunBar
from .widgets import row

_FLICKER_MS = 500
_TIPS = {
    fusion.FUSION: "Show the fixed volume in green and the moving one in magenta.",
    fusion.FLICKER: "Show the two volumes in turn. Where they are not aligned, the anatomy jumps.",
    fusion.ERROR_MAP: "Colour the tissue by the distance that the error stays under 9 times in 10. "
    "After a scene is loaded, only a map that was shown before it was saved is there.",
}


def show_fused(logic: SceneLogic, fixed: Node, moving: Node) -> None:
    _fit_if(logic.show_fusion(fixed, moving))


def _fit_if(changed: bool) -> None:
    """Views that already show the fixed volume keep the place that the user looks at."""
    if changed:
        slicer.app.applicationLogic().FitSliceToBackground()


class ViewControls:
    """Fusion, flicker and error map, of which at most one is on, and the jump to the worst place."""

    def __init__(self, logic: SceneLogic, bar: RunBar, refresh: Callable[[], None]) -> None:
        self._logic, self._bar, self._refresh = logic, bar, refresh
        self._node: Node = None
        self._run: SceneRegistration | None = None
        self._boxes = {kind: qt.QCheckBox(kind.capitalize()) for kind in _TIPS}
        for kind, box in self._boxes.items():
            box.toolTip = _TIPS[kind]
            box.connect("clicked()", self._slot(kind))
        self.fusion, self.flicker, self.error_map = self._boxes.values()
        self.worst_button = bar.button("Worst place", "Centre the views where the error map is highest.", self._jump)
        self.widget = row(self.fusion, self.flicker, self.error_map, stretched=2)
        self._timer = qt.QTimer(self.widget)
        self._timer.interval = _FLICKER_MS
        self._timer.connect("timeout()", lambda: fusion.flick(logic.scene))

    def show(self, node: Node, run: SceneRegistration | None) -> None:
        """``run`` is what made the result ``node``, if that is still at hand."""
        self._node, self._run = node, run
        shown = fusion.overlay_shown(self._logic.scene)
        for kind, box in self._boxes.items():
            box.checked = kind == shown
        holds = node is not None and not is_corrected(node)
        mapped = holds and (run is not None or stored_error_map(node) is not None)
        self.error_map.enabled = mapped or self.error_map.checked
        for box in (self.fusion, self.flicker):
            box.enabled = None not in self._volumes or box.checked
        self.worst_button.enabled = holds and has_worst_place(node)
        if not self.flicker.checked:
            self._timer.stop()
        elif not self._timer.active:
            self._timer.start()

    def overlay(self, kind: str) -> None:
        """Show the result in one of the ways, or with an empty ``kind`` in none."""
        fixed, moving = self._volumes
        if not kind or fixed is None or moving is None:
            self._logic.end_fusion()
        elif kind == fusion.FUSION:
            show_fused(self._logic, fixed, moving)
        elif kind == fusion.FLICKER:
            checked_volume_node(self._logic.scene, moving, "moving volume")
            _fit_if(fusion.show_flicker(self._logic.scene, fixed, moving))
        elif self._run is not None and stored_error_map(self._node) is None:
            self._bar.run(self._logic.error_map_job(self._run), self._run.result.device, lambda _: self.overlay(kind))
        else:
            _fit_if(self._logic.show_error_map(self._node))
        self._refresh()

    def leave_error_map(self) -> None:
        """The map on display is that of another result."""
        if self.error_map.checked:
            self.overlay(fusion.FUSION)

    def stop_flicker(self) -> None:
        if self.flicker.checked:
            self.overlay(fusion.FUSION)

    def close(self) -> None:
        self._timer.stop()

    @property
    def _volumes(self) -> list[Node]:
        return [None if self._node is None else self._node.GetNodeReference(role) for role in (FIXED, MOVING)]

    def _slot(self, kind: str) -> Callable[[], None]:
        return lambda: self._clicked(kind)

    def _clicked(self, kind: str) -> None:
        self._bar.hush()
        with self._bar.explaining():
            self.overlay(kind if self._boxes[kind].checked else "")
        self._refresh()

    def _jump(self) -> None:
        place_ras, bound_mm = self._logic.jump_to_worst(self._node)
        self._bar.say(f"At {place(place_ras)} mm the result may be {bound_mm:.1f} mm off.")
