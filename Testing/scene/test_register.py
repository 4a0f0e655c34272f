import numpy as np
import pytest
import slicer
from Testing.scene import mrml
from vtkmodules.vtkCommonDataModel import vtkImageData

import MultiModalRegLib as mmr
from MultiModalRegLib.scene import SceneLogic


def error_mm(pair, fixed, moving):
    return np.linalg.norm(mrml.shown(moving, pair.truth(pair.points)) - mrml.shown(fixed, pair.points), axis=1).mean()


@pytest.mark.parametrize("parents", mrml.PARENTS)
def test_aligns_as_displayed_under_any_parents(session, logic, pair, nodes, parents, tmp_path):
    scene, (fixed, moving) = session.scene, nodes
    mrml.give_parents(scene, fixed, moving, parents)
    before, fixed_shown, moving_shown = mrml.state(scene), mrml.shown(fixed), mrml.shown(moving)

    done = logic.register(fixed, moving, resample=True)

    # The voxels are 6 to 8 mm wide, and a rigid result cannot undo the warp of a parent.
    assert error_mm(pair, fixed, moving) < (3.5 if "warp" in parents else 1.5)
    assert np.array_equal(mrml.shown(fixed), fixed_shown)
    assert np.allclose(done.result.transform(mrml.shown(moving)), moving_shown, atol=0.01)
    after = mrml.state(scene)
    assert {key for key in before if after[key] != before[key]} == {moving.GetID()}
    assert done.transform_node.IsLinear() == (parents not in ("warped moving", "shared warp"))
    assert np.allclose(mrml.shown(done.resampled_node), fixed_shown)
    ours = slicer.util.arrayFromVolume(done.resampled_node).copy()
    assert mrml.resampling_difference(session, ours, moving, fixed) < 1e-3

    session.save(tmp_path / "scene.mrb")
    session.load(tmp_path / "scene.mrb")
    fixed, moving = scene.GetFirstNodeByName("CT"), scene.GetFirstNodeByName("MR")
    assert mrml.resampling_difference(session, ours, moving, fixed) < 1e-3
    assert logic.record(moving).reasons == list(done.reasons)
    logic.put_back(moving)
    assert np.allclose(mrml.shown(moving), moving_shown, atol=0.01)


def test_works_in_a_bare_scene():
    logic = SceneLogic(slicer.vtkMRMLScene())
    sample = logic.load_sample()
    assert logic.register(sample.fixed_node, sample.moving_node).verdict == "good"
    assert sample.error_mm() < 1


def test_saved_node_maps_the_files_as_the_engine_does(logic, scene, pair, nodes, tmp_path):
    mrml.give_parents(scene, *nodes, "chains")
    node = logic.register(*nodes).transform_node
    points = mrml.read_back(scene, node, tmp_path / "t.h5")(pair.points)
    assert np.linalg.norm(points - pair.truth(pair.points), axis=1).mean() < 1.5


def test_voxels_are_not_copied(logic, scene, twin, oracle):
    fixed, moving = twin(), twin(1)
    mrml.give_parents(scene, fixed, moving, "chains")
    logic.register(fixed, moving)
    assert np.shares_memory(oracle.calls[0].fixed.array, slicer.util.arrayFromVolume(fixed))
    assert np.shares_memory(oracle.calls[0].moving.array, slicer.util.arrayFromVolume(moving))


def test_extent_that_does_not_start_at_zero(logic, twin):
    node = twin(1)
    node.GetImageData().SetExtent(3, 22, -5, 14, 1, 20)
    assert np.allclose(logic.volume(node).ijk_to_ras[:, 3], mrml.ijk_to_ras(node) @ [3, -5, 1, 1])


def test_dicom_identity_reaches_the_engine(logic, scene, twin):
    node, hierarchy = twin(), scene.GetSubjectHierarchyNode()
    patient = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "Patient")
    series = hierarchy.CreateItem(hierarchy.CreateStudyItem(patient, "Study"), node)
    names = slicer.vtkMRMLSubjectHierarchyConstants
    hierarchy.SetItemAttribute(patient, names.GetDICOMPatientIDAttributeName(), "P7")
    hierarchy.SetItemAttribute(series, names.GetDICOMSeriesModalityAttributeName(), "PT")
    assert (logic.volume(node).patient_id, logic.volume(node).modality) == ("P7", "PT")


def test_warped_volume_is_unmeasured_outside_and_keeps_its_values(logic, scene, twin):
    node = mrml.under(twin(1), mrml.warp_node(scene, "grid"))
    volume = logic.volume(node)
    kji = np.argwhere(np.isfinite(volume.array))[::7]
    own = mrml.mapped(
        kji[:, ::-1] @ volume.ijk_to_ras[:3, :3].T + volume.ijk_to_ras[:3, 3], None, node.GetParentTransformNode()
    )
    ijk = np.column_stack([own, np.ones(len(own))]) @ np.linalg.inv(mrml.ijk_to_ras(node)).T
    assert np.allclose(volume.array[tuple(kji.T)], ijk[:, :3].clip(0, 19) @ [1, 20, 400], atol=0.1)
    assert np.isnan(volume.array[0, 0, 0])
    assert 7 * len(kji) == pytest.approx(20**3, rel=0.1)


def test_failed_result_is_applied_only_when_asked(logic, scene, twin, oracle):
    fixed, moving = twin(), twin(1)
    oracle.changes["verdict"] = mmr.Verdict.FAILED
    before = mrml.state(scene)
    done = logic.register(fixed, moving, resample=True)
    assert not done.applied
    assert mrml.state(scene) == before
    done.apply()
    assert done.applied and twin.aligned(fixed, moving) and done.resampled_node is not None
    done.put_back()
    assert moving.GetParentTransformNode() is None


def test_cancelled_run_leaves_nothing(logic, scene, nodes):
    before, fractions = mrml.state(scene), []
    with pytest.raises(mmr.Cancelled):
        logic.register(
            *nodes, progress=lambda fraction, _: fractions.append(fraction), cancel=lambda: len(fractions) > 2
        )
    assert mrml.state(scene) == before


@pytest.mark.parametrize("change", ["deleted", "hardened", "replaced", "closed"])
def test_result_for_a_changed_volume_is_discarded(logic, scene, twin, oracle, change):
    fixed, moving = twin(), mrml.under(twin(1), mrml.linear_node(scene, mrml.motion(2)))
    job = logic.registration_job(fixed, moving)
    {
        "deleted": lambda: scene.RemoveNode(moving),
        "hardened": moving.HardenTransform,
        "replaced": lambda: moving.SetAndObserveImageData(twin(3).GetImageData()),
        "closed": lambda: scene.Clear(False),
    }[change]()
    before = mrml.state(scene)
    with pytest.raises(mmr.InputError, match="discarded"):
        job.finish(job.run())
    assert oracle.calls[0].moving.array[-1, -1, -1] == 20**3 - 1
    assert mrml.state(scene) == before


def test_parent_moved_during_the_run(logic, scene, twin, oracle):
    fixed, moving = twin(), twin(1)
    job = logic.registration_job(fixed, moving)
    mrml.give_parents(scene, fixed, moving, "chains")
    job.finish(job.run())
    assert twin.aligned(fixed, moving)


def test_bad_input_gets_a_plain_message(logic, scene, twin):
    good, flat = twin(), mrml.under(twin(1), mrml.linear_node(scene, np.diag([1, 1, 0, 1.0])))
    empty, hollow = (scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode") for _ in range(2))
    hollow.SetAndObserveImageData(vtkImageData())
    colour = mrml.volume_node(scene, np.zeros((9, 9, 9, 3), np.uint8), np.eye(4), class_name="vtkMRMLVectorVolumeNode")
    cases = {
        "Choose the moving volume": None,
        "both the fixed and the moving": good,
        "is empty: it has no voxels": empty,
        "has no voxels": hollow,
        "3 values for each voxel": colour,
        "must be a volume node, not str": "Twin 1",
        "is a vtkMRMLModelNode": scene.AddNewNodeByClass("vtkMRMLModelNode"),
        "not in the scene": slicer.vtkMRMLScalarVolumeNode(),
        "singular": flat,
        "constant": mrml.volume_node(scene, np.ones((9, 9, 9), np.int16), np.eye(4)),
        "single slice": mrml.volume_node(scene, np.arange(81.0).reshape(1, 9, 9), np.eye(4)),
    }
    other = twin(2)
    before = mrml.state(scene)
    for message, moving in cases.items():
        with pytest.raises(mmr.InputError, match=message):
            logic.register(good, moving)
    for message, settings in {"no option 'modle'": {"modle": "rigid"}, "model must be": {"model": "stiff"}}.items():
        with pytest.raises(mmr.InputError, match=message):
            logic.register(good, other, **settings)
    assert mrml.state(scene) == before


def test_resample_keeps_labels(session, logic, scene, twin):
    fixed = mrml.under(twin(), mrml.linear_node(scene, mrml.motion(4)))
    voxels = (np.indices((20, 20, 20)) // 7).sum(axis=0).astype(np.uint8) * 9
    labels = mrml.volume_node(scene, voxels, mrml.ijk_to_ras(fixed), class_name="vtkMRMLLabelMapVolumeNode")
    for parent in (None, mrml.warp_node(scene, "bspline")):
        node = logic.resample(mrml.under(labels, parent), fixed)
        assert node.IsA("vtkMRMLLabelMapVolumeNode") and node.GetParentTransformNode() is fixed.GetParentTransformNode()
        found = set(np.unique(slicer.util.arrayFromVolume(node)))
        assert len(found) > 3 and found <= set(np.unique(voxels))


def test_record_of_a_newer_release_is_refused_by_name(logic, twin, oracle):
    node = logic.register(twin(), twin(1)).transform_node
    node.SetAttribute("MultiModalReg.Result", '{"version": 1, "verdict": "check", "reasons": ["a; b: 5%"]}')
    assert logic.record(node).reasons == ["a; b: 5%"]
    node.SetAttribute("MultiModalReg.Result", '{"version": 2}')
    with pytest.raises(mmr.InputError, match="newer"):
        logic.record(node)
