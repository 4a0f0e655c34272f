import sys

import pytest
from Testing.scene.fixtures import *  # noqa: F403
from Testing.stand_ins import desktop

desktop.install()


@pytest.fixture
def application(session):
    desktop.start(session)


@pytest.fixture
def save_as(application, monkeypatch, tmp_path):
    """Accepts the name that each file dialog suggests, in the folder that it returns."""
    from MultiModalRegLib.panel import dialogs

    monkeypatch.setattr(dialogs, "ask_file", lambda _parent, _title, name: tmp_path / name)
    return tmp_path


@pytest.fixture
def tab(application, monkeypatch):
    """The Register tab of the module's own widget. No exception may reach Qt or VTK, which would only print it."""
    escaped = []
    monkeypatch.setattr(sys, "excepthook", lambda _type, error, _traceback: escaped.append(error))
    widget = desktop.open_module()
    yield widget.panel.register
    desktop.wait_until(lambda: widget.panel.register.bar.worker.idle)
    desktop.close_module(widget)
    assert not escaped
