"""Steering, looking at a result, checking it, and carrying structures through it."""

import json

import numpy as np
import pytest
import slicer
from Testing.panel.clicks import choose, run
from Testing.radiotherapy import objects
from Testing.scene import mrml
from Testing.stand_ins import desktop, qt
from Testing.stand_ins.selectors import pick

import MultiModalRegLib as mmr
from MultiModalRegLib.panel import dialogs

PARTS = np.zeros((20, 20, 20), np.uint8)
PARTS[3:9, 4:12, 5:15], PARTS[11:17, 6:15, 4:12] = 1, 2


@pytest.fixture
def volumes(tab, twin, oracle):
    volumes = twin(), twin(1)
    choose(tab, *volumes)
    return volumes


def pick_both(fields, nodes):
    for field, node in zip(fields, nodes, strict=True):
        pick(field.widget, node)


def layers(session):
    view = session.views["Red"].GetSliceCompositeNode()
    return view.GetBackgroundVolumeID(), view.GetForegroundVolumeID(), view.GetForegroundOpacity()


def test_steering_reaches_the_engine_and_its_points_check_nothing(tab, scene, twin, volumes, oracle):
    points = [mrml.point_list(scene, twin.anatomy(volume)) for volume in volumes]
    pick(tab.start.points[0].widget, points[0])
    assert tab.bar.status.text == "Choose the moving landmarks."
    pick(tab.start.points[1].widget, points[1])
    points[0].AddControlPoint(1, 2, 3)
    assert "has 13 points" in tab.bar.status.text
    points[0].RemoveNthControlPoint(12)
    pick(tab.start.initial.widget, mrml.linear_node(scene, mrml.motion(2)))
    tab.settings["subjects"].widget.currentText = "different"
    tab.settings["moving_modality"].widget.currentText = "US"
    tab.settings["max_shift_mm"].widget.setEditText("20")
    oracle.changes["steering_ras"] = twin.anatomy(volumes[0])
    run(tab)
    (call,) = oracle.calls
    assert (call.subjects, call.moving_modality, call.max_shift_mm) == ("different", "US", 20)
    assert np.allclose(call.initial.matrix, np.linalg.inv(mrml.motion(2)))
    assert np.allclose(call.landmarks, [twin.anatomy(volume) for volume in volumes])
    pick_both(tab.checks.points, points)
    run(tab, tab.checks.check_button)
    assert "steered" in tab.checks.reasons.text and "Landmark error" not in tab.checks.figures.text
    with pytest.raises(mmr.InputError, match="steered"):
        tab.logic.landmark_errors(volumes[1], *points)
    pick(tab.moving.widget, twin(2))
    assert tab.start.initial.value is None and tab.start.points[1].value is None


@pytest.mark.parametrize("view", ["before", "after"])
def test_landmarks_that_stayed_behind_are_asked_about_once(tab, scene, twin, volumes, oracle, view):
    own = twin.anatomy(volumes[1])
    run(tab)
    points = mrml.point_list(scene, own if view == "before" else mrml.shown(volumes[1], own))
    pick_both(tab.start.points, [mrml.point_list(scene, twin.anatomy(volumes[0])), points])
    assert "has not moved with" in tab.bar.status.text and not tab.bar.apply_button.enabled
    run(tab, getattr(tab.start, f"{view}_button"))
    for _ in range(2):
        run(tab)
        assert np.allclose(oracle.calls[-1].landmarks[1], own) and not tab.start.after_button.visible


def test_apply_refines_a_correction_with_the_real_engine(tab, scene, nodes, pair):
    choose(tab, *nodes)
    tab.settings["max_shift_mm"].widget.setEditText("0")
    tab.settings["max_turn_degrees"].widget.setEditText("0")
    run(tab)
    if tab.result.use_button.visible:
        tab.result.use_button.click()
    nearly = mrml.motion(1, 3, 4) @ pair.truth.inverse().matrix
    slicer.util.updateTransformMatrixFromArray(tab.result.chosen.value, nearly)
    assert tab.result.verdict.text == "Corrected by hand" and tab.bar.status.text.startswith("Apply refines")
    assert not any(each.enabled for each in (tab.start.initial.widget, tab.result.views.worst_button))
    for name in ("max_shift_mm", "max_turn_degrees"):
        tab.settings[name].widget.setEditText("10")
    run(tab)
    assert np.abs(mrml.shown(nodes[1], pair.truth(pair.points)) - pair.points).max() < 2
    tab.result.before.click()
    assert not tab.bar.status.visible


def test_the_output_transform_is_used_again(tab, scene, twin, volumes):
    node = scene.AddNewNodeByClass("vtkMRMLTransformNode", "Mine")
    pick(tab.output.widget, node)
    run(tab)
    before = mrml.state(scene)
    run(tab)
    assert tab.result.chosen.widget.currentNode() is node and tab.result.verdict.text == "Good"
    assert mrml.state(scene) == before and twin.aligned(*volumes)


def test_one_overlay_at_a_time(session, tab, scene, volumes):
    fixed, moving = (volume.GetID() for volume in volumes)
    views = tab.result.views
    run(tab)
    first = tab.result.chosen.value
    views.flicker.click()
    assert layers(session) == (fixed, moving, 1) and not views.fusion.checked
    assert volumes[0].GetDisplayNode().GetColorNodeID().endswith("Grey")
    desktop.wait_until(lambda: layers(session)[2] == 0)
    run(tab, views.error_map)
    assert layers(session) == (fixed, tab.logic.error_map(first).GetID(), 0.5)
    assert views.error_map.checked and not views.flicker.checked
    views.worst_button.click()
    assert "mm off" in tab.bar.status.text
    run(tab)
    run(tab, views.error_map)
    pick(tab.result.chosen.widget, first)
    assert views.fusion.checked and layers(session)[1] == moving
    views.fusion.click()
    assert layers(session)[2] == 0


def test_any_transform_is_checked_and_reported(session, tab, scene, twin, volumes, save_as):
    checks = tab.checks
    assert not checks.check_button.enabled
    node = mrml.linear_node(scene, np.linalg.inv(mrml.motion(1)))
    pick(checks.transform.widget, node)
    pick(checks.points[0].widget, mrml.point_list(scene, twin.anatomy(volumes[0])))
    checks.check_button.click()
    assert checks.status.text == "Choose the moving landmarks." and not tab.bar.status.visible
    pick(checks.points[1].widget, mrml.point_list(scene, twin.anatomy(volumes[1])))
    pick_both(checks.labels, [mrml.segmentation_node(session, PARTS, mrml.ijk_to_ras(each)) for each in volumes])
    run(tab, checks.check_button)
    assert checks.verdict.text == "Good" and checks.figures.visible
    assert all(each in checks.figures.text for each in ("12 pairs: mean 0.00 mm", "Dice: 1.000", "1.00 to 1.00"))
    mrml.nudge(node, mrml.motion(0, 0, 4))
    assert not checks.figures.visible
    run(tab, checks.report_button)
    data = json.loads((save_as / "report.json").read_bytes())
    assert data["verdict"] == "check" and data["landmarks"]["after"]["mean_mm"] == pytest.approx(4)


def test_a_results_report_has_the_checks_on_display(tab, scene, twin, volumes, save_as):
    def saved():
        run(tab, tab.result.report_button)
        return json.loads((save_as / "report.json").read_bytes())

    run(tab)
    (save_as / "report.json").write_text("{}")
    assert saved() == {} and "would replace" in tab.bar.status.text
    (save_as / "report.json").unlink()
    pick_both(tab.checks.points, [mrml.point_list(scene, twin.anatomy(each) + 4 * n) for n, each in enumerate(volumes)])
    assert saved()["verdict"] == "good"
    run(tab, tab.checks.check_button)
    data = saved()
    assert data["verdict"] == "check" and "uncertainty" in data
    assert "Twin" not in (save_as / "report.html").read_text("utf-8")


def test_the_file_dialog_adds_the_suffix(tab, tmp_path):
    def answer():
        dialog = qt.application.activeModalWidget()
        dialog.findChild(qt.QtWidgets.QLineEdit).setText(str(tmp_path / "case"))
        dialog.accept()

    qt.QtCore.QTimer.singleShot(0, answer)
    assert dialogs.ask_file(tab.widget, "Save", "report.html") == tmp_path / "case.html"


def test_structures_and_dose_go_through_the_result(session, tab, scene, oracle, save_as, monkeypatch):
    target = objects.scan(save_as / "target", (20, 20, 20), (3, 3, 3))
    moved = mrml.motion(1) @ target.ijk_to_ras
    choose(tab, *(mrml.volume_node(scene, target.array, matrix, "CT") for matrix in (target.ijk_to_ras, moved)))
    carry = tab.carry
    pick(carry.node.widget, mrml.segmentation_node(session, PARTS, moved))
    assert not carry.add_button.enabled
    run(tab)
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: save_as / "target")
    run(tab, carry.export_button)
    written = mmr.read_structures(save_as / "rtstruct.dcm")
    assert written.format == "RTSTRUCT" and objects.dice(written.mask("Part 2", like=target).array, PARTS == 2) > 0.98
    pick(carry.node.widget, mrml.volume_node(scene, PARTS * np.float32(1.5), moved, "Dose"))
    run(tab, carry.add_button)
    assert carry.status.text == 'Added "Dose on CT".'
    assert np.allclose(slicer.util.arrayFromVolume(scene.GetFirstNodeByName("Dose on CT")), 1.5 * PARTS, atol=1e-3)


def test_all_frames_to_their_mean_with_all_outputs(tab, scene, pair, save_as):
    frames = [(pair.moving.array, mrml.motion(n, 5, 5) @ pair.moving.ijk_to_ras) for n in range(2)]
    _, browser, shown = mrml.sequence_of(scene, frames)
    choose(tab, None, shown)
    assert tab.bar.status.text == "Apply aligns all frames with their mean pose."
    tab.resample.widget.click()
    run(tab)
    corrected, seen = scene.GetFirstNodeByName("Dynamic to its mean (rigid) resampled"), []
    for number in range(2):
        browser.SetSelectedItemNumber(number)
        seen.append(slicer.util.arrayFromVolume(corrected).ravel().copy())
    assert np.corrcoef(seen)[0, 1] > 0.999 and seen[0].std() > 0.8 * pair.moving.array.std()
    run(tab, tab.result.table_button)
    run(tab, tab.result.report_button)
    assert (save_as / "motion.tsv").read_text().startswith("trans_x")
    assert len(json.loads((save_as / "report.json").read_bytes())["frames"]) == 2
