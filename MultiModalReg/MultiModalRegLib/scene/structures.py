"""Segmentation nodes as structures, and back."""

from typing import Any

import numpy as np
import slicer
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from ..errors import InputError
from ..geometry.boxes import box_of, cropped, grid_in, index_of
from ..geometry.structures import Structure, Structures
from ..geometry.volume import Volume
from ..io.segmentation_files import codes_in, colour_of, shown_colour, terminology_of
from .mappings import array_of, vtk_matrix
from .nodes import Node, Scene, add_node, name_of, quoted, set_parent
from .volumes import image_of, volume_of

_LABELMAP = "Binary labelmap"
_TERMINOLOGY = "TerminologyEntry"


def with_labelmaps(node: Node) -> Node:
    """The node or, if it has only surfaces or contours, a converted copy, which leaves the user's node as it is."""
    if node.GetSegmentation().ContainsRepresentation(_LABELMAP) or not node.GetSegmentation().GetNumberOfSegments():
        return node
    scratch = slicer.vtkMRMLSegmentationNode()
    scratch.GetSegmentation().DeepCopy(node.GetSegmentation())
    if not scratch.GetSegmentation().CreateRepresentation(_LABELMAP):
        raise InputError(f"Slicer cannot convert {quoted(node)} to a binary label map. Convert it in Segmentations.")
    return scratch


def structures_of(node: Node) -> Structures:
    """A copy of a node's segments, in its own coordinates. Any thread may use it."""
    converted = with_labelmaps(node)
    segmentation = converted.GetSegmentation()
    members = []
    for number, key in enumerate(segmentation.GetSegmentIDs(), 1):
        segment = segmentation.GetSegment(key)
        terminology: Any = reference("")
        segment.GetTag(_TERMINOLOGY, terminology)
        tags = f"{_TERMINOLOGY}:{terminology.get()}|" if terminology.get() else ""
        details = {"ID": key, "Tags": tags, "Layer": str(segmentation.GetLayerIndex(key, _LABELMAP))}
        details |= {"LabelValue": str(segment.GetLabelValue()), "Color": " ".join(map(str, segment.GetColor()))}
        colour, region = colour_of(segment.GetColor()), _region(segment)
        name = segment.GetName() or key
        members.append(Structure(name, number, region, colour=colour, codes=codes_in(tags), details=details))
    return Structures(tuple(members), grid=_shared_grid(members), label=name_of(node))


def _region(segment: Any) -> Volume | None:
    image = segment.GetRepresentation(_LABELMAP)
    if image is None or image.IsEmpty() or image.GetPointData().GetScalars() is None:
        return None
    matrix = vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    layer = volume_of(image, array_of(matrix))
    return cropped(layer.array == segment.GetLabelValue(), layer.ijk_to_ras)


def _shared_grid(members: list[Structure]) -> Volume | None:
    """The grid that holds the voxels of all, if there is one. Slicer lets each layer have its own."""
    regions = [member.region for member in members if isinstance(member.region, Volume)]
    boxes = [box for region in regions if (box := box_of(region, regions[0])) is not None]
    if not boxes or len(boxes) < len(regions):
        return None
    return grid_in(regions[0], np.array([np.min(boxes, axis=0)[0], np.max(boxes, axis=0)[1]]))


def add_segmentation(scene: Scene, structures: Structures, name: str, parent: Node = None) -> Node:
    """A new node with structures whose voxels are those of their grid. Those that do not overlap share a layer."""
    grid = structures.grid
    assert grid is not None
    node = slicer.vtkMRMLSegmentationNode()
    segmentation = node.GetSegmentation()
    converter = slicer.vtkSegmentationConverter
    geometry = converter.SerializeImageGeometry(vtk_matrix(grid.ijk_to_ras), _extent(np.array([(0, 0, 0), grid.size])))
    segmentation.SetConversionParameter(converter.GetReferenceImageGeometryParameterName(), geometry)
    layers = structures.layers()
    segments: dict[Structure, Any] = {}
    for layer in set(layers):
        own = [structure for structure, its in zip(structures, layers, strict=True) if its == layer]
        image = _layer_image(own, grid)
        segments |= {structure: _segment(structure, label, image) for label, structure in enumerate(own, 1)}
    for structure in structures:
        key = structure.details.get("ID", "") if isinstance(structure.details, dict) else ""
        segmentation.AddSegment(segments[structure], key)
    add_node(scene, node, name)
    node.CreateDefaultDisplayNodes()
    set_parent(node, parent)
    return node


def _layer_image(structures: list[Structure], grid: Volume) -> Any:
    """Their label map, numbered from 1, in the box that they need."""
    parts = {label: part for label, structure in enumerate(structures, 1) if (part := structure.on(grid))}
    image = slicer.vtkOrientedImageData()
    if parts:
        boxes = np.array([box for box, _ in parts.values()])
        first, end = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
        labels = np.zeros((end - first)[::-1], np.min_scalar_type(len(structures)))
        for label, (box, inside) in parts.items():
            np.copyto(labels[index_of(box - first)], label, where=inside)
        image.ShallowCopy(image_of(labels))
        image.SetExtent(*_extent(np.array([first, end])))
    image.SetImageToWorldMatrix(vtk_matrix(grid.ijk_to_ras))
    return image


def _segment(structure: Structure, label: int, image: Any) -> Any:
    segment = slicer.vtkSegment()
    segment.SetName(structure.name)
    segment.SetColor(*shown_colour(structure))
    segment.SetLabelValue(label)
    tags = structure.details.get("Tags", "") if isinstance(structure.details, dict) else ""
    if structure.codes:
        segment.SetTag(_TERMINOLOGY, terminology_of(structure.codes))
    for key, _, value in (tag.partition(":") for tag in tags.split("|") if tag):
        segment.SetTag(key, value)
    segment.AddRepresentation(_LABELMAP, image)
    return segment


def _extent(box: np.ndarray) -> list[int]:
    return np.column_stack([box[0], box[1] - 1]).ravel().tolist()
