import json
from pathlib import Path

import numpy as np
import pydicom
import pytest
from Testing.commands import assert_refused, contents, run, summary
from Testing.io import scanner

import MultiModalRegLib as mmr

CHOSEN = "Doe Doe --fixed-series 1 --moving-series 2 --transform t.h5"


@pytest.fixture(autouse=True)
def study(pair):
    """Both scans in one folder that is named for the patient."""
    Path("Doe").mkdir()
    for number, volume in enumerate((pair.fixed, pair.moving), 1):
        for index, dataset in enumerate(scanner.series_of(volume, SeriesNumber=number, PatientID="PID-4711")):
            dataset.save_as(f"Doe/{number}-{index}.dcm", enforce_file_format=True)


def test_series_are_listed_and_never_guessed(capsys):
    assert run("series Doe") == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["1", "2"]
    assert_refused("register Doe Doe --transform t.h5", "2 volumes", capsys)


def test_dicom_in_and_out(pair, capsys):
    assert run(f"register {CHOSEN} --dicom-registration r.dcm --dicom-series s --output v.nrrd --report r.html") == 0
    assert pair.error_mm(mmr.read_transform("t.h5")) < 1.5
    assert pydicom.dcmread("r.dcm").Modality == "REG"
    assert run("apply t.h5 Doe --series 2 --like Doe --like-series 1 --output again --dicom") == 0
    for folder in ("s", "again"):
        assert np.abs(mmr.read_volume(folder).array - mmr.read_volume("v.nrrd").array).max() <= 1
    assert json.loads(Path("r.json").read_text())["inputs"]["fixed"]["modality"] == "CT"
    for secret in ("Doe^", '"Doe', ">Doe", "PID-4711", "1.2.826"):
        assert secret not in Path("r.json").read_text() + Path("r.html").read_text("utf-8")
    assert_refused(f"register {CHOSEN.replace('t.h5', 'u.h5')} --dicom-series s", "--overwrite", capsys)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"{CHOSEN} --dicom-registration Doe/1-0.dcm", "is an input"),
        ("Doe/1-1.dcm Doe/2-1.dcm --transform t.h5 --dicom-registration Doe/1-0.dcm", "is an input"),
        (f"{CHOSEN} --dicom-series Doe", "is an input"),
        ("ct.nrrd mr.nrrd --transform t.h5 --dicom-series Doe", "other files"),
        ("ct.nrrd mr.nrrd --transform t.h5 --dicom-series s", "from DICOM"),
        (f"{CHOSEN} --output empty/v.nrrd --dicom-series empty", "series alone"),
    ],
)
def test_overwrite_never_costs_a_scan(arguments, cause, capsys):
    Path("empty").mkdir()
    assert_refused(f"register {arguments} --overwrite", cause, capsys)


def test_a_batch_writes_repairs_and_replaces_its_series(capsys):
    Path("m.csv").write_text("id,fixed,moving,fixed_series,moving_series\na,Doe,Doe,1.0,2\n")
    batch = "batch m.csv --output out --dicom"
    assert run(batch) == 0
    first = contents(Path("out/a"))
    assert {"registration.dcm", "dicom/slice00001.dcm"} <= first.keys()
    assert run(batch) == 0
    assert contents(Path("out/a")) == first
    assert run(f"{batch} --model affine") == 0
    assert contents(Path("out/a"))["dicom/slice00020.dcm"] != first["dicom/slice00020.dcm"]
    Path("out/a/dicom/slice00020.dcm").unlink()
    assert run(f"{batch} --overwrite") == 0
    assert contents(Path("out/a")).keys() == first.keys()
    Path("out/a/dicom/notes.txt").write_text("mine")
    assert run(f"{batch} --overwrite") == 1
    assert "notes.txt" in summary()["a"]["reasons"]
