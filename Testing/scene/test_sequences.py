import numpy as np
import pytest
from Testing.scene import mrml

import MultiModalRegLib as mmr


def test_frames_are_aligned_and_a_blank_one_follows_its_neighbour(session, logic, scene, pair, nodes, tmp_path):
    motions = [np.eye(4), mrml.motion(1), mrml.motion(2)]
    frames = [(pair.moving.array * (n > 0), motion @ pair.moving.ijk_to_ras) for n, motion in enumerate(motions)]
    sequence, browser, shown = mrml.sequence_of(scene, frames)
    mrml.give_parents(scene, nodes[0], shown, "chains")
    start, messages = mrml.shown(shown), []
    transforms = scene.GetNumberOfNodesByClass("vtkMRMLTransformNode")

    done = logic.register_sequence(nodes[0], sequence, progress=lambda _, message: messages.append(message))

    assert done.verdicts == ("failed", "good", "good")
    assert "constant" in done.table_node.GetCellText(0, 4) and done.table_node.GetColumnName(5) == "trans_x"
    assert "Aligning frame 1 of 3" in messages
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
    neighbour = mrml.shown(shown)
    browser.SetSelectedItemNumber(0)
    assert np.allclose(mrml.shown(shown), neighbour, atol=1e-3) and logic.record(shown).verdict == "failed"
    browser.SetSelectedItemNumber(2)
    logic.put_back(shown)
    assert np.allclose(mrml.shown(shown), start)


def moved_headers(scene, pair):
    motions = [np.eye(4), mrml.motion(1), mrml.motion(2)]
    _, browser, shown = mrml.sequence_of(scene, [(pair.moving.array, m @ pair.moving.ijk_to_ras) for m in motions])

    def anatomy(n):
        browser.SetSelectedItemNumber(n)
        return mrml.shown(shown, mmr.LinearTransform(motions[n])(pair.truth(pair.points)))

    return shown, anatomy


def test_motion_correction_to_the_frame_on_display(logic, scene, pair):
    shown, anatomy = moved_headers(scene, pair)
    mrml.under(shown, mrml.linear_node(scene, mrml.motion(8)))
    wanted = anatomy(1)
    for _ in range(2):
        anatomy(1)
        assert logic.register_sequence(shown, shown).correction.reference == 1
        assert all(np.allclose(anatomy(n), wanted, atol=0.01) for n in range(3))


def test_motion_correction_to_the_mean_pose(logic, scene, pair):
    shown, anatomy = moved_headers(scene, pair)
    before = [anatomy(n) for n in range(3)]
    assert logic.register_sequence(None, shown).correction.reference == "mean"
    assert all(np.allclose(anatomy(n), anatomy(0), atol=0.01) for n in (1, 2))
    assert all(np.abs(anatomy(0) - each).max() > 1 for each in before)


def test_frames_stay_in_place_if_the_fixed_volume_does_not_match(logic, scene, pair):
    shown, anatomy = moved_headers(scene, pair)
    noise = mrml.volume_node(scene, np.random.default_rng(0).random((40, 40, 40)), np.diag([8, 8, 8, 1.0]), "Noise")
    before = anatomy(2)
    assert logic.register_sequence(noise, shown).verdicts == ("failed",) * 3
    assert np.allclose(anatomy(2), before)


def test_bad_sequences_get_a_plain_message(logic, scene, twin):
    fixed, other = twin(), twin(1)
    blank, _, _ = mrml.sequence_of(scene, [(np.zeros((9, 9, 9), np.int16), np.eye(4))] * 2)
    cases = {"not part of a sequence": other, "No sequence browser": scene.AddNewNodeByClass("vtkMRMLSequenceNode")}
    before = mrml.state(scene)
    for message, moving in (cases | {"constant": blank}).items():
        with pytest.raises(mmr.InputError, match=message):
            logic.register_sequence(fixed, moving)
    assert mrml.state(scene) == before
