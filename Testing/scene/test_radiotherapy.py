"""Segmentations and doses through the transforms of a real scene."""

import numpy as np
import pydicom
import pytest
import slicer
from Testing.radiotherapy import objects
from Testing.radiotherapy.objects import FLIP, ball, centres, dice, gray_at
from Testing.scene import mrml

import MultiModalRegLib as mmr
from MultiModalRegLib.scene.structures import structures_of

RADII = {"Körper": 18.3, "Tumour": 9.3}


@pytest.fixture
def target(tmp_path):
    return objects.scan(tmp_path / "target", (40, 56, 60), (1.3, 1.3, 1.8), objects.OBLIQUE)


@pytest.fixture
def like(scene, target):
    return mrml.volume_node(scene, target.array, target.ijk_to_ras, "MR")


def stored(scene, node, path):
    storage = scene.AddNode(slicer.vtkMRMLSegmentationStorageNode())
    storage.SetFileName(str(path))
    node.SetAndObserveStorageNodeID(storage.GetID())
    return storage


@pytest.fixture
def segmentation(tmp_path, scene):
    """Loaded by Slicer from a layered file of ours."""
    rois = {name: ball(radius) for name, radius in RADII.items()} | {"Empty": []}
    path = objects.saved(objects.structure_set(rois, SpecificCharacterSet="ISO_IR 100"), tmp_path / "rt.dcm")
    mmr.write_structures(mmr.read_structures(path), tmp_path / "in.seg.nrrd", like=objects.scan(tmp_path / "ct"))
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Organs")
    assert stored(scene, node, tmp_path / "in.seg.nrrd").ReadData(node)
    return node


@pytest.fixture
def dose(tmp_path, scene):
    volume = mmr.read_volume(objects.saved(objects.dose(), tmp_path / "dose.dcm"))
    return mrml.volume_node(scene, volume.array, volume.ijk_to_ras, "Dose")


def origins(target, like, node):
    """Where MRML says that each voxel of the target lies in a node's own LPS."""
    points = (centres(target) * FLIP).reshape(-1, 3)
    mapped = mrml.mapped(points, like.GetParentTransformNode(), node.GetParentTransformNode())
    return mapped.reshape(*target.array.shape, 3) * FLIP


def assert_balls(structures, target, lps):
    assert [(each.name, each.colour) for each in structures] == [
        (name, (250, number, 30)) for number, name in enumerate([*RADII, "Empty"], 1)
    ]
    for name, radius in RADII.items():
        assert dice(structures.mask(name, like=target).array, np.linalg.norm(lps - (0, 0, 30), axis=-1) < radius) > 0.95


@pytest.mark.parametrize("kind", ["linear", "bspline"])
def test_a_new_segmentation_lies_where_the_old_one_is_shown(tmp_path, scene, logic, segmentation, like, target, kind):
    parent = mrml.linear_node(scene, mrml.motion(1, 15, 5))
    mrml.under(segmentation, parent if kind == "linear" else mrml.warp_node(scene, kind, parent=parent, peak_mm=4))
    mrml.under(like, mrml.linear_node(scene, mrml.motion(2, 10, 3)))
    carried = logic.carry(segmentation, like)
    assert (carried.node.GetName(), carried.cut_off) == ("Organs on MR", [])
    assert carried.node.GetParentTransformNode() is like.GetParentTransformNode()
    assert list(carried.node.GetSegmentation().GetSegmentIDs()) == list(segmentation.GetSegmentation().GetSegmentIDs())
    assert stored(scene, carried.node, tmp_path / "out.seg.nrrd").WriteData(carried.node)
    assert_balls(mmr.read_structures(tmp_path / "out.seg.nrrd"), target, origins(target, like, segmentation))


@pytest.mark.parametrize("format", ["RTSTRUCT", "SEG"])
def test_segments_are_exported_on_the_series(tmp_path, scene, logic, segmentation, like, target, format):
    mrml.under(segmentation, mrml.linear_node(scene, mrml.motion(1, 15, 5)))
    before = mrml.state(scene)
    logic.carry(segmentation, like, path=tmp_path / "out.dcm", format=format, series=tmp_path / "target")
    assert mrml.state(scene) == before
    written = mmr.read_structures(tmp_path / "out.dcm")
    assert (written.format, written[0].frame) == (format, target.source.frame)
    assert_balls(written, target, origins(target, like, segmentation))
    assert written[1].volume_ml == pytest.approx(structures_of(segmentation)[1].volume_ml, rel=0.01)


def test_a_dose_is_zero_outside_its_grid(tmp_path, scene, logic, dose, like, target):
    mrml.under(dose, mrml.linear_node(scene, mrml.motion(1, 15, 5)))
    right = gray_at(origins(target, like, dose))
    logic.carry(dose, like, path=tmp_path / "out.dcm", series=tmp_path / "target")
    assert pydicom.dcmread(tmp_path / "out.dcm").SpatialTransformOfDose == "RIGID"
    for gray in logic.volume(logic.carry(dose, like).node).array, mmr.read_volume(tmp_path / "out.dcm").array:
        assert np.abs(gray - right)[right > 25].max() < 0.6
        assert gray[0, 0, 0] == 0


def test_a_dose_that_slicer_loaded_keeps_its_unit_and_plan(tmp_path, scene, logic, like):
    path = objects.saved(objects.dose(DoseUnits="RELATIVE", StudyInstanceUID="1.2.5"), tmp_path / "dose.dcm")
    dose = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    storage = scene.AddNode(slicer.vtkMRMLVolumeArchetypeStorageNode())
    storage.SetFileName(str(path))
    storage.SetSingleFile(True)
    dose.SetAndObserveStorageNodeID(storage.GetID())
    assert storage.ReadData(dose)
    logic.carry(logic.carry(dose, like).node, like, path=tmp_path / "out.dcm", series=tmp_path / "target")
    tags = pydicom.dcmread(tmp_path / "out.dcm")
    assert (tags.DoseUnits, tags.DoseSummationType) == ("RELATIVE", "PLAN")
    assert mmr.read_volume(tmp_path / "out.dcm").array.max() == pytest.approx(59.6, abs=0.4)


def test_dicom_needs_the_series_where_the_node_lies(tmp_path, logic, segmentation, like):
    with pytest.raises(mmr.InputError, match="whose files Slicer does not know"):
        logic.carry(segmentation, like, path=tmp_path / "out.dcm")
    like.SetOrigin(np.add(like.GetOrigin(), 1))
    with pytest.raises(mmr.InputError, match="hardened"):
        logic.carry(segmentation, like, path=tmp_path / "out.dcm", series=tmp_path / "target")


@pytest.mark.parametrize("state", ["applied", "following", "put back", "fixed to moving"])
def test_through_a_result_it_does_not_matter_what_is_displayed(scene, logic, segmentation, like, target, oracle, state):
    other, motion = mrml.volume_node(scene, target.array, np.eye(4), "CT"), mmr.LinearTransform(mrml.motion(1, 15, 5))
    onto_moving = state == "fixed to moving"
    oracle.changes["transform"] = motion.inverse() if onto_moving else motion
    volumes = (other, like) if onto_moving else (like, other)
    done = logic.register(*volumes, followers=[segmentation] * (state == "following"))
    if state == "put back":
        done.put_back()
    node = logic.carry(segmentation, like, through=done).node
    assert_balls(structures_of(node), target, motion(centres(target) * FLIP) * FLIP)
    done.put_back()
    assert node.GetParentTransformNode() is like.GetParentTransformNode() is None
