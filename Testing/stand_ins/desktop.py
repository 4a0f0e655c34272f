"""Makes the ``slicer`` package look as it does inside the application."""

import sys
import time
from types import SimpleNamespace

import shiboken6
import slicer

from . import ctk, pip, qt, scripted_module, selectors


def install():
    sys.modules.update(
        {"qt": qt, "ctk": ctk, "slicer.packaging": pip, "slicer.ScriptedLoadableModule": scripted_module}
    )
    slicer.packaging = pip
    slicer.qMRMLNodeComboBox = selectors.qMRMLNodeComboBox
    slicer.qMRMLCheckableNodeComboBox = selectors.qMRMLCheckableNodeComboBox


def start(session):
    """Make a session the application's. The wheel's own ``slicer.util.exit`` then fills ``slicer.app.exit_codes``."""
    install()
    pip.absent.clear()
    pip.versions.clear()
    pip.calls.clear()
    pip.error = None
    codes = []
    slicer.mrmlScene = session.scene
    slicer.app = SimpleNamespace(
        applicationLogic=lambda: session.application,
        commandOptions=SimpleNamespace,
        exit=codes.append,
        exit_codes=codes,
    )


def open_module():
    """The module's widget, set up and shown as Slicer does it."""
    from MultiModalReg import MultiModalRegWidget

    parent = qt.QWidget()
    qt.QVBoxLayout(parent)
    widget = MultiModalRegWidget(parent)
    widget.setup()
    parent.show()
    widget.enter()
    return widget


def close_module(widget):
    widget.cleanup()
    # Now and on this thread: the garbage collector might do it on a worker's.
    shiboken6.delete(widget.parent)


def wait_until(condition, seconds=120):
    """Run the event loop until something holds."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        qt.application.processEvents()
