"""The commands around the 2006 method, regions and studies."""

import csv
import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from Testing.commands import assert_refused, run, summary
from Testing.fan_views import views_of

import MultiModalRegLib as mmr


def table(name="t.csv"):
    with Path(name).open(newline="") as file:
        return list(csv.DictReader(file))


def words(name="p.svg"):
    assert "nan" not in Path(name).read_text()
    return [element.text for element in ElementTree.parse(name).iter("{http://www.w3.org/2000/svg}text")]


def test_classic_preset_with_its_report(pair):
    assert run("register ct.nrrd mr.nrrd --transform t.h5 --preset classic --report r.html") == 0
    assert pair.error_mm(mmr.read_transform("t.h5")) < 12
    report = json.loads(Path("r.json").read_text())
    assert (report["metric"], report["settings"]["preset"]) == ("classic", "classic")


def test_excluded_regions_do_not_count_beside_a_mask_or_in_a_manifest(pair):
    for side, volume in (("ct", pair.fixed), ("mr", pair.moving)):
        region = np.zeros(volume.array.shape, np.uint8)
        region[20:30, 10:25, 15:30] = 1
        mmr.write_volume(mmr.Volume(region, volume.ijk_to_ras), f"{side}_implant.nrrd")
        mmr.write_volume(replace(volume, array=np.where(region, 9000, volume.array)), f"{side}_spoilt.nrrd")
    mask = mmr.ellipse_mask(pair.fixed, {0: (28, 21, 24, 18)})
    mmr.write_volume(mask, "mask.nrrd")
    flags = "--fixed-exclude ct_implant.nrrd --moving-exclude mr_implant.nrrd --fixed-mask mask.nrrd"
    assert run(f"register ct_spoilt.nrrd mr_spoilt.nrrd --transform t.h5 --report r.html {flags}") == 0
    names = ("ct_spoilt", "mr_spoilt", "ct_implant", "mr_implant")
    fixed, moving, *implants = (mmr.read_volume(f"{name}.nrrd") for name in names)
    kept = mmr.Volume(mask.array & (implants[0].array == 0), fixed.ijk_to_ras)
    masks = {"fixed_mask": kept, "moving_mask": mmr.excluding(implants[1], moving)}
    expected = mmr.register(fixed, moving, **masks)
    # The whole scans give the start, so what is excluded changes where within its tolerance the refinement stops.
    clean = mmr.register(mmr.read_volume("ct.nrrd"), mmr.read_volume("mr.nrrd"), **masks)
    np.testing.assert_allclose(expected.transform(fixed.corners_ras), clean.transform(fixed.corners_ras), atol=0.01)
    np.testing.assert_allclose(mmr.read_transform("t.h5").matrix, expected.transform.matrix, atol=1e-6)
    Path("m.csv").write_text(
        "id,fixed,moving,Fixed exclude,moving_exclude,fixed_mask\n"
        "a,ct_spoilt.nrrd,mr_spoilt.nrrd,ct_implant.nrrd,mr_implant.nrrd,mask.nrrd\n"
    )
    assert run("batch m.csv --output out --no-reports") == 0
    assert summary()["a"]["verdict"] == expected.verdict
    np.testing.assert_allclose(mmr.read_transform("out/a/transform.h5").matrix, expected.transform.matrix, atol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "slice,x,y,radius_x,radius_y\n10,28,21,20.5,15\n40,26,21,24,18\n",
        "\ufeffCT\r\n\r\nRadius X;Radius Y;Slice;X;Y;Note\r\n24;18;40,0;26;21;a\r\n20,5; 15 ;10;28;21;\r\n;;;;;\r\n",
    ],
)
def test_ellipses_from_a_table_as_people_save_it(pair, text):
    Path("e.csv").write_text(text, "utf-8", newline="")
    assert run("ellipses ct.nrrd e.csv --output mask.nrrd --ends stop") == 0
    expected = mmr.ellipse_mask(pair.fixed, {10: (28, 21, 20.5, 15), 40: (26, 21, 24, 18)}, ends="stop")
    assert np.array_equal(mmr.read_volume("mask.nrrd").array, expected.array)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,2,3,4\n", "radius_y on line 2"),
        ("1.5,2,3,4,5\n", "whole"),
        ("1,2,3,4,5\n1,2,3,4,6\n", "second"),
        ("", "no rows"),
    ],
)
def test_faulty_ellipse_tables(pair, capsys, rows, cause):
    Path("e.csv").write_text("slice,x,y,radius_x,radius_y\n" + rows)
    assert_refused("ellipses ct.nrrd e.csv --output mask.nrrd", cause, capsys)


def test_the_thesis_workflow_from_a_drawing_through_an_undo_file(pair, capsys):
    drawing = np.zeros(pair.fixed.array.shape, np.uint8)
    drawing[[10, 40], 3:39, 4:52] = 1
    mmr.write_volume(mmr.Volume(drawing, pair.fixed.ijk_to_ras), "drawn.nrrd")
    assert run("ellipses ct.nrrd drawn.nrrd --output body.nrrd") == 0
    assert run("undo pack ct.nrrd mr.nrrd --fixed-mask body.nrrd --output pair.undo") == 0
    assert run("undo unpack pair.undo --fixed u.nrrd --moving v.nrrd") == 0
    greys = mmr.read_volume("u.nrrd").array
    assert greys.shape == (50, 36, 48) and greys.max() == 255 and not greys[:, 0, 0].any()
    assert run("register pair.undo pair.undo --preset classic --transform t.h5") == 0
    assert "no orientation" in capsys.readouterr().out
    assert np.abs(mmr.read_transform("t.h5").matrix - np.eye(4)).max() < 4
    Path("pair.undo").write_bytes(Path("pair.undo").read_bytes()[:-9])
    assert_refused("register pair.undo pair.undo --transform other.h5", "cut short", capsys)


def test_landscape_of_a_pair(pair, capsys):
    pair.truth.save("truth.h5")
    command = "landscape ct.nrrd mr.nrrd --around truth.h5 --plot p.svg --table t.csv --overwrite"
    assert run(f"{command} --vary x -30 30 7 --vary rz -10 10 3 --metric classic --level 1") == 0
    assert "highest at x = 0, rz = 0" in capsys.readouterr().out
    assert {"x (mm)", "rz (degrees)", "-30"} <= set(words())
    axes = {"x": range(-30, 31, 10), "rz": [-10, 0, 10]}
    expected = mmr.landscape(pair.fixed, pair.moving, axes, "classic", around=pair.truth, level=1)
    assert [float(row["value"]) for row in table()] == pytest.approx(expected.values.ravel(), abs=2e-3)
    assert list(table()[1].items())[:2] == [("x_mm", "-30"), ("rz_degrees", "0")]
    assert run(f"{command} --vary y -900 0 10 --derivative y") == 0
    assert "d mi / d y" in words() and table()[0]["value"] == ""
    assert run(f"{command} --vary y -9 9 3 --vary z -9 9 3 --node 20 -30 20 --derivative z") == 0
    assert "d mi / d z" in words()


def test_landscape_of_a_mosaic(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    phantom = views_of(4, "chain")
    for name, view, truth in zip("abc", phantom.views, phantom.truths, strict=False):
        mmr.write_volume(view, f"{name}.nrrd")
        truth.save(f"{name}.h5")
    assert run("landscape a.nrrd b.nrrd c.nrrd --view b.nrrd --around a.h5 b.h5 c.h5 --vary x -8 8 5 --plot p.svg") == 0
    assert "lncc, highest at x = 0" in words()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--vary x 0 1 2", "no output"),
        ("--vary x 0 1 2 --plot p.png", "must end in .svg"),
        ("--vary x 0 1 many --plot p.svg", "whole count"),
        ("--vary x 0 1 99999999999 --plot p.svg", "limit"),
        ("--vary x 0 1 2 --vary x 0 1 2 --plot p.svg", "twice"),
        ("--vary x 0 1 2 --plot p.svg --derivative y", "parameter that varies"),
        ("--vary x 0 1 2 --plot p.svg --view other.nrrd", "one of the volumes"),
        ("--vary x 0 1 2 --plot p.svg --shadows none", "not for a pair"),
    ],
)
def test_faulty_landscapes(pair, capsys, flags, cause):
    assert_refused(f"landscape ct.nrrd mr.nrrd {flags}", cause, capsys)


def test_capture(pair, capsys):
    assert run("capture ct.nrrd mr.nrrd --starts 2 --shift 80 --plot p.svg --table t.csv") == 0
    assert "2 of 2 starts" in capsys.readouterr().out
    assert [(row["shift_mm"], row["verdict"]) for row in table()] == [("40", "good"), ("80", "good")]
    assert "good (2)" in words()
    assert run("capture ct.nrrd mr.nrrd --starts 1 --aligned --plot p.svg --overwrite") == 0
    assert "0 of 1 starts" in capsys.readouterr().out
    assert_refused("capture ct.nrrd mr.nrrd --plot p.svg", "exists", capsys)
