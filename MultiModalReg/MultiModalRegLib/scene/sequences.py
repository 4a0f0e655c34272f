"""Correcting the motion in a sequence, into a sequence of transforms."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import slicer

from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..evaluation.verdict import Verdict, judge
from ..geometry.time_series import TimeSeries
from ..geometry.volume import Volume
from ..io.files import FilePath
from ..jobs.motion_arguments import INTERPOLATION
from ..transforms.linear import IDENTITY
from .fusion import copy_look
from .inputs import Inputs, Request
from .mappings import node_of
from .nodes import Node, Scene, add_node, checked_node, in_scene, name_of, nodes_of, quoted, set_parent
from .placement import install
from .records import Record
from .tables import add_table
from .volumes import check_unchanged, node_of_volume

if TYPE_CHECKING:
    from ..motion.result import FrameResult, MotionCorrection


@dataclass(frozen=True, eq=False)
class SequenceRegistration:
    """What ``SceneLogic.register_sequence`` returns."""

    correction: "MotionCorrection"
    """The engine's result. Its transforms map world points of the reference to each frame at its start."""
    verdicts: tuple[Verdict, ...]
    """For each frame, the graver of its own verdict and that of the registration to a fixed volume."""
    sequence_node: Node
    """A transform for each frame. If the whole correction has failed, they leave the frames where they were."""
    transform_node: Node
    """The transform of the frame on display, and the moving volume's parent."""
    table_node: Node
    """Each frame's verdict, motion, six parameters, framewise displacement and reasons."""
    resampled_node: Node = None
    """The volume that shows a new sequence of the corrected frames, if that was asked for."""

    @property
    def results(self) -> "tuple[FrameResult, ...]":
        return self.correction.frames

    def write_report(self, path: FilePath, *, title: str = "") -> None:
        """Write a report as one ``.html`` file, with a ``.json`` file beside it. Existing ones are replaced."""
        from ..report.motion import write_motion_report

        write_motion_report(self.correction, path, title=title)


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

    def __init__(self, request: Request, to_mean: bool, resample: bool, interpolation: str) -> None:
        """A sequence that is its own fixed volume is aligned with the frame on display or, ``to_mean``, its mean."""
        self.request = request
        self._wants_resampled, self._interpolation = resample, str(INTERPOLATION.checked(interpolation))
        self._resampled: list[Volume] = []
        browsed = browsed_sequence(request.scene, request.moving)
        if browsed is None or not browsed[1].GetNumberOfDataNodes():
            raise InputError(f"The moving volume {quoted(request.moving)} is not part of a sequence.")
        self._browser, self._sequence = browsed
        self._inputs = Inputs(request)
        count = self._sequence.GetNumberOfDataNodes()
        self._indices = [self._sequence.GetNthIndexValue(n) for n in range(count)]
        self._frames = [self._inputs.frame(self._sequence.GetNthDataNode(n)) for n in range(count)]
        on_display = max(self._sequence.GetItemNumberFromIndexValue(self._shown_index(), False), 0)
        self._own_reference: int | str = "mean" if to_mean else on_display

    def run(self, progress: ProgressCallback | None = None, cancel: CancelCallback | None = None) -> "MotionCorrection":
        from ..motion.pipeline import correct_motion

        request, report = self.request, Progress(progress, cancel)
        report(0, "Preparing. The first run also builds the kernels.")
        frames = TimeSeries(len(self._frames), lambda ns: (self._frames[n].displayed(report.check) for n in ns))
        fixed, masks = self._inputs.displayed_fixed(report)
        own, in_frames = request.fixed is request.moving, self._inputs.moving_mask(frames.first, report)
        share = 0.7 if self._wants_resampled else 1
        correction = correct_motion(
            frames,
            self._own_reference if own else fixed,
            mask=(in_frames or masks.get("fixed_mask")) if own else in_frames,
            reference_mask=None if own else masks.get("fixed_mask"),
            rigidity_mask=masks.get("rigidity_mask"),
            initial=self._inputs.initial,
            progress=report.part(0, share),
            cancel=cancel,
            **asdict(request.options),
        )
        self._resampled = []
        if self._wants_resampled and correction.verdict != Verdict.FAILED:
            for number, frame in enumerate(correction.corrected(interpolation=self._interpolation)):
                report.part(share, 1)(number / len(frames), "Resampling")
                self._resampled.append(frame)
        return correction

    def finish(self, correction: "MotionCorrection") -> SequenceRegistration:
        inputs, scene, fixed, moving = self._inputs, self.request.scene, self.request.fixed, self.request.moving
        if not all(in_scene(scene, node) for node in (moving, self._sequence, self._browser)):
            raise InputError("The sequence was deleted during the run, so the result was discarded.")
        if fixed is not moving:
            check_unchanged(scene, fixed, inputs.fixed)
        parent = inputs.result_parent()
        records = [self._record(correction, frame) for frame in correction.frames]
        own = "its mean" if self._own_reference == "mean" else "its frame"
        name = f"{name_of(self._sequence)} to {own if fixed is moving else name_of(fixed)} ({correction.options.model})"
        transforms = self._transforms(correction, records)
        add_node(scene, transforms, f"{name} sequence")
        proxy = slicer.vtkMRMLTransformNode()
        proxy.CopyContent(self._on_display(transforms))
        install(scene, proxy, name, parent, None if fixed is moving else fixed, moving, self.request.followers)
        self._browse(transforms, proxy)
        columns: dict[str, list[str] | np.ndarray] = {
            "Frame": self._indices,
            "Verdict": [record.verdict for record in records],
            "Motion (mm)": np.array([frame.motion_mm for frame in correction.frames]),
            "Motion (degrees)": np.array([frame.motion_degrees for frame in correction.frames]),
            "Reasons": [" ".join(record.reasons) for record in records],
        }
        table = add_table(scene, f"{name} verdicts", columns | correction.table, digits=6)
        verdicts = tuple(Verdict(record.verdict) for record in records)
        resampled = self._add_resampled(f"{name} resampled", parent) if self._resampled else None
        return SequenceRegistration(correction, verdicts, transforms, proxy, table, resampled)

    def _browse(self, sequence: Node, proxy: Node) -> None:
        # In one step, or Slicer makes a proxy of its own for the new sequence.
        was_modifying = self._browser.StartModify()
        self._browser.AddSynchronizedSequenceNodeID(sequence.GetID())
        self._browser.AddProxyNode(proxy, sequence, False)
        self._browser.SetOverwriteProxyName(sequence, False)
        self._browser.EndModify(was_modifying)

    def _new_sequence(self) -> Node:
        sequence = slicer.vtkMRMLSequenceNode()
        sequence.SetIndexName(self._sequence.GetIndexName())
        sequence.SetIndexUnit(self._sequence.GetIndexUnit())
        sequence.SetIndexType(self._sequence.GetIndexType())
        return sequence

    def _add_resampled(self, name: str, parent: Node) -> Node:
        scene, sequence, to_parent = self.request.scene, self._new_sequence(), self._inputs.world_to_parent.matrix
        for index in self._indices:
            frame = self._resampled.pop(0)  # Each is let go as soon as VTK has its copy.
            sequence.SetDataNodeAtValue(node_of_volume(replace(frame, ijk_to_ras=to_parent @ frame.ijk_to_ras)), index)
        add_node(scene, sequence, f"{name} sequence")
        proxy = slicer.vtkMRMLScalarVolumeNode()
        proxy.CopyContent(self._on_display(sequence))
        add_node(scene, proxy, name).CreateDefaultDisplayNodes()
        set_parent(proxy, parent)
        self._browse(sequence, proxy)
        copy_look(self.request.moving, proxy)
        return proxy

    def _on_display(self, sequence: Node) -> Node:
        return sequence.GetDataNodeAtValue(self._shown_index(), False) or sequence.GetNthDataNode(0)

    def _shown_index(self) -> str:
        return self._browser.GetMasterSequenceNode().GetNthIndexValue(max(self._browser.GetSelectedItemNumber(), 0))

    def _record(self, correction: "MotionCorrection", frame: "FrameResult") -> Record:
        findings = [(frame.verdict, reason) for reason in frame.reasons]
        if correction.verdict == Verdict.FAILED:
            findings.insert(0, (Verdict.FAILED, correction.reasons[0]))
        elif registration := correction.registration:
            findings += [(registration.verdict, reason) for reason in registration.reasons]
        verdict, reasons = judge(findings)
        return Record(
            str(verdict),
            reasons,
            asdict(correction.options),
            device=correction.device_reason,
            seconds=correction.seconds,
            moving_mask_centre=self._inputs.moving_mask_centre,
        )

    def _transforms(self, correction: "MotionCorrection", records: list[Record]) -> Node:
        sequence = self._new_sequence()
        for index, found, record in zip(self._indices, correction.transforms, records, strict=True):
            transform = IDENTITY if correction.verdict == Verdict.FAILED else found
            # A sequence holds nodes of one class, and only the general one takes deformations too.
            node = node_of(self._inputs.from_parent(transform), linear_class=False)
            record.write(node)
            sequence.SetDataNodeAtValue(node, index)
        return sequence
