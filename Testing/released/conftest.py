import shutil
from pathlib import Path

import pytest
from Testing.panel.conftest import *  # noqa: F403

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path, monkeypatch):
    """Each test works in a copy of what a release stored."""
    shutil.copytree(request.param, tmp_path / "stored")
    monkeypatch.chdir(tmp_path / "stored")
