"""Small questions and changes that concern any MRML node."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import slicer

from ..errors import InputError

# VTK's wrappers carry no type information.
Node: TypeAlias = Any
Scene: TypeAlias = Any


def checked_node(scene: Scene, node: Node, what: str, classes: Iterable[str], kind: str) -> Node:
    """``node``, if it is of one of the ``classes`` and in the scene. ``what`` and ``kind`` word the error."""
    if node is None:
        raise InputError(f"Choose the {what}.")
    if not isinstance(node, slicer.vtkMRMLNode):
        raise InputError(f"The {what} must be {kind} node, not {type(node).__name__}. Use getNode to find it by name.")
    if not any(node.IsA(name) for name in classes):
        raise InputError(f"The {what} must be {kind} node, but {quoted(node)} is a {node.GetClassName()}.")
    if not in_scene(scene, node):
        raise InputError(f"The {what} {quoted(node)} is not in the scene.")
    return node


def in_scene(scene: Scene, node: Node) -> bool:
    return bool(node.GetID()) and scene.GetNodeByID(node.GetID()) is node


def name_of(node: Node) -> str:
    return node.GetName() or "unnamed"


def quoted(node: Node) -> str:
    return f'"{name_of(node)}"'


def add_node(scene: Scene, node: Node, name: str) -> Node:
    """Add a node under a name that no other has."""
    node.SetName(scene.GenerateUniqueName(name) if scene.GetFirstNodeByName(name) else name)
    return scene.AddNode(node)


def remove_node(scene: Scene, node: Node) -> None:
    """Remove a node with its display nodes, if it is still there."""
    if in_scene(scene, node):
        displays = [node.GetNthDisplayNode(n) for n in range(node.GetNumberOfDisplayNodes())]
        for each in (node, *displays):
            if each is not None and in_scene(scene, each):
                scene.RemoveNode(each)


def nodes_of(scene: Scene, class_name: str) -> list[Node]:
    return [scene.GetNthNodeByClass(n, class_name) for n in range(scene.GetNumberOfNodesByClass(class_name))]


def ancestors(node: Node) -> Iterator[Node]:
    """The transform nodes above a node, the nearest first."""
    while (node := node.GetParentTransformNode()) is not None:
        yield node


def id_of(node: Node) -> str | None:
    return None if node is None else node.GetID()


def set_parent(node: Node, parent: Node) -> None:
    node.SetAndObserveTransformNodeID(id_of(parent))


def references(node: Node, role: str) -> list[Node]:
    found = (node.GetNthNodeReference(role, n) for n in range(node.GetNumberOfNodeReferences(role)))
    return [other for other in found if other is not None]


def set_references(node: Node, role: str, others: Iterable[Node]) -> None:
    ids = [other.GetID() for other in others]
    was_modifying = node.StartModify()
    node.RemoveNodeReferenceIDs(role)
    for other_id in ids:
        node.AddNodeReferenceID(role, other_id)
    node.EndModify(was_modifying)
