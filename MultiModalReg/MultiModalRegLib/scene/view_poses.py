"""The transform nodes of a mosaic's views, which are applied and put back together.

Each goes between its view and the parent that the view had, so a tracker's transforms stay as they are.
"""

from collections.abc import Sequence

from ..errors import InputError
from ..transforms.linear import IDENTITY
from . import placement
from .mappings import node_of
from .nodes import Node, Scene, id_of, name_of, nodes_of, quoted, remove_node
from .placement import VIEW, is_applied

_OLD_HEADER = "MultiModalReg.MosaicViewHeader"


def start_parent(view: Node) -> Node:
    """The parent that a view had before any mosaic."""
    _migrate(view)
    return placement.start_parent(view, VIEW)


def insert(scene: Scene, view: Node, linear: bool) -> Node:
    pose = node_of(IDENTITY, linear)
    placement.install(scene, pose, f"{name_of(view)} to mosaic", start_parent(view), None, view, [], VIEW)
    placement.record_header(pose)
    return pose


def withdraw(scene: Scene, pose: Node, earlier: Node) -> None:
    """Undo ``insert``. ``earlier`` is the pose that the view had from another mosaic, if any."""
    was_applied = is_applied(pose)
    placement.put_back(pose)
    remove_node(scene, pose)
    if was_applied and earlier is not None and placement.is_switchable(earlier):
        placement.apply(earlier)


def apply(poses: Sequence[Node]) -> None:
    """All of them or none. Deleted views are passed over."""
    pairs = [(pose, view) for pose in poses if (view := pose.GetNodeReference(VIEW)) is not None]
    for pose, view in pairs:
        if start_parent(view) is not pose.GetParentTransformNode() or not placement.is_switchable(pose):
            raise InputError(f"{quoted(view)} was hardened or given another parent since. Make the mosaic again.")
    for pose, _ in pairs:
        placement.apply(pose)


def put_back(poses: Sequence[Node]) -> None:
    for pose in filter(is_applied, poses):
        _migrate(pose.GetNodeReference(VIEW))
        placement.put_back(pose)


def _migrate(view: Node) -> None:
    """In scenes of version 0.1, a view's poses hold only its header."""
    for pose in nodes_of(view.GetScene(), "vtkMRMLTransformNode"):
        if pose.GetNodeReference(VIEW) is view and (header := pose.GetAttribute(_OLD_HEADER)):
            pose.RemoveAttribute(_OLD_HEADER)
            pose.SetAttribute(placement.HEADER, header)
            pose.SetNodeReferenceID(placement.BEFORE, id_of(pose.GetParentTransformNode()))
            pose.SetNodeReferenceID(placement.PUT_BACK, None if is_applied(pose) else view.GetID())
