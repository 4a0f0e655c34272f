import numpy as np
import pytest
from Testing.commands import assert_refused, run
from Testing.compute.fixtures import deformation

import MultiModalRegLib as mmr

SCANS = "--fixed ct.nrrd --moving mr.nrrd"


@pytest.fixture(autouse=True)
def bent(pair):
    pair.truth.save("t.h5")
    transform = deformation(step_mm=40, reach_mm=6)
    transform.save("bent.h5")
    return transform


@pytest.mark.parametrize("output", ["a.nii.gz --for ants", "f.nii.gz --for fsl", "s.nrrd --for slicer", "c.h5"])
def test_a_chain_becomes_one_file_that_apply_takes(pair, bent, output):
    assert run(f"convert t.h5 bent.h5 --invert 2 {SCANS} --output {output}") == 0
    assert run(f"apply {output.split()[0]} mr.nrrd --like ct.nrrd --output v.nrrd") == 0
    expected = mmr.resample(pair.moving, pair.truth @ bent.inverse(), pair.fixed).array
    assert np.abs(mmr.read_volume("v.nrrd").array - expected).mean() < 0.05


def test_fsls_matrix_in_a_chain_and_as_a_start(pair, capsys):
    assert run(f"convert t.h5 {SCANS} --for fsl --output flirt.mat") == 0
    assert_refused("convert flirt.mat bent.h5 --output c.h5", "--images N FIXED MOVING", capsys)
    assert run("convert t.h5 flirt.mat --images 2 ct.nrrd mr.nrrd --invert 2 --output c.h5") == 0
    assert np.allclose(mmr.read_transform("c.h5").matrix, np.eye(4), atol=1e-8)
    assert run("convert flirt.mat --inverse --fixed mr.nrrd --moving ct.nrrd --output back.h5") == 0
    assert np.allclose(mmr.read_transform("back.h5").matrix, pair.truth.inverse().matrix, atol=1e-8)
    assert run("register ct.nrrd mr.nrrd --initial flirt.mat --transform r.h5") == 0
    assert pair.error_mm(mmr.read_transform("r.h5")) < 2


def test_a_finer_field_is_right_between_the_voxels(pair, bent):
    assert run("convert bent.h5 --fixed ct.nrrd --for ants --spacing 4 --output w.nii") == 0
    field = mmr.read_transform("w.nii")
    assert np.allclose(field.domain.spacing_mm, 4)
    assert np.allclose(field(pair.points), bent(pair.points), atol=0.05)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("t.h5 --output w.nii.gz", "--for ants"),
        ("t.h5 --output w.nii.gz --for ants", "fixed scan"),
        ("t.h5 --output w.mat --for fsl --fixed ct.nrrd", "moving scan"),
        (f"bent.h5 --output w.mat --for fsl {SCANS}", "cannot hold a deformation"),
        (f"bent.h5 --output w.nrrd --for fsl {SCANS}", "must end in"),
        (f"bent.h5 --output w.nii --for ants --spacing 0.01 {SCANS}", "wider spacing"),
        (f"bent.h5 --output r.dcm {SCANS}", "from DICOM"),
        ("t.h5 --output t.h5 --overwrite", "is an input"),
        ("t.h5 --images one ct.nrrd mr.nrrd --output c.h5", "number first"),
    ],
)
def test_refusals(arguments, cause, capsys):
    assert_refused(f"convert {arguments}", cause, capsys)
