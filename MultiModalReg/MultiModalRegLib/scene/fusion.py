"""How volumes look. The fusion shows two in complementary colours, which mix to grey where they agree."""

import json

import slicer

from .nodes import Node, Scene, nodes_of, references

_FIXED_COLOURS = "vtkMRMLColorTableNodeGreen"
_MOVING_COLOURS = "vtkMRMLColorTableNodeMagenta"
_DIVERGING_COLOURS = "vtkMRMLColorTableNodeFileDivergingBlueRed.txt"
# Compositing, foreground opacity, and clipping to the background.
_ADDED = (slicer.vtkMRMLSliceCompositeNode.Add, 1.0, True)
_MIXED = (slicer.vtkMRMLSliceCompositeNode.Alpha, 0.5, True)
# What the fusion replaced is kept on the nodes, so that it can be ended after the scene was saved.
_OWN_COLOURS = "MultiModalReg.OwnColours"
_OWN_BLEND = "MultiModalReg.OwnBlend"


def show_fusion(scene: Scene, fixed: Node, moving: Node) -> bool:
    """Returns whether any view showed another background until now, and so needs fitting."""
    views = nodes_of(scene, "vtkMRMLSliceCompositeNode")
    changed = any(view.GetBackgroundVolumeID() != fixed.GetID() for view in views)
    end_fusion(scene)
    for volume, colours in ((fixed, _FIXED_COLOURS), (moving, _MOVING_COLOURS)):
        volume.CreateDefaultDisplayNodes()
        display = volume.GetDisplayNode()
        if display.IsA("vtkMRMLScalarVolumeDisplayNode"):
            display.SetAttribute(_OWN_COLOURS, colours)
            display.SetNodeReferenceID(_OWN_COLOURS, display.GetColorNodeID())
            display.SetAndObserveColorNodeID(colours)
    # Adding is brighter, but Slicer adds the value 0 all around the foreground, which for a CT is not black.
    blend = _ADDED if moving.GetImageData().GetScalarRange()[0] >= 0 else _MIXED
    for view in views:
        view.SetAttribute(_OWN_BLEND, json.dumps(_blend_of(view)))
        view.SetBackgroundVolumeID(fixed.GetID())
        view.SetForegroundVolumeID(None if moving is fixed else moving.GetID())
        _blend(view, *blend)
    return changed


def end_fusion(scene: Scene) -> None:
    """Give volumes and views their own look again. Colours that the user has chosen since stay."""
    for display in nodes_of(scene, "vtkMRMLScalarVolumeDisplayNode"):
        if display.GetAttribute(_OWN_COLOURS):
            display.SetAndObserveColorNodeID(_own_colours(display))
            display.RemoveAttribute(_OWN_COLOURS)
            display.RemoveNodeReferenceIDs(_OWN_COLOURS)
    for view in nodes_of(scene, "vtkMRMLSliceCompositeNode"):
        if own := view.GetAttribute(_OWN_BLEND):
            _blend(view, *json.loads(own))
            view.RemoveAttribute(_OWN_BLEND)


def fusion_shown(scene: Scene) -> bool:
    return any(view.GetAttribute(_OWN_BLEND) for view in nodes_of(scene, "vtkMRMLSliceCompositeNode"))


def copy_look(source: Node, target: Node) -> None:
    """Give one volume the unit, colours and window of another, leaving aside the fusion."""
    for name in ("VoxelValueQuantity", "VoxelValueUnits"):
        if (entry := getattr(source, f"Get{name}")()) is not None:
            copy = slicer.vtkCodedEntry()
            copy.Copy(entry)
            getattr(target, f"Set{name}")(copy)
    own, display = source.GetDisplayNode(), target.GetDisplayNode()
    if own is None or own.GetClassName() != display.GetClassName():
        return
    display.SetAndObserveColorNodeID(_own_colours(own))
    if own.IsA("vtkMRMLScalarVolumeDisplayNode") and not own.GetAutoWindowLevel():
        display.AutoWindowLevelOff()
        display.SetWindowLevel(own.GetWindow(), own.GetLevel())


def give_jacobian_look(node: Node) -> None:
    """No change of volume in the middle of the scale: with Slicer's colour files, blue shrinks and red grows."""
    display = node.GetDisplayNode()
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(0.5, 1.5)
    if node.GetScene().GetNodeByID(_DIVERGING_COLOURS):
        display.SetAndObserveColorNodeID(_DIVERGING_COLOURS)


def _own_colours(display: Node) -> str | None:
    if display.GetAttribute(_OWN_COLOURS) != display.GetColorNodeID():
        return display.GetColorNodeID()
    return next((node.GetID() for node in references(display, _OWN_COLOURS)), "vtkMRMLColorTableNodeGrey")


def _blend_of(view: Node) -> tuple[int, float, bool]:
    return view.GetCompositing(), view.GetForegroundOpacity(), bool(view.GetClipToBackgroundVolume())


def _blend(view: Node, compositing: int, opacity: float, clip: bool) -> None:
    view.SetClipToBackgroundVolume(clip)
    view.SetCompositing(compositing)
    view.SetForegroundOpacity(opacity)
