"""How volumes look, and the overlays that the slice views can show, one at a time.

The fusion shows two volumes in complementary colours, which mix to grey where they agree. The flicker shows them in
turn, and the error map lies over the fixed one.
"""

import json

import slicer

from .nodes import Node, Scene, nodes_of, references

_FIXED_COLOURS = "vtkMRMLColorTableNodeGreen"
_MOVING_COLOURS = "vtkMRMLColorTableNodeMagenta"
_DIVERGING_COLOURS = "vtkMRMLColorTableNodeFileDivergingBlueRed.txt"
# Compositing, foreground opacity, and clipping to the background.
_ADDED = (slicer.vtkMRMLSliceCompositeNode.Add, 1.0, True)
_MIXED = (slicer.vtkMRMLSliceCompositeNode.Alpha, 0.5, True)
_COVERED = (slicer.vtkMRMLSliceCompositeNode.Alpha, 1.0, True)
# What the fusion replaced is kept on the nodes, so that it can be ended after the scene was saved.
_OWN_COLOURS = "MultiModalReg.OwnColours"
_OWN_BLEND = "MultiModalReg.OwnBlend"
_OVERLAY = "MultiModalReg.Overlay"
FUSION, FLICKER, ERROR_MAP = "fusion", "flicker", "error map"


def show_fusion(scene: Scene, fixed: Node, moving: Node) -> bool:
    """Returns whether any view showed another background until now, and so needs fitting."""
    # Adding is brighter, but Slicer adds the value 0 all around the foreground, which for a CT is not black.
    blend = _ADDED if moving.GetImageData().GetScalarRange()[0] >= 0 else _MIXED
    changed = _overlay(scene, FUSION, fixed, moving, blend)
    for volume, colours in ((fixed, _FIXED_COLOURS), (moving, _MOVING_COLOURS)):
        volume.CreateDefaultDisplayNodes()
        display = volume.GetDisplayNode()
        if display.IsA("vtkMRMLScalarVolumeDisplayNode"):
            display.SetAttribute(_OWN_COLOURS, colours)
            display.SetNodeReferenceID(_OWN_COLOURS, display.GetColorNodeID())
            display.SetAndObserveColorNodeID(colours)
    return changed


def show_flicker(scene: Scene, fixed: Node, moving: Node) -> bool:
    """The two volumes in their own colours, of which ``flick`` shows the other. Returns as ``show_fusion`` does."""
    return _overlay(scene, FLICKER, fixed, moving, _COVERED)


def flick(scene: Scene) -> None:
    for view in nodes_of(scene, "vtkMRMLSliceCompositeNode"):
        if view.GetAttribute(_OVERLAY) == FLICKER:
            view.SetForegroundOpacity(float(view.GetForegroundOpacity() < 0.5))


def show_errors(scene: Scene, fixed: Node, error_map: Node) -> bool:
    """Returns as ``show_fusion`` does."""
    return _overlay(scene, ERROR_MAP, fixed, error_map, _MIXED)


def _overlay(scene: Scene, kind: str, background: Node, foreground: Node, blend: tuple[int, float, bool]) -> bool:
    views = nodes_of(scene, "vtkMRMLSliceCompositeNode")
    changed = any(view.GetBackgroundVolumeID() != background.GetID() for view in views)
    end_fusion(scene)
    for view in views:
        view.SetAttribute(_OWN_BLEND, json.dumps(_blend_of(view)))
        view.SetAttribute(_OVERLAY, kind)
        view.SetBackgroundVolumeID(background.GetID())
        view.SetForegroundVolumeID(None if foreground is background else foreground.GetID())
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
            if view.GetAttribute(_OVERLAY) == ERROR_MAP:  # Or its legend would stay.
                view.SetForegroundVolumeID(None)
            view.RemoveAttribute(_OWN_BLEND)
            view.RemoveAttribute(_OVERLAY)


def overlay_shown(scene: Scene) -> str:
    """``FUSION``, ``FLICKER``, ``ERROR_MAP`` or nothing."""
    views = (view for view in nodes_of(scene, "vtkMRMLSliceCompositeNode") if view.GetAttribute(_OWN_BLEND))
    return next((view.GetAttribute(_OVERLAY) or FUSION for view in views), "")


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
