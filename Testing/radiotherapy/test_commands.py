"""Structures and dose on the command line and in manifests."""

from pathlib import Path

import numpy as np
import pydicom
import pytest
from Testing.commands import assert_refused, run, summary, write_pair
from Testing.radiotherapy import objects
from Testing.radiotherapy.objects import FLIP, RIGID, ball

import MultiModalRegLib as mmr
from MultiModalRegLib.jobs import pair as pair_job

ROIS = {"Body": ball(20.3), "Tumour": ball(7.3), "Iso": [("POINT", np.ones((1, 3)))], "Far": ball(9, (0, 0, 60))}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    objects.scan(Path("ct"), (20, 32, 32), (2, 2, 3))
    objects.saved(objects.structure_set(ROIS), Path("rt.dcm"))
    objects.saved(objects.dose(), Path("dose.dcm"))
    RIGID.save("t.tfm")


def test_listing(files, capsys):
    assert run("structures rt.dcm") == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[2] == ["#3", "Iso", "1", "point"]
    assert float(lines[0][2]) == pytest.approx(4 / 3 * np.pi * 2.03**3, rel=0.01)


def test_each_kind_comes_out_as_it_went_in(files, capsys):
    assert run("apply t.tfm rt.dcm --like ct --output seg.dcm --format seg") == 0
    told = capsys.readouterr().out
    assert "cut off at the edge of the reference: 'Far'" in told
    assert "only an RTSTRUCT holds them: 'Iso'" in told
    for name, modality in (("rt", "RTSTRUCT"), ("seg", "SEG"), ("dose", "RTDOSE")):
        assert run(f"apply t.tfm {name}.dcm --like ct --output out.dcm --overwrite") == 0
        assert run(f"apply t.tfm {name}.dcm --like ct --output folder --dicom --overwrite") == 0
        for path in Path("out.dcm"), *Path("folder").iterdir():
            assert pydicom.dcmread(path).Modality == modality


def test_there_and_back_through_layers(files):
    assert run("apply t.tfm rt.dcm --like ct --output a.seg.nrrd --structure tumour --structure Body") == 0
    assert run("apply t.tfm a.seg.nrrd --like ct --output b.seg.nrrd --inverse") == 0
    ct, before, after = mmr.read_volume("ct"), mmr.read_structures("rt.dcm"), mmr.read_structures("b.seg.nrrd")
    assert after.names == ["Body", "Tumour"]
    assert objects.dice(after.mask("Body").array, before.mask("Body", like=ct).array) > 0.96


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("rt.dcm --like ct --output o.dcm --structure Heart", "no structure 'Heart'. Choose from: #1 'Body'"),
        ("rt.dcm --like ct --output o.nii", "overlaps"),
        ("rt.dcm --like ct --output o.nrrd --format SEG", "must end in .dcm"),
        ("rt.dcm --like ct --output o.dcm --fill 1", "--fill is for volumes"),
        ("rt.dcm --like plain.nrrd --output o.dcm", "read the reference volume from DICOM"),
        ("dose.dcm --like plain.nrrd --output o.dcm", "read the reference volume from DICOM"),
        ("dose.dcm --like ct --output o.dcm --structure 1", "a scan or a dose"),
        ("rt.dcm --like far --output o.dcm --structure Body", "No structure lands"),
        ("alone --like ct --output alone/rt.dcm --overwrite", "is an input"),
    ],
)
def test_refusals(files, capsys, words, cause):
    mmr.write_volume(mmr.read_volume("ct"), "plain.nrrd")
    objects.scan(Path("far"), (2, 4, 4), positions=[(0, 0, 500), (0, 0, 502)])
    Path("alone").mkdir()
    Path("alone/rt.dcm").write_bytes(Path("rt.dcm").read_bytes())
    assert_refused(f"apply t.tfm {words}", cause, capsys)


def test_masks_by_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ct = write_pair(tmp_path).fixed
    centre = (ct.centre_ras * FLIP).round()
    rois = {"Body": ball(150, centre, 5), "Hip, left": ball(30, centre, 5)}
    objects.saved(objects.structure_set(rois), tmp_path / "rt.dcm")
    radii = np.linalg.norm(objects.centres(ct) - centre, axis=-1)
    masks, register = [], pair_job.register
    monkeypatch.setattr(pair_job, "register", lambda **given: masks.append(given["fixed_mask"]) or register(**given))

    flags = "--fixed-mask rt.dcm --fixed-mask-structure body --fixed-exclude rt.dcm --fixed-exclude-structure 2"
    assert run(f"register ct.nrrd mr.nrrd --transform t.h5 {flags}") == 0
    Path("m.csv").write_text(
        "id,fixed,moving,fixed_mask,Fixed mask structure,fixed_exclude,fixed_exclude_structure\n"
        'a,ct.nrrd,mr.nrrd,rt.dcm,Body,rt.dcm,"Hip, left"\nb,ct.nrrd,mr.nrrd,rt.dcm,Smith,,\n',
        "utf-8",
    )
    run("batch m.csv --output out")
    assert summary()["a"]["verdict"] != ""
    assert "Smith" not in Path("out/summary.html").read_text("utf-8")
    assert len(masks) == 2
    for mask in masks:
        assert objects.dice(mask.array, (radii < 150) & (radii > 30)) > 0.99
        assert not mask.array[radii < 25].any()
    assert_refused("register ct.nrrd mr.nrrd --transform u.h5 --moving-mask-structure Body", "no moving mask", capsys)
