"""The examples in docs/classic.md and docs/studies.md, as they stand there."""

from dataclasses import replace
from functools import partial

import pytest
from Testing.commands import write_pair
from Testing.examples import run_examples
from Testing.fan_views import views_of

import MultiModalRegLib as mmr
from MultiModalRegLib.classic import preset
from MultiModalRegLib.studies import capture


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
    run_examples(page, further_flags="--overwrite", fixed=pair.fixed, moving=pair.moving, views=phantom.views)
    assert written <= {path.name for path in tmp_path.iterdir()}
