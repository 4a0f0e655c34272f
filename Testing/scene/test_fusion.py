import re

import numpy as np
import slicer
from Testing.scene import mrml

import MultiModalRegLib as mmr


def test_aligned_twins_mix_to_grey(session, logic, twin, oracle):
    fixed, moving = twin(), twin(1)
    assert logic.show_fusion(fixed, moving) and not logic.show_fusion(fixed, moving)
    session.application.FitSliceToBackground()

    def tint():
        picture = session.picture("Green").astype(int)
        assert picture.max() > 200
        return np.abs(picture[..., 0] - picture[..., 1]).mean()

    assert tint() > 10
    logic.register(fixed, moving)
    assert tint() < 2


def test_no_tint_around_a_moving_ct(session, logic, scene, twin):
    ct = mrml.volume_node(scene, np.arange(-1000, 0, dtype=np.int16).reshape(10, 10, 10), np.eye(4))
    ct.GetDisplayNode().AutoWindowLevelOff()
    ct.GetDisplayNode().SetWindowLevel(400, 40)
    logic.show_fusion(twin(), ct)
    session.application.FitSliceToBackground()
    assert (session.picture("Red")[..., 0] > 0).mean() < 0.02


def test_own_look_comes_back_after_saving(session, logic, scene, twin, oracle, tmp_path):
    fixed, moving = twin(), twin(1)
    moving.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLPETProceduralColorNodePET-Heat")
    session.views["Red"].GetSliceCompositeNode().SetForegroundOpacity(0.3)
    logic.show_fusion(fixed, moving)
    logic.show_fusion(moving, fixed)
    copy = logic.register(fixed, moving, resample=True).resampled_node
    assert copy.GetDisplayNode().GetColorNodeID().endswith("Heat")
    fixed.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeOcean")
    before = mrml.state(scene)
    session.save(tmp_path / "scene.mrb")
    session.load(tmp_path / "scene.mrb")
    logic.end_fusion()
    assert before.keys() <= mrml.state(scene).keys()
    colours = [scene.GetFirstNodeByName(name).GetDisplayNode().GetColorNodeID() for name in ("Twin None", "Twin 1")]
    assert colours == ["vtkMRMLColorTableNodeOcean", "vtkMRMLPETProceduralColorNodePET-Heat"]
    view = session.views["Red"].GetSliceCompositeNode()
    assert (view.GetCompositing(), view.GetForegroundOpacity()) == (view.Alpha, 0.3)


def test_a_resampled_volume_keeps_its_unit(logic, twin, oracle):
    fixed, pet, unit = twin(), twin(1), slicer.vtkCodedEntry()
    unit.SetValueSchemeMeaning("{SUVbw}g/ml", "UCUM", "Standardized Uptake Value body weight")
    pet.SetVoxelValueUnits(unit)
    for copy in (logic.register(fixed, pet, resample=True).resampled_node, logic.resample(pet, fixed)):
        assert copy.GetVoxelValueUnits().GetCodeValue() == "{SUVbw}g/ml"


def test_a_report_from_nodes_shows_what_one_from_the_volumes_does(logic, nodes, pair, tmp_path):
    done = logic.register(*nodes)
    done.write_report(tmp_path / "nodes.html")
    volumes = (mmr.Volume(volume.array, volume.ijk_to_ras) for volume in (pair.fixed, pair.moving))
    mmr.write_report(done.result, *volumes, tmp_path / "volumes.html")
    ours, theirs = (re.findall("<img [^>]*>", path.read_text("utf-8")) for path in tmp_path.glob("*.html"))
    assert done.applied and len(ours) == 24 and ours == theirs
