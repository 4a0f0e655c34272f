import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from Testing.commands import assert_refused, contents, run

import MultiModalRegLib as mmr
from MultiModalRegLib.jobs import pair as pair_job

REGISTER = "register ct.nrrd mr.nrrd --transform t.h5"


def test_outputs_agree_with_the_truth_and_with_simpleitk(pair, capsys):
    assert run(f"{REGISTER} --output v.nii.gz --report r.html") == 0
    assert "Verdict: good" in capsys.readouterr().out
    assert contents().keys() == {"ct.nrrd", "mr.nrrd", "t.h5", "v.nii.gz", "r.html", "r.json"}
    assert pair.error_mm(mmr.read_transform("t.h5")) < 1.5
    theirs = sitk.Resample(sitk.ReadImage("mr.nrrd"), sitk.ReadImage("ct.nrrd"), sitk.ReadTransform("t.h5"))
    assert np.abs(sitk.GetArrayFromImage(theirs) - mmr.read_volume("v.nii.gz").array).mean() < 1


def test_masks_start_and_settings_reach_the_engine(pair):
    masks = {}
    for role, volume in (("fixed_mask", pair.fixed), ("moving_mask", pair.moving)):
        inside = np.zeros(volume.array.shape, np.uint8)
        inside[6:] = 1
        mmr.write_volume(mmr.Volume(inside, volume.ijk_to_ras), f"{role}.nrrd")
        masks[role] = mmr.read_volume(f"{role}.nrrd")
    pair.truth.save("start.tfm")
    flags = "--fixed-mask fixed_mask.nrrd --moving-mask moving_mask.nrrd --initial start.tfm"
    assert run(f"{REGISTER} {flags} --model affine --metric nmi --fixed-padding -1000") == 0
    volumes = map(mmr.read_volume, ["ct.nrrd", "mr.nrrd"])
    settings = {"model": "affine", "metric": "nmi", "fixed_padding": -1000}
    expected = mmr.register(*volumes, **masks, initial=mmr.read_transform("start.tfm"), **settings)
    assert mmr.read_transform("t.h5").matrix == pytest.approx(expected.transform.matrix, abs=1e-9)


def test_landmarks_measure_the_error(pair, capsys):
    np.savetxt("f.csv", pair.points, delimiter=",", header="r,a,s", comments="")
    np.savetxt("m.csv", pair.truth(pair.points) * (-1, -1, 1), delimiter=",", header="x,y,z", comments="")
    assert run(f"{REGISTER} --fixed-landmarks f.csv --moving-landmarks m.csv --coordinates lps --report r.html") == 0
    error = pair.error_mm(mmr.read_transform("t.h5"))
    assert f"Landmark error: {error:.2f} mm" in capsys.readouterr().out
    assert json.loads(Path("r.json").read_text())["landmarks"]["after"]["mean_mm"] == pytest.approx(error)


def test_steering_landmarks_give_the_start_and_no_error(pair, capsys):
    np.savetxt("f.csv", pair.points, delimiter=",", header="r,a,s", comments="")
    np.savetxt("m.csv", pair.truth(pair.points), delimiter=",", header="r,a,s", comments="")
    flags = "--fixed-steering-landmarks f.csv --moving-steering-landmarks m.csv --max-shift-mm 0 --max-turn-degrees 0"
    assert run(f"{REGISTER} {flags} --fixed-landmarks f.csv --moving-landmarks m.csv") == 0
    assert pair.error_mm(mmr.read_transform("t.h5")) < 1e-3
    assert "Landmark error" not in capsys.readouterr().out


def test_landmarks_pair_by_label_as_in_slicer(pair, capsys):
    for name, points, step in (("f.csv", pair.points, 1), ("m.csv", pair.truth(pair.points), -1)):
        rows = [f"P{n},{r},{a},{s}" for n, (r, a, s) in enumerate(points)]
        Path(name).write_text("\n".join(["label,r,a,s", *rows[::step]]))
    assert run(f"{REGISTER} --fixed-landmarks f.csv --moving-landmarks m.csv") == 0
    assert f"Landmark error: {pair.error_mm(mmr.read_transform('t.h5')):.2f} mm" in capsys.readouterr().out


@pytest.mark.parametrize(("verdict", "code"), [("check", 0), ("failed", 3)])
def test_doubtful_results_are_written_with_their_rival(pair, monkeypatch, capsys, verdict, code):
    def doubtful(**arguments):
        return replace(mmr.register(**arguments), verdict=mmr.Verdict(verdict), rival=pair.truth)

    monkeypatch.setattr(pair_job, "register", doubtful)
    assert run(f"{REGISTER} --rival rival.h5") == code
    assert Path("t.h5").exists()
    assert pair.error_mm(mmr.read_transform("rival.h5")) < 1e-6
    assert "run again with --initial rival.h5" in capsys.readouterr().out
    assert run(f"{REGISTER} --overwrite") == code
    assert "run again with --rival" in capsys.readouterr().out
    monkeypatch.setattr(pair_job, "register", mmr.register)
    assert run(f"{REGISTER} --rival rival.h5 --overwrite") == 0
    assert not Path("rival.h5").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--output old.nrrd", "--overwrite"),
        ("--report old.html", "old.json exists"),
        ("--output ./ct.nrrd --overwrite", "is an input"),
        ("--output link.nrrd --overwrite", "is an input"),
        ("--fixed-mask old.nrrd --output old.nrrd --overwrite", "is an input"),
        ("--rival T.h5", "two outputs"),
        ("--output nowhere/v.nrrd", "folder does not exist"),
        ("--output v.png", ".nii.gz"),
        ("--report r.pdf", ".html"),
        ("--initial gone.h5", "gone.h5 does not exist"),
        ("--moving-mask old.nrrd", "old.nrrd"),
        ("--fixed-landmarks f.csv", "both"),
        ("--threads 0", "threads"),
    ],
)
def test_refusals_come_before_the_work(pair, monkeypatch, capsys, flags, cause):
    monkeypatch.delattr(pair_job, "register")
    Path("old.nrrd").write_text("mine")
    Path("old.json").write_text("mine")
    os.link("mr.nrrd", "link.nrrd")
    assert_refused(f"{REGISTER} {flags}", cause, capsys)


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.ones((9, 9, 9), np.int16), "constant"),
        (np.arange(81.0).reshape(1, 9, 9), "single slice"),
        (np.full((9, 9, 9), np.nan), "empty"),
        (np.ones((5, 9, 9, 9), np.uint8), "4D"),
    ],
)
def test_unusable_volumes(pair, capsys, voxels, cause):
    sitk.WriteImage(sitk.GetImageFromArray(voxels, isVector=False), "mr.nrrd")
    assert_refused(f"{REGISTER} --output v.nrrd", cause, capsys)


def test_overwrite_replaces_all_outputs_or_none(pair, monkeypatch, capsys):
    def full_disk(volume, path):
        path.write_text("half")
        raise OSError(28, "No space left on device", str(path))

    Path("t.h5").write_text("mine")
    with monkeypatch.context() as patch:
        patch.setattr(pair_job, "write_volume", full_disk)
        assert_refused(f"{REGISTER} --output v.nrrd --overwrite", " v.nrrd: No space left on device", capsys)
    assert run(f"{REGISTER} --overwrite") == 0
    assert pair.error_mm(mmr.read_transform("t.h5")) < 1.5


def test_a_deformable_result_with_its_jacobian_and_report(pair, capsys):
    spine = np.zeros(pair.fixed.array.shape, np.uint8)
    spine[20:30, 10:16, 25:31] = 1
    mmr.write_volume(mmr.Volume(spine, pair.fixed.ijk_to_ras), "spine.nrrd")
    flags = "--model deformable --node-spacing 50 --rigidity-mask spine.nrrd"
    assert_refused(f"register ct.nrrd gone.nrrd --transform t.mat {flags}", "deformable transform's file", capsys)
    assert run(f"{REGISTER} {flags} --jacobian j.nrrd --report r.html") == 0

    transform, changes = mmr.read_transform("t.h5"), mmr.read_volume("j.nrrd").array
    assert changes == pytest.approx(mmr.jacobian(transform, pair.fixed).array, abs=1e-4)
    assert np.ptp(changes[spine > 0]) < 0.2 * np.ptp(changes)
    data = json.loads(Path("r.json").read_text())
    assert data["fixed_to_moving_ras"] is None
    assert data["deformation"]["mean_mm"] > 0
    assert changes.min() - 0.02 < data["jacobian"]["min"] < data["jacobian"]["max"] < changes.max() + 0.02
    assert "Jacobian, axial" in Path("r.html").read_text("utf-8")

    np.savetxt("m.csv", transform(pair.points), delimiter=",", header="r,a,s", comments="")
    assert run("apply t.h5 m.csv --output f.csv") == 0
    assert np.loadtxt("f.csv", delimiter=",", skiprows=1) == pytest.approx(pair.points, abs=1e-2)
