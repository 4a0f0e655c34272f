"""A result in the panel: its verdict and reasons, the ways to look at it, and its report."""

from collections.abc import Callable

import qt

from ..errors import InputError
from ..scene import SceneLogic, SceneRegistration, SequenceRegistration
from ..scene.corrections import is_corrected
from ..scene.fusion import FUSION
from ..scene.nodes import Node, in_scene
from ..scene.placement import MOVING, is_applied, is_switchable
from ..scene.records import RECORD_ATTRIBUTE, Record, read_record
from . import dialogs
from .fields import Fields, NodeField
from .observers import Observers
from .plot import ConvergenceSection
from .run_bar import RunBar
from .views import ViewControls
from .widgets import form_in, row, show_text, show_verdict, text_label

_CORRECTED = Record("corrected", ["The verdict of its run no longer holds."])


class ResultBox:
    """Shows the result chosen in it, or a failed one that is not in the scene.

    ``retry`` starts from a rival pose, and ``report`` saves the report on a transform node or on the run that made it.
    """

    def __init__(
        self,
        logic: SceneLogic,
        fields: Fields,
        bar: RunBar,
        retry: Callable[[SceneRegistration], None],
        report: Callable[[Node], None],
    ) -> None:
        self._logic, self._fields, self._bar, self._report = logic, fields, bar, report
        self._runs: dict[Node, SceneRegistration | SequenceRegistration] = {}
        self._latest: SceneRegistration | None = None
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
        self.report_button = bar.button(
            "Save report", "Save the verdict, pictures and checks as one web page.", self._save_report
        )
        self.table_button = bar.button(
            "Save motion table", "Save each frame's motion as a .tsv file with the columns of BIDS.", self._save_table
        )
        self.before, self.after = qt.QRadioButton("Before"), qt.QRadioButton("After")
        self.before.toolTip = "Put the moving volume and its followers back where they were."
        self.after.toolTip = "Display the moving volume and its followers aligned."
        self.before.connect("clicked()", lambda: self._switch(logic.put_back))
        self.after.connect("clicked()", lambda: self._switch(logic.apply))
        self.views = ViewControls(logic, bar, fields.refresh)
        self.switches = row(self.views.widget, self.before, self.after)
        self.convergence = ConvergenceSection()
        buttons = row(qt.QWidget(), self.views.worst_button, self.table_button, self.report_button)
        for widget in (self.verdict, self.reasons, self.use_button, self.rival_button, self.switches, buttons):
            form.addRow(widget)
        self.chosen = fields.add(
            form,
            "Transform",
            NodeField(fields, "result", ["vtkMRMLTransformNode"], "The result that is shown here. Each run adds one."),
        )
        form.addRow(self.details)
        form.addRow(self.convergence.widget)
        self.chosen.widget.addAttribute("vtkMRMLTransformNode", RECORD_ATTRIBUTE)
        fields.on_edit(self.chosen.widget, "nodeActivated(vtkMRMLNode*)", self._choose_another)
        self._observers = Observers()
        self._observers.add(logic.scene, logic.scene.StartCloseEvent, self._scene_closing)

    def run_of(self, node: Node) -> SceneRegistration | None:
        """The registration of a pair that a node holds, if it ran since the scene was opened."""
        run = self._runs.get(node)
        return run if isinstance(run, SceneRegistration) and run.current else None

    def present(self, run: SceneRegistration | SequenceRegistration) -> None:
        """Show what a run has just returned."""
        self._latest = run if isinstance(run, SceneRegistration) else None
        if not self._withheld:
            self._runs[run.transform_node] = run
        self._fields.parameters.choose(self.chosen.name, None if self._withheld else run.transform_node)
        self._fields.refresh()
        if not self._withheld:
            self.views.overlay(FUSION)

    def forget(self) -> None:
        """Let go of the latest run's rival pose, and of the run itself if it has failed."""
        self._latest = None
        self._fields.refresh()

    def show(self) -> None:
        self._runs = {node: run for node, run in self._runs.items() if self._is_whole(node)}
        withheld, chosen = self._withheld, self.chosen.value
        node = withheld.transform_node if withheld else chosen
        self.widget.visible = node is not None or self.chosen.widget.nodeCount() > 0
        self.widget.enabled = not self._bar.busy
        self.use_button.visible = withheld is not None
        latest = self._latest if self._latest and self._latest.transform_node is node else None
        self.rival_button.visible = latest is not None and latest.result.rival is not None
        self.switches.visible = self.views.worst_button.visible = node is not None and not withheld
        self.report_button.visible = node is not None
        self.table_button.visible = isinstance(self._runs.get(node), SequenceRegistration)
        if node is not None and (moving := node.GetNodeReference(MOVING)) is not None:
            self._fields.watch(moving, moving.TransformModifiedEvent)
        self.before.enabled = self.after.enabled = node is not None and is_switchable(node)
        (self.after if node is not None and is_applied(node) else self.before).checked = True
        self.views.show(chosen, self.run_of(chosen))
        try:
            self._show_record(
                Record("", []) if node is None else _CORRECTED if is_corrected(node) else read_record(node)
            )
        except InputError as error:
            self._show_record(Record("", [str(error)]))

    def close(self) -> None:
        self._observers.clear()
        self.views.close()

    @property
    def _withheld(self) -> SceneRegistration | None:
        return self._latest if self._latest and not self._latest.installed else None

    def _is_whole(self, node: Node) -> bool:
        """A run holds on to its volumes' voxels, so it must not outlive them."""
        run = self._runs[node]
        volumes = (
            [run.fixed_node, run.moving_node] if isinstance(run, SceneRegistration) else [node.GetNodeReference(MOVING)]
        )
        return all(each is not None and in_scene(self._logic.scene, each) for each in (node, *volumes))

    def _show_record(self, record: Record) -> None:
        show_verdict(self.verdict, record.verdict, ": not applied" * bool(self._withheld))
        show_text(self.reasons, "\n".join(record.reasons))
        metric = f", by {record.metric}," * bool(record.metric)
        details = f"{record.options.get('model')}{metric} in {record.seconds:.2f} s. {record.device}"
        show_text(self.details, details[0].upper() + details[1:] if record.device else "")
        self.convergence.show(record.convergence)

    def _choose_another(self) -> None:
        self.forget()
        self.views.leave_error_map()

    def _scene_closing(self) -> None:
        self._runs.clear()
        self.forget()

    def _use(self) -> None:
        if self._latest:
            self._latest.apply()
            self.present(self._latest)

    def _switch(self, move: Callable[[Node], None]) -> None:
        self._bar.hush()
        with self._bar.explaining():
            move(self.chosen.value)
        self._fields.refresh()

    def _save_report(self) -> None:
        run = self._withheld or self._runs.get(self.chosen.value)
        if run is not None and (self._withheld or isinstance(run, SequenceRegistration)):
            dialogs.save_report(self._bar, run.write_report)
        else:
            self._report(self.chosen.value)

    def _save_table(self) -> None:
        run = self._runs.get(self.chosen.value)
        if isinstance(run, SequenceRegistration) and (
            path := dialogs.ask_file(self.widget, "Save motion table", "motion.tsv")
        ):
            run.correction.write_table(path)
            self._bar.say(f"Saved {path}.")
