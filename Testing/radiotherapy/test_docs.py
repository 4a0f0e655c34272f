"""The examples in docs/radiotherapy.md and docs/masks.md, as they stand there."""

from pathlib import Path

import numpy as np
import pydicom
from Testing.commands import write_pair
from Testing.examples import run_examples
from Testing.io import scanner
from Testing.radiotherapy import objects

import MultiModalRegLib as mmr


def test_carrying_a_plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ct = write_pair(tmp_path).fixed
    for folder, shift in (("planning_ct", 0), ("followup_ct", 9)):
        positions = [(shift, 0, 6 * k) for k in range(len(ct.array))]
        scanner.save(scanner.series(ct.array.astype("i2"), positions, spacing=(6, 6)), Path(folder))
    objects.saved(objects.structure_set({"GTV": objects.ball(20, (160, 120, 150), 6)}), Path("rtstruct.dcm"))
    objects.saved(objects.dose((130, 90, 124), peak=(160, 120, 150)), Path("rtdose.dcm"))
    names = run_examples("radiotherapy.md")
    tumour = mmr.read_volume("gtv.nii.gz")
    assert abs(objects.centres(tumour)[tumour.array > 0].mean(axis=0) - (169, 120, 150)).max() < 1.5
    assert names["dose"].array[tumour.array > 0].min() > 15
    assert [pydicom.dcmread(name).Modality for name in ("structures.dcm", "dose.dcm")] == ["RTSTRUCT", "RTDOSE"]


def test_masks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pair = write_pair(tmp_path)
    centre = (pair.fixed.centre_ras * objects.FLIP).round()
    rois = {"Body": (150, 0), "Hip left": (20, 60), "Hip right": (20, -60)}
    contours = {name: objects.ball(radius, centre + np.array([x, 0, 0]), 6) for name, (radius, x) in rois.items()}
    objects.saved(objects.structure_set(contours), Path("rtstruct.dcm"))
    run_examples("masks.md", mmr=mmr, fixed=pair.fixed, moving=pair.moving)
    assert pair.error_mm(mmr.read_transform("body.h5")) < 3
    assert mmr.read_volume("body.nrrd").array.any()
