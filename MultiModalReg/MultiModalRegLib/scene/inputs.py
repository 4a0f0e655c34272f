"""The inputs of a registration, taken out of the scene."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..compute.progress import Progress
from ..errors import InputError
from ..geometry.volume import Volume
from ..registration.options import SETTINGS, Options
from ..registration.result import Result
from ..transforms.base import Transform
from ..transforms.linear import IDENTITY, LinearTransform
from .corrections import corrected_start
from .mappings import between
from .masks import Mask, Region, checked_mask, frame_of, region_of
from .nodes import Node, Scene, quoted
from .outputs import checked_output
from .placement import applied_result, checked_followers, start_parent
from .records import read_record
from .steering import check_initial, initial_of, landmarks_of
from .volumes import PlacedVolume, checked_volume_node, placed

MASKS = ("fixed_mask", "moving_mask", "rigidity_mask")
_SAME_PLACE_MM = 0.01


@dataclass(frozen=True, eq=False)
class Request:
    """Nodes and settings that have passed every check that takes no time."""

    scene: Scene
    fixed: Node
    moving: Node
    masks: dict[str, Mask]
    followers: list[Node]
    options: Options
    initial: Node | Transform | np.ndarray | None
    corrected: bool
    """Whether ``initial`` is a pose that the user has corrected by hand."""
    landmarks: tuple[np.ndarray, np.ndarray] | None
    output: Node


def checked_request(
    scene: Scene,
    fixed: Node,
    moving: Node,
    *,
    frames: bool = False,
    followers: Iterable[Node] = (),
    initial: Node | Transform | np.ndarray | None = None,
    landmarks: Any = None,
    output: Node = None,
    **settings: Any,
) -> Request:
    """``settings`` are masks and options. With ``frames``, a sequence may be registered to the frame that it shows."""
    checked_volume_node(scene, fixed, "fixed volume")
    checked_volume_node(scene, moving, "moving volume")
    if fixed is moving and not frames:
        raise InputError(f"{quoted(fixed)} is both the fixed and the moving volume. Choose two different volumes.")
    given = {name: settings.pop(name, None) for name in MASKS}
    masks = {
        name: checked_mask(scene, mask, name.replace("_", " ")) for name, mask in given.items() if mask is not None
    }
    options = Options.from_keywords(settings)
    followers = checked_followers(scene, followers, fixed, moving)
    if frames and landmarks is not None:
        raise InputError(
            "Landmarks steer one pair of volumes, not all frames of a sequence. Give an initial transform."
        )
    if output is not None:
        if frames:
            raise InputError("All frames of a sequence get a new sequence of transforms. Choose no output transform.")
        checked_output(scene, output, fixed, moving)
    check_initial(scene, initial)
    by_hand = None if frames or initial is not None else corrected_start(fixed, moving)
    start, pairs = initial if by_hand is None else by_hand, landmarks_of(scene, landmarks, moving)
    return Request(scene, fixed, moving, masks, followers, options, start, by_hand is not None, pairs, output)


class Inputs:
    """The fixed volume as displayed, the moving one at its start, and their masks. Made on the main thread."""

    def __init__(self, request: Request) -> None:
        self.request = request
        start = start_parent(request.moving)
        self.fixed_parent = start if request.fixed is request.moving else request.fixed.GetParentTransformNode()
        self.fixed = placed(request.fixed, self.fixed_parent, "fixed volume")
        self.moving = placed(request.moving, start, "moving volume")
        self.initial = initial_of(request.initial, request.moving)
        self._regions = {name: region_of(mask, name.replace("_", " ")) for name, mask in request.masks.items()}
        self.moving_mask_centre: list[float] | None = None
        if "moving_mask" in self._regions:
            self._regions["moving_mask"] = self._at_start(self._regions["moving_mask"])
        self._fixed_side: tuple[Volume, dict[str, Volume]] | None = None

    def _at_start(self, region: Region) -> Region:
        """The moving mask on the same anatomy as now, with the volume put back where a run starts."""
        earlier = applied_result(self.request.moving)
        centre = None if earlier is None else read_record(earlier).moving_mask_centre
        left_behind = centre is not None and np.allclose(centre, region.centre, rtol=0, atol=_SAME_PLACE_MM)
        if earlier is None or left_behind:
            self.moving_mask_centre = region.centre
            return region
        return region.moved(self.moving.to_world @ between(frame_of(self.request.masks["moving_mask"]), earlier))

    def displayed_fixed(self, report: Progress) -> tuple[Volume, dict[str, Volume]]:
        """The fixed volume and its masks in world coordinates. All frames of a sequence share them."""
        if self._fixed_side is None:
            fixed, device = self.fixed.displayed(report.check), self.request.options.device
            regions = {name: region for name, region in self._regions.items() if name != "moving_mask"}
            self._fixed_side = fixed, {name: region.mask_for(fixed, device, report) for name, region in regions.items()}
        return self._fixed_side

    def register(self, moving: PlacedVolume, report: Progress) -> Result:
        """Run the engine in world coordinates, on any thread."""
        from ..presets import register

        options = self.request.options
        report(0, "Preparing. The first run also builds the kernels.")
        fixed, masks = self.displayed_fixed(report)
        displayed = moving.displayed(report.check)
        if mask := self.moving_mask(displayed, report):
            masks = masks | {"moving_mask": mask}
        arguments: dict[str, Any] = masks | {name: getattr(options, name) for name in SETTINGS}
        return register(
            fixed,
            displayed,
            initial=self.initial,
            landmarks=self.request.landmarks,
            progress=report,
            cancel=report.cancel,
            **arguments,
        )

    def moving_mask(self, displayed: Volume, report: Progress) -> Volume | None:
        region = self._regions.get("moving_mask")
        return None if region is None else region.mask_for(displayed, self.request.options.device, report)

    def frame(self, node: Node) -> PlacedVolume:
        """One of a sequence's volumes in the moving volume's place."""
        return replace(placed(node, None, "frame"), to_world=self.moving.to_world)

    def from_parent(self, transform: Transform) -> Transform:
        """What a result's node holds for the engine's transform."""
        return self.moving.to_world.inverse() @ transform @ self.world_to_parent.inverse()

    @property
    def world_to_parent(self) -> LinearTransform:
        """From the world that the engine saw to the coordinates of the result's parent."""
        return self.fixed.to_world.inverse() if isinstance(self.fixed.to_world, LinearTransform) else IDENTITY

    def result_parent(self) -> Node:
        """The parent under which ``from_parent`` holds."""
        request = self.request
        parent = (
            start_parent(request.fixed) if request.fixed is request.moving else request.fixed.GetParentTransformNode()
        )
        if isinstance(self.fixed.to_world, LinearTransform):
            return parent
        if parent is not self.fixed_parent:
            raise InputError(f"{self.fixed.name} has another parent now, so the result was discarded. Run it again.")
        return None
