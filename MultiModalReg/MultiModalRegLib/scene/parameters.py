"""The panel's settings, kept in the scene's parameter node."""

from collections.abc import Iterable

import slicer

from ..errors import InputError
from .nodes import Node, Scene, id_of, references, set_references

MODULE_NAME = "MultiModalReg"
FORMAT_VERSION = 1
_VERSION = "FormatVersion"


class Parameters:
    """Texts and nodes by name. Only what the user has set is stored; the rest takes the release's default."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    @property
    def node(self) -> Node:
        """The same singleton that Slicer's ``getParameterNode`` finds."""
        node = self.scene.GetSingletonNode(MODULE_NAME, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(MODULE_NAME)
            node.SetName(MODULE_NAME)
            node.SetAttribute("ModuleName", MODULE_NAME)
            node = self.scene.AddNode(node)
        return node

    def check_version(self) -> None:
        version = self.text(_VERSION, str(FORMAT_VERSION))
        if not version.isdecimal() or int(version) > FORMAT_VERSION:
            raise InputError("This scene's settings were saved by a newer MultiModalReg. Update it, or reset them.")

    def reset(self, keep: Iterable[str] = ()) -> None:
        """Forget everything but the nodes named in ``keep``."""
        node, kept = self.node, {name: self.nodes(name) for name in keep}
        was_modifying = node.StartModify()
        node.UnsetAllParameters()
        node.RemoveNodeReferenceIDs(None)
        for name, nodes in kept.items():
            self.set_nodes(name, nodes)
        node.EndModify(was_modifying)

    def text(self, name: str, default: str = "") -> str:
        return self.node.GetParameter(name) if self.node.HasParameter(name) else default

    def set_text(self, name: str, text: str) -> None:
        self._written().SetParameter(name, text)

    def flag(self, name: str, default: bool = False) -> bool:
        return self.text(name, str(default).lower()) == "true"

    def set_flag(self, name: str, value: bool) -> None:
        self.set_text(name, str(value).lower())

    def chosen(self, name: str) -> Node:
        return self.node.GetNodeReference(name)

    def choose(self, name: str, node: Node) -> None:
        self._written().SetNodeReferenceID(name, id_of(node))

    def nodes(self, name: str) -> list[Node]:
        return references(self.node, name)

    def set_nodes(self, name: str, nodes: Iterable[Node]) -> None:
        set_references(self._written(), name, nodes)

    def _written(self) -> Node:
        # Closing a scene empties the node, so the version is written with the content and not at creation.
        node = self.node
        if not node.HasParameter(_VERSION):
            node.SetParameter(_VERSION, str(FORMAT_VERSION))
        return node
