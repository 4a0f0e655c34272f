"""The checks of ``evaluate`` on any transform node."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..evaluation.checks import Evaluation, evaluate
from ..evaluation.structures import StructureErrors
from ..evaluation.verdict import Verdict
from ..geometry.structures import Structures
from ..geometry.volume import Volume
from ..io.files import FilePath
from ..registration.result import Result
from ..transforms.base import Transform
from ..transforms.grids import grid_around
from ..transforms.linear import LinearTransform
from .corrections import is_corrected
from .landmarks import add_landmark_table, paired_points
from .nodes import Node, Scene, checked_node, name_of, quoted
from .placement import FIXED, MOVING
from .places import steering_points
from .records import RECORD_ATTRIBUTE, read_record
from .registration import SceneRegistration
from .sides import Sides
from .structures import structures_of
from .tables import add_table
from .volumes import PlacedVolume, checked_volume_node, placed

LABEL_CLASSES = ("vtkMRMLSegmentationNode", "vtkMRMLScalarVolumeNode")


@dataclass(frozen=True, eq=False)
class SceneEvaluation:
    """What ``SceneLogic.evaluate`` returns."""

    evaluation: Evaluation
    landmark_table: Node
    label_table: Node
    _job: "SceneEvaluationJob" = field(repr=False)

    def write_report(self, path: FilePath, *, title: str = "") -> None:
        """Write a report as one ``.html`` file, with a ``.json`` file beside it. Existing ones are replaced."""
        self._job.write_report(self.evaluation, path, title)


@dataclass(frozen=True)
class _Recorded:
    transform: Transform
    verdict: Verdict
    reasons: list[str]
    steering_ras: np.ndarray | None


class SceneEvaluationJob:
    """Make it and ``finish`` it on the main thread; ``run`` it on any. Nothing in the scene changes before the end."""

    def __init__(
        self,
        scene: Scene,
        transform: Node | SceneRegistration,
        fixed: Node = None,
        moving: Node = None,
        *,
        landmarks: tuple[Node, Node] | None = None,
        labels: tuple[Node, Node] | None = None,
        backward: Node = None,
        tolerance_mm: float | None = None,
        device: str = "auto",
    ) -> None:
        run = transform if isinstance(transform, SceneRegistration) else None
        node: Node = transform if run is None else run.transform_node
        sides = Sides(_checked_transform(scene, node, "transform"), moving)
        self._result = run.result if run and run.current and fixed is None and moving is None else None
        self._scene, self._name = scene, name_of(node)
        self._subject: Transform | _Recorded = sides.transform
        if node.GetAttribute(RECORD_ATTRIBUTE) and not is_corrected(node):
            record = read_record(node)
            self._subject = _Recorded(sides.transform, Verdict(record.verdict), record.reasons, steering_points(node))
        volumes = {"fixed": fixed or node.GetNodeReference(FIXED), "moving": moving or node.GetNodeReference(MOVING)}
        self._scans = {
            side: _placed(checked_volume_node(scene, volume, f"{side} volume"), sides.to_world(volume, side))
            for side, volume in volumes.items()
            if volume is not None
        }
        self._keywords: dict[str, Any] = {"tolerance_mm": tolerance_mm, "device": device}
        if landmarks is not None:
            self._keywords["landmarks"], self._keywords["landmark_labels"] = paired_points(scene, sides, *landmarks)
        if backward is not None:
            self._keywords["backward"] = sides.backward(_checked_transform(scene, backward, "backward transform"))
        self._labels = []
        if labels is not None:
            if labels[0] is labels[1] and labels[0] is not None:
                raise InputError(f"{quoted(labels[0])} is chosen twice. Choose the labels of each volume.")
            for side, each in zip(("fixed", "moving"), labels, strict=True):
                checked_node(scene, each, f"{side} labels", LABEL_CLASSES, "a segmentation or label map")
                content = structures_of(each) if each.IsA("vtkMRMLSegmentationNode") else placed(each, None).volume
                self._labels.append((content, sides.to_world(each, side)))

    def scans(self, report: Progress) -> dict[str, Volume]:
        """The fixed volume as displayed and the moving one at its start, as far as they were given."""
        return {side: volume.displayed(report.check) for side, volume in self._scans.items()}

    def run(self, progress: ProgressCallback | None = None, cancel: CancelCallback | None = None) -> Evaluation:
        report = Progress(progress, cancel)
        scans, keywords = self.scans(report), dict(self._keywords)
        if self._labels:
            keywords["labels"] = tuple(_in_world(*each, report) for each in self._labels)
        return evaluate(
            self._subject, scans.get("fixed"), scans.get("moving"), **keywords, progress=progress, cancel=cancel
        )

    def write_report(self, evaluation: Evaluation, path: FilePath, title: str = "") -> None:
        """On any thread. For a run that was given, it has the error map, the rival pose and the convergence too."""
        from ..report.overlays import Comparison
        from ..report.registration import evaluation_report, registration_report

        scans = self.scans(Progress())
        view = Comparison(scans["fixed"], scans["moving"], evaluation.transform) if len(scans) == 2 else None
        if view and self._result and _unmoved(self._result, evaluation.transform, scans["fixed"]):
            registration_report(self._result, evaluation, view, scans, {}, title).save(path)
        else:
            evaluation_report(evaluation, view, scans, {}, title).save(path)

    def finish(self, evaluation: Evaluation) -> SceneEvaluation:
        """Add a table of the landmarks and one of the labels, for those that were given."""
        points, labels = evaluation.landmarks, evaluation.labels
        return SceneEvaluation(
            evaluation,
            points and add_landmark_table(self._scene, self._name, points),
            labels and _add_label_table(self._scene, self._name, labels),
            self,
        )


def _checked_transform(scene: Scene, node: Node, what: str) -> Node:
    return checked_node(scene, node, what, ["vtkMRMLTransformNode"], "a transform")


def _unmoved(result: Result, transform: Transform, fixed: Volume) -> bool:
    """Whether the world is still the one that the run saw. A volume may have been given another parent since."""
    return bool(np.allclose(result.transform(fixed.corners_ras), transform(fixed.corners_ras), rtol=0, atol=0.01))


def _placed(node: Node, to_world: Transform) -> PlacedVolume:
    return replace(placed(node, None), to_world=to_world)


def _in_world(labels: Volume | Structures, to_world: Transform, report: Progress) -> Volume | Structures:
    if isinstance(labels, Volume):
        return PlacedVolume(replace(labels, kind="labels"), to_world, labels=True).displayed(report.check)
    if isinstance(to_world, LinearTransform):

        def moved(volume: Any) -> Any:
            return volume and replace(volume, ijk_to_ras=to_world.matrix @ volume.ijk_to_ras)

        members = tuple(replace(structure, region=moved(structure.region)) for structure in labels)
        return replace(labels, members=members, grid=moved(labels.grid))
    from ..masks.carrying import carry_structures

    grid = grid_around(labels.grid or labels.mask(), to_world)
    return carry_structures(labels, to_world.inverse(), like=grid, form="voxels", cancel=report.cancel)


def _add_label_table(scene: Scene, name: str, errors: StructureErrors) -> Node:
    rows = [*errors.each, errors.mean]
    columns: dict[str, Any] = {"Structure": [row.name for row in rows]}
    for figure, title in (
        ("dice", "Dice {}"),
        ("mean_mm", "Mean distance {} (mm)"),
        ("p95_mm", "95% distance {} (mm)"),
    ):
        for when in ("before", "after"):
            columns[title.format(when)] = np.array([getattr(getattr(row, when), figure) for row in rows])
    return add_table(scene, f"{name} labels", columns)
