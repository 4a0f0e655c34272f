"""Putting volumes under a result's transform node, and back.

A result maps the fixed volume's own coordinates to the moving volume's, and stands beside the fixed volume, under the
same parent. So no transform of the user's is ever changed, even one that both volumes share. Where that parent is
non-linear the result starts from the world instead, which spares every later use a numerical inverse.

All that is remembered lies in node references, which Slicer keeps true when it saves, loads and merges scenes.
"""

import json
from collections.abc import Iterable

import numpy as np

from ..errors import InputError
from ..transforms.base import Transform
from .mappings import between, node_of
from .nodes import (
    Node,
    Scene,
    add_node,
    ancestors,
    checked_node,
    id_of,
    in_scene,
    name_of,
    nodes_of,
    quoted,
    references,
    set_parent,
    set_references,
)
from .volumes import placed

FIXED = "MultiModalReg.Fixed"
MOVING = "MultiModalReg.Moving"
FOLLOWERS = "MultiModalReg.Followers"
VIEW = "MultiModalReg.MosaicView"
"""What a mosaic's result has in place of ``MOVING``. It goes between the view and the parent that the view had."""
BEFORE = "MultiModalReg.Before"
"""On a result or link: the parent that its children had."""
PUT_BACK = "MultiModalReg.PutBack"
"""On a result whose volume we took from under it, and not the user."""
_OUTDATED = "MultiModalReg.Outdated"
HEADER = "MultiModalReg.Header"
"""On a result: its volume's own matrix. Hardening changes that, also while the result is put back."""
_LINKED = "MultiModalReg.Linked"
"""On a link, which is a transform that holds one node in place under a new parent: that node."""

FOLLOWER_CLASSES = ("vtkMRMLVolumeNode", "vtkMRMLSegmentationNode", "vtkMRMLMarkupsNode", "vtkMRMLModelNode")


def checked_result(scene: Scene, node: Node) -> Node:
    """A result's transform node, given itself or the moving volume that it holds."""
    checked_node(scene, node, "result", ["vtkMRMLTransformNode", "vtkMRMLVolumeNode"], "a transform or volume")
    result = applied_result(node) if node.IsA("vtkMRMLVolumeNode") else node
    if result is None:
        raise InputError(f"No registration result is applied to {quoted(node)}.")
    if result.GetNodeReference(MOVING) is None:
        raise InputError(f"{quoted(node)} is no registration result, or its moving volume has been deleted.")
    return result


def checked_followers(scene: Scene, nodes: Iterable[Node] | Node, fixed: Node, moving: Node) -> list[Node]:
    listed = list(nodes) if isinstance(nodes, Iterable) and not isinstance(nodes, str) else [nodes]
    for node in listed:
        checked_node(scene, node, "follower", FOLLOWER_CLASSES, "a volume, segmentation, markups or model")
        if node is fixed and fixed is not moving:
            raise InputError(
                f"The fixed volume {quoted(node)} cannot follow the moving one. Take it off the followers."
            )
    return [node for node in dict.fromkeys(listed) if node is not moving]


def applied_result(moving: Node, role: str = MOVING) -> Node:
    parent = moving.GetParentTransformNode()
    return parent if parent is not None and parent.GetNodeReference(role) is moving else None


def held_volume(result: Node) -> Node:
    """The moving volume or the view; None if it has been deleted."""
    return result.GetNodeReference(_role_of(result))


def _role_of(result: Node) -> str:
    return MOVING if result.GetNodeReference(VIEW) is None else VIEW


def is_applied(result: Node) -> bool:
    moving = held_volume(result)
    return moving is not None and moving.GetParentTransformNode() is result


def is_switchable(result: Node) -> bool:
    """False once the user has taken the volume from under any result: it may be hardened, and would move twice."""
    if is_applied(result):
        return True
    current = _current_results(held_volume(result), _role_of(result))
    if result not in current or any(map(_is_abandoned, current)):
        return False
    header = result.GetAttribute(HEADER)
    return header is None or np.allclose(json.loads(header), _header_of(result), atol=1e-3)


def record_header(result: Node) -> None:
    """Tie a result to the header that its volume has now."""
    result.SetAttribute(HEADER, json.dumps(_header_of(result).tolist()))


def _header_of(result: Node) -> np.ndarray:
    return placed(held_volume(result), None).volume.ijk_to_ras


def _current_results(moving: Node, role: str) -> list[Node]:
    return [
        result
        for result in ([] if moving is None else nodes_of(moving.GetScene(), "vtkMRMLTransformNode"))
        if result.GetNodeReference(role) is moving and result.GetNodeReference(_OUTDATED) is None
    ]


def _is_abandoned(result: Node) -> bool:
    return not is_applied(result) and result.GetNodeReference(PUT_BACK) is None


def start_parent(moving: Node, role: str = MOVING) -> Node:
    """The parent that a volume had before any result was applied to it."""
    result = applied_result(moving, role)
    return moving.GetParentTransformNode() if result is None else result.GetNodeReference(BEFORE)


def result_above(node: Node, moving: Node) -> Node:
    """The nearest of a volume's results that a node lies under, if there is one."""
    return next((above for above in ancestors(node) if above.GetNodeReference(MOVING) is moving), None)


def to_moving(node: Node, moving: Node) -> Transform:
    """From the own coordinates of something that belongs to the moving volume to those of that volume.

    It has either gone along under one of the volume's results, or stayed where the volume started.
    """
    along = result_above(node, moving)
    return between(node.GetParentTransformNode(), start_parent(moving) if along is None else along)


def install(
    scene: Scene,
    result: Node,
    name: str,
    parent: Node,
    fixed: Node,
    moving: Node,
    followers: list[Node],
    role: str = MOVING,
) -> None:
    """Add a result's transform node to the scene, unless it is there, and apply it."""
    if any(map(_is_abandoned, earlier := _current_results(moving, role))):
        for outdated in earlier:
            outdated.SetNodeReferenceID(_OUTDATED, moving.GetID())
    if not in_scene(scene, result):
        add_node(scene, result, name)
    set_parent(result, parent)
    result.SetNodeReferenceID(FIXED, id_of(fixed))
    result.SetNodeReferenceID(role, moving.GetID())
    set_references(result, FOLLOWERS, [node for node in followers if in_scene(scene, node)])
    _apply(result)


def add_followers(result: Node, nodes: Iterable[Node]) -> None:
    set_references(result, FOLLOWERS, dict.fromkeys([*references(result, FOLLOWERS), *nodes]))
    if is_applied(result):
        _apply(result)


def release(result: Node) -> None:
    """Put a result back, and make it a plain transform node again."""
    put_back(result)
    for role in (FIXED, MOVING, VIEW, FOLLOWERS, BEFORE, PUT_BACK, _OUTDATED):
        result.RemoveNodeReferenceIDs(role)
    result.RemoveAttribute(HEADER)


def apply(result: Node) -> None:
    """Display the moving volume and its followers aligned, in place of any earlier result."""
    if not is_switchable(result):
        moving = quoted(held_volume(result))
        raise InputError(f"{moving} was hardened or given another parent after {quoted(result)}. Register it again.")
    _apply(result)


def _apply(result: Node) -> None:
    moving, fixed = held_volume(result), result.GetNodeReference(FIXED)
    if not is_applied(result):
        if (earlier := applied_result(moving, _role_of(result))) is not None:
            _put_back(earlier, fixed)
        result.SetNodeReferenceID(BEFORE, id_of(moving.GetParentTransformNode()))
        _move(moving, result, fixed)
    for node in references(result, FOLLOWERS):
        if result in ancestors(node):
            continue
        if node.GetParentTransformNode() is result.GetNodeReference(BEFORE):
            _move(node, result, fixed)
        else:
            _move(node, _link(node, to_moving(node, moving), result), fixed)


def put_back(result: Node) -> None:
    """Give the moving volume and its followers the parents that they had."""
    if is_applied(result):
        _put_back(result, result.GetNodeReference(FIXED))


def _put_back(result: Node, still: Node) -> None:
    moving, before = held_volume(result), result.GetNodeReference(BEFORE)
    # A follower that the user has hardened or moved elsewhere is theirs again.
    followers = [node for node in references(result, FOLLOWERS) if result in ancestors(node) and node is not still]
    set_references(result, FOLLOWERS, followers)
    for node in followers:
        link = _link_of(node)
        if node.GetParentTransformNode() is result:
            _move(node, before, still)
        elif link is not None and link.GetParentTransformNode() is result:
            _move(node, link.GetNodeReference(BEFORE), still)
            _remove_if_unused(link)
    _move(moving, before, still)


def _move(node: Node, parent: Node, still: Node) -> None:
    """Give a node a new parent. What was registered to it comes along, unless that would move ``still``."""
    stay = {*([] if still is None else ancestors(still)), *([] if parent is None else [parent, *ancestors(parent)])}
    results = [
        result
        for result in nodes_of(node.GetScene(), "vtkMRMLTransformNode")
        if result.GetNodeReference(FIXED) is not None and result not in stay
    ]
    handles = _handles(node, results)
    if (left := applied_result(node) or applied_result(node, VIEW)) is not None:
        left.SetNodeReferenceID(PUT_BACK, node.GetID())
    for each in (node, *handles):
        set_parent(each, parent)
    if (entered := applied_result(node) or applied_result(node, VIEW)) is not None:
        entered.SetNodeReferenceID(PUT_BACK, None)


def _handles(fixed: Node, results: list[Node]) -> list[Node]:
    """The transforms beside ``fixed`` that hold everything registered to it, directly or through other volumes."""
    handles, beside = [], fixed.GetParentTransformNode()
    own = [result for result in results if result.GetNodeReference(FIXED) is fixed]
    others = [result for result in results if result not in own]
    for result in own:
        handle = _link_of(result) or result
        if beside is not None and handle in (beside, *ancestors(beside)):
            continue
        if is_applied(result):
            _handles(result.GetNodeReference(MOVING), others)
            if handle.GetParentTransformNode() is not beside:
                link = _link(handle, between(handle.GetParentTransformNode(), beside), beside)
                set_parent(handle, link)
                handle = link
        if handle.GetParentTransformNode() is beside:
            handles.append(handle)
    return handles


def _link(node: Node, to_parent: Transform, parent: Node) -> Node:
    link = add_node(node.GetScene(), node_of(to_parent.inverse()), f"{name_of(node)} link")
    link.SetNodeReferenceID(_LINKED, node.GetID())
    link.SetNodeReferenceID(BEFORE, id_of(node.GetParentTransformNode()))
    set_parent(link, parent)
    return link


def is_link(node: Node) -> bool:
    return node.GetNodeReference(_LINKED) is not None


def _link_of(node: Node) -> Node:
    """The topmost of the links that hold a node, if any does."""
    parent = node.GetParentTransformNode()
    if parent is None or parent.GetNodeReference(_LINKED) is not node:
        return None
    return _link_of(parent) or parent


def _remove_if_unused(link: Node) -> None:
    scene = link.GetScene()
    if not any(node.GetParentTransformNode() is link for node in nodes_of(scene, "vtkMRMLTransformableNode")):
        if (storage := link.GetStorageNode()) is not None:
            scene.RemoveNode(storage)
        scene.RemoveNode(link)
