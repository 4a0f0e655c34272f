"""The tab that registers one volume to another."""

from typing import Any

import qt

from ..compute import select_device
from ..errors import InputError
from ..jobs.motion_arguments import INTERPOLATION
from ..registration.options import SETTINGS
from ..scene import SceneLogic, SceneRegistration, SequenceRegistration
from ..scene.inputs import checked_request
from ..scene.nodes import Node, quoted
from ..scene.parameters import Parameters
from ..scene.placement import FOLLOWER_CLASSES
from ..scene.sequences import browsed_sequence
from . import installation
from .belongings import Belongings
from .carry_section import CarrySection
from .checks_section import ChecksSection
from .fields import Fields, FlagField, MaskField, NodeField, NodesField, SettingField
from .mosaic_tab import CHOSEN_NODES
from .result_box import ResultBox
from .run_bar import RunBar
from .start_section import START_SETTINGS, StartSection
from .views import show_fused
from .widgets import Widget, form_in, row, section

_VOLUMES = ["vtkMRMLScalarVolumeNode"]
_MASKS = {
    "fixed_mask": "Align only this region of the fixed volume: a segment, a label map or an ROI box.",
    "moving_mask": "Align only this region of the moving volume: a segment, a label map or an ROI box.",
    "rigidity_mask": "For deformable: this region of the fixed volume, such as a bone, does not bend.",
}
_REFINES = (
    "Apply refines from the pose on display, and so keeps a correction by hand. "
    "To search afresh, click Before, or set Search to global."
)
_MAIN_SETTINGS = ("model", "subjects")
_BENDING_SETTINGS = ("node_spacing", "stiffness", "bone")
_FIRST_ADVANCED = ("fixed_modality", "moving_modality")


class RegisterTab:
    def __init__(self, logic: SceneLogic) -> None:
        self.logic = logic
        self.parameters = Parameters(logic.scene)
        self.fields = fields = Fields(self.parameters, self._show, lambda: self.bar.hush())
        self.bar = bar = RunBar(logic.scene, "Align the moving volume with the fixed one.", self._apply, fields.refresh)
        self.settings = {name: SettingField(fields, setting) for name, setting in SETTINGS.items()}
        self.result = ResultBox(logic, fields, bar, self._try_rival, lambda node: self.checks.save_report(node))
        self._inputs = self._input_form()
        self.start = StartSection(logic, fields, bar, self.moving, self.settings)
        self.checks = ChecksSection(logic, fields, bar, self.result, self._volumes, self.settings["device"])
        self.carry = CarrySection(logic, fields, bar, self.result.chosen, self.settings["device"])
        self.sections = [
            self._mask_section(),
            self.start.widget,
            self._output_section(),
            self.checks.widget,
            self.carry.widget,
            self._option_section(),
        ]
        self._belongings = self._belongings_of_volumes()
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

    def _belongings_of_volumes(self) -> list[Belongings]:
        pairs = (self.start.points, self.checks.points, self.checks.labels)
        of_fixed, of_moving = ([pair[side].name for pair in pairs] for side in (0, 1))
        of_both = [self.start.initial.name, self.output.name]
        return [
            Belongings(self.parameters, self.fixed.name, ["fixed_mask", "rigidity_mask", *of_fixed, *of_both]),
            Belongings(self.parameters, self.moving.name, ["moving_mask", self.followers.name, *of_moving, *of_both]),
        ]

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
        model, subjects = (fields.keep(self.settings[name]) for name in _MAIN_SETTINGS)
        form.addRow(
            f"{model.setting.label}:", row(model.widget, qt.QLabel(f"{subjects.setting.label}:"), subjects.widget)
        )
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
        tip = "The transform node that takes the result. What it holds is replaced."
        self.output = fields.add(form, "Output transform", NodeField(fields, "output", ["vtkMRMLTransformNode"], tip))
        self.output.widget.noneDisplay = "A new one for each run"
        self.output.widget.addEnabled = self.output.widget.renameEnabled = True
        tip = "Also add a copy of the aligned moving volume, or of all its frames, on the fixed volume's grid."
        self.resample = fields.add(form, "Resampled volume", FlagField(fields, "resample", tip))
        tip = "For deformable: also add a map of the local change of volume. Above 1, the moving anatomy is larger."
        self.jacobian = fields.add(form, "Jacobian map", FlagField(fields, "jacobian", tip))
        tip = (
            "If the moving volume shows a sequence, align each frame. With no fixed volume, they go to their mean pose."
        )
        self.frames = fields.add(form, "All frames", FlagField(fields, "frames", tip, default=True))
        self.interpolation = fields.add(form, "Frame interpolation", SettingField(fields, INTERPOLATION, "frames"))
        return widget

    def _option_section(self) -> Widget:
        widget, form = section("Advanced", "The defaults suit most scans.")
        for name in dict.fromkeys([*_FIRST_ADVANCED, *self.settings]):
            if name not in (*_MAIN_SETTINGS, *START_SETTINGS):
                self.fields.add_setting(form, self.settings[name])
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

    def _volumes(self) -> tuple[Node, Node]:
        return self.fixed.value, self.moving.value

    def _arguments(self) -> dict[str, Any]:
        values: dict[str, Any] = {name: field.value for name, field in self.settings.items()}
        values |= {name: field.value for name, field in self.masks.items() if name != "rigidity_mask" or self._bends}
        values |= self.start.arguments(self.fixed.value, self._all_frames)
        followers = [*self.followers.value, *self.start.followers(self._all_frames)]
        return values | {"followers": followers, "output": None if self._all_frames else self.output.value}

    def _outlook(self) -> tuple[str, str]:
        """Why Apply is not possible, and what it will do that the user might not expect."""
        fixed, moving = self._volumes()
        frames = self._all_frames
        try:
            self.parameters.check_version()
            reference = moving if frames and fixed is None else fixed
            request = checked_request(self.logic.scene, reference, moving, frames=frames, **self._arguments())
        except InputError as error:
            return str(error), ""
        if frames:
            goal = "their mean pose" if fixed is None else "the one on display" if fixed is moving else quoted(fixed)
            return "", f"Apply aligns all frames with {goal}."
        return "", _REFINES if request.corrected and request.options.search != "global" else ""

    def _show(self) -> None:
        frames = self._all_frames
        self.bar.show(*self._outlook())
        for part in (self.result, self.checks, self.carry):
            part.show()
        self.start.show(self.fixed.value, frames)
        for widget in (self._inputs, *self.sections):
            widget.enabled = not self.bar.busy
        self.frames.widget.enabled = self._in_sequence
        self.interpolation.widget.enabled = frames and self.resample.value
        self.output.widget.enabled = not frames
        self.jacobian.widget.enabled = self._bends and not frames
        for field in (self.masks["rigidity_mask"], *(self.settings[name] for name in _BENDING_SETTINGS)):
            field.widget.enabled = self._bends

    def _release_belongings(self) -> None:
        self.bar.say(" ".join(filter(None, [belongings.release() for belongings in self._belongings])))

    def _apply(self) -> None:
        self.result.forget()
        for belongings in self._belongings:
            belongings.note_run()
        if not self._all_frames:
            self._register(*self._volumes())
            return
        outputs: dict[str, Any] = {"resample": self.resample.value, "interpolation": self.interpolation.value}
        job = self.logic.sequence_job(*self._volumes(), **self._arguments() | outputs)
        self.bar.run(job, job.request.options.device, self._present_sequence)

    def _register(self, fixed: Any, moving: Any, **changes: Any) -> None:
        outputs = {"resample": self.resample.value, "jacobian": self.jacobian.value and self._bends}
        job = self.logic.registration_job(fixed, moving, **self._arguments() | outputs | changes)
        self.bar.run(job, job.request.options.device, self.result.present)

    def _try_rival(self, earlier: SceneRegistration) -> None:
        self._register(earlier.fixed_node, earlier.moving_node, initial=earlier.result.rival, search="local")

    def _present_sequence(self, done: SequenceRegistration) -> None:
        self.result.present(done)
        counts = ", ".join(f"{done.verdicts.count(verdict)} {verdict}" for verdict in dict.fromkeys(done.verdicts))
        self.bar.say(f'Frames: {counts}. {done.correction.reasons[0]} See the table "{done.table_node.GetName()}".')

    def _load_sample(self) -> None:
        sample = self.logic.load_sample()
        self.parameters.choose(self.fixed.name, sample.fixed_node)
        self.parameters.choose(self.moving.name, sample.moving_node)
        show_fused(self.logic, sample.fixed_node, sample.moving_node)
        self.fields.refresh()
        self._release_belongings()

    def _set_up_gpu(self) -> None:
        installation.ensure_gpu_packages()
        self.bar.start(
            "Building the GPU's kernels.",
            lambda _: select_device("cuda"),
            lambda choice: self.bar.say(f"GPU support is ready: {choice.reason}"),
        )
