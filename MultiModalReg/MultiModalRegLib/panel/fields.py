"""Widgets that each show and set one entry of the parameter node."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import qt
import slicer

from ..errors import InputError
from ..registration.options import Setting
from ..scene.masks import MASK_CLASSES, Mask
from ..scene.nodes import Node
from ..scene.parameters import Parameters
from .observers import Observers
from .widgets import Widget, row

F = TypeVar("F", bound="ParameterField")


class Fields:
    """Keeps fields and the parameter node equal. Calls ``changed`` after any change, and ``edited`` before a user's."""

    def __init__(self, parameters: Parameters, changed: Callable[[], None], edited: Callable[[], None]) -> None:
        self.parameters = parameters
        self.scene = parameters.scene
        self._changed, self._edited = changed, edited
        self._fields: list[ParameterField] = []
        self._refreshing = False
        self._scene_observers, self._node_observers = Observers(), Observers()
        # Selectors rebuild their rows as an import ends, when the scene already denies that it is busy. So the scene
        # counts as busy until every other observer has heard of the end.
        self._scene_busy = bool(self.scene.IsBatchProcessing())
        self._scene_observers.add(self.scene, self.scene.StartBatchProcessEvent, self._batch_began, math.inf)
        self._scene_observers.add(self.scene, self.scene.EndBatchProcessEvent, self._batch_ended, -math.inf)
        self._scene_observers.add(self.scene, self.scene.NodeRemovedEvent, self.refresh)

    def add(self, form: Widget, label: str, field: F) -> F:
        form.addRow(f"{label}:", field.widget)
        return self.keep(field)

    def add_setting(self, form: Widget, field: "SettingField") -> "SettingField":
        return self.add(form, field.label, field)

    def keep(self, field: F) -> F:
        """For a field that the caller lays out."""
        self._fields.append(field)
        return field

    def on_edit(self, widget: Widget, signal: str, store: Callable[[], None]) -> None:
        def edited(*_: Any) -> None:
            # Selectors also change by themselves while a scene loads or closes, which must not replace what it stores.
            if not self._refreshing and not self._scene_busy:
                self._edited()
                store()

        widget.connect(signal, edited)

    def watch(self, node: Node, *events: Any) -> None:
        """Refresh on a node's events, until the next refresh."""
        for event in events:
            self._node_observers.add(node, event, self.refresh)

    def refresh(self) -> None:
        if self._refreshing or self._scene_busy:
            return
        with self._silenced():
            self._node_observers.clear()
            self.watch(self.parameters.node, "ModifiedEvent")
            for field in self._fields:
                field.show()
            self._changed()

    def close(self) -> None:
        self._refreshing = True
        self._scene_observers.clear()
        self._node_observers.clear()

    def _batch_began(self) -> None:
        self._scene_busy = True

    def _batch_ended(self) -> None:
        self._scene_busy = bool(self.scene.IsBatchProcessing())
        self.refresh()

    @contextmanager
    def _silenced(self) -> Iterator[None]:
        self._refreshing = True
        try:
            yield
        finally:
            self._refreshing = False


class ParameterField(ABC):
    def __init__(self, fields: Fields, name: str, widget: Widget, tip: str) -> None:
        self.fields, self.parameters, self.name, self.widget = fields, fields.parameters, name, widget
        widget.objectName = name
        widget.toolTip = tip

    @abstractmethod
    def show(self) -> None:
        """Make the widget show the stored value."""


class NodeField(ParameterField):
    """One node of the given classes, or none."""

    def __init__(self, fields: Fields, name: str, classes: Sequence[str], tip: str, subclasses: bool = True) -> None:
        super().__init__(fields, name, slicer.qMRMLNodeComboBox(), tip)
        self.widget.nodeTypes = list(classes)
        self.widget.showChildNodeTypes = subclasses
        self.widget.noneEnabled = True
        self.widget.addEnabled = False
        self.widget.removeEnabled = False
        self.widget.setMRMLScene(fields.scene)
        self.widget.connect("nodeAboutToBeRemoved(vtkMRMLNode*)", self._leave)
        # The first follows the text, which under Qt 6 does not change between two nodes of one name.
        for signal in ("currentNodeChanged(vtkMRMLNode*)", "nodeActivated(vtkMRMLNode*)"):
            fields.on_edit(self.widget, signal, self._store)

    @property
    def value(self) -> Node:
        return self.parameters.chosen(self.name)

    def show(self) -> None:
        if self.widget.currentNode() is not self.value:
            self.widget.setCurrentNodeID("" if self.value is None else self.value.GetID())
        if self.value is not None:
            self.fields.watch(self.value, "ModifiedEvent", slicer.vtkMRMLTransformableNode.TransformModifiedEvent)

    def _store(self) -> None:
        self.parameters.choose(self.name, self.widget.currentNode())

    def _leave(self, node: Node) -> None:
        # Left to itself, the selector would go on to a neighbour that the user never chose.
        if node is self.widget.currentNode():
            self.widget.setCurrentNodeID("")


class PointsField(NodeField):
    """A list of landmarks, or none."""

    def __init__(self, fields: Fields, name: str, tip: str) -> None:
        super().__init__(fields, name, ["vtkMRMLMarkupsFiducialNode"], tip)

    def show(self) -> None:
        super().show()
        if (node := self.value) is not None:
            self.fields.watch(node, node.PointAddedEvent, node.PointRemovedEvent, node.PointPositionDefinedEvent)


class NodesField(ParameterField):
    """Any number of nodes of the given classes."""

    def __init__(self, fields: Fields, name: str, classes: Sequence[str], tip: str) -> None:
        super().__init__(fields, name, slicer.qMRMLCheckableNodeComboBox(), tip)
        self.widget.nodeTypes = list(classes)
        self.widget.setMRMLScene(fields.scene)
        fields.on_edit(
            self.widget, "checkedNodesChanged()", lambda: self.parameters.set_nodes(name, self.widget.checkedNodes())
        )

    @property
    def value(self) -> list[Node]:
        return self.parameters.nodes(self.name)

    def show(self) -> None:
        stored = set(self.value)
        for node in stored.symmetric_difference(self.widget.checkedNodes()):
            self.widget.setCheckState(node, qt.Qt.Checked if node in stored else qt.Qt.Unchecked)


class FlagField(ParameterField):
    def __init__(self, fields: Fields, name: str, tip: str, default: bool = False, text: str = "") -> None:
        super().__init__(fields, name, qt.QCheckBox(text), tip)
        self._default = default
        fields.on_edit(self.widget, "toggled(bool)", lambda: self.parameters.set_flag(name, self.widget.checked))

    @property
    def value(self) -> bool:
        return self.parameters.flag(self.name, self._default)

    def show(self) -> None:
        self.widget.checked = self.value


class SettingField(ParameterField):
    """One of the engine's options: a list of choices, a number, or a list that also takes a number."""

    def __init__(self, fields: Fields, setting: Setting, prefix: str = "option") -> None:
        widget = qt.QComboBox() if setting.choices else qt.QDoubleSpinBox()
        super().__init__(fields, f"{prefix}.{setting.name}", widget, setting.help)
        self.setting = setting
        unit = setting.name.rpartition("_")[2]
        self.label = setting.label + f" ({unit})" * (unit in ("mm", "degrees"))
        if setting.choices:
            widget.editable = setting.limits is not None
            widget.insertPolicy = qt.QComboBox.NoInsert
            widget.addItems(list(setting.choices))
            fields.on_edit(widget, "currentTextChanged(QString)", lambda: self._store(widget.currentText))
        else:
            low, high = setting.limits or (-math.inf, math.inf)
            finest = min(abs(number) for number in (low, high, float(setting.default), 1.0) if number)
            widget.decimals = max(2, -math.floor(math.log10(finest)))
            widget.setRange(max(low, -1e9), min(high, 1e9))
            widget.singleStep = 10.0 ** math.floor(math.log10(abs(float(setting.default)) or 1) - 0.5)
            widget.keyboardTracking = False
            fields.on_edit(widget, "valueChanged(double)", lambda: self._store(repr(widget.value)))

    @property
    def value(self) -> str:
        """As typed. The engine's options check it."""
        return self._text.strip()

    @property
    def _text(self) -> str:
        return self.parameters.text(self.name, str(self.setting.default))

    def show(self) -> None:
        if not self.setting.choices:
            with suppress(InputError):
                self.widget.value = self.setting.checked(self.value)
        elif not self.widget.editable:
            self.widget.currentIndex = self.widget.findText(self.value)
        elif self.widget.currentText != self._text:
            self.widget.setEditText(self._text)

    def _store(self, text: str) -> None:
        self.parameters.set_text(self.name, text)


class MaskField(ParameterField):
    """A segmentation with one of its segments, a label map or a box; and whether the region is left out."""

    def __init__(self, fields: Fields, name: str, tip: str) -> None:
        classes = ["vtkMRMLLabelMapVolumeNode" if "Volume" in known else known for known in MASK_CLASSES]
        self.node = NodeField(fields, name, classes, tip)
        self.segments = qt.QComboBox()
        self.segments.toolTip = "The segment that marks the region."
        self.exclude = FlagField(
            fields,
            f"{name}.exclude",
            "Use everything but the region, for example to leave out a resection cavity or an implant.",
            text="Exclude",
        )
        super().__init__(fields, f"{name}.segment", row(self.node.widget, self.segments, self.exclude.widget), tip)
        fields.on_edit(self.segments, "currentIndexChanged(int)", self._store)

    @property
    def value(self) -> Mask | None:
        if self.node.value is None:
            return None
        return Mask(self.node.value, self._segment or None, exclude=self.exclude.value)

    @property
    def _segment(self) -> str:
        """The stored ID. It holds only for the segmentation in which it was chosen."""
        return self.parameters.text(self.name) if self.parameters.chosen(self.name) is self.node.value else ""

    def show(self) -> None:
        self.node.show()
        self.exclude.show()
        node = self.node.value
        self.exclude.widget.enabled = node is not None
        self.segments.visible = segmented = node is not None and bool(node.IsA("vtkMRMLSegmentationNode"))
        if not segmented:
            return
        segmentation = node.GetSegmentation()
        self.fields.watch(node, segmentation.SegmentAdded, segmentation.SegmentRemoved, segmentation.SegmentModified)
        items = [("All segments", "")]
        items += [(segmentation.GetSegment(key).GetName(), key) for key in segmentation.GetSegmentIDs()]
        if items != [(self.segments.itemText(n), self.segments.itemData(n)) for n in range(self.segments.count)]:
            self.segments.clear()
            for text, key in items:
                self.segments.addItem(text, key)
        keys = [key for _, key in items]
        self.segments.currentIndex = keys.index(self._segment) if self._segment in keys else -1

    def _store(self) -> None:
        was_modifying = self.parameters.node.StartModify()
        self.parameters.set_text(self.name, self.segments.currentData or "")
        self.parameters.choose(self.name, self.node.value)
        self.parameters.node.EndModify(was_modifying)
