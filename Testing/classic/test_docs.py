"""The examples in docs/classic.md and docs/studies.md, as they stand there."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from Testing.commands import run, write_pair
from Testing.fan_views import views_of

import MultiModalRegLib as mmr
from MultiModalRegLib.classic import preset
from MultiModalRegLib.studies import capture

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("classic.md", {"classic.h5", "body.nrrd", "bytes.undo", "pair.undo", "u.nrrd", "undo.h5"}),
        ("studies.md", {"capture.svg", "mi.svg", "slope.svg", "view.svg"}),
    ],
)
def test_examples_run(page, written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Fewer steps and starts keep this quick.
    monkeypatch.setattr(preset, "ClassicConstants", partial(mmr.ClassicConstants, node_steps=2))
    offsets = capture._offsets
    monkeypatch.setattr(capture, "_offsets", lambda *given: [each[:2] for each in offsets(*given)])
    pair, phantom = write_pair(tmp_path), views_of(4, "chain")
    for name, view, truth in zip("abc", phantom.views, phantom.truths, strict=False):
        mmr.write_volume(replace(view, ijk_to_ras=truth.inverse().matrix @ view.ijk_to_ras), f"{name}.nrrd")
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
    names = {"fixed": pair.fixed, "moving": pair.moving, "views": phantom.views}
    for language, text in blocks:
        if language == "python":
            exec(text, names)
        for line in text.splitlines() if not language else ():
            assert run(line.removeprefix("multimodalreg ") + " --overwrite") == 0
    assert written <= {path.name for path in tmp_path.iterdir()}
