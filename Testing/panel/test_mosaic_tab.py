import sys
import threading

import pytest
from Testing.panel.clicks import run
from Testing.scene import mrml
from Testing.scene.test_mosaics import error_mm, view_nodes
from Testing.stand_ins import desktop, qt
from Testing.stand_ins.selectors import pick

from MultiModalRegLib.mosaicing import pipeline


@pytest.fixture
def tab(application, monkeypatch):
    escaped = []
    monkeypatch.setattr(sys, "excepthook", lambda _type, error, _traceback: escaped.append(error))
    widget = desktop.open_module()
    widget.panel.widget.currentIndex = 1
    yield widget.panel.mosaic
    desktop.wait_until(lambda: widget.panel.mosaic.bar.worker.idle)
    desktop.close_module(widget)
    assert not escaped


def test_sample_to_mosaic(session, tab, tmp_path):
    assert "at least two" in tab.bar.status.text and not tab.result.visible
    tab.sample_button.click()
    before = session.picture("Green")
    run(tab)
    assert tab.verdict.text == "Good" and "4 of 4" in tab.reasons.text and tab.after.checked
    assert session.picture("Green").astype(bool).sum() != before.astype(bool).sum()
    tab.all_button.click()
    assert len(tab.views.value) == 4
    session.save(tmp_path / "scene.mrb")
    session.load(tmp_path / "scene.mrb")
    assert tab.verdict.text == "Good" and tab.after.checked
    tab.before.click()
    assert not any(view.GetParentTransformNode() for view in tab.views.value)
    tab.after.click()
    assert all(view.GetParentTransformNode() for view in tab.views.value)


def test_a_deformable_mosaic_and_its_report(scene, tab, save_as):
    nodes = view_nodes(scene)
    tab.all_button.click()
    tab.settings["model"].widget.currentText = "deformable"
    run(tab)
    assert not nodes[1].GetParentTransformNode().IsLinear() and error_mm(nodes) < 1.5
    run(tab, tab.report_button)
    assert nodes[1].GetName() not in (save_as / "report.json").read_text("utf-8")


def test_another_view_stays_and_settings_reach_the_engine(scene, tab):
    nodes = view_nodes(scene)
    tab.all_button.click()
    pick(tab.first.widget, nodes[2])
    tab.settings["spacing"].widget.setEditText("4")
    start = mrml.shown(nodes[2])
    run(tab)
    assert mrml.shown(nodes[2]) == pytest.approx(start)
    assert scene.GetFirstNodeByName("Mosaic").GetSpacing() == pytest.approx((4, 4, 4))
    tab.reset_button.click()
    assert tab.settings["spacing"].widget.currentText == "auto" and len(tab.views.value) == 4


@pytest.mark.parametrize("ending", ["cancel", "error", "close"])
def test_views_move_while_it_runs_and_go_back_if_it_stops(scene, tab, monkeypatch, ending):
    release = threading.Event()

    def stuck(*_):
        assert release.wait(60)
        raise MemoryError

    monkeypatch.setattr(pipeline, "measure_agreement", stuck)
    nodes = view_nodes(scene)
    tab.all_button.click()
    before = mrml.state(scene)
    tab.bar.apply_button.click()
    desktop.wait_until(lambda: error_mm(nodes) < 1)
    assert tab.bar.busy
    {"cancel": tab.bar.cancel_button.click, "error": release.set, "close": scene.Clear}[ending]()
    desktop.wait_until(lambda: not tab.bar.busy)
    release.set()
    assert not scene.GetFirstNodeByName("US 1 to mosaic") if ending == "close" else mrml.state(scene) == before


def test_every_control_has_a_tooltip(tab):
    kinds = (qt.QtWidgets.QPushButton, qt.QtWidgets.QCheckBox, qt.QtWidgets.QRadioButton)
    controls = [widget for kind in kinds for widget in tab.widget.findChildren(kind)]
    assert controls and all(control.property("toolTip") for control in controls)
