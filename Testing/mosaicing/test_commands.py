"""Mosaics from files: the command, its report, and rows of a batch."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from Testing.commands import assert_refused, contents, run, summary, write_pair
from Testing.fan_views import views_of

import MultiModalRegLib as mmr

VIEWS = "us/v1.nrrd us/v2.nrrd us/v10.nrrd us/v11.nrrd"


@pytest.fixture
def phantom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("us").mkdir()
    for view, name in zip(views_of(4).views, VIEWS.split(), strict=True):
        mmr.write_volume(view, name)
    return views_of(4)


def error_mm(phantom, folder):
    return phantom.errors_mm([mmr.read_transform(path) for path in sorted(Path(folder).glob("*.h5"))[:4]]).max()


def test_all_outputs(phantom, capsys):
    assert run("mosaic us/*.nrrd --output m.nrrd --transforms t --coverage c.nii.gz --report r.html") == 0
    assert "4 of 4 views agree" in capsys.readouterr().out
    assert error_mm(phantom, "t") < 1
    whole, counts = sitk.ReadImage("m.nrrd"), mmr.read_volume("c.nii.gz").array
    last = sitk.GetArrayFromImage(
        sitk.Resample(sitk.ReadImage("us/v11.nrrd"), whole, sitk.ReadTransform("t/04-v11-to-mosaic.h5"))
    )
    alone = (counts == 1) & (last > 0)
    assert counts.max() == 4
    assert np.median(np.abs(sitk.GetArrayFromImage(whole)[alone].astype(int) - last[alone])) <= 1
    data = json.loads(Path("r.json").read_text())
    assert (data["kind"], data["verdict"], len(data["views"]), len(data["pairs"])) == ("mosaic", "good", 4, 6)
    assert data["convergence"][0]["values"][-1] > data["convergence"][0]["values"][0]
    assert Path("r.html").read_text().count("<img") == 15
    assert run(f"mosaic {VIEWS} --output n.nrrd --transforms u --search local --initial t/*.h5") == 0
    assert error_mm(phantom, "u") < 1


def test_a_view_without_overlap_is_named(phantom, capsys):
    mmr.write_volume(views_of(2, seed=5).views[0], "other.nrrd")
    assert run("mosaic us/v1.nrrd other.nrrd us/v2.nrrd --output m.nrrd") == 3
    assert "view 2 (other.nrrd): No overlap" in capsys.readouterr().out
    assert run("mosaic us/v1.nrrd other.nrrd --output none.nrrd --report r.html") == 3
    assert Path("m.nrrd").exists() and Path("r.html").exists() and not Path("none.nrrd").exists()


def test_overwriting_leaves_nothing_of_the_earlier_mosaic(phantom, capsys):
    mmr.write_volume(views_of(2, seed=5).views[0], "other.nrrd")
    outputs = "--output m.nrrd --coverage c.nrrd --transforms t"
    assert run(f"mosaic {VIEWS} {outputs}") == 0
    Path("t/view_notes.h5").write_text("mine")
    assert run(f"mosaic us/v1.nrrd other.nrrd {outputs} --overwrite") == 3
    assert "Removed m.nrrd" in capsys.readouterr().out
    assert not Path("m.nrrd").exists() and not Path("c.nrrd").exists()
    assert contents(Path("t")).keys() == {"01-v1-to-mosaic.h5", "02-other-to-mosaic.h5", "view_notes.h5"}


def test_no_shared_page_names_the_patient_of_an_nrrd_header(phantom):
    mmr.write_volume(views_of(2, seed=5).views[0], "other.nrrd")
    image, name = sitk.ReadImage("other.nrrd"), "doe_john_19600101_ACC47_MRN77.nrrd"
    for tag, value in {
        "0010|0010": "Doe^John",
        "0010|0020": "MRN77",
        "0010|0030": "19600101",
        "0008|0050": "ACC47",
    }.items():
        image.SetMetaData(tag, value)
    sitk.WriteImage(image, name)
    Path("m.csv").write_text(f"id,views\na,us/v1.nrrd|us/v2.nrrd|{name}\nb,us/v1.nrrd|Doe J. 19600101\nc,Doe_*\n")
    assert run("batch m.csv --output out") == 1
    for page in ("summary.html", "a/report.html", "a/report.json"):
        text = re.sub(r"base64,[^\"]*", "", Path("out", page).read_text("utf-8"))
        assert "No overlap" in text
        assert not re.search(r"doe\b|doe_|john|19600101|ACC47|MRN77", text, re.IGNORECASE)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("us/v1.nrrd --output m.nrrd", "at least two"),
        ("us/v1.nrrd " * 257 + "--output m.nrrd", "at most 256"),
        ("us/*.mha --output m.nrrd", "No file matches"),
        (f"{VIEWS} --output us/v2.nrrd --overwrite --transforms t", "is an input"),
        (f"{VIEWS} --output m.nrrd --spacing 0.01 --transforms t", "too large for memory"),
    ],
    ids=["one", "257", "no match", "input", "memory"],
)
def test_refusals(phantom, capsys, arguments, cause):
    assert_refused(f"mosaic {arguments}", cause, capsys)
    assert not Path("t").exists()


@pytest.mark.parametrize("name", ["sweep.mha", "sweep.nrrd"])
def test_a_tracked_sweep_is_no_volume(phantom, capsys, name):
    sweep = sitk.ReadImage("us/v1.nrrd")
    sweep.SetMetaData("Seq_Frame0000_ProbeToTrackerTransform", "1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1")
    sitk.WriteImage(sweep, name)
    assert_refused(f"mosaic {name} us/v2.nrrd --output m.nrrd", "tracked sweep", capsys)


def test_a_report_names_no_patient_and_no_folder(tmp_path):
    views = [replace(view, patient_id="P4711") for view in (*views_of(4).views[:2], views_of(2, seed=5).views[0])]
    stitched = mmr.mosaic(views, names=["/home/Smith/<b>a", "b", "/home/Smith/P4711.nrrd"])
    mmr.write_mosaic_report(stitched, tmp_path / "r.html")
    for text in (re.sub('src="[^"]*"', "", (tmp_path / name).read_text()) for name in ("r.html", "r.json")):
        assert "view 3: No overlap" in text and "Smith" not in text and "P4711" not in text
    assert "<b>" not in (tmp_path / "r.html").read_text()


def test_a_batch_of_pairs_and_mosaics_resumes(phantom, capsys):
    write_pair(Path())
    listed = VIEWS.replace(" ", "; ").replace("/", "\\")
    Path("m.csv").write_text(
        "id,fixed,moving,views,strategy,metric\n"
        f'pair,ct.nrrd,mr.nrrd,,,auto\nlisted,,,"{listed}",Lie,auto\npattern,,,us/v*.nrrd,,ncc\nalone,,,us/v1.nrrd,,\n'
    )
    assert run("batch m.csv --output out --metric mi") == 1
    verdicts = {id: row["verdict"] for id, row in summary().items()}
    assert verdicts == {"alone": "error", "pair": "good", "listed": "good", "pattern": "good"}
    assert max(error_mm(phantom, f"out/{id}") for id in ("listed", "pattern")) < 1
    assert json.loads(Path("out/listed/report.json").read_text())["settings"]["strategy"] == "lie"
    before = contents(Path("out/listed"))
    mmr.write_volume(phantom.views[1], "us/v12.nrrd")
    capsys.readouterr()
    run("batch m.csv --output out --metric mi")
    assert "2 done earlier" in capsys.readouterr().out
    assert contents(Path("out/listed")) == before and Path("out/pattern/05-v12-to-mosaic.h5").exists()


def test_beside_pairs_alone_a_mosaics_columns_are_the_users_own(phantom, capsys):
    write_pair(Path())
    Path("m.csv").write_text("fixed,moving,spacing,view\nct.nrrd,mr.nrrd,2 mm,axial\n")
    assert run("batch m.csv --output out --no-reports") == 0
    assert "summary: spacing, view" in capsys.readouterr().out


@pytest.mark.parametrize(
    "text", ["views\n{};{}\n", 'id;views\r\na;"{};{}"\r\n', 'Views,id\n"{}\n{}\n",a\n', "views\n{} | {}"]
)
def test_lists_of_views_as_spreadsheets_save_them(phantom, text):
    Path("m.csv").write_text(text.format("us/v1.nrrd", "us/v2.nrrd"), newline="")
    assert run("batch m.csv --output out --no-reports") == 0
    assert len(list(Path("out").glob("*/0?-v?-to-mosaic.h5"))) == 2
