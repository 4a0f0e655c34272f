import numpy as np
import pytest
import slicer
from Testing.scene import mrml

import MultiModalRegLib as mmr


def test_frames_are_aligned_and_a_blank_one_stays(session, logic, scene, pair, nodes, tmp_path):
    motions = [np.eye(4), mrml.motion(1), mrml.motion(2)]
    frames = [(pair.moving.array * (n > 0), motion @ pair.moving.ijk_to_ras) for n, motion in enumerate(motions)]
    sequence, browser, shown = mrml.sequence_of(scene, frames)
    mrml.give_parents(scene, nodes[0], shown, "chains")
    start, messages = mrml.shown(shown), []
    transforms = scene.GetNumberOfNodesByClass("vtkMRMLTransformNode")

    done = logic.register_sequence(nodes[0], sequence, progress=lambda _, message: messages.append(message))

    assert done.verdicts == ("failed", "good", "good") and done.results[0] is None
    assert "constant" in done.table_node.GetCellText(0, 4)
    assert messages[-1].startswith("Frame 3 of 3")
    assert shown.GetParentTransformNode() is done.transform_node is browser.GetProxyNode(done.sequence_node)
    assert scene.GetNumberOfNodesByClass("vtkMRMLTransformNode") == transforms + 1
    session.save(tmp_path / "scene.mrb")
    session.load(tmp_path / "scene.mrb")
    browser, fixed = scene.GetFirstNodeByClass("vtkMRMLSequenceBrowserNode"), scene.GetFirstNodeByName("CT")
    shown = browser.GetProxyNode(browser.GetMasterSequenceNode())
    for n in (2, 1):
        browser.SetSelectedItemNumber(n)
        own = mmr.LinearTransform(motions[n])(pair.truth(pair.points))
        assert np.linalg.norm(mrml.shown(shown, own) - mrml.shown(fixed, pair.points), axis=1).mean() < 1.5
        assert logic.record(shown).verdict == "good"
    browser.SetSelectedItemNumber(0)
    assert np.allclose(mrml.shown(shown), start) and logic.record(shown).verdict == "failed"
    browser.SetSelectedItemNumber(2)
    logic.put_back(shown)
    assert np.allclose(mrml.shown(shown), start)


def test_motion_correction_to_the_frame_on_display(logic, scene, twin, oracle):
    twins = [twin(n) for n in range(3)]
    _, browser, shown = mrml.sequence_of(scene, [(slicer.util.arrayFromVolume(v), mrml.ijk_to_ras(v)) for v in twins])
    for node in (shown, twins[1]):
        mrml.under(node, mrml.linear_node(scene, mrml.motion(8)))
    for _ in range(2):
        browser.SetSelectedItemNumber(1)
        logic.register_sequence(shown, shown)
        for n in range(3):
            browser.SetSelectedItemNumber(n)
            assert twin.aligned(twins[1], shown)


def test_bad_sequences_get_a_plain_message(logic, scene, twin):
    fixed, other = twin(), twin(1)
    blank, _, _ = mrml.sequence_of(scene, [(np.zeros((9, 9, 9), np.int16), np.eye(4))] * 2)
    cases = {"not part of a sequence": other, "No sequence browser": scene.AddNewNodeByClass("vtkMRMLSequenceNode")}
    before = mrml.state(scene)
    for message, moving in (cases | {"constant": blank}).items():
        with pytest.raises(mmr.InputError, match=message):
            logic.register_sequence(fixed, moving)
    assert mrml.state(scene) == before
