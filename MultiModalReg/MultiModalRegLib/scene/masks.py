"""Segments, label maps and ROI boxes as masks."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import slicer
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from ..compute.progress import Progress
from ..errors import InputError
from ..geometry.headers import mask_doubts
from ..geometry.matrices import affine
from ..geometry.structures import plain_name
from ..geometry.volume import Volume
from ..preparation.scan import trimmed_mask
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform
from .mappings import array_of, between
from .nodes import Node, Scene, checked_node, quoted
from .structures import with_labelmaps
from .volumes import PlacedVolume, placed, volume_of

MASK_CLASSES = ("vtkMRMLSegmentationNode", "vtkMRMLScalarVolumeNode", "vtkMRMLMarkupsROINode")
_BOX_CELLS = 64
_NOTHING = Volume(np.zeros((1, 1, 1), bool), np.eye(4))


@dataclass(frozen=True)
class Mask:
    """A region of a segmentation, label map or ROI node. A bare node stands for ``Mask(node)``."""

    node: Node
    segment: str | Sequence[str] | None = None
    """A segment's name or ID, or a list of several. None takes all segments."""
    _: KW_ONLY
    exclude: bool = False
    """Use everything but the region."""


@dataclass(frozen=True, eq=False)
class Region:
    """A mask out of the scene, where it is displayed. Any thread may use it."""

    inside: PlacedVolume
    exclude: bool
    label_map: Volume | None = None
    """The whole volume that ``inside`` was cut from. Its grid shows whether it lies where it was drawn."""

    def moved(self, to_world: Transform) -> "Region":
        """The region with ``to_world`` in place of its own way to the world."""
        return replace(self, inside=replace(self.inside, to_world=to_world))

    @property
    def centre(self) -> list[float]:
        """The middle of its bounds in the world."""
        return self.inside.to_world([self.inside.volume.centre_ras])[0].tolist()

    def mask_for(self, volume: Volume, device: str, report: Progress) -> Volume:
        """The engine's mask for a volume in world coordinates."""
        doubts = self._doubts(volume)
        if isinstance(self.inside.to_world, LinearTransform) and not self.exclude:
            return replace(self.inside.displayed(), doubts=doubts)
        inside = self.inside.resampled(PlacedVolume(volume), None, device, report)
        if not inside.array.any():
            raise InputError(f"The region {self.inside.name} lies outside its volume. Does it belong to the other one?")
        return Volume(inside.array != self.exclude, volume.ijk_to_ras, doubts=doubts)

    def _doubts(self, volume: Volume) -> tuple[str, ...]:
        if self.label_map is None or not isinstance(self.inside.to_world, LinearTransform):
            return ()
        return mask_doubts(volume, replace(self.inside, volume=self.label_map).displayed())


def checked_mask(scene: Scene, mask: Mask | Node, what: str) -> Mask:
    mask = mask if isinstance(mask, Mask) else Mask(mask)
    checked_node(scene, mask.node, what, MASK_CLASSES, "a segmentation, label map or ROI")
    if mask.node.IsA("vtkMRMLSegmentationNode"):
        _segment_ids(mask, what)
    elif mask.segment is not None:
        raise InputError(f"The {what} {quoted(mask.node)} is no segmentation, so it has no segment {mask.segment!r}.")
    return mask


def frame_of(mask: Mask) -> Node:
    """The transform node that the region's coordinates are under. Slicer gives a box's in the world."""
    return None if mask.node.IsA("vtkMRMLMarkupsROINode") else mask.node.GetParentTransformNode()


def region_of(mask: Mask, what: str) -> Region:
    node, exclude, label_map = mask.node, mask.exclude, None
    if node.IsA("vtkMRMLMarkupsROINode"):
        marks, exclude = _box(node), exclude != bool(node.GetInsideOut())
    elif node.IsA("vtkMRMLSegmentationNode"):
        marks = _segments(node, _segment_ids(mask, what))
    else:
        marks = label_map = placed(node, None, what).volume
    inside = trimmed_mask(marks, f"{what} {quoted(node)}")
    return Region(PlacedVolume(inside, between(frame_of(mask), None), quoted(node), labels=True), exclude, label_map)


def _segment_ids(mask: Mask, what: str) -> list[str]:
    segmentation = mask.node.GetSegmentation()
    names = {key: segmentation.GetSegment(key).GetName() for key in segmentation.GetSegmentIDs()}
    if not names:
        raise InputError(f"The {what} {quoted(mask.node)} has no segments.")
    if mask.segment is None:
        return list(names)
    keys: list[str] = []
    for wanted in map(str, mask.segment if isinstance(mask.segment, list | tuple) else [mask.segment]):
        exact = [wanted] if wanted in names else [key for key in names if names[key] == wanted]
        found = exact or [key for key in names if plain_name(names[key]) == plain_name(wanted)]
        if len(found) != 1:
            raise InputError(
                f"The {what} {quoted(mask.node)} has {len(found) or 'no'} segments called {wanted!r}. "
                f"Choose one of {', '.join(f'{name} (ID {key})' for key, name in names.items())}."
            )
        keys += found
    if not keys:
        raise InputError(f"The {what} names no segment of {quoted(mask.node)}. Name some, or give None for all.")
    return list(dict.fromkeys(keys))


def _box(node: Node) -> Volume:
    size = np.array(node.GetSize())
    if size.min() <= 0:
        return _NOTHING
    cell = size / _BOX_CELLS
    cells_to_box = affine(np.diag(cell), (cell - size) / 2)
    return Volume(np.ones((_BOX_CELLS,) * 3, bool), array_of(node.GetObjectToWorldMatrix()) @ cells_to_box)


def _segments(node: Node, ids: list[str]) -> Volume:
    merged = slicer.vtkOrientedImageData()
    wanted = vtkStringArray()
    for key in ids:
        wanted.InsertNextValue(key)
    with_labelmaps(node).GenerateMergedLabelmapForAllSegments(
        merged, slicer.vtkSegmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS, None, wanted
    )
    if merged.IsEmpty():
        return _NOTHING
    matrix = vtkMatrix4x4()
    merged.GetImageToWorldMatrix(matrix)
    return volume_of(merged, array_of(matrix))
