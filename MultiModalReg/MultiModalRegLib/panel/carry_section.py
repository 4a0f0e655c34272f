"""The section that carries structures and dose through a result, into the scene or into a DICOM file."""

from typing import Any

from ..registration.settings import Setting
from ..scene import Carried, SceneLogic
from ..scene.nodes import Node, quoted
from ..scene.placement import FIXED, MOVING
from ..scene.radiotherapy import CARRIED_CLASSES, dicom_file_of
from . import dialogs
from .fields import Fields, NodeField, SettingField
from .run_bar import RunBar
from .widgets import row, section, text_label

_TARGETS = {"moving to fixed": FIXED, "fixed to moving": MOVING}
_DIRECTION = Setting(
    "direction",
    "moving to fixed",
    "Direction",
    "From the volume that it was drawn or computed on, to the volume that gets it.",
    choices=tuple(_TARGETS),
)
_FORMAT = Setting(
    "format",
    "RTSTRUCT",
    "Export segments as",
    "RTSTRUCT holds contours, for planning systems. SEG holds voxels. A dose becomes an RTDOSE.",
    choices=("RTSTRUCT", "SEG"),
)


class CarrySection:
    """``result`` is the field that holds the result's transform node."""

    def __init__(self, logic: SceneLogic, fields: Fields, bar: RunBar, result: NodeField, device: SettingField) -> None:
        self._logic, self._bar, self._result, self._device = logic, bar, result, device
        self.widget, form = section("Structures and dose", "Carry them through the result, onto the other volume.")
        tip = "A segmentation, as Slicer loads an RTSTRUCT or a SEG, or a dose volume. It stays as it is."
        self.node = fields.add(form, "Carry", NodeField(fields, "carry.node", CARRIED_CLASSES, tip, subclasses=False))
        self.direction = fields.add_setting(form, SettingField(fields, _DIRECTION, "carry"))
        self.format = fields.add_setting(form, SettingField(fields, _FORMAT, "carry"))
        self.status = text_label()
        self.add_button = bar.button("Add to scene", "Add a copy on the other volume's grid.", self._carry, self.status)
        self.export_button = bar.button(
            "Export DICOM", "Save it as a DICOM object on the other volume's series.", self._export, self.status
        )
        form.addRow(row(self.add_button, self.export_button))
        form.addRow(self.status)

    def show(self) -> None:
        self.add_button.enabled = self.export_button.enabled = None not in (self.node.value, self._target)
        self.format.widget.enabled = self._has_segments

    @property
    def _target(self) -> Node:
        result, role = self._result.value, _TARGETS.get(self.direction.value)
        return None if result is None or role is None else result.GetNodeReference(role)

    @property
    def _has_segments(self) -> bool:
        return self.node.value is not None and bool(self.node.value.IsA("vtkMRMLSegmentationNode"))

    def _export(self) -> None:
        title = f"The DICOM folder of {quoted(self._target)}"
        series = dicom_file_of(self._target) or dialogs.ask_folder(self.widget, title)
        format = self.format.value if self._has_segments else None
        if series and (path := dialogs.ask_file(self.widget, "Export DICOM", f"{(format or 'rtdose').lower()}.dcm")):
            self._carry(path=path, series=series, format=format)

    def _carry(self, **export: Any) -> None:
        def present(carried: Carried) -> None:
            done = f"Saved {export['path']}." if export else f"Added {quoted(carried.node)}."
            cut_off = ", ".join(carried.cut_off)
            self._bar.say(done + f" These reach beyond the volume, and are cut off: {cut_off}." * bool(cut_off))

        device = self._device.value
        job = self._logic.carry_job(self.node.value, self._target, through=self._result.value, device=device, **export)
        self._bar.run(job, device, present)
