"""The section that steers a registration: where it starts, and how far it may go."""

from collections.abc import Mapping
from typing import Any

import qt

from ..errors import InputError
from ..scene import SceneLogic
from ..scene.corrections import corrected_start
from ..scene.nodes import Node, quoted
from ..scene.steering import stayed_behind
from .fields import Fields, NodeField, PointsField, SettingField
from .run_bar import RunBar
from .widgets import row, section

START_SETTINGS = ("max_shift_mm", "max_turn_degrees")


class StartSection:
    def __init__(
        self, logic: SceneLogic, fields: Fields, bar: RunBar, moving: NodeField, settings: Mapping[str, SettingField]
    ) -> None:
        self._moving = moving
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
        self.before_button = bar.button(
            "Placed before",
            "The moving landmarks mark the anatomy in the Before view. Let them catch up with the volume.",
            lambda: logic.follow(moving.value, [self.points[1].value]),
        )
        self.after_button = bar.button(
            "Placed after",
            "The moving landmarks mark the anatomy as it is displayed now. Let them move with it from here on.",
            lambda: logic.pin(moving.value, self.points[1].value),
        )
        self._question = row(qt.QWidget(), self.before_button, self.after_button)
        form.addRow(self._question)
        for name in START_SETTINGS:
            fields.add_setting(form, settings[name])

    def arguments(self, fixed: Node, frames: bool) -> dict[str, Any]:
        """A correction by hand is the user's later word, so it takes the place of the initial transform."""
        points = tuple(field.value for field in self.points)
        if not frames and self._in_doubt:
            raise InputError(
                f"{quoted(points[1])} has not moved with {quoted(self._moving.value)}. Under Start and limits, say "
                "whether its points were placed before or after the volume moved."
            )
        return {
            "initial": self.initial.value if self._takes_initial(fixed, frames) else None,
            "landmarks": None if frames or points == (None, None) else points,
        }

    def followers(self, frames: bool) -> list[Node]:
        """The moving landmarks stay on their anatomy, so that more can be added in either view."""
        return [] if frames or self.points[1].value is None else [self.points[1].value]

    def show(self, fixed: Node, frames: bool) -> None:
        self.initial.widget.enabled = self._takes_initial(fixed, frames)
        self._question.visible = not frames and self._in_doubt
        for field in self.points:
            field.widget.enabled = not frames

    @property
    def _in_doubt(self) -> bool:
        points, moving = self.points[1].value, self._moving.value
        return None not in (points, moving) and stayed_behind(points, moving)

    def _takes_initial(self, fixed: Node, frames: bool) -> bool:
        moving = self._moving.value
        if frames:
            return fixed not in (None, moving)
        return moving is None or corrected_start(fixed, moving) is None
