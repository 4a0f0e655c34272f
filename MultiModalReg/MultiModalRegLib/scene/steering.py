"""A registration's start and steering landmarks, from nodes to the world with the moving volume at its start."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..transforms.base import Transform
from .landmarks import paired_points, placed_points
from .mappings import between
from .nodes import Node, Scene, checked_node, quoted, set_parent
from .placement import add_followers, applied_result, is_applied, result_above, start_parent, to_moving


class _StartingSides:
    def __init__(self, moving: Node) -> None:
        self._moving = moving

    def to_world(self, node: Node, side: str) -> Transform:
        if side == "fixed":
            return between(node.GetParentTransformNode(), None)
        return between(start_parent(self._moving), None) @ to_moving(node, self._moving)


def check_initial(scene: Scene, initial: Any) -> None:
    """Anything but a node is left to the engine."""
    if _is_node(initial):
        checked_node(scene, initial, "initial transform", ["vtkMRMLTransformNode"], "a transform")


def initial_of(initial: Any, moving: Node) -> Transform | np.ndarray | None:
    """For a transform node, the start is the moving volume as it would be displayed directly under that node."""
    if not _is_node(initial):
        return initial
    return between(start_parent(moving), None) @ between(None, initial)


def landmarks_of(scene: Scene, landmarks: Any, moving: Node) -> Any:
    """Two markups nodes as paired points. Anything else is left to the engine."""
    if _is_node(landmarks):
        raise InputError("Give the landmarks as two lists: (fixed_points, moving_points).")
    if isinstance(landmarks, tuple | list) and len(landmarks) == 2 and any(map(_is_node, landmarks)):
        return paired_points(scene, _StartingSides(moving), *landmarks)[0]
    return landmarks


def stayed_behind(points: Node, moving: Node) -> bool:
    """Whether a result has moved the volume and not the points, which may then have been placed in either view."""
    return applied_result(moving) is not None and result_above(points, moving) is None


def pin(points: Node, result: Node) -> None:
    """Let markups follow an applied result, and leave them where they are displayed."""
    if not is_applied(result):
        raise InputError(
            f"{quoted(result)} is not applied. Points that lie on the volume as it is now can just follow."
        )
    places = {n: tuple(points.GetNthControlPointPositionWorld(n)) for n in placed_points(points)}
    set_parent(points, result)
    for number, place in places.items():
        points.SetNthControlPointPositionWorld(number, *place)
    add_followers(result, [points])


def _is_node(thing: object) -> bool:
    return hasattr(thing, "IsA")
