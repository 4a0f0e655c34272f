from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from Testing.commands import assert_refused, run, small_pair
from Testing.compute.fixtures import deformation

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.kinds import guess_kind


@pytest.fixture(autouse=True)
def transform(pair):
    pair.truth.save("t.h5")


def test_volumes_go_either_way_as_in_simpleitk():
    ct, mr, forward = sitk.ReadImage("ct.nrrd"), sitk.ReadImage("mr.nrrd"), sitk.ReadTransform("t.h5")
    assert run("apply t.h5 mr.nrrd --like ct.nrrd --output a.nrrd") == 0
    assert run("apply t.h5 ct.nrrd --like mr.nrrd --output b.nrrd --inverse") == 0
    expected = {
        "a.nrrd": sitk.Resample(mr, ct, forward),
        "b.nrrd": sitk.Resample(ct, mr, forward.GetInverse(), defaultPixelValue=-1000),
    }
    for name, image in expected.items():
        assert np.abs(sitk.GetArrayFromImage(image) - mmr.read_volume(name).array).mean() < 1


def test_several_transforms_are_passed_in_turn_and_interpolate_once(pair):
    bent = deformation(step_mm=25, reach_mm=8)
    bent.save("bent.h5")
    assert run("apply t.h5 bent.h5 t.h5 mr.nrrd --invert 3 --like ct.nrrd --output a.nrrd") == 0
    whole = pair.truth @ bent @ pair.truth.inverse()
    assert np.abs(mmr.read_volume("a.nrrd").array - mmr.resample(pair.moving, whole, pair.fixed).array).max() <= 1
    np.savetxt("fixed.csv", pair.points, delimiter=",", header="r,a,s", comments="")
    assert run("apply t.h5 bent.h5 t.h5 fixed.csv --invert 3 --inverse --output moving.csv") == 0
    assert np.loadtxt("moving.csv", delimiter=",", skiprows=1) == pytest.approx(whole(pair.points), abs=1e-4)


def test_options_may_stand_between_the_transform_and_the_input():
    assert run("apply t.h5 --like ct.nrrd mr.nrrd --output a.nrrd") == 0


def test_labels_are_not_mixed_unless_asked(pair, capsys):
    labels = np.array([0, 7, 200], np.uint8)[np.digitize(pair.moving.array, [200, 600])]
    mmr.write_volume(mmr.Volume(labels, pair.moving.ijk_to_ras), "labels.nii.gz")
    assert run("apply t.h5 labels.nii.gz --like ct.nrrd --output a.nrrd") == 0
    assert "label map" in capsys.readouterr().out
    assert np.unique(mmr.read_volume("a.nrrd").array).tolist() == [0, 7, 200]
    assert run("apply t.h5 labels.nii.gz --like ct.nrrd --output b.nrrd --interpolation linear") == 0
    assert len(np.unique(mmr.read_volume("b.nrrd").array)) > 50


def test_labels_under_a_copy_of_their_scans_header_are_not_mixed(pair):
    mmr.write_volume(replace(pair.moving, modality="MR"), "mr.nii.gz")
    scan = nibabel.load("mr.nii.gz")
    labels = np.array([0, 7, 200], np.uint8)[np.digitize(scan.get_fdata(), [200, 600])]
    nibabel.Nifti1Image(labels, scan.affine, scan.header).to_filename("labels.nii.gz")
    assert run("apply t.h5 labels.nii.gz --like ct.nrrd --output a.nrrd") == 0
    assert np.unique(mmr.read_volume("a.nrrd").array).tolist() == [0, 7, 200]


def test_an_atlas_is_a_label_map_and_a_scan_is_not():
    atlas = (np.indices((24, 24, 24)) // 4 * np.reshape([1, 10, 100], (3, 1, 1, 1))).sum(axis=0)
    assert guess_kind(mmr.Volume(atlas.astype(np.float32), np.eye(4))) == "labels"
    assert guess_kind(mmr.Volume(atlas / 7, np.eye(4))) == "intensities"
    assert guess_kind(mmr.Volume(np.pad(small_pair().moving.array, 30), np.eye(4))) == "intensities"


def test_points_go_either_way(pair):
    np.savetxt("fixed.csv", pair.points, delimiter=",", header="r,a,s", comments="")
    assert run("apply t.h5 fixed.csv --output moving.csv --inverse") == 0
    assert run("apply t.h5 moving.csv --output back.csv") == 0
    assert np.loadtxt("moving.csv", delimiter=",", skiprows=1) == pytest.approx(pair.truth(pair.points), abs=1e-5)
    assert np.loadtxt("back.csv", delimiter=",", skiprows=1) == pytest.approx(pair.points, abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("mr.nrrd --output v.nrrd", "--like"),
        ("mr.nrrd --like ct.nrrd --output ct.nrrd --overwrite", "is an input"),
        ("mr.nrrd --like ct.nrrd --output v.nrrd --fill 1e9", "does not fit"),
        ("mr.nrrd --like ct.nrrd --output v.nrrd --invert 2", "no transform 2"),
        ("p.csv --output q.csv", "RAS or LPS"),
        ("p.csv --output q.fcsv --coordinates RAS", ".csv"),
        ("p.csv --output q.csv --like ct.nrrd", "for volumes"),
    ],
)
def test_refusals(arguments, cause, capsys):
    Path("p.csv").write_text("x,y,z\n1,2,3\n")
    assert_refused(f"apply t.h5 {arguments}", cause, capsys)
