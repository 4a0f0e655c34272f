import runpy
import sys

import pytest
import slicer
from Testing.extension.update_lists import MODULE
from Testing.panel.conftest import *  # noqa: F403

SCRIPT = MODULE / "Resources/Scripts/batch.py"


@pytest.fixture
def batch(application, monkeypatch, tmp_path):
    """Runs the script as Slicer does, and returns the code that Slicer is told to exit with."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [str(SCRIPT), *arguments])
        slicer.app.exit_codes.clear()
        runpy.run_path(str(SCRIPT), run_name="__main__")
        (code,) = slicer.app.exit_codes
        return code

    return run
