"""A result in the panel: its verdict and reasons, the before/after switch, the fusion and the convergence plot."""

from collections.abc import Callable

import qt

from ..errors import InputError
from ..scene import SceneLogic, SceneRegistration
from ..scene.fusion import fusion_shown
from ..scene.nodes import Node
from ..scene.placement import FIXED, MOVING, is_applied, is_switchable
from ..scene.records import RECORD_ATTRIBUTE, Record, read_record
from .fields import Fields, NodeField
from .observers import Observers
from .plot import convergence_picture
from .run_bar import RunBar
from .views import show_fused
from .widgets import Widget, form_in, row, show_text, text_label

_VERDICTS = {
    "good": ("Good", "#1a7f37"),
    "check": ("Check the alignment", "#9a6700"),
    "failed": ("Failed", "#cf222e"),
}


def show_verdict(label: Widget, verdict: str, note: str = "") -> None:
    title, colour = _VERDICTS.get(verdict, ("", "grey"))
    show_text(label, title + note)
    label.styleSheet = f"QLabel {{ background: {colour}; color: white; font-weight: bold; padding: 4px }}"


class ResultBox:
    """Shows the result chosen in it, or a failed one that is not in the scene. ``retry`` starts from a rival pose."""

    def __init__(
        self, logic: SceneLogic, fields: Fields, bar: RunBar, retry: Callable[[SceneRegistration], None]
    ) -> None:
        self._logic, self._fields, self._bar = logic, fields, bar
        self._latest: SceneRegistration | None = None
        self._withheld = False
        self._plotted: list[tuple[str, list[float]]] = []
        self.widget = qt.QGroupBox("Result")
        form = form_in(self.widget)
        self.verdict, self.reasons, self.details = text_label(), text_label(), text_label()
        self.verdict.toolTip = "How far to trust the result. Look at the fusion in any case."
        self.use_button = bar.button("Use it anyway", "Apply the failed result, to see it or to keep it.", self._use)
        self.rival_button = bar.button(
            "Try the other pose",
            "Another pose fits about as well. Run again from that one.",
            lambda: retry(self._latest) if self._latest else None,
        )
        self.before, self.after = qt.QRadioButton("Before"), qt.QRadioButton("After")
        self.before.toolTip = "Put the moving volume and its followers back where they were."
        self.after.toolTip = "Display the moving volume and its followers aligned."
        self.fusion = qt.QCheckBox("Fusion")
        self.fusion.toolTip = "Show the fixed volume in green and the moving one in magenta, or in their own colours."
        self.before.connect("clicked()", lambda: self._switch(logic.put_back))
        self.after.connect("clicked()", lambda: self._switch(logic.apply))
        self.fusion.connect("clicked()", self._fuse)
        self.switches = row(self.fusion, self.before, self.after)
        self.plot = qt.QLabel()
        self.plot.alignment = qt.Qt.AlignCenter
        self.plot.toolTip = "The metric after each step, from the coarsest stage to the finest. Higher is better."
        for widget in (self.verdict, self.reasons, self.use_button, self.rival_button, self.switches, self.plot):
            form.addRow(widget)
        form.addRow(self.details)
        self.chosen = fields.add(
            form,
            "Transform",
            NodeField(fields, "result", ["vtkMRMLTransformNode"], "The result that is shown here. Each run adds one."),
        )
        self.chosen.widget.addAttribute("vtkMRMLTransformNode", RECORD_ATTRIBUTE)
        fields.on_edit(self.chosen.widget, "nodeActivated(vtkMRMLNode*)", self.forget)
        self._observers = Observers()
        self._observers.add(logic.scene, logic.scene.StartCloseEvent, self.forget)

    def present(self, transform_node: Node, registration: SceneRegistration | None = None) -> None:
        """Show what a run has just returned."""
        self._latest = registration
        self._withheld = registration is not None and not registration.applied
        self._fields.parameters.choose(self.chosen.name, None if self._withheld else transform_node)
        if not self._withheld:
            self._show_fusion()
        self._fields.refresh()

    def forget(self) -> None:
        """Let go of the latest run, and with it of the voxels that it holds."""
        self._latest, self._withheld = None, False
        self._fields.refresh()

    def show(self) -> None:
        node = self._latest.transform_node if self._latest and self._withheld else self.chosen.value
        scene = self._logic.scene
        self.widget.visible = node is not None or self.chosen.widget.nodeCount() > 0
        self.widget.enabled = not self._bar.busy
        self.use_button.visible = self._withheld
        latest = self._latest if self._latest and self._latest.transform_node is node else None
        self.rival_button.visible = latest is not None and latest.result.rival is not None
        self.switches.visible = node is not None and not self._withheld
        if node is not None and (moving := node.GetNodeReference(MOVING)) is not None:
            self._fields.watch(moving, moving.TransformModifiedEvent)
        self.before.enabled = self.after.enabled = node is not None and is_switchable(node)
        (self.after if node is not None and is_applied(node) else self.before).checked = True
        self.fusion.checked = fusion_shown(scene)
        try:
            self._show_record(Record("", []) if node is None else read_record(node))
        except InputError as error:
            self._show_record(Record("", [str(error)]))

    def close(self) -> None:
        self._observers.clear()

    def _show_record(self, record: Record) -> None:
        show_verdict(self.verdict, record.verdict, ": not applied" * self._withheld)
        show_text(self.reasons, "\n".join(record.reasons))
        details = f"{record.options.get('model')}, by {record.metric}, in {record.seconds:.2f} s. {record.device}"
        show_text(self.details, details[0].upper() + details[1:] if record.device else "")
        self.plot.visible = bool(record.convergence)
        if record.convergence != self._plotted:
            self._plotted = record.convergence
            self.plot.setPixmap(convergence_picture(record.convergence))

    def _use(self) -> None:
        if self._latest:
            self._latest.apply()
            self.present(self._latest.transform_node, self._latest)

    def _switch(self, move: Callable[[Node], None]) -> None:
        with self._bar.explaining():
            move(self.chosen.value)
        self._fields.refresh()

    def _fuse(self) -> None:
        with self._bar.explaining():
            if self.fusion.checked:
                self._show_fusion()
            else:
                self._logic.end_fusion()
        self._fields.refresh()

    def _show_fusion(self) -> None:
        fixed, moving = (self.chosen.value.GetNodeReference(role) for role in (FIXED, MOVING))
        if fixed is not None and moving is not None:
            show_fused(self._logic, fixed, moving)
