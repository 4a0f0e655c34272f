"""``qMRMLNodeComboBox`` and ``qMRMLCheckableNodeComboBox``.

Like the originals, they follow the scene node by node, also while it loads or closes, and emit their signals for
changes that no user made. When the current node is removed, the combo box inside goes on to a neighbour.
When an import or a close ends, they remove all their rows and add them again, which loses the choice.
"""

from PySide6 import QtCore, QtWidgets
from shiboken6 import isValid
from vtkmodules.util.misc import calldata_type
from vtkmodules.vtkCommonCore import VTK_OBJECT

from . import qt


def _plain(name, default):
    return property(lambda self: self.__dict__.get(name, default), lambda self, value: setattr(self, name, value))


class qMRMLNodeComboBox(qt.QWidget):
    currentNodeChanged = QtCore.Signal(object)
    nodeActivated = QtCore.Signal(object)
    nodeAboutToBeRemoved = QtCore.Signal(object)
    nodeTypes = _plain("_types", ())
    showChildNodeTypes = _plain("_children", True)
    noneEnabled = _plain("_none", False)
    addEnabled = _plain("_add", True)
    renameEnabled = _plain("_rename", False)
    noneDisplay = property(lambda self: self._box.itemText(0), lambda self, text: self._box.setItemText(0, text))
    removeEnabled = _plain("_remove", True)

    def __init__(self):
        super().__init__()
        self._box = QtWidgets.QComboBox()
        self._box.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._nodes, self._attributes, self._watched = {}, {}, set()
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)
        self._box.currentTextChanged.connect(lambda _: self.currentNodeChanged.emit(self.currentNode()))

    def setMRMLScene(self, scene):
        @calldata_type(VTK_OBJECT)
        def added(_scene, _event, node):
            self._offer(node)

        @calldata_type(VTK_OBJECT)
        def removed(_scene, _event, node):
            self._withdraw(node)

        def rebuild(*_):
            for node in list(self._nodes.values()):
                self._withdraw(node)
            for node in scene.GetNodes():
                self._offer(node)

        if self.noneEnabled:
            self._box.addItem("None", "")
        tags = [
            scene.AddObserver(scene.NodeAddedEvent, added, 10.0),
            scene.AddObserver(scene.NodeAboutToBeRemovedEvent, removed, -10.0),
            scene.AddObserver(scene.EndImportEvent, rebuild),
            scene.AddObserver(scene.EndCloseEvent, rebuild),
        ]
        self.destroyed.connect(lambda: [scene.RemoveObserver(tag) for tag in tags])
        rebuild()

    def addAttribute(self, node_type, name):
        self._attributes[node_type] = name
        for node in list(self._nodes.values()):
            if not self._accepts(node):
                self._withdraw(node)

    def nodeCount(self):
        return len(self._nodes)

    def currentNode(self):
        return self._nodes.get(self._box.currentData())

    def setCurrentNodeID(self, node_id):
        self._box.setCurrentIndex(max(self._box.findData(node_id), 0 if self.noneEnabled else -1))

    def _accepts(self, node):
        kinds = (kind for kind in self.nodeTypes if node.IsA(kind))
        kind = next((kind for kind in kinds if self.showChildNodeTypes or kind == node.GetClassName()), None)
        if kind is None or node.GetHideFromEditors():
            return False
        return kind not in self._attributes or node.GetAttribute(self._attributes[kind]) is not None

    def _offer(self, node):
        if self._accepts(node) and node.GetID() not in self._nodes:
            self._nodes[node.GetID()] = node
            self._box.addItem(node.GetName(), node.GetID())
        elif node not in self._watched and any(map(node.IsA, self._attributes)):
            # It may get the attribute later.
            self._watched.add(node)
            node.AddObserver("ModifiedEvent", lambda node, _: isValid(self) and node.GetScene() and self._offer(node))

    def _withdraw(self, node):
        if self._nodes.get(node.GetID()) is node:
            self.nodeAboutToBeRemoved.emit(node)
            self._box.removeItem(self._box.findData(node.GetID()))
            del self._nodes[node.GetID()]


class qMRMLCheckableNodeComboBox(qMRMLNodeComboBox):
    checkedNodesChanged = QtCore.Signal()

    def __init__(self):
        super().__init__()
        self._checked = set()

    def _withdraw(self, node):
        super()._withdraw(node)
        self._checked.discard(node)

    def checkedNodes(self):
        return tuple(node for node in self._nodes.values() if node in self._checked)

    def setCheckState(self, node, state):
        if node.GetID() in self._nodes and (state == QtCore.Qt.Checked) != (node in self._checked):
            self._checked ^= {node}
            self.checkedNodesChanged.emit()


def pick(selector, node):
    """Choose a node as a user does: only from those on offer."""
    assert selector.enabled and (node is None or node.GetID() in selector._nodes)
    selector.setCurrentNodeID("" if node is None else node.GetID())
    selector.nodeActivated.emit(node)
