"""The section that gives the checks of TG-132 for any transform node."""

from collections.abc import Callable, Iterator
from typing import Any

from ..evaluation.checks import Evaluation
from ..registration.settings import Setting
from ..scene import SceneEvaluation, SceneLogic
from ..scene.evaluation import LABEL_CLASSES, SceneEvaluationJob
from ..scene.nodes import Node, quoted
from ..scene.placement import MOVING
from . import dialogs
from .fields import Fields, NodeField, PointsField, SettingField
from .result_box import ResultBox
from .run_bar import RunBar
from .widgets import row, section, show_text, show_verdict, text_label

_TRANSFORMS = ["vtkMRMLTransformNode"]
_SIDES = ("fixed", "moving")
_TOLERANCE = Setting(
    "tolerance_mm",
    "auto",
    "Tolerance",
    "The error in mm up to which landmarks and structures count as aligned. auto is 3, and less for a small scan.",
    choices=("auto",),
    limits=(0.001, 10000),
)


class ChecksSection:
    """``volumes`` gives the fixed and the moving volume of a transform that is no result of ours."""

    def __init__(
        self,
        logic: SceneLogic,
        fields: Fields,
        bar: RunBar,
        result: ResultBox,
        volumes: Callable[[], tuple[Node, Node]],
        device: SettingField,
    ) -> None:
        self._logic, self._fields, self._bar, self._result = logic, fields, bar, result
        self._volumes, self._device = volumes, device
        self._checked: tuple[Any, ...] = ()
        self.widget, form = section("Checks (TG-132)", "Measure any transform. Nothing here affects a registration.")
        tip = "Any transform that aligns the moving volume with the fixed one, also another tool's."
        self.transform = fields.add(form, "Transform", NodeField(fields, "checks.transform", _TRANSFORMS, tip))
        self.transform.widget.noneDisplay = "The result above"
        tip = "Points in the {} volume, as in the Before view unless they follow it. They pair by label or order."
        self.points = [
            fields.add(form, f"{side.capitalize()} points", PointsField(fields, f"{side}_landmarks", tip.format(side)))
            for side in _SIDES
        ]
        tip = "A segmentation or label map of the {} volume. Segments pair by name, and labels by value."
        self.labels = [
            fields.add(
                form,
                f"{side.capitalize()} structures",
                NodeField(fields, f"{side}_labels", LABEL_CLASSES, tip.format(side)),
            )
            for side in _SIDES
        ]
        tip = "For inverse consistency: a second registration, made with fixed and moving swapped."
        self.backward = fields.add(form, "Backward", NodeField(fields, "checks.backward", _TRANSFORMS, tip))
        self.tolerance = fields.add_setting(form, SettingField(fields, _TOLERANCE, "checks"))
        self.status, self.verdict, self.reasons, self.figures = (text_label() for _ in range(4))
        self.check_button = bar.button(
            "Check",
            "Measure the transform, and add a table for the points and one for the structures.",
            self._check,
            self.status,
        )
        self.report_button = bar.button(
            "Save report",
            "Save these checks with pictures as one web page.",
            lambda: self._save(self._node, True),
            self.status,
        )
        for widget in (
            row(self.check_button, self.report_button),
            self.status,
            self.verdict,
            self.reasons,
            self.figures,
        ):
            form.addRow(widget)

    def show(self) -> None:
        self.check_button.enabled = self.report_button.enabled = self._node is not None
        for label in (self.verdict, self.reasons, self.figures):
            label.visible = self._is_checked

    def save_report(self, node: Node) -> None:
        """The report on a result. If checks of it are on display, it has them, since they may lower its verdict."""
        self._save(node, node is self._node and self._is_checked)

    @property
    def _node(self) -> Node:
        return self.transform.value or self._result.chosen.value

    @property
    def _is_checked(self) -> bool:
        return self._node is not None and self._checked == self._subject

    @property
    def _subject(self) -> tuple[Any, ...]:
        chosen = (field.value for field in (*self.points, *self.labels, self.backward))
        return self._node, self._node.GetTransformToWorldMTime(), self.tolerance.value, *chosen

    def _evidence(self) -> dict[str, Any]:
        tolerance_mm = _TOLERANCE.checked(self.tolerance.value)
        evidence = {"backward": self.backward.value, "tolerance_mm": None if tolerance_mm == "auto" else tolerance_mm}
        for name, fields in (("landmarks", self.points), ("labels", self.labels)):
            pair = tuple(field.value for field in fields)
            evidence[name] = None if pair == (None, None) else pair
        return evidence

    def _job(self, node: Node, with_evidence: bool) -> SceneEvaluationJob:
        volumes = self._volumes() if node.GetNodeReference(MOVING) is None else ()
        evidence = self._evidence() if with_evidence else {}
        subject = self._result.run_of(node) or node
        return self._logic.evaluation_job(subject, *volumes, device=self._device.value, **evidence)

    def _check(self) -> None:
        subject = self._subject
        self._bar.run(self._job(self._node, True), self._device.value, lambda done: self._present(done, subject))

    def _present(self, done: SceneEvaluation, subject: tuple[Any, ...]) -> None:
        lines = list(_figures(done.evaluation))
        if tables := [quoted(table) for table in (done.landmark_table, done.label_table) if table is not None]:
            lines.append(f"Each is listed in {' and '.join(tables)}.")
        show_verdict(self.verdict, str(done.evaluation.verdict))
        show_text(self.reasons, "\n".join(done.evaluation.reasons))
        show_text(self.figures, "\n".join(lines))
        self._checked = subject
        self._fields.refresh()

    def _save(self, node: Node, with_evidence: bool) -> None:
        job = self._job(node, with_evidence)
        dialogs.save_report(self._bar, lambda path: job.write_report(job.run(), path))


def _figures(found: Evaluation) -> Iterator[str]:
    if points := found.landmarks:
        count, before_mm = len(points.labels), points.before_mm
        yield f"Landmark error of {count} pairs: mean {points.mean_mm:.2f} mm, largest {points.max_mm:.2f} mm"
        yield f"Landmark error before: mean {before_mm.mean():.2f} mm, largest {before_mm.max():.2f} mm"
    if labels := found.labels:
        before, after = labels.mean.before, labels.mean.after
        yield f"Mean Dice: {after.dice:.3f} (before: {before.dice:.3f})"
        yield f"Surface distance: mean {after.mean_mm:.2f} mm, 95% {after.p95_mm:.2f} mm"
    trip, motion = found.inverse_consistency, found.motion
    way_back = "backward transform" if trip.independent else "own inverse"
    yield f"Jacobian: {found.jacobian.min:.2f} to {found.jacobian.max:.2f}"
    yield f"Inverse consistency ({way_back}): mean {trip.mean_mm:.2f} mm, largest {trip.max_mm:.2f} mm"
    yield "Shift: R {:+z.1f}, A {:+z.1f}, S {:+z.1f} mm".format(*motion.shift_mm)
    yield "Rotation about: R {:+z.1f}°, A {:+z.1f}°, S {:+z.1f}°".format(*motion.rotation_degrees)
