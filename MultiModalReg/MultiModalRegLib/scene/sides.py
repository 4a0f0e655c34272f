"""The two sides of a transform node, whether or not anything is displayed under it."""

from ..errors import InputError
from ..transforms.base import Transform
from .mappings import between
from .nodes import Node, ancestors, quoted
from .placement import FIXED, MOVING, result_above, start_parent, to_moving


class Sides:
    """The fixed side is the world as displayed. The moving side is where things were before the node moved them."""

    def __init__(self, node: Node, moving: Node = None) -> None:
        """``moving`` is the moving volume of a transform that is no result of ours."""
        self._volume = moving
        self._node, self._moving = node, node.GetNodeReference(MOVING)
        start = node.GetParentTransformNode() if self._moving is None else start_parent(self._moving)
        self._own_to_start = between(start, None)
        self.transform = self._own_to_start @ between(None, node)
        """From the fixed side to the moving side."""

    def to_world(self, node: Node, side: str) -> Transform:
        """From a node's own coordinates to the ``fixed`` or the ``moving`` side, to which it belongs."""
        parent, carried = node.GetParentTransformNode(), self._node in ancestors(node)
        if side == "fixed" and carried:
            raise InputError(
                f"{quoted(node)} moves with {quoted(self._node)}, so it is not on the fixed side. Swap the two."
            )
        if side == "moving" and self._moving is not None:
            return self._own_to_start @ to_moving(node, self._moving)
        if carried:
            return self._own_to_start @ between(parent, self._node)
        if side == "moving" and self._volume is not None and result_above(node, self._volume) is not None:
            # Another tool's transform stands in the place of our result, and does not follow it.
            return between(start_parent(self._volume), None) @ to_moving(node, self._volume)
        return between(parent, None)

    def backward(self, node: Node) -> Transform:
        """From the moving side to the fixed one, by a registration that was made with the volumes swapped."""
        moving, fixed = (node.GetNodeReference(role) for role in (FIXED, MOVING))
        if moving is None or fixed is None:
            return Sides(node).transform
        # A result of ours lies beside its fixed volume, and so has moved along with that.
        own_to_own = between(moving.GetParentTransformNode(), node)
        return self.to_world(fixed, "fixed") @ own_to_own @ self.to_world(moving, "moving").inverse()
