"""The tab that stitches ultrasound views into a mosaic."""

from collections.abc import Callable, Sequence
from typing import Any

import qt
import slicer

from ..compute import select_device
from ..errors import InputError
from ..mosaicing.options import MOSAIC_SETTINGS
from ..scene import SceneLogic, SceneMosaic, view_poses
from ..scene.mosaics import COMPOUNDED, POSES, MosaicJob, checked_mosaic_request
from ..scene.nodes import Node, nodes_of, references
from ..scene.parameters import Parameters
from ..scene.records import Record, read_record
from . import dialogs
from .fields import Fields, FlagField, NodeField, NodesField, SettingField
from .run_bar import RunBar
from .widgets import Widget, form_in, row, section, show_text, show_verdict, text_label
from .worker import Task

_VOLUMES = ["vtkMRMLScalarVolumeNode"]
_VIEWS, _FIRST, _RESULT = CHOSEN_NODES = ("mosaic.views", "mosaic.first", "mosaic.result")
_OUTPUT_SETTINGS = ("blend", "spacing")
_BENDING_SETTINGS = ("node_spacing", "stiffness")
_MOST_REASONS = 8


class MosaicTab:
    def __init__(self, logic: SceneLogic) -> None:
        self.logic = logic
        self.parameters = Parameters(logic.scene)
        self.fields = Fields(self.parameters, self._show, lambda: self.bar.hush())
        self.bar = RunBar(logic.scene, "Align the views and compound them.", self._apply, self.fields.refresh)
        self.settings = {name: SettingField(self.fields, each, "mosaic") for name, each in MOSAIC_SETTINGS.items()}
        self._running: MosaicJob | None = None
        self._latest: SceneMosaic | None = None
        self._inputs, self.result = self._input_form(), self._result_box()
        self.sections = [self._output_section(), self._option_section()]
        self.widget = qt.QWidget()
        layout = qt.QVBoxLayout(self.widget)
        for widget in (self._inputs, self.bar.widget, self.result, *self.sections):
            layout.addWidget(widget)
        layout.addStretch(1)
        self.fields.refresh()

    def close(self) -> None:
        for part in (self.bar, self.fields):
            part.close()
        self._abandon()

    def _input_form(self) -> Widget:
        widget, fields = qt.QWidget(), self.fields
        form = form_in(widget)
        form.setContentsMargins(0, 0, 0, 0)
        tip = "The overlapping 3D ultrasound volumes. Tick one volume that shows a sequence to use all its frames."
        self.views = fields.add(form, "Views", NodesField(fields, _VIEWS, _VOLUMES, tip))
        tip = "The view that stays where it is. With none, that is the first in the list."
        self.first = fields.add(form, "Stays in place", NodeField(fields, _FIRST, _VOLUMES, tip, subclasses=False))
        fields.add_setting(form, self.settings["model"])
        self.all_button = self.bar.button("Tick all", "Choose every volume that no mosaic has made.", self._tick_all)
        self.sample_button = self.bar.button(
            "Load sample data", "Add and choose four simulated views.", self._load_sample
        )
        form.addRow(row(qt.QWidget(), self.all_button, self.sample_button))
        return widget

    def _result_box(self) -> Widget:
        widget = qt.QGroupBox("Result")
        form = form_in(widget)
        self.verdict, self.reasons, self.details = text_label(), text_label(), text_label()
        self.verdict.toolTip = "The gravest of the views' verdicts. Look at the mosaic in any case."
        self.before, self.after = qt.QRadioButton("Before"), qt.QRadioButton("After")
        self.before.toolTip, self.after.toolTip = "Put the views back where they were.", "Display the views aligned."
        self.before.connect("clicked()", lambda: self._switch(view_poses.put_back))
        self.after.connect("clicked()", lambda: self._switch(view_poses.apply))
        self.switches = row(self.before, self.after, stretched=1)
        tip = "Save the verdicts and pictures as one web page. After a scene is loaded, make the mosaic again first."
        self.report_button = self.bar.button("Save report", tip, self._save_report)
        for each in (self.verdict, self.reasons, row(self.switches, self.report_button), self.details):
            form.addRow(each)
        return widget

    def _output_section(self) -> Widget:
        widget, form = section("Outputs", "How the views are compounded, and what else is made.")
        for name in _OUTPUT_SETTINGS:
            self.fields.add_setting(form, self.settings[name])
        tip = "Also add a map of the number of views that have measured each voxel."
        self.coverage = self.fields.add(form, "Coverage map", FlagField(self.fields, "mosaic.coverage", tip))
        return widget

    def _option_section(self) -> Widget:
        widget, form = section("Advanced", "The defaults suit most scans.")
        for name, field in self.settings.items():
            if name not in ("model", *_OUTPUT_SETTINGS):
                self.fields.add_setting(form, field)
        self.reset_button = self.bar.button(
            "Reset settings", "Return this tab's settings to their defaults.", self._reset
        )
        form.addRow(row(qt.QWidget(), self.reset_button))
        return widget

    def _chosen(self) -> list[Node]:
        views, first = self.views.value, self.first.value
        if first is not None and views and first not in views:
            raise InputError("The view that stays in place is not among the views. Tick it, or choose none.")
        return sorted(views, key=lambda view: view is not first)

    def _arguments(self) -> dict[str, Any]:
        return {name: field.value for name, field in self.settings.items()}

    def _obstacle(self) -> str:
        try:
            self.parameters.check_version()
            checked_mosaic_request(self.logic.scene, self._chosen(), **self._arguments())
        except InputError as error:
            return str(error)
        return ""

    def _show(self) -> None:
        if not self.bar.busy:
            self._abandon()
        self.bar.show(self._obstacle())
        for widget in (self._inputs, self.result, *self.sections):
            widget.enabled = not self.bar.busy
        for name in _BENDING_SETTINGS:
            self.settings[name].widget.enabled = self.settings["model"].value == "deformable"
        table = self.parameters.chosen(_RESULT)
        if self._latest and self._latest.views_table_node is not table:
            self._latest = None
        self.report_button.enabled = self._latest is not None
        self.result.visible = table is not None
        if table is None:
            return
        try:
            record = read_record(table)
        except InputError as error:
            record = Record("", [str(error)])
        show_verdict(self.verdict, record.verdict)
        more = len(record.reasons) - _MOST_REASONS
        show_text(self.reasons, "\n".join([*record.reasons[:_MOST_REASONS], *[f"And {more} more."] * (more > 0)]))
        tables = f'The table "{table.GetName()}" lists each view, and the one after it each pair.'
        show_text(self.details, f"{tables} Aligned in {record.seconds:.2f} s. {record.device}")
        poses = references(table, POSES)
        self.switches.visible = bool(poses)
        (self.after if any(map(view_poses.is_applied, poses)) else self.before).checked = True

    def _abandon(self) -> None:
        """Undo the live poses of a run that was cancelled or has failed."""
        job, self._running = self._running, None
        if job is not None:
            job.abandon()

    def _apply(self) -> None:
        job = self.logic.mosaic_job(self._chosen(), coverage=self.coverage.value, **self._arguments())

        def work(task: Task) -> Any:
            task.post(setattr, self, "_running", job)
            task.post(show_text, self.bar.device, f"Device: {select_device(job.request.options.device).reason}")
            outcome = job.run(
                lambda fraction, text: task.post(self.bar.progress, fraction, text),
                task.stop.is_set,
                lambda transforms: task.post(job.show, transforms),
            )
            task.post(setattr, self, "_running", None)
            return outcome

        self.bar.start("Starting", work, lambda outcome: self._present(job.finish(outcome)))

    def _present(self, done: SceneMosaic) -> None:
        self.parameters.choose(_RESULT, done.views_table_node)
        self._latest = done
        if done.volume_node is not None:
            self._display(done.volume_node)
        self.fields.refresh()

    def _save_report(self) -> None:
        from ..report.mosaic import write_mosaic_report

        if done := self._latest:
            dialogs.save_report(self.bar, lambda path: write_mosaic_report(done.result, path))

    def _display(self, volume: Node) -> None:
        self.logic.end_fusion()
        for view in nodes_of(self.logic.scene, "vtkMRMLSliceCompositeNode"):
            view.SetBackgroundVolumeID(volume.GetID())
            view.SetForegroundVolumeID(None)
        slicer.app.applicationLogic().FitSliceToBackground()

    def _switch(self, move: Callable[[Sequence[Node]], None]) -> None:
        with self.bar.explaining():
            move(references(self.parameters.chosen(_RESULT), POSES))
        self.fields.refresh()

    def _choose(self, views: Sequence[Node]) -> None:
        self.parameters.set_nodes(self.views.name, views)
        self.parameters.choose(self.first.name, None)
        self.fields.refresh()

    def _tick_all(self) -> None:
        scene = self.logic.scene
        made = [node for table in nodes_of(scene, "vtkMRMLTableNode") for node in references(table, COMPOUNDED)]
        volumes = [node for node in nodes_of(scene, _VOLUMES[0]) if node.GetClassName() == _VOLUMES[0]]
        self._choose([node for node in volumes if node not in made and not node.GetHideFromEditors()])

    def _load_sample(self) -> None:
        views = self.logic.load_mosaic_sample()
        self._choose(views)
        self._display(views[0])

    def _reset(self) -> None:
        for field in (*self.settings.values(), self.coverage):
            self.parameters.node.UnsetParameter(field.name)
        self.fields.refresh()
