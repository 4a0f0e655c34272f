"""Each recipe of docs/recipes.md does its job on small phantoms, as it stands there."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from Testing import moving_series
from Testing.commands import small_pair, summary, write_pair
from Testing.examples import run_examples
from Testing.fan_views import views_of
from Testing.io import scanner
from Testing.radiotherapy import objects
from Testing.registration import cases

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.io.point_files import read_points
from MultiModalRegLib.phantoms.torso import centred_grid, phantom

SIZE = (56, 42, 50)
TUMOUR_RAS = np.array([72.0, 10, 108])


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(recipe):
    run_examples("recipes.md", recipe)


def write_points(name, ras):
    points = [{"position": point} for point in np.asarray(ras).tolist()]
    markup = {"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": points}
    Path(name).write_text(json.dumps({"markups": [markup]}), "utf-8")


def ball(grid, centre_ras, radius_mm):
    return mmr.Volume(np.uint8(cases.apart_mm(cases.places(grid), centre_ras) < radius_mm), grid.ijk_to_ras)


def centroid(volume):
    return np.average(cases.places(volume).reshape(-1, 3), axis=0, weights=volume.array.ravel())


def test_fusion():
    shift = np.array([14.0, -9, 20])
    ct, mr = phantom("ct", SIZE), cases.moved(phantom("mr", SIZE, seed=1), affine(shift=shift))
    scanner.save(scanner.series_of(ct), Path("planning_ct"))
    scanner.save(scanner.series_of(mr), Path("mr"))
    in_ct, in_mr = TUMOUR_RAS * objects.FLIP, (TUMOUR_RAS + shift) * objects.FLIP
    objects.saved(objects.structure_set({"GTV": objects.ball(30, in_mr, 8)}), Path("mr_contours.dcm"))
    objects.saved(objects.dose(in_ct - (30, 30, 26), peak=in_ct, width=9), Path("rtdose.dcm"))
    follow("Fuse PET or MR with a planning CT")
    assert cases.apart_mm(centroid(mmr.read_structures("ct_contours.dcm").mask("GTV", like=ct)), TUMOUR_RAS) < 2
    assert cases.apart_mm(centroid(mmr.read_volume("dose_on_mr.dcm")), TUMOUR_RAS + shift) < 2
    assert mmr.read_volume("mr_on_ct").array.shape == ct.array.shape


def test_follow_up():
    case = cases.warped("ct", "ct")
    mmr.write_volume(case.fixed, "baseline.nii.gz")
    mmr.write_volume(case.moving, "followup.nii.gz")
    write_points("lesions.mrk.json", case.points[::20])
    follow("Compare a follow-up scan")
    found = read_points(Path("lesions_at_followup.mrk.json")).ras
    assert cases.apart_mm(found, case.goals[::20]).mean() < cases.apart_mm(case.points, case.goals).mean() / 2
    assert mmr.read_volume("volume_change.nii.gz").array.min() > 0
    assert np.median(mmr.read_volume("error_mm.nii.gz").array) > 0


def test_template():
    template, to_subject = phantom("mr", SIZE), affine(np.diag([0.9, 0.85, 0.95]), (10, -20, 5))
    mmr.write_volume(template, "template.nii.gz")
    mmr.write_volume(ball(template, TUMOUR_RAS, 25), "atlas.nii.gz")
    mmr.write_volume(cases.moved(phantom("mr", SIZE, seed=1), to_subject), "t1.nii.gz")
    mmr.write_volume(cases.moved(phantom("pet", SIZE), affine(shift=(0, 15, 0)) @ to_subject), "pet.nii.gz")
    follow("Bring a brain to a template, and an atlas back")
    assert cases.apart_mm(centroid(mmr.read_volume("atlas_in_t1.nii.gz")), map_points(to_subject, TUMOUR_RAS)) < 3
    pet = mmr.read_volume("pet_in_template.nii.gz")
    assert np.corrcoef(pet.array.ravel(), phantom("pet", SIZE).array.ravel())[0, 1] > 0.9


def test_motion():
    still = phantom("mr", (40, 30, 36))
    motions = [moving_series.rigid(still, (0, 0, shift_mm)) for shift_mm in (0, 3, 6)]
    mmr.write_time_series(moving_series.copies(still, motions).frames, "bold.nii.gz")
    follow("Correct the motion in a time series")
    assert np.genfromtxt("motion.tsv", names=True, delimiter="\t")["trans_z"] == pytest.approx([-3, 0, 3], abs=0.5)
    assert len(mmr.read_time_series("corrected.nii.gz")) == 3


def test_ultrasound():
    centre, shift = np.array([40, -20, -30]), np.array([4.0, -3, 5])
    mr = phantom("mr", 72, affine(shift=centre) @ centred_grid(72, 2.5))
    fan = cases.ultrasound_of(mr, centre, 120, count=60)
    mmr.write_volume(mr, "mr.nii.gz")
    mmr.write_volume(cases.moved(fan, affine(shift=shift)), "ultrasound.nrrd")
    follow("Align MR with ultrasound")
    assert cases.apart_mm(mmr.read_transform("us_to_mr.h5")(centre), centre + shift) < 1.5
    assert mmr.read_volume("mr_on_us.nrrd").array.shape == fan.array.shape


def test_mosaic():
    chain = views_of(4, "chain")
    Path("views").mkdir()
    for number, view in enumerate(chain.views):
        mmr.write_volume(view, f"views/{number}.nrrd")
    follow("Stitch a mosaic")
    assert chain.errors_mm([mmr.read_transform(path) for path in sorted(Path("poses").glob("*.h5"))]).max() < 2
    assert mmr.read_volume("mosaic.nrrd").array.size > chain.views[0].array.size


def test_cohort():
    for case in ("p01", "p02"):
        write_pair(Path(case))
    follow("Run a cohort")
    assert sorted(summary("results")) == ["p01", "p02"]
    assert max(small_pair().error_mm(mmr.read_transform(f"results/{case}/transform.h5")) for case in ("p01", "p02")) < 3


def test_what_now(capsys):
    pair = write_pair(Path())
    for suffix, points in (("", pair.points[::7]), ("_check", pair.points[1::7])):
        write_points(f"ct{suffix}.mrk.json", points)
        write_points(f"mr{suffix}.mrk.json", pair.truth(points))
    near_spine = np.linalg.norm(cases.places(pair.fixed)[..., :2] - (0, -50), axis=-1) < 60
    mmr.write_volume(replace(pair.fixed, array=np.uint8(near_spine), modality=""), "spine.nrrd")
    follow("The verdict is check: what now?")
    assert max(pair.error_mm(mmr.read_transform(name)) for name in ("steered.h5", "spine.h5")) < 3
    assert "The landmarks agree" in capsys.readouterr().out
