"""Batch folders as release 0.1 wrote them. The inputs are no scans, so any row that is computed again is an error."""

import hashlib
import json
from pathlib import Path

import pytest
from PIL import Image
from Testing.commands import assert_refused, contents, run, summary

from MultiModalRegLib.report.page import data_uri

PAIR = {"model": "affine", "preset": "default", "metric": "auto", "stiffness": 1.0, "device": "auto"}
MOSAIC = {"strategy": "simultaneous", "metric": "lncc", "blend": "feather", "device": "auto"}


def digest(content):
    return hashlib.sha256(content if isinstance(content, bytes) else repr(content).encode()).hexdigest()


def store_row(name, inputs, settings, reasons, transforms):
    role, file = next(iter(inputs.items()))
    picture = f'<img src="{data_uri(Image.new("RGB", (8, 8)))}" alt="After, axial">'
    files = {
        "report.html": f"<tr><td>{role.capitalize()}</td><td>{file}</td><td>CT</td></tr>{picture * 3}",
        "report.json": json.dumps({"inputs": {role: {"name": file}}}),
        **{transform: f"the content of {transform}" for transform in transforms},
    }
    Path("out", name).mkdir()
    for file, text in files.items():
        Path("out", name, file).write_text(text)
    held = {role: [digest(Path(file).read_bytes())] for role, file in inputs.items()}
    record = {
        "version": 1,
        "outputs": {file: {"stamp": "", "digest": digest([digest(text.encode())])} for file, text in files.items()},
        "outcome": {"verdict": "check", "reasons": reasons, "figures": {"motion_mm": 1.0}, "written": ["report"]},
        "inputs": {role: {"stamp": "", "digest": digest([each, each])} for role, each in held.items()},
        "settings": settings,
        "asked": [*files, "rival.h5"],
        "earlier": {},
    }
    Path(f"out/.multimodalreg/row-{name}.json").write_text(json.dumps(record))


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out/.multimodalreg").mkdir(parents=True)
    for name in ("Lee.nrrd", "b (2).nrrd"):
        Path(name).write_text(name)
    pair = {"fixed": "Lee.nrrd", "moving": "b (2).nrrd"}
    for name in ("p1", "Lee-b_2-" + digest(b"Lee.nrrd\nb (2).nrrd")[:8]):
        store_row(name, pair, PAIR, ["Look."], ["transform.h5"])
    reasons = ["view 1 (Lee.nrrd): No overlap.", "No origin: view 2 (b (2).nrrd), view 1 (Lee.nrrd)."]
    store_row("us", {"view 1": "Lee.nrrd", "view 2": "b (2).nrrd"}, MOSAIC, reasons, ["view01.h5", "view02.h5"])
    record = Path("out/.multimodalreg/row-us.json")
    record.write_text(record.read_text().replace("rival.h5", "mosaic.nrrd"))
    rows = "p1,Lee.nrrd,b (2).nrrd,,affine\n,Lee.nrrd,b (2).nrrd,,affine\nus,,,Lee.nrrd|b (2).nrrd,"
    Path("m.csv").write_text(f"id,fixed,moving,views,model\n{rows}")


def test_it_resumes_and_loses_its_names(released, capsys):
    for _ in range(2):
        assert run("batch m.csv --output out") == 0
        assert "3 check. 3 done earlier" in capsys.readouterr().out
    for row in list(summary().values())[:2]:
        assert Path("out", row["folder"], "transform.h5").read_text() == "the content of transform.h5"
    assert Path("out/us/02-b (2)-to-mosaic.h5").read_text() == "the content of view02.h5"
    assert not list(Path("out").glob("Lee*")) + list(Path("out/us").glob("view*"))
    pages = [data.decode() for name, data in contents(Path("out")).items() if name.endswith(("html", "report.json"))]
    assert len(pages) == 7 and "Lee.nrrd" not in "".join(pages) and "Lee-" not in "".join(pages)
    page = Path("out/summary.html").read_text("utf-8")
    assert page.count("<img") == 3 and "No origin: view 2, view 1." in page
    Path("other.csv").write_bytes(Path("m.csv").read_bytes())
    assert_refused("batch other.csv --output out", "holds the results of m.csv", capsys)


@pytest.mark.parametrize("model", ["", "deformable"])
def test_a_changed_setting_is_still_noticed(released, model):
    Path("m.csv").write_text(Path("m.csv").read_text().replace("affine", model, 1))
    assert run("batch m.csv --output out") == 1
    assert [row["verdict"] for row in summary().values()] == ["error", "check", "check"]


def test_a_row_whose_transform_another_row_starts_from_resumes(released):
    Path("m.csv").write_text(
        "id,fixed,moving,model,initial\np1,Lee.nrrd,b (2).nrrd,affine\np2,a,b,,out/p1/transform.h5"
    )
    run("batch m.csv --output out")
    assert summary()["p1"]["verdict"] == "check"


def test_a_folder_that_explorer_has_shown_resumes(released, capsys):
    Path("series").mkdir()
    for name in ("1.dcm", "Thumbs.db"):
        Path("series", name).write_text(name)
    file = Path("out/.multimodalreg/row-p1.json")
    record = json.loads(file.read_text())
    record["inputs"]["fixed"]["digest"] = digest([[], sorted([digest(b"1.dcm"), digest(b"Thumbs.db")])])
    file.write_text(json.dumps(record))
    Path("m.csv").write_text("id,fixed,moving,model\np1,series,b (2).nrrd,affine")
    for _ in range(2):
        assert run("batch m.csv --output out") == 0
        assert "1 done earlier" in capsys.readouterr().out
        Path("series/Thumbs.db").write_text("newer")
