"""A result's error map as a volume node, in the colours that reports use, with a legend."""

from dataclasses import dataclass

import numpy as np
import slicer

from ..evaluation.check_findings import tolerance_for
from ..evaluation.tissue import shared_tissue
from ..geometry.volume import Volume
from ..registration.result import Result
from ..transforms.linear import LinearTransform
from .nodes import Node, Scene, add_node, name_of, nodes_of, remove_node, set_parent
from .volumes import add_volume

_ERROR_MAP = "MultiModalReg.ErrorMap"
_ERROR_COLOURS = "MultiModalReg.ErrorColours"
_MOST_VOXELS = 1 << 22
_COLOURS = 256


@dataclass(frozen=True, eq=False)
class ErrorMap:
    bounds: Volume
    """In mm, in world coordinates. It is 0 outside the tissue that the scans share."""
    scale_end_mm: float


def error_map_of(result: Result, fixed: Volume, moving: Volume) -> ErrorMap:
    """Touches no MRML."""
    from ..report.error_map import scale_end_mm

    tissue = shared_tissue(result.transform, fixed, moving, None, _MOST_VOXELS, result.device).marks
    bounds = result.uncertainty.on(tissue, device=result.device).array * tissue.array
    return ErrorMap(Volume(bounds, tissue.ijk_to_ras), scale_end_mm(tolerance_for(fixed)))


def add_error_map(result: Node, errors: ErrorMap, world_to_parent: LinearTransform) -> Node:
    """A new node beside the result's, which refers to it."""
    scene = result.GetScene()
    bounds = Volume(errors.bounds.array, world_to_parent.matrix @ errors.bounds.ijk_to_ras)
    node = add_volume(scene, bounds, f"{name_of(result)} error map", result.GetParentTransformNode())
    units = slicer.vtkCodedEntry()
    units.SetValueSchemeMeaning("mm", "UCUM", "millimeter")
    node.SetVoxelValueUnits(units)
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID(_colour_table(scene).GetID())
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(0, errors.scale_end_mm)
    display.AutoThresholdOff()
    display.SetThreshold(1e-6, float(bounds.array.max()) + 1)
    display.ApplyThresholdOn()
    # Blending with the zeros around it would give all tissue a rim that looks certain.
    display.InterpolateOff()
    _add_legend(node)
    result.SetNodeReferenceID(_ERROR_MAP, node.GetID())
    return node


def stored_error_map(result: Node) -> Node:
    """The node, if one has been made."""
    return result.GetNodeReference(_ERROR_MAP)


def bring_along(result: Node) -> None:
    """A result moves with its fixed volume, and its map must too."""
    set_parent(stored_error_map(result), result.GetParentTransformNode())


def remove_error_map(result: Node) -> None:
    if (node := stored_error_map(result)) is not None:
        remove_node(result.GetScene(), node)


def _colour_table(scene: Scene) -> Node:
    from ..report.error_map import error_colours

    for table in nodes_of(scene, "vtkMRMLColorTableNode"):
        if table.GetAttribute(_ERROR_COLOURS):
            return table
    table = slicer.vtkMRMLColorTableNode()
    table.SetTypeToUser()
    table.SetNumberOfColors(_COLOURS)
    for index, colour in enumerate(error_colours(np.linspace(0, 1, _COLOURS))):
        table.SetColor(index, str(index), *colour, 1.0)
    table.SetAttribute(_ERROR_COLOURS, "true")
    table.HideFromEditorsOff()  # Slicer's Save dialog passes over hidden nodes.
    return add_node(scene, table, "Error map colours")


def _add_legend(node: Node) -> None:
    """Slicer draws it in each view that shows the node."""
    legend = add_node(node.GetScene(), slicer.vtkMRMLColorLegendDisplayNode(), f"{name_of(node)} legend")
    legend.SetAndObservePrimaryDisplayNode(node.GetDisplayNode())
    node.AddAndObserveDisplayNodeID(legend.GetID())
    legend.SetNumberOfLabels(6)
    legend.SetLabelFormat("%.3g")
    legend.SetTitleText("Error bound (mm)")
