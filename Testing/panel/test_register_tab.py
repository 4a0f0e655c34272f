import threading
import time

import numpy as np
import pytest
import slicer
from Testing.panel.clicks import choose, run
from Testing.scene import mrml
from Testing.stand_ins import desktop, qt
from Testing.stand_ins.selectors import pick

import MultiModalRegLib as mmr
from MultiModalRegLib import presets
from MultiModalRegLib.panel.fields import SettingField
from MultiModalRegLib.registration.options import SETTINGS, Setting


@pytest.fixture
def stuck(monkeypatch, oracle):
    """An engine that, like a compiler, hears no cancel until it is released."""
    entered, release, engine = threading.Event(), threading.Event(), presets.register

    def register(fixed, moving, **arguments):
        arguments["progress"](0.5, "Halfway")
        entered.set()
        assert threading.current_thread() is not threading.main_thread() and release.wait(60)
        return engine(fixed, moving, **arguments)

    monkeypatch.setattr(presets, "register", register)
    yield entered, release
    release.set()


def test_sample_to_fusion_with_the_real_engine(session, tab):
    assert not tab.bar.apply_button.enabled and not tab.result.widget.visible
    assert all(section.collapsed for section in tab.sections)
    tab.sample_button.click()
    fixed, moving = tab.fixed.widget.currentNode(), tab.moving.widget.currentNode()
    before = session.picture("Green")
    run(tab)
    after = session.picture("Green")
    assert tab.result.verdict.text == "Good" and "moved by" in tab.result.reasons.text
    assert tab.result.after.checked and tab.result.views.fusion.checked
    assert "CPU" in tab.result.details.text or "GPU" in tab.result.details.text
    plots = tab.result.convergence
    assert plots.widget.collapsed and plots.plot.pixmap.isNull()
    plots.widget.collapsed = False
    assert not plots.plot.pixmap.isNull()
    assert np.array_equal(before[..., 1], after[..., 1]) and not np.array_equal(before, after)
    tab.result.before.click()
    assert moving.GetParentTransformNode() is None and np.array_equal(session.picture("Green"), before)
    tab.result.after.click()
    assert np.array_equal(session.picture("Green"), after)
    tab.result.views.fusion.click()
    assert fixed.GetDisplayNode().GetColorNodeID().endswith("Grey")
    assert sum(window.isVisible() for window in qt.application.topLevelWidgets()) == 1


def test_every_control_has_a_tooltip(tab):
    kinds = (qt.QtWidgets.QPushButton, qt.QtWidgets.QCheckBox, qt.QtWidgets.QRadioButton, qt.QtWidgets.QComboBox)
    controls = [widget for kind in kinds for widget in tab.widget.findChildren(kind)]
    assert len(controls) > 20
    assert all(widget.property("toolTip") or widget.parent().property("toolTip") for widget in controls)


def test_bad_choices_disable_apply_and_say_why(tab, scene, twin):
    first, second, third = twin(), twin(1), twin(2)
    empty = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "<b>New</b>")
    cases = {
        "Choose the fixed volume.": (None, first),
        "Choose the moving volume.": (first, None),
        "is both the fixed and the moving volume": (first, first),
        '"<b>New</b>" is empty': (first, empty),
    }
    for message, nodes in cases.items():
        choose(tab, *nodes)
        assert message in tab.bar.status.text and not tab.bar.apply_button.enabled
    assert tab.bar.status.textFormat == qt.Qt.PlainText
    slicer.util.updateVolumeFromArray(empty, np.ones((9, 9, 9), np.int16))
    before = mrml.state(scene)
    run(tab)
    assert "constant" in tab.bar.status.text and mrml.state(scene) == before
    choose(tab, first, second)
    assert tab.bar.apply_button.enabled and not tab.bar.status.visible
    scene.RemoveNode(second)
    assert tab.moving.value is None and tab.bar.status.text == "Choose the moving volume."
    choose(tab, first, third)
    tab.settings["fixed_padding"].widget.setEditText("1,5")
    assert "fixed_padding must be" in tab.bar.status.text and not tab.bar.apply_button.enabled
    tab.reset_button.click()
    assert tab.bar.apply_button.enabled and tab.settings["fixed_padding"].widget.currentText == "auto"


def test_cancel_does_not_wait_for_the_thread(tab, scene, twin, stuck):
    entered, release = stuck
    fixed, moving = twin(), twin(1)
    choose(tab, fixed, moving)
    before = mrml.state(scene)
    tab.bar.apply_button.click()
    desktop.wait_until(lambda: entered.is_set() and tab.bar.status.text == "Halfway")
    assert tab.bar.progress_bar.value == 500 and tab.bar.device.text.startswith("Device: ")
    assert not tab.bar.apply_button.enabled and not tab.fixed.widget.enabled
    tab.bar.cancel_button.click()
    assert tab.bar.status.text == "Cancelled." and tab.bar.apply_button.enabled and not tab.bar.worker.idle
    release.set()
    desktop.wait_until(lambda: tab.bar.worker.idle)
    assert mrml.state(scene) == before and tab.bar.status.text == "Cancelled."
    run(tab)
    assert twin.aligned(fixed, moving)


def test_cancel_reaches_the_engine(tab, twin, monkeypatch):
    def register(*_, cancel, **__):
        while not cancel():
            time.sleep(0.001)
        raise mmr.Cancelled

    monkeypatch.setattr(presets, "register", register)
    choose(tab, twin(), twin(1))
    tab.bar.apply_button.click()
    desktop.wait_until(lambda: tab.bar.status.text.startswith("Preparing"))
    tab.bar.cancel_button.click()
    desktop.wait_until(lambda: tab.bar.worker.idle)
    assert tab.bar.status.text == "Cancelled."


@pytest.mark.parametrize("event", ["close", "delete"])
def test_scene_changed_during_the_run(tab, scene, twin, stuck, event):
    moving = twin(1)
    choose(tab, twin(), moving)
    tab.bar.apply_button.click()
    desktop.wait_until(stuck[0].is_set)
    scene.Clear(False) if event == "close" else scene.RemoveNode(moving)
    before = mrml.state(scene)
    stuck[1].set()
    desktop.wait_until(lambda: tab.bar.worker.idle)
    assert mrml.state(scene) == before and not tab.result.widget.visible
    assert ("Choose the fixed" if event == "close" else "was deleted during the run") in tab.bar.status.text


@pytest.mark.parametrize(
    ("error", "message"),
    [(mmr.DeviceError("No room."), "No room."), (MemoryError(), "not enough memory"), (KeyError("x"), "error log")],
)
def test_errors_become_messages(tab, scene, twin, monkeypatch, error, message):
    def register(*_, **__):
        raise error

    monkeypatch.setattr(presets, "register", register)
    choose(tab, twin(), twin(1))
    before = mrml.state(scene)
    run(tab)
    assert message in tab.bar.status.text and tab.bar.apply_button.enabled and mrml.state(scene) == before


def test_failed_result_waits_to_be_asked_for_and_a_rival_can_be_tried(tab, scene, twin, oracle):
    fixed, moving, rival = twin(), twin(1), mmr.LinearTransform(mrml.motion(5))
    oracle.changes.update(verdict=mmr.Verdict.FAILED, reasons=("Nothing fits.",), rival=rival)
    choose(tab, fixed, moving)
    before = mrml.state(scene)
    run(tab)
    assert (tab.result.verdict.text, tab.result.reasons.text) == ("Failed: not applied", "Nothing fits.")
    assert mrml.state(scene) == before and not tab.result.switches.visible
    run(tab, tab.result.rival_button)
    assert oracle.calls[1].initial is rival and oracle.calls[1].search == "local"
    tab.result.use_button.click()
    assert twin.aligned(fixed, moving) and tab.result.verdict.text == "Failed" and not tab.result.use_button.visible


def test_earlier_result_stays_applied_after_a_failure_and_can_be_shown_again(tab, twin, oracle):
    fixed, moving = twin(), twin(1)
    choose(tab, fixed, moving)
    run(tab)
    oracle.changes["verdict"] = mmr.Verdict.FAILED
    run(tab)
    assert twin.aligned(fixed, moving) and tab.result.chosen.value is None
    pick(tab.result.chosen.widget, moving.GetParentTransformNode())
    assert tab.result.verdict.text == "Good" and not tab.result.use_button.visible


def test_hardened_volume_cannot_be_moved_twice(tab, twin, oracle):
    moving = twin(1)
    choose(tab, twin(), moving)
    run(tab)
    assert tab.result.after.enabled
    moving.HardenTransform()
    assert not tab.result.after.enabled


def test_settings_and_result_survive_the_scene(session, tab, scene, twin, oracle, tmp_path):
    fixed, moving, follower = twin(), twin(1), twin(2)
    parts = mrml.segmentation_node(session, np.indices((20, 20, 20))[0] // 7, mrml.ijk_to_ras(fixed))
    choose(tab, fixed, moving)
    mask = tab.masks["fixed_mask"]
    pick(mask.node.widget, parts)
    mask.segments.currentIndex = 2
    mask.exclude.widget.click()
    tab.followers.widget.setCheckState(follower, qt.Qt.Checked)
    tab.resample.widget.click()
    tab.settings["model"].widget.currentText = "affine"
    tab.settings["moving_padding"].widget.setEditText(" -5 ")
    run(tab)
    session.save(tmp_path / "scene.mrb")
    scene.Clear(False)
    assert tab.settings["model"].widget.currentText == "rigid" and not tab.result.widget.visible
    session.load(tmp_path / "scene.mrb")

    assert tab.parameters.text("FormatVersion") == "1"
    assert [node.GetName() for node in tab.followers.widget.checkedNodes()] == ["Twin 2"]
    assert (mask.segments.currentText, mask.exclude.widget.checked) == ("Part 2", True)
    assert tab.settings["model"].widget.currentText == "affine" and tab.resample.widget.checked
    assert tab.result.verdict.text == "Good" and tab.result.after.checked and tab.result.views.fusion.checked
    tab.result.before.click()
    assert scene.GetFirstNodeByName("Twin 2").GetParentTransformNode() is None
    run(tab)
    for call in oracle.calls:
        assert (call.model, call.moving_padding, call.fixed_mask.array.sum()) == ("affine", -5, 14 * 400)
    assert tab.result.chosen.widget.nodeCount() == 2 and scene.GetFirstNodeByName(
        "Twin 1 to Twin None (affine) resampled"
    )


def test_importing_a_scene_keeps_the_choices_and_the_verdict(tab, scene, twin, oracle):
    fixed, moving, follower = twin(), twin(1), twin(2)
    choose(tab, fixed, moving)
    tab.followers.widget.setCheckState(follower, qt.Qt.Checked)
    run(tab)
    scene.SetLoadFromXMLString(1)
    scene.SetSceneXMLString('<MRML><LinearTransform id="vtkMRMLLinearTransformNode1" name="Other"/></MRML>')
    assert scene.Import() and scene.GetFirstNodeByName("Other")
    assert (tab.fixed.widget.currentNode(), tab.moving.widget.currentNode()) == (fixed, moving)
    assert (tab.fixed.value, tab.moving.value, tab.followers.value) == (fixed, moving, [follower])
    assert tab.followers.widget.checkedNodes() == (follower,)
    assert tab.result.verdict.visible and tab.result.verdict.text == "Good"


def test_the_next_volume_does_not_inherit_followers_and_masks(tab, scene, twin, oracle):
    fixed, first, second, follower, fresh = twin(), twin(1), twin(2), twin(1), twin(2)
    boxes = {name: mrml.box_node(scene, (0, 0, 0), (90, 90, 90)) for name in ("fixed_mask", "moving_mask")}
    choose(tab, fixed, first)
    for name, box in boxes.items():
        pick(tab.masks[name].node.widget, box)
    tab.followers.widget.setCheckState(follower, qt.Qt.Checked)
    run(tab)
    tab.followers.widget.setCheckState(fresh, qt.Qt.Checked)
    choose(tab, fixed, second)
    assert follower.GetName() in tab.bar.status.text
    run(tab)
    assert all(twin.aligned(fixed, node) for node in (first, second, follower, fresh))
    assert hasattr(oracle.calls[-1], "fixed_mask") and not hasattr(oracle.calls[-1], "moving_mask")


def test_deleted_segment_or_mask_is_not_replaced_by_another(session, tab, scene, twin):
    choose(tab, twin(), twin(1))
    first, second = (mrml.segmentation_node(session, np.indices((9, 9, 9))[0] // 3, np.eye(4)) for _ in range(2))
    mask = tab.masks["moving_mask"]
    pick(mask.node.widget, first)
    mask.segments.currentIndex = 1
    first.GetSegmentation().RemoveSegment(mask.value.segment)
    assert "no segments called" in tab.bar.status.text and not tab.bar.apply_button.enabled
    pick(mask.node.widget, second)
    assert mask.segments.currentText == "All segments" and tab.bar.apply_button.enabled
    scene.RemoveNode(second)
    assert mask.value is None


def test_settings_of_a_newer_release_are_kept_and_named(tab, twin):
    choose(tab, twin(), twin(1))
    tab.parameters.node.SetParameter("FormatVersion", "2")
    tab.resample.widget.click()
    assert "newer MultiModalReg" in tab.bar.status.text and tab.parameters.text("FormatVersion") == "2"
    tab.reset_button.click()
    assert tab.bar.apply_button.enabled


def test_every_option_has_a_widget_that_shows_its_default(tab):
    assert mmr.Options(**{name: field.value for name, field in tab.settings.items()}) == mmr.Options()
    for name, setting in SETTINGS.items():
        widget = tab.settings[name].widget
        assert setting.checked(widget.currentText if setting.choices else widget.value) == setting.default
    field = SettingField(tab.fields, Setting("gain", 0.25, "Gain", "Help.", limits=(0.001, 10)))
    field.show()
    assert (field.widget.value, field.widget.minimum, field.widget.maximum) == (0.25, 0.001, 10)
    field.widget.value = 2.5
    assert field.value == "2.5"


def test_deformable_settings_count_only_for_that_model(tab, scene, twin, oracle):
    choose(tab, twin(), twin(1))
    model, rigidity = tab.settings["model"].widget, tab.masks["rigidity_mask"]
    assert not rigidity.widget.enabled and not tab.jacobian.widget.enabled
    model.currentText = "deformable"
    pick(rigidity.node.widget, mrml.box_node(scene, (0, 0, 0), (30, 30, 30)))
    tab.jacobian.widget.click()
    tab.settings["stiffness"].widget.value = 2.5
    run(tab)
    assert oracle.calls[0].stiffness == 2.5 and np.abs(oracle.calls[0].rigidity_mask.corners_ras).max() == 15
    assert scene.GetFirstNodeByName("Twin 1 to Twin None (deformable) Jacobian")
    model.currentText = "rigid"
    count = scene.GetNumberOfNodesByClass("vtkMRMLVolumeNode")
    run(tab)
    assert not hasattr(oracle.calls[1], "rigidity_mask") and scene.GetNumberOfNodesByClass("vtkMRMLVolumeNode") == count


def test_sequence_shows_each_frames_verdict(tab, scene, pair):
    frames = [(pair.moving.array, mrml.motion(n) @ pair.moving.ijk_to_ras) for n in range(2)]
    _, browser, shown = mrml.sequence_of(scene, frames)
    choose(tab, shown, shown)
    run(tab)
    assert tab.bar.status.text.startswith("Frames: 2 good")
    browser.SetSelectedItemNumber(1)
    first, second = (mmr.LinearTransform(mrml.motion(n))(mrml.POINTS) for n in range(2))
    assert np.allclose(mrml.shown(shown, second), first, atol=0.01) and tab.result.verdict.text == "Good"
    tab.frames.widget.click()
    assert "both the fixed and the moving" in tab.bar.status.text
