import json
from pathlib import Path

import numpy as np
import pytest
from Testing.commands import assert_refused, contents, run, summary

import MultiModalRegLib as mmr

POINTS = "--fixed-landmarks f.csv --moving-landmarks m.csv"
LABELS = "--fixed-labels f.nrrd --moving-labels m.nrrd"


def save_points(name, points):
    Path(name).write_text("label,r,a,s\n" + "".join(f"Lee-{n},{r},{a},{s}\n" for n, (r, a, s) in enumerate(points)))


@pytest.fixture
def case(pair):
    """The true transform, and landmarks and labels that follow it."""
    pair.truth.save("t.h5")
    save_points("f.csv", pair.points)
    save_points("m.csv", pair.truth(pair.points))
    body = (pair.fixed.array > -500).astype(np.uint8)
    mmr.write_volume(mmr.Volume(body, pair.fixed.ijk_to_ras), "f.nrrd")
    mmr.write_volume(mmr.Volume(body, pair.truth.matrix @ pair.fixed.ijk_to_ras), "m.nrrd")
    return pair


def test_all_checks_are_printed_and_reported(case, capsys):
    case.truth.inverse().save("back.h5")
    assert (
        run(f"evaluate t.h5 --fixed ct.nrrd --moving mr.nrrd {POINTS} {LABELS} --backward back.h5 --report r.html") == 0
    )
    printed = capsys.readouterr().out
    for words in (
        "Verdict: good",
        "Largest",
        "Dice before",
        "Shift",
        "Rotation",
        "Jacobian",
        "backward transform: 0.00",
    ):
        assert words in printed
    data = json.loads(Path("r.json").read_text())
    assert (data["kind"], data["labels"]["each"][0]["after"]["dice"]) == ("evaluation", 1)
    assert data["landmarks"]["after"]["max_mm"] < 1e-6 < 10 < data["landmarks"]["before"]["mean_mm"]
    page = Path("r.html").read_text("utf-8")
    assert page.count("<img") == 12 and "Lee-" not in page


def test_a_wrong_transform_fails_and_a_chain_is_followed(case, capsys):
    assert run(f"evaluate t.h5 --inverse {POINTS}") == 3
    assert run(f"evaluate t.h5 t.h5 t.h5 --invert 2 {POINTS} --report r.html") == 0
    assert run("evaluate t.h5") == 0
    assert "Nothing tells" in capsys.readouterr().out


def test_refusals(case, capsys):
    assert_refused("evaluate t.h5 --fixed-labels f.nrrd", "Labels come in pairs", capsys)
    assert_refused("evaluate t.h5 --fixed-labels mr.nrrd --moving-labels gone.nrrd", "does not exist", capsys)
    assert_refused("evaluate t.h5 --fixed-labels ct.nrrd --moving-labels m.nrrd", "as a scan does", capsys)


def test_landmarks_lower_the_verdict_of_register_everywhere(case, capsys):
    save_points("m.csv", case.truth(case.points) + np.array([8, 0, 0]))
    assert run(f"register ct.nrrd mr.nrrd --transform new.h5 {POINTS} {LABELS} --report r.html --title <b>") == 0
    assert "Verdict: check" in capsys.readouterr().out
    assert json.loads(Path("r.json").read_text())["verdict"] == "check"
    assert "Registration report: &lt;b&gt;" in Path("r.html").read_text("utf-8")


def test_register_writes_the_error_map(pair):
    assert run("register ct.nrrd mr.nrrd --transform t.h5 --uncertainty u.nrrd") == 0
    written, right = mmr.read_volume("u.nrrd"), mmr.register(pair.fixed, pair.moving).uncertainty.on(pair.fixed)
    assert np.allclose(written.ijk_to_ras, pair.fixed.ijk_to_ras) and np.allclose(written.array, right.array, atol=0.05)


def test_a_manifest_mixes_evaluations_and_registrations_and_resumes(case, capsys):
    for name, off_mm in (("near", 4), ("far", 7)):
        (case.truth @ mmr.LinearTransform(np.eye(4) + np.eye(4, k=3) * off_mm)).save(f"{name}.h5")
    evidence = "f.csv,m.csv,f.nrrd,m.nrrd"
    Path("study.csv").write_text(
        "id,evaluate,fixed,moving,fixed_landmarks,moving_landmarks,fixed_labels,moving_labels,tolerance_mm\n"
        f"ours,,ct.nrrd,mr.nrrd,{evidence},\ntrue,t.h5,ct.nrrd,mr.nrrd,{evidence},\n"
        "near,near.h5,,,f.csv,m.csv,,,\nfar,far.h5,,,f.csv,m.csv,,,\nlenient,near.h5,,,f.csv,m.csv,,,5\n"
    )
    assert run("batch study.csv --output out") == 0
    rows = summary()
    assert list(rows)[:2] == ["far", "near"]
    assert (rows["near"]["verdict"], rows["lenient"]["verdict"]) == ("check", "good")
    assert (rows["true"]["dice"], rows["near"]["landmark_error_mm"]) == ("1.00", "4.00")
    assert float(rows["ours"]["dice"]) > 0.95
    assert float(rows["ours"]["shift_s_mm"]) == pytest.approx(float(rows["true"]["shift_s_mm"]), abs=1.5)
    assert contents(Path("out/true")).keys() == {"report.html", "report.json"}
    assert Path("out/summary.html").read_text("utf-8").count("<img") == 2
    capsys.readouterr()
    assert run("batch study.csv --output out") == 0
    assert "5 done earlier" in capsys.readouterr().out
