"""The section that steers a registration: where it starts, and how far it may go."""

from collections.abc import Mapping
from typing import Any

from ..scene.corrections import corrected_start
from ..scene.nodes import Node
from .fields import Fields, NodeField, PointsField, SettingField
from .widgets import section

START_SETTINGS = ("max_shift_mm", "max_turn_degrees")


class StartSection:
    def __init__(self, fields: Fields, settings: Mapping[str, SettingField]) -> None:
        self.widget, form = section("Start and limits", "Steer a registration that goes wrong by itself.")
        tip = "Start with the moving volume as this transform would place it. It may be a deformation."
        self.initial = fields.add(
            form, "Initial transform", NodeField(fields, "initial", ["vtkMRMLTransformNode"], tip)
        )
        tip = "Three or more points in the {} volume. The pairs give the start, and pull a deformation."
        self.points = [
            fields.add(
                form, f"{side.capitalize()} landmarks", PointsField(fields, f"{side}_steering", tip.format(side))
            )
            for side in ("fixed", "moving")
        ]
        for name in START_SETTINGS:
            fields.add(form, settings[name].setting.label, settings[name])

    def arguments(self, fixed: Node, moving: Node, frames: bool) -> dict[str, Any]:
        """A correction by hand is the user's later word, so it takes the place of the initial transform."""
        points = tuple(field.value for field in self.points)
        return {
            "initial": self.initial.value if self._takes_initial(fixed, moving, frames) else None,
            "landmarks": None if frames or points == (None, None) else points,
        }

    def show(self, fixed: Node, moving: Node, frames: bool) -> None:
        self.initial.widget.enabled = self._takes_initial(fixed, moving, frames)
        for field in self.points:
            field.widget.enabled = not frames

    @staticmethod
    def _takes_initial(fixed: Node, moving: Node, frames: bool) -> bool:
        if frames:
            return fixed not in (None, moving)
        return moving is None or corrected_start(fixed, moving) is None
