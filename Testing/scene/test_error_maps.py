import numpy as np
import pytest
import slicer
from Testing.scene import mrml

import MultiModalRegLib as mmr
from MultiModalRegLib.evaluation.uncertainty import Uncertainty

WORST_RAS = np.array([20.0, -10, 30])


@pytest.fixture
def done(logic, scene, nodes, pair, oracle):
    """A result that is sure to 1 mm but around one place, for a fixed volume that has a parent."""
    grid = np.array([[10, 0, 0, -200], [0, 10, 0, -200], [0, 0, 10, -200], [0, 0, 0, 1.0]])
    places = 10.0 * np.stack(np.indices((41, 41, 41))[::-1], axis=-1) - 200
    bounds = 1 + 9 * np.exp(-np.square(places - WORST_RAS).sum(axis=-1) / 40**2)
    uncertainty = Uncertainty(mmr.Volume(bounds.astype(np.float32), grid), np.ones(bounds.shape, bool))
    parent = mrml.motion(3, 10, 10)
    mrml.under(nodes[0], mrml.linear_node(scene, parent))
    oracle.changes.update(uncertainty=uncertainty, transform=pair.truth @ mmr.LinearTransform(parent).inverse())
    return logic.register(*nodes)


def test_the_map_is_made_when_asked_for_and_holds_the_engines_bounds(logic, scene, done):
    assert scene.GetNumberOfNodesByClass("vtkMRMLVolumeNode") == 2
    node = logic.error_map(done)
    assert logic.error_map(done.transform_node) is node
    values = slicer.util.arrayFromVolume(node)
    kji = np.argwhere(values)[::50]
    points = mrml.shown(node, mmr.LinearTransform(mrml.ijk_to_ras(node))(kji[:, ::-1]))
    assert np.allclose(values[tuple(kji.T)], done.result.uncertainty(points), atol=0.05)
    assert 0.2 < np.mean(values > 0) < 0.8 and values[0, 0, 0] == 0


def test_the_worst_place_is_red_in_the_middle_of_each_view_also_after_saving(session, logic, scene, done, tmp_path):
    logic.show_error_map(done)
    name = done.transform_node.GetName()
    session.save(tmp_path / "scene.mrb")
    session.load(tmp_path / "scene.mrb")
    result = scene.GetFirstNodeByName(name)
    logic.show_error_map(result)
    session.application.FitSliceToBackground()
    place_ras, bound_mm = logic.jump_to_worst(result)
    assert np.allclose(place_ras, WORST_RAS, atol=0.01) and bound_mm == pytest.approx(10)
    for view in session.views:
        picture = session.picture(view).astype(int)
        red, green, blue = picture[60, 80]
        assert red > green + 50 and red > blue + 50 and (picture[..., 2] > picture[..., 0] + 50).sum() > 500
    legend = slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(logic.error_map(result))
    display = legend.GetPrimaryDisplayNode()
    assert "mm" in legend.GetTitleText() and (display.GetWindowLevelMin(), display.GetWindowLevelMax()) == (0, 10)
    logic.end_fusion()
    assert session.views["Red"].GetSliceCompositeNode().GetForegroundVolumeID() is None


def test_a_map_that_was_never_made_needs_its_run(logic, done):
    with pytest.raises(mmr.InputError, match="No error map was made"):
        logic.error_map(done.transform_node)


def test_a_report_has_the_map_only_while_the_scene_is_as_the_run_saw_it(logic, nodes, done, tmp_path):
    logic.evaluate(done).write_report(tmp_path / "then.html")
    mrml.nudge(nodes[0].GetParentTransformNode(), mrml.motion(5))
    logic.evaluate(done).write_report(tmp_path / "now.html")
    assert ["Error map" in (tmp_path / name).read_text("utf-8") for name in ("then.html", "now.html")] == [True, False]
