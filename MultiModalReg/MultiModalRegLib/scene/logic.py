"""``SceneLogic``: nodes in, transform node out."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..geometry.volume import Volume, checked_volume
from ..jobs.motion_arguments import INTERPOLATION
from ..transforms.base import Transform
from . import error_maps, fusion, placement, places, steering
from .corrections import is_corrected
from .evaluation import SceneEvaluation, SceneEvaluationJob
from .inputs import checked_request
from .landmarks import SceneLandmarkErrors, measure_landmarks
from .mappings import between, node_of
from .mosaics import MosaicJob, SceneMosaic, checked_mosaic_request
from .nodes import Node, Scene, add_node, checked_node, name_of, quoted
from .radiotherapy import Carried, CarryJob
from .records import Record, read_record
from .registration import ErrorMapJob, RegistrationJob, SceneRegistration
from .samples import Sample, load_sample
from .sequences import SequenceJob, SequenceRegistration, shown_volume
from .volumes import add_volume, checked_volume_node, placed


class SceneLogic:
    """Registration in an MRML scene. Call it from the main thread.

    Where a method takes a ``result``, give what ``register`` returned, its transform node, or the moving volume that it
    is applied to.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    def ensure_packages(self) -> None:
        """Called before any work on a device. Inside Slicer it offers to install what is missing."""

    def register(
        self,
        fixed: Node,
        moving: Node,
        *,
        progress: ProgressCallback | None = None,
        cancel: CancelCallback | None = None,
        **settings: Any,
    ) -> SceneRegistration:
        """Align ``moving`` with ``fixed`` as displayed, and apply the result unless its verdict is ``failed``.

        ``settings`` are the options, masks, ``initial`` and ``landmarks`` of the engine's ``register``, as nodes or
        ``Mask``; ``followers``, nodes that move along; ``output``, a transform node that takes the result; and
        ``resample`` and ``jacobian``, which each add a volume. A result that was corrected by hand is the start.
        """
        job = self.registration_job(fixed, moving, **settings)
        return job.finish(job.run(progress, cancel))

    def registration_job(
        self, fixed: Node, moving: Node, *, resample: bool = False, jacobian: bool = False, **settings: Any
    ) -> RegistrationJob:
        """``register`` in steps, of which ``run`` may be left to another thread."""
        request = checked_request(self.scene, fixed, moving, frames=False, **settings)
        self.ensure_packages()
        return RegistrationJob(request, resample, jacobian)

    def register_sequence(
        self,
        fixed: Node,
        moving: Node,
        *,
        progress: ProgressCallback | None = None,
        cancel: CancelCallback | None = None,
        **settings: Any,
    ) -> SequenceRegistration:
        """Align each frame of ``moving``, a sequence or the volume that shows it, with ``fixed``.

        With that same volume or sequence as ``fixed``, all frames are aligned with the one on display, and with None,
        with their mean pose. ``resample`` adds a sequence of the corrected frames, by a cubic or linear
        ``interpolation``.
        """
        job = self.sequence_job(fixed, moving, **settings)
        return job.finish(job.run(progress, cancel))

    def sequence_job(
        self,
        fixed: Node,
        moving: Node,
        *,
        resample: bool = False,
        interpolation: str = str(INTERPOLATION.default),
        **settings: Any,
    ) -> SequenceJob:
        """``register_sequence`` in steps, of which ``run`` may be left to another thread."""
        shown = shown_volume(self.scene, moving)
        request = checked_request(
            self.scene, shown if fixed is None or fixed is moving else fixed, shown, frames=True, **settings
        )
        self.ensure_packages()
        return SequenceJob(request, fixed is None, resample, interpolation)

    def mosaic(
        self,
        views: Iterable[Node] | Node,
        *,
        progress: ProgressCallback | None = None,
        cancel: CancelCallback | None = None,
        **settings: Any,
    ) -> SceneMosaic:
        """Align ultrasound views as displayed, and compound them. The first stays in place.

        ``views`` are volume nodes, or one sequence or the volume that shows it. ``settings`` are the options of the
        engine's ``mosaic``, and ``coverage``, which adds a map of the number of views at each voxel.
        """
        job = self.mosaic_job(views, **settings)
        try:
            outcome = job.run(progress, cancel, job.show)
        except BaseException:
            job.abandon()
            raise
        return job.finish(outcome)

    def mosaic_job(self, views: Iterable[Node] | Node, *, coverage: bool = False, **settings: Any) -> MosaicJob:
        """``mosaic`` in steps, of which ``run`` may be left to another thread."""
        request = checked_mosaic_request(self.scene, views, **settings)
        self.ensure_packages()
        return MosaicJob(request, coverage)

    def apply(self, result: Node) -> None:
        """Display the result's moving volume and followers aligned."""
        placement.apply(self._result(result))

    def put_back(self, result: Node) -> None:
        """Give the result's moving volume and followers the parents that they had before."""
        placement.put_back(self._result(result))

    def follow(self, result: Node, nodes: Iterable[Node]) -> None:
        """Let more nodes move with a result. They must lie where its moving volume started."""
        result = self._result(result)
        fixed, moving = (result.GetNodeReference(role) for role in (placement.FIXED, placement.MOVING))
        placement.add_followers(result, placement.checked_followers(self.scene, nodes, fixed, moving))

    def pin(self, result: Node, points: Node) -> None:
        """Let markups follow a result, if they were placed on its moving volume while that was displayed aligned."""
        checked_node(self.scene, points, "landmarks", ["vtkMRMLMarkupsNode"], "a markups")
        steering.pin(points, self._result(result))

    def record(self, result: Node) -> Record:
        """The verdict, reasons and options of a result, also from a scene that was saved and loaded."""
        return read_record(self._result(result))

    def landmark_errors(self, result: Node, fixed_points: Node, moving_points: Node) -> SceneLandmarkErrors:
        """Measure paired markups before and after a result, into a new table."""
        return measure_landmarks(self.scene, self._result(result), fixed_points, moving_points)

    def evaluate(
        self,
        transform: Node,
        fixed: Node = None,
        moving: Node = None,
        *,
        progress: ProgressCallback | None = None,
        cancel: CancelCallback | None = None,
        **evidence: Any,
    ) -> SceneEvaluation:
        """Check any transform node, applied or not, as the engine's ``evaluate`` does. A result knows its volumes.

        ``evidence`` is ``landmarks``, two markups nodes; ``labels``, two segmentations or label maps; ``backward``, a
        transform node; ``tolerance_mm``; and ``device``. Landmarks and labels each add a table.
        """
        job = self.evaluation_job(transform, fixed, moving, **evidence)
        return job.finish(job.run(progress, cancel))

    def evaluation_job(
        self, transform: Node, fixed: Node = None, moving: Node = None, **evidence: Any
    ) -> SceneEvaluationJob:
        """``evaluate`` in steps, of which ``run`` may be left to another thread."""
        job = SceneEvaluationJob(self.scene, transform, fixed, moving, **evidence)
        self.ensure_packages()
        return job

    def resample(self, volume: Node, like: Node, *, device: str = "auto") -> Node:
        """A new node with ``volume`` as displayed, on the grid of ``like`` and under the same parent."""
        checked_volume_node(self.scene, volume, "volume")
        checked_volume_node(self.scene, like, "reference volume")
        self.ensure_packages()
        parent = like.GetParentTransformNode()
        source = replace(placed(volume, None), to_world=between(volume.GetParentTransformNode(), parent))
        resampled = source.resampled(placed(like, None), None, device, Progress())
        node = add_volume(self.scene, resampled, f"{name_of(volume)} on {name_of(like)}", parent, source.labels)
        fusion.copy_look(volume, node)
        return node

    def carry(
        self,
        node: Node,
        like: Node,
        *,
        progress: ProgressCallback | None = None,
        cancel: CancelCallback | None = None,
        **settings: Any,
    ) -> Carried:
        """A segmentation or a dose as displayed, on the grid of ``like``: as a new node, or as the file ``path``.

        With ``through``, a result of which ``like`` is one volume, ``node`` belongs to the other one and goes through
        that result, wherever it is displayed.
        A ``.dcm`` file refers to the DICOM series of ``like``, whose folder is ``series`` if Slicer does not know it.
        ``format`` says whether segments become an ``RTSTRUCT`` or a ``SEG``.
        """
        job = self.carry_job(node, like, **settings)
        return job.finish(job.run(progress, cancel))

    def carry_job(self, node: Node, like: Node, *, through: Node = None, **settings: Any) -> CarryJob:
        """``carry`` in steps, of which ``run`` may be left to another thread."""
        self.ensure_packages()
        return CarryJob(self.scene, node, like, through=None if through is None else self._result(through), **settings)

    def volume(self, node: Node) -> Volume:
        """A volume node as displayed. Under linear parents the array is the node's own."""
        checked_volume_node(self.scene, node, "volume")
        return placed(node, node.GetParentTransformNode()).displayed()

    def add_volume(self, volume: Volume, name: str) -> Node:
        return add_volume(self.scene, checked_volume(volume, "volume"), name)

    def add_transform(self, transform: Transform, name: str) -> Node:
        """A new node whose FromParent direction is one of the library's transforms."""
        return add_node(self.scene, node_of(transform), name)

    def load_sample(self) -> Sample:
        """Add a synthetic CT and a misaligned PET."""
        return load_sample(self.scene)

    def load_mosaic_sample(self) -> list[Node]:
        """Add four simulated ultrasound views whose headers are off by up to 20 mm and 20 degrees on each axis."""
        from ..phantoms.fans import phantom_views

        views = phantom_views(spacing_mm=1.25).views
        return [add_volume(self.scene, view, f"Sample view {number}") for number, view in enumerate(views, 1)]

    def show_fusion(self, fixed: Node, moving: Node) -> bool:
        """Show ``fixed`` in green and ``moving`` in magenta. Returns whether the views' background has changed."""
        checked_volume_node(self.scene, fixed, "fixed volume")
        checked_volume_node(self.scene, moving, "moving volume")
        return fusion.show_fusion(self.scene, fixed, moving)

    def end_fusion(self) -> None:
        """Give the volumes and the views their own look again."""
        fusion.end_fusion(self.scene)

    def error_map(self, result: Node) -> Node:
        """A volume of the distances in mm that the error stays under 9 times in 10.

        It is made at the first call, which needs what ``register`` returned, and is then saved with the scene.
        """
        node = self._uncorrected(result)
        if (stored := error_maps.stored_error_map(node)) is not None:
            error_maps.bring_along(node)
            return stored
        if not isinstance(result, SceneRegistration):
            raise InputError(
                f"No error map was made for {quoted(node)}. Give what register returned, or register again."
            )
        job = self.error_map_job(result)
        return job.finish(job.run())

    def error_map_job(self, result: SceneRegistration) -> ErrorMapJob:
        """The making of ``error_map`` in steps, of which ``run`` may be left to another thread."""
        return ErrorMapJob(result)

    def show_error_map(self, result: Node) -> bool:
        """Show ``error_map`` in colours over the fixed volume. Returns whether the views' background has changed."""
        fixed = self._result(result).GetNodeReference(placement.FIXED)
        checked_volume_node(self.scene, fixed, "fixed volume")
        return fusion.show_errors(self.scene, fixed, self.error_map(result))

    def jump_to_worst(self, result: Node) -> tuple[np.ndarray, float]:
        """Centre the slice views where the error map is highest. Returns that place, and its bound in mm."""
        place_ras, bound_mm = places.worst_place(self._uncorrected(result))
        places.jump_to(self.scene, place_ras)
        return place_ras, bound_mm

    def _result(self, result: Node) -> Node:
        if not isinstance(result, SceneRegistration):
            return placement.checked_result(self.scene, result)
        if not result.installed:
            raise InputError("The result has failed and is not in the scene. Its apply() adds it.")
        return placement.checked_result(self.scene, result.transform_node)

    def _uncorrected(self, result: Node) -> Node:
        node = self._result(result)
        if is_corrected(node):
            raise InputError(f"{quoted(node)} was corrected by hand, so its error map no longer holds. Register again.")
        return node
