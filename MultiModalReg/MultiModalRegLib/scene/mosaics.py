"""Stitching volume nodes, or the frames of a sequence, into a mosaic."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..geometry.volume import Volume
from ..mosaicing.options import MosaicOptions
from ..mosaicing.result import Mosaic
from ..registration.result import Verdict
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform, as_linear
from . import view_poses
from .mappings import between, set_from_parent, to_parent
from .nodes import Node, Scene, ancestors, checked_node, in_scene, name_of, quoted, remove_node, set_references
from .placement import VIEW, applied_result
from .records import Record
from .sequences import browsed_sequence, shown_volume
from .tables import add_table
from .volumes import PlacedVolume, add_volume, check_unchanged, checked_volume_node, placed

POSES, COMPOUNDED = "MultiModalReg.MosaicPoses", "MultiModalReg.MosaicVolume"
"""On a mosaic's table of views, which also holds its record."""
Stitched = tuple[Mosaic, Volume | None, Volume | None]
"""The engine's result, the compounded volume and the coverage."""


@dataclass(frozen=True, eq=False)
class SceneMosaic:
    """What ``SceneLogic.mosaic`` returns."""

    result: Mosaic
    view_nodes: tuple[Node, ...]
    """For a sequence, a new volume node for each frame."""
    transform_nodes: tuple[Node, ...]
    """Each view's new parent; None for a view that is not placed, and stays where it was."""
    volume_node: Node
    """The mosaic; None if no two views overlap."""
    coverage_node: Node
    views_table_node: Node
    pairs_table_node: Node

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def reasons(self) -> tuple[str, ...]:
        return self.result.reasons

    def apply(self) -> None:
        """Display the views aligned."""
        view_poses.apply([node for node in self.transform_nodes if node is not None])

    def put_back(self) -> None:
        """Display the views where they were before."""
        view_poses.put_back([node for node in self.transform_nodes if node is not None])


@dataclass(frozen=True, eq=False)
class MosaicRequest:
    """Nodes and settings that have passed every check that takes no time."""

    scene: Scene
    views: list[Node]
    """The volume nodes; or, alone, the one that shows a sequence."""
    options: MosaicOptions


def checked_mosaic_request(scene: Scene, views: Iterable[Node] | Node, **settings: Any) -> MosaicRequest:
    nodes = list(views) if isinstance(views, Iterable) and not isinstance(views, str) else [views]
    options = MosaicOptions.from_keywords(settings)
    for node in nodes:
        checked_node(scene, node, "view", ["vtkMRMLScalarVolumeNode", "vtkMRMLSequenceNode"], "a volume or sequence")
    if len(nodes) == 1 and (nodes[0].IsA("vtkMRMLSequenceNode") or browsed_sequence(scene, nodes[0])):
        nodes = [shown_volume(scene, nodes[0])]
        options.check_count(_browsed(scene, nodes[0])[1].GetNumberOfDataNodes())
    elif len(nodes) < 2:
        raise InputError("Choose at least two views, or one volume that shows a sequence.")
    else:
        options.check_count(len(nodes))
    for node in nodes:
        checked_volume_node(scene, node, "view")
        if nodes.count(node) > 1:
            raise InputError(f"{quoted(node)} is given twice. Give each view once.")
        if not isinstance(between(view_poses.start_parent(node), None), LinearTransform):
            raise InputError(f"{quoted(node)} is under a non-linear transform. Harden it, or take it from under that.")
    return MosaicRequest(scene, nodes, options)


def _browsed(scene: Scene, node: Node) -> tuple[Node, Node]:
    browsed = browsed_sequence(scene, node)
    assert browsed is not None
    return browsed


def _frames(scene: Scene, shown: Node) -> dict[str, Volume]:
    """Each frame in world coordinates. Parents that the browser plays, such as a tracker's, count frame by frame."""
    browser, sequence = _browsed(scene, shown)
    frames = {}
    for number in range(sequence.GetNumberOfDataNodes()):
        index, volume = sequence.GetNthIndexValue(number), placed(sequence.GetNthDataNode(number), None, "frame").volume
        to_world = np.eye(4)
        for above in ancestors(shown):
            played = browser.GetSequenceNode(above)
            pose = None if played is None else played.GetDataNodeAtValue(index, False)
            to_world = as_linear(to_parent(pose or above)).matrix @ to_world
        frames[f"{name_of(sequence)} [{index}]"] = replace(volume, ijk_to_ras=to_world @ volume.ijk_to_ras)
    return frames


class MosaicJob:
    """``run`` it on any thread, and do all else on the main one.

    ``show`` moves the views while it runs. ``abandon`` undoes that, and ``finish`` makes it final.
    """

    def __init__(self, request: MosaicRequest, coverage: bool = False) -> None:
        self.request, self._wants_coverage = request, coverage
        self._from_sequence = len(request.views) == 1
        self._nodes = [] if self._from_sequence else request.views
        self._views = [placed(node, view_poses.start_parent(node), "view") for node in self._nodes]
        self._names = list(map(name_of, self._nodes))
        if self._from_sequence:
            frames = _frames(request.scene, request.views[0])
            self._names, self._views = list(frames), [PlacedVolume(volume) for volume in frames.values()]
        self._poses: list[Node] = []
        self._earlier: list[Node] = []

    def run(
        self,
        progress: ProgressCallback | None = None,
        cancel: CancelCallback | None = None,
        on_poses: Callable[[Sequence[Transform]], object] | None = None,
    ) -> Stitched:
        from ..mosaicing.pipeline import mosaic

        report = Progress(progress, cancel)
        report(0, "Preparing. The first run also builds the kernels.")
        result = mosaic(
            [view.displayed() for view in self._views],
            names=[f'view {number} ("{name}")' for number, name in enumerate(self._names, 1)],
            progress=report.part(0, 0.8),
            cancel=cancel,
            on_poses=on_poses,
            **asdict(self.request.options),
        )
        if not any(view.placed for view in result.views):
            return result, None, None
        volume = result.compound(progress=report.part(0.8, 1), cancel=cancel)
        return result, volume, result.coverage() if self._wants_coverage else None

    def show(self, transforms: Sequence[Transform]) -> None:
        """Put each view under its transform node, and set that."""
        scene = self.request.scene
        if not self._poses:
            if self._from_sequence:
                self._nodes = [
                    add_volume(scene, view.volume, name) for view, name in zip(self._views, self._names, strict=True)
                ]
            elif not all(in_scene(scene, node) for node in self._nodes):
                return
            self._earlier = [applied_result(node, VIEW) for node in self._nodes]
            linear = self.request.options.model == "rigid"
            self._poses = [view_poses.insert(scene, node, linear) for node in self._nodes]
        for pose, view, transform in zip(self._poses, self._views, transforms, strict=True):
            set_from_parent(pose, view.to_world.inverse() @ transform @ view.to_world)

    def abandon(self) -> None:
        """Leave the scene as it was."""
        for number in range(len(self._poses)):
            self._withdraw(number)
        for node in self._nodes if self._from_sequence and self._poses else []:
            remove_node(self.request.scene, node)
        self._poses = []

    def _withdraw(self, number: int) -> None:
        view_poses.withdraw(self.request.scene, self._poses[number], self._earlier[number])

    def finish(self, outcome: Stitched) -> SceneMosaic:
        result, volume, coverage = outcome
        scene = self.request.scene
        try:
            self._check_unchanged()
        except InputError:
            self.abandon()
            raise
        self.show(result.transforms)
        for number, view in enumerate(result.views):
            if not view.placed:
                self._withdraw(number)
        poses = tuple(pose if view.placed else None for pose, view in zip(self._poses, result.views, strict=True))
        self._poses = []
        volume_node = None if volume is None else add_volume(scene, volume, "Mosaic")
        name = "Mosaic" if volume_node is None else name_of(volume_node)
        coverage_node = None if coverage is None else add_volume(scene, coverage, f"{name} coverage")
        views_table, pairs_table = self._tables(name, result)
        options = asdict(result.options)
        record = Record(
            str(result.verdict),
            list(result.reasons),
            options,
            result.options.metric,
            result.device_reason,
            result.seconds,
        )
        record.write(views_table)
        set_references(views_table, POSES, [pose for pose in poses if pose is not None])
        set_references(views_table, COMPOUNDED, [node for node in (volume_node, coverage_node) if node is not None])
        return SceneMosaic(result, tuple(self._nodes), poses, volume_node, coverage_node, views_table, pairs_table)

    def _check_unchanged(self) -> None:
        scene = self.request.scene
        for node, view in [] if self._from_sequence else zip(self._nodes, self._views, strict=True):
            check_unchanged(scene, node, view)
            now = between(view_poses.start_parent(node), None)
            if not (isinstance(now, LinearTransform) and np.allclose(now.matrix, as_linear(view.to_world).matrix)):
                raise InputError(f"{view.name} was moved during the run, so the result was discarded. Run it again.")
        if any(
            node.GetParentTransformNode() is not pose or not in_scene(scene, node)
            for node, pose in zip(self._nodes, self._poses, strict=False)
        ):
            raise InputError("A view or its transform was removed during the run, so the result was discarded.")

    def _tables(self, name: str, result: Mosaic) -> tuple[Node, Node]:
        views, pairs, names = result.views, result.pairs, self._names
        by_view: dict[str, list[str] | np.ndarray] = {
            "Number": np.arange(len(views)) + 1,
            "View": names,
            "Verdict": [str(view.verdict) for view in views],
            "Motion (mm)": np.array([view.motion_mm for view in views]),
            "Motion (degrees)": np.array([view.motion_degrees for view in views]),
        }
        if result.options.model == "deformable":
            by_view["Bending (mm)"] = np.array([view.bending_mm for view in views])
            by_view["Uncertainty (mm)"] = np.array([view.uncertainty_mm for view in views])
        by_view["Reasons"] = [" ".join(view.reasons) for view in views]
        by_pair: dict[str, list[str] | np.ndarray] = {
            "First view": [names[pair.first] for pair in pairs],
            "Second view": [names[pair.second] for pair in pairs],
            "Overlap": np.array([pair.overlap for pair in pairs]),
            "Correlation": np.array([pair.correlation for pair in pairs]),
            "Residual (mm)": np.array([pair.residual_mm for pair in pairs]),
            "Strain (mm)": np.array([pair.strain_mm for pair in pairs]),
        }
        return add_table(self.request.scene, f"{name} views", by_view), add_table(
            self.request.scene, f"{name} pairs", by_pair
        )
