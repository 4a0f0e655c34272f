"""Slicer's ``qt`` module: PySide6's real classes, with the manners of PythonQt."""

import os
from functools import cache
from inspect import Parameter, signature

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PySide6 import QtCore, QtGui, QtWidgets

application = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
# Qt calls these, so they have to stay methods.
_VIRTUAL = {"sizeHint", "minimumSizeHint"}


class PythonQtManners:
    """Properties are attributes, no others can be set, and signals are connected by their C++ signature."""

    def __init__(self, *arguments):
        super().__init__(*arguments)

    def exec_(self):
        """PySide6 has it too, but warns."""
        return self.exec()

    def __setattr__(self, name, value):
        if not name.startswith("_") and not isinstance(getattr(type(self), name, None), property):
            raise AttributeError(f"{type(self).__name__} has no property {name!r}")
        super().__setattr__(name, value)

    def __getattribute__(self, name):
        # PySide6 answers for "connect" before any subclass can.
        return super().__getattribute__("_connect" if name == "connect" else name)

    def _connect(self, *arguments):
        if len(arguments) != 2 or arguments[0][0].isdigit():  # PySide6's own signals come through here.
            return super().__getattribute__("connect")(*arguments)
        signal, slot = arguments
        declared = signal.replace("vtkMRMLNode*", "PyObject")
        if self.metaObject().indexOfSignal(declared) < 0:
            raise AttributeError(f"{type(self).__name__} has no signal {signal}")
        name, types = signal.removesuffix(")").split("(")
        count = len(types.split(",")) if types else 0
        parameters = signature(slot).parameters.values()
        if not any(parameter.kind is Parameter.VAR_POSITIONAL for parameter in parameters):
            count = min(count, len(parameters))
        source = getattr(self, name)
        if name == "clicked" and count:  # PySide6 would pick the overload that passes nothing.
            source = source[bool]
        return source.connect(lambda *values: slot(*values[:count]))


def _attribute(meta):
    def write(self, value):
        if not meta.write(self, value):
            raise AttributeError(f"{meta.name()} cannot be set to {value!r}")

    return property(lambda self: meta.read(self), write)


@cache
def __getattr__(name):
    found = next((getattr(module, name) for module in (QtWidgets, QtGui, QtCore) if hasattr(module, name)), None)
    if found is None or name.startswith("_"):
        raise AttributeError(name)
    if not issubclass(found, QtCore.QObject):
        return found
    meta = found.staticMetaObject
    properties = [meta.property(n) for n in range(meta.propertyCount())]
    attributes = {each.name(): _attribute(each) for each in properties if each.name() not in _VIRTUAL}
    return type(found)(name, (PythonQtManners, found), attributes)
