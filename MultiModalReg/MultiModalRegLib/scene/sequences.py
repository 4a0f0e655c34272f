"""Registering a sequence frame by frame into a sequence of transforms."""

from dataclasses import dataclass

import numpy as np
import slicer

from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..registration.result import Result, Verdict
from ..transforms.linear import as_linear
from .inputs import Inputs, Request
from .mappings import node_of
from .nodes import Node, Scene, add_node, checked_node, in_scene, name_of, nodes_of, quoted
from .placement import install
from .records import Record
from .tables import add_table
from .volumes import check_unchanged


@dataclass(frozen=True, eq=False)
class SequenceRegistration:
    """What ``SceneLogic.register_sequence`` returns."""

    results: tuple[Result | None, ...]
    """The engine's result for each frame; None for a frame that could not be used."""
    verdicts: tuple[Verdict, ...]
    sequence_node: Node
    """A transform for each frame. A failed frame's leaves it where it was."""
    transform_node: Node
    """The transform of the frame on display, and the moving volume's parent."""
    table_node: Node
    """Each frame's verdict, motion and reasons."""


def browsed_sequence(scene: Scene, volume: Node) -> tuple[Node, Node] | None:
    """The browser and the sequence whose current frame a volume node shows."""
    for browser in nodes_of(scene, "vtkMRMLSequenceBrowserNode"):
        if (sequence := browser.GetSequenceNode(volume)) is not None:
            return browser, sequence
    return None


def shown_volume(scene: Scene, node: Node) -> Node:
    """The volume node that shows a sequence's frames, given itself or the sequence."""
    classes = ["vtkMRMLSequenceNode", "vtkMRMLScalarVolumeNode"]
    checked_node(scene, node, "moving sequence", classes, "a sequence or volume")
    if not node.IsA("vtkMRMLSequenceNode"):
        if browsed_sequence(scene, node) is None:
            raise InputError(f"The moving volume {quoted(node)} is not part of a sequence.")
        return node
    for browser in nodes_of(scene, "vtkMRMLSequenceBrowserNode"):
        if browser.IsSynchronizedSequenceNode(node, True) and (proxy := browser.GetProxyNode(node)) is not None:
            return proxy
    raise InputError(f"No sequence browser shows {quoted(node)}. Add it to one in the module Sequences.")


class SequenceJob:
    """Make it and ``finish`` it on the main thread; ``run`` it on any. Nothing in the scene changes before the end."""

    def __init__(self, request: Request) -> None:
        self.request = request
        browsed = browsed_sequence(request.scene, request.moving)
        if browsed is None or not browsed[1].GetNumberOfDataNodes():
            raise InputError(f"The moving volume {quoted(request.moving)} is not part of a sequence.")
        self._browser, self._sequence = browsed
        self._inputs = Inputs(request)
        count = self._sequence.GetNumberOfDataNodes()
        self._indices = [self._sequence.GetNthIndexValue(n) for n in range(count)]
        self._frames = [self._inputs.frame(self._sequence.GetNthDataNode(n)) for n in range(count)]

    def run(
        self, progress: ProgressCallback | None = None, cancel: CancelCallback | None = None
    ) -> list[Result | InputError]:
        outcomes: list[Result | InputError] = []
        count = len(self._frames)

        def relabelled(fraction: float, message: str) -> None:
            if progress:
                progress(fraction, f"Frame {len(outcomes) + 1} of {count}: {message}")

        for n, frame in enumerate(self._frames):
            try:
                outcomes.append(self._inputs.register(frame, Progress(relabelled, cancel, n / count, (n + 1) / count)))
            except InputError as error:  # The first frames of a dynamic PET are often blank.
                outcomes.append(error)
        errors = [outcome for outcome in outcomes if isinstance(outcome, InputError)]
        if len(errors) == count:
            raise errors[0]
        return outcomes

    def finish(self, outcomes: list[Result | InputError]) -> SequenceRegistration:
        inputs, scene, fixed, moving = self._inputs, self.request.scene, self.request.fixed, self.request.moving
        if not all(in_scene(scene, node) for node in (moving, self._sequence, self._browser)):
            raise InputError("The sequence was deleted during the run, so the result was discarded.")
        if fixed is not moving:
            check_unchanged(scene, fixed, inputs.fixed)
        parent = inputs.result_parent()
        results = tuple(outcome if isinstance(outcome, Result) else None for outcome in outcomes)
        records = [
            Record.of(outcome, inputs.moving_mask_centre)
            if isinstance(outcome, Result)
            else Record(str(Verdict.FAILED), [str(outcome)], moving_mask_centre=inputs.moving_mask_centre)
            for outcome in outcomes
        ]
        name = f"{name_of(self._sequence)} to {'its frame' if fixed is moving else name_of(fixed)}"
        transforms = self._transforms(results, records)
        add_node(scene, transforms, f"{name} sequence")
        proxy = slicer.vtkMRMLTransformNode()
        shown = self._browser.GetMasterSequenceNode().GetNthIndexValue(max(self._browser.GetSelectedItemNumber(), 0))
        proxy.CopyContent(transforms.GetDataNodeAtValue(shown, False) or transforms.GetNthDataNode(0))
        install(scene, proxy, name, parent, None if fixed is moving else fixed, moving, self.request.followers)
        # In one step, or Slicer makes a proxy of its own for the new sequence.
        was_modifying = self._browser.StartModify()
        self._browser.AddSynchronizedSequenceNodeID(transforms.GetID())
        self._browser.AddProxyNode(proxy, transforms, False)
        self._browser.SetOverwriteProxyName(transforms, False)
        self._browser.EndModify(was_modifying)
        columns: dict[str, list[str] | np.ndarray] = {
            "Frame": self._indices,
            "Verdict": [record.verdict for record in records],
            "Motion (mm)": np.array([result.motion_mm if result else np.nan for result in results]),
            "Motion (degrees)": np.array([result.motion_degrees if result else np.nan for result in results]),
            "Reasons": [" ".join(record.reasons) for record in records],
        }
        table = add_table(scene, f"{name} verdicts", columns)
        verdicts = tuple(Verdict(record.verdict) for record in records)
        return SequenceRegistration(results, verdicts, transforms, proxy, table)

    def _transforms(self, results: tuple[Result | None, ...], records: list[Record]) -> Node:
        sequence = slicer.vtkMRMLSequenceNode()
        sequence.SetIndexName(self._sequence.GetIndexName())
        sequence.SetIndexUnit(self._sequence.GetIndexUnit())
        sequence.SetIndexType(self._sequence.GetIndexType())
        for index, result, record in zip(self._indices, results, records, strict=True):
            transform = result.transform if result and result.verdict != Verdict.FAILED else as_linear(None)
            # A sequence holds nodes of one class, and only the general one takes deformations too.
            node = node_of(self._inputs.from_parent(transform), linear_class=False)
            record.write(node)
            sequence.SetDataNodeAtValue(node, index)
        return sequence
