"""The tab that registers one volume to another."""

from typing import Any

import qt

from ..compute import select_device
from ..errors import InputError
from ..registration.options import SETTINGS
from ..scene import SceneLogic, SceneRegistration
from ..scene.inputs import checked_request
from ..scene.parameters import Parameters
from ..scene.placement import FOLLOWER_CLASSES
from ..scene.sequences import browsed_sequence
from . import installation
from .belongings import Belongings
from .fields import Fields, FlagField, MaskField, NodeField, NodesField, SettingField
from .mosaic_tab import CHOSEN_NODES
from .result_box import ResultBox
from .run_bar import RunBar
from .views import show_fused
from .widgets import Widget, form_in, row, section, show_text, text_label

_VOLUMES = ["vtkMRMLScalarVolumeNode"]
_MASKS = {
    "fixed_mask": "Align only this region of the fixed volume: a segment, a label map or an ROI box.",
    "moving_mask": "Align only this region of the moving volume: a segment, a label map or an ROI box.",
    "rigidity_mask": "For deformable: this region of the fixed volume, such as a bone, does not bend.",
}


class RegisterTab:
    def __init__(self, logic: SceneLogic) -> None:
        self.logic = logic
        self.parameters = Parameters(logic.scene)
        self.fields = Fields(self.parameters, self._show, lambda: self.bar.say(""))
        self.bar = RunBar(logic.scene, "Align the moving volume with the fixed one.", self._apply, self.fields.refresh)
        self.settings = {name: SettingField(self.fields, setting) for name, setting in SETTINGS.items()}
        self.result = ResultBox(logic, self.fields, self.bar, self._try_rival)
        self._inputs = self._input_form()
        self.sections = [self._mask_section(), self._output_section(), self._landmark_section(), self._option_section()]
        self._belongings = [
            Belongings(self.parameters, self.fixed.name, ["fixed_mask", "rigidity_mask"]),
            Belongings(self.parameters, self.moving.name, ["moving_mask", self.followers.name]),
        ]
        for field in (self.fixed, self.moving):
            self.fields.on_edit(field.widget, "nodeActivated(vtkMRMLNode*)", self._release_belongings)
        self.widget = qt.QWidget()
        layout = qt.QVBoxLayout(self.widget)
        for widget in (self._inputs, self.bar.widget, self.result.widget, *self.sections):
            layout.addWidget(widget)
        layout.addStretch(1)
        self.fields.refresh()

    def close(self) -> None:
        for part in (self.bar, self.result, self.fields):
            part.close()

    def _input_form(self) -> Widget:
        widget, fields = qt.QWidget(), self.fields
        form = form_in(widget)
        form.setContentsMargins(0, 0, 0, 0)
        self.fixed = NodeField(fields, "fixed", _VOLUMES, "The volume that stays where it is.", subclasses=False)
        self.moving = NodeField(fields, "moving", _VOLUMES, "The volume that is aligned with it.", subclasses=False)
        self.sample_button = self.bar.button(
            "Load sample data", "Add and choose a synthetic CT and a misaligned PET.", self._load_sample
        )
        fields.add(form, "Fixed", self.fixed)
        fields.add(form, "Moving", self.moving)
        fields.add(form, SETTINGS["model"].label, self.settings["model"])
        form.addRow(row(qt.QWidget(), self.sample_button))
        return widget

    def _mask_section(self) -> Widget:
        widget, form = section("Masks", "Regions that the alignment uses or leaves out.")
        self.masks = {
            name: self.fields.add(form, name.replace("_", " ").capitalize(), MaskField(self.fields, name, tip))
            for name, tip in _MASKS.items()
        }
        return widget

    def _output_section(self) -> Widget:
        widget, form = section("Followers and outputs", "What else moves, and what else is made.")
        fields = self.fields
        tip = "Volumes, segmentations, markups and models that belong to the moving volume and move with it."
        self.followers = fields.add(form, "Followers", NodesField(fields, "followers", FOLLOWER_CLASSES, tip))
        tip = "Also add a copy of the aligned moving volume on the fixed volume's grid."
        self.resample = fields.add(form, "Resampled volume", FlagField(fields, "resample", tip))
        tip = "For deformable: also add a map of the local change of volume. Above 1, the moving anatomy is larger."
        self.jacobian = fields.add(form, "Jacobian map", FlagField(fields, "jacobian", tip))
        tip = "If the moving volume shows a sequence, align each frame. It may then be the fixed volume as well."
        self.frames = fields.add(form, "All frames", FlagField(fields, "frames", tip, default=True))
        return widget

    def _landmark_section(self) -> Widget:
        widget, form = section("Landmark errors", "Measure the result at paired points. They do not affect it.")
        tip = "Points in the {} volume. They pair by label if both lists have the same labels, and else by order."
        self.landmarks = [
            self.fields.add(
                form,
                f"{side.capitalize()} points",
                NodeField(self.fields, f"{side}_landmarks", ["vtkMRMLMarkupsFiducialNode"], tip.format(side)),
            )
            for side in ("fixed", "moving")
        ]
        self.measure_button = self.bar.button(
            "Measure", "Add a table with the distance in each pair, before and after the result.", self._measure
        )
        self.landmark_summary = text_label()
        self._measured: tuple[Any, ...] = ()
        form.addRow(self.measure_button)
        form.addRow(self.landmark_summary)
        return widget

    def _option_section(self) -> Widget:
        widget, form = section("Advanced", "The defaults suit most scans.")
        for name, field in self.settings.items():
            if name != "model":
                self.fields.add(form, field.setting.label, field)
        self.reset_button = self.bar.button(
            "Reset settings",
            "Return everything but the chosen volumes to its default.",
            lambda: self.parameters.reset(
                keep=[self.fixed.name, self.moving.name, self.result.chosen.name, *CHOSEN_NODES]
            ),
        )
        self.gpu_button = self.bar.button(
            "Set up GPU support", "Install what an NVIDIA GPU needs, or find out what is missing.", self._set_up_gpu
        )
        form.addRow(row(self.gpu_button, self.reset_button))
        return widget

    @property
    def _in_sequence(self) -> bool:
        return self.moving.value is not None and browsed_sequence(self.logic.scene, self.moving.value) is not None

    @property
    def _all_frames(self) -> bool:
        return self.frames.value and self._in_sequence

    @property
    def _bends(self) -> bool:
        return self.settings["model"].value == "deformable"

    def _arguments(self) -> dict[str, Any]:
        values: dict[str, Any] = {name: field.value for name, field in self.settings.items()}
        values |= {name: field.value for name, field in self.masks.items() if name != "rigidity_mask" or self._bends}
        return values | {"followers": self.followers.value}

    def _obstacle(self) -> str:
        try:
            self.parameters.check_version()
            checked_request(
                self.logic.scene, self.fixed.value, self.moving.value, frames=self._all_frames, **self._arguments()
            )
        except InputError as error:
            return str(error)
        return ""

    def _show(self) -> None:
        self.bar.show(self._obstacle())
        self.result.show()
        for widget in (self._inputs, *self.sections):
            widget.enabled = not self.bar.busy
        self.frames.widget.enabled = self._in_sequence
        self.resample.widget.enabled = not self._all_frames
        self.jacobian.widget.enabled = self._bends and not self._all_frames
        self.masks["rigidity_mask"].widget.enabled = self._bends
        self.measure_button.enabled = None not in self._measurable
        self.landmark_summary.visible = self._measured == self._measurable

    def _release_belongings(self) -> None:
        self.bar.say(" ".join(filter(None, [belongings.release() for belongings in self._belongings])))

    def _apply(self) -> None:
        self.result.forget()
        for belongings in self._belongings:
            belongings.note_run()
        if not self._all_frames:
            self._register(self.fixed.value, self.moving.value)
            return
        job = self.logic.sequence_job(self.fixed.value, self.moving.value, **self._arguments())
        self.bar.run(job, job.request.options.device, self._present_sequence)

    def _register(self, fixed: Any, moving: Any, **changes: Any) -> None:
        outputs = {"resample": self.resample.value, "jacobian": self.jacobian.value and self._bends}
        job = self.logic.registration_job(fixed, moving, **self._arguments() | outputs | changes)
        self.bar.run(job, job.request.options.device, lambda done: self.result.present(done.transform_node, done))

    def _try_rival(self, earlier: SceneRegistration) -> None:
        self._register(earlier.fixed_node, earlier.moving_node, initial=earlier.result.rival, search="local")

    def _present_sequence(self, done: Any) -> None:
        self.result.present(done.transform_node)
        counts = ", ".join(f"{done.verdicts.count(verdict)} {verdict}" for verdict in dict.fromkeys(done.verdicts))
        self.bar.say(f'Frames: {counts}. {done.correction.reasons[0]} See the table "{done.table_node.GetName()}".')

    def _load_sample(self) -> None:
        sample = self.logic.load_sample()
        self.parameters.choose(self.fixed.name, sample.fixed_node)
        self.parameters.choose(self.moving.name, sample.moving_node)
        show_fused(self.logic, sample.fixed_node, sample.moving_node)
        self.fields.refresh()
        self._release_belongings()

    @property
    def _measurable(self) -> tuple[Any, ...]:
        return (self.result.chosen.value, *(field.value for field in self.landmarks))

    def _measure(self) -> None:
        errors = self.logic.landmark_errors(*self._measurable)
        self._measured = self._measurable
        show_text(
            self.landmark_summary,
            f"Mean of {len(errors.labels)} pairs: {errors.before_mm.mean():.2f} mm before, "
            f"{errors.after_mm.mean():.2f} mm after. Largest after: {errors.after_mm.max():.2f} mm. "
            f'The table "{errors.table_node.GetName()}" lists each.',
        )

    def _set_up_gpu(self) -> None:
        installation.ensure_gpu_packages()
        self.bar.start(
            "Building the GPU's kernels.",
            lambda _: select_device("cuda"),
            lambda choice: self.bar.say(f"GPU support is ready: {choice.reason}"),
        )
