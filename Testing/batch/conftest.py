from pathlib import Path

import pytest
from Testing.commands import write_pair


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    """Three pairs in the folders a, b and c, and their manifest m.csv."""
    monkeypatch.chdir(tmp_path)
    Path("m.csv").write_text("id,fixed,moving\n" + "".join(f"{id},{id}/ct.nrrd,{id}/mr.nrrd\n" for id in "abc"))
    return {id: write_pair(tmp_path / id, seed) for seed, id in enumerate("abc")}
