"""A transform node of the user's choice that takes a result, in place of a new one."""

from ..errors import InputError
from ..transforms.base import Transform
from .error_maps import remove_error_map
from .mappings import set_from_parent
from .nodes import Node, Scene, ancestors, checked_node, name_of, nodes_of, quoted
from .placement import held_volume, is_link, release, start_parent
from .records import RECORD_ATTRIBUTE, read_record


def checked_output(scene: Scene, node: Node, fixed: Node, moving: Node) -> Node:
    """``node``, if a result may replace what it holds."""
    checked_node(scene, node, "output transform", ["vtkMRMLTransformNode"], "a transform")
    start, held = start_parent(moving), held_volume(node)
    if node in ancestors(fixed):
        use = "places the fixed volume"
    elif start is not None and node in (start, *ancestors(start)):
        use = "gives the moving volume its starting place, to which Before returns"
    elif held not in (None, moving) or is_link(node):
        use = "belongs to the registration of another volume"
    elif any(browser.IsProxyNodeID(node.GetID()) for browser in nodes_of(scene, "vtkMRMLSequenceBrowserNode")):
        use = "shows a sequence"
    else:
        return node
    raise InputError(f"{quoted(node)} {use}, so it cannot be the output transform. Choose another, or none.")


def refill(node: Node, from_parent: Transform, model: str) -> None:
    """Replace what a node holds. An earlier result in it is put back, and its name follows the model."""
    if node.GetAttribute(RECORD_ATTRIBUTE):
        node.SetName(name_of(node).replace(f"({read_record(node).options.get('model')})", f"({model})"))
    remove_error_map(node)
    release(node)
    set_from_parent(node, from_parent)
