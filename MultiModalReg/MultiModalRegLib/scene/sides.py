"""The two sides of a transform node, whether or not anything is displayed under it."""

from ..errors import InputError
from ..transforms.base import Transform
from .mappings import between
from .nodes import Node, ancestors, quoted
from .placement import MOVING, start_parent, to_moving


class Sides:
    """The fixed side is the world as displayed. The moving side is where things were before the node moved them."""

    def __init__(self, node: Node) -> None:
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
        return self._own_to_start @ between(parent, self._node) if carried else between(parent, None)
