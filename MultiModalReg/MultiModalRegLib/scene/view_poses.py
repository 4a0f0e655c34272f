"""The transform node that a mosaic gives a view.

It goes between the view and the parent that the view had, so a tracker's transforms stay as they are.
"""

import json
from collections.abc import Sequence

import numpy as np
import slicer
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from ..errors import InputError
from .mappings import array_of, vtk_matrix
from .nodes import Node, Scene, add_node, in_scene, name_of, quoted, set_parent
from .volumes import placed

_VIEW = "MultiModalReg.MosaicView"
_HEADER = "MultiModalReg.MosaicViewHeader"
"""The view's own matrix when it was aligned. Hardening changes that, and the pose must not then move it again."""


def start_parent(view: Node) -> Node:
    """The parent that a view had before any mosaic."""
    parent = view.GetParentTransformNode()
    return parent.GetParentTransformNode() if parent is not None and parent.GetNodeReference(_VIEW) is view else parent


def insert(scene: Scene, view: Node) -> Node:
    pose = add_node(scene, slicer.vtkMRMLLinearTransformNode(), f"{name_of(view)} to mosaic")
    pose.SetNodeReferenceID(_VIEW, view.GetID())
    pose.SetAttribute(_HEADER, json.dumps(placed(view, None).volume.ijk_to_ras.tolist()))
    set_parent(pose, start_parent(view))
    set_parent(view, pose)
    return pose


def to_parent(transform: Node) -> np.ndarray:
    matrix = vtkMatrix4x4()
    transform.GetMatrixTransformToParent(matrix)
    return array_of(matrix)


def set_to_parent(pose: Node, matrix: np.ndarray) -> None:
    pose.SetMatrixTransformToParent(vtk_matrix(matrix))


def remove(scene: Scene, node: Node) -> None:
    if in_scene(scene, node):
        displays = [node.GetNthDisplayNode(n) for n in range(node.GetNumberOfDisplayNodes())]
        for each in (node, *displays):
            if each is not None and in_scene(scene, each):
                scene.RemoveNode(each)


def is_applied(pose: Node) -> bool:
    view = pose.GetNodeReference(_VIEW)
    return view is not None and view.GetParentTransformNode() is pose


def apply(poses: Sequence[Node]) -> None:
    """All of them or none. Deleted views are passed over."""
    pairs = [(pose, view) for pose in poses if (view := pose.GetNodeReference(_VIEW)) is not None]
    for pose, view in pairs:
        same = np.allclose(json.loads(pose.GetAttribute(_HEADER)), placed(view, None).volume.ijk_to_ras, atol=1e-3)
        if not same or start_parent(view) is not pose.GetParentTransformNode():
            raise InputError(f"{quoted(view)} was hardened or given another parent since. Make the mosaic again.")
    for pose, view in pairs:
        set_parent(view, pose)


def put_back(poses: Sequence[Node]) -> None:
    for pose in filter(is_applied, poses):
        set_parent(pose.GetNodeReference(_VIEW), pose.GetParentTransformNode())
