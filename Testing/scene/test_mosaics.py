import json

import numpy as np
import pytest
import slicer
from Testing.fan_views import views_of
from Testing.scene import mrml

import MultiModalRegLib as mmr
from MultiModalRegLib.scene import view_poses
from MultiModalRegLib.scene.mappings import vtk_matrix


def view_nodes(scene, tracked=False, phantom=None):
    """With ``tracked``, each view's pose is held by a parent transform."""
    nodes = []
    for n, view in enumerate((phantom or views_of(4)).views):
        parent = mrml.motion(n, 80, 200) if tracked else np.eye(4)
        nodes.append(mrml.volume_node(scene, view.array, np.linalg.inv(parent) @ view.ijk_to_ras, f"US {n}"))
        mrml.under(nodes[-1], mrml.linear_node(scene, parent) if tracked else None)
    return nodes


def error_mm(nodes, phantom=None):
    """Of the worst view, as Slicer displays it."""
    phantom, errors = phantom or views_of(4), []
    for node, view, truth, points in zip(nodes, phantom.views, phantom.truths, phantom.points, strict=False):
        own = mmr.LinearTransform(mrml.ijk_to_ras(node) @ np.linalg.inv(view.ijk_to_ras))(truth(points))
        errors.append(np.linalg.norm(mrml.shown(node, own) - points, axis=1).mean())
    return max(errors)


@pytest.mark.parametrize("tracked", [False, True])
def test_views_move_live_and_the_scene_can_be_saved(session, logic, scene, tracked, tmp_path):
    nodes, seen = view_nodes(scene, tracked), {}
    parents, start = [node.GetParentTransformNode() for node in nodes], error_mm(nodes)
    done = logic.mosaic(nodes, coverage=True, progress=lambda _, text: seen.setdefault(text, error_mm(nodes)))
    assert done.verdict == "good" and error_mm(nodes) < 1
    assert seen["Searching for overlaps"] == start > 10 and seen["Refining"] < 3
    assert [node.GetParentTransformNode() for node in done.transform_nodes] == parents
    assert np.array_equal(slicer.util.arrayFromVolume(done.volume_node), done.result.compound().array)
    assert slicer.util.arrayFromVolume(done.coverage_node).max() == 4
    assert done.pairs_table_node.GetNumberOfRows() == 6 and done.pairs_table_node.GetCellText(0, 1) == "US 1"
    done.put_back()
    assert error_mm(nodes) == pytest.approx(start)
    done.apply()
    session.save(tmp_path / "scene.mrb")
    session.load(tmp_path / "scene.mrb")
    nodes = [scene.GetFirstNodeByName(f"US {n}") for n in range(4)]
    poses = [node.GetParentTransformNode() for node in nodes]
    view_poses.put_back(poses)
    view_poses.apply(poses)
    assert error_mm(nodes) < 1
    again = logic.mosaic(nodes)
    assert error_mm(nodes) < 1 and again.result.views[3].motion_mm == pytest.approx(
        done.result.views[3].motion_mm, abs=0.5
    )


def test_bent_views_are_displayed_bent_also_in_a_saved_scene(session, logic, scene, tmp_path):
    phantom = views_of(3, seed=0, pressure_mm=12, breathing_mm=4)
    nodes = view_nodes(scene, True, phantom)
    start, done = error_mm(nodes, phantom), logic.mosaic(nodes, model="deformable")
    expected_mm = phantom.errors_mm(done.result.transforms).max()
    assert error_mm(nodes, phantom) == pytest.approx(expected_mm, abs=0.2) and expected_mm < 2
    assert np.array_equal(slicer.util.arrayFromVolume(done.volume_node), done.result.compound().array)
    assert done.views_table_node.GetColumnIndex("Bending (mm)") > 0
    session.save(tmp_path / "scene.mrb")
    session.load(tmp_path / "scene.mrb")
    nodes = [scene.GetFirstNodeByName(f"US {n}") for n in range(3)]
    assert error_mm(nodes, phantom) == pytest.approx(expected_mm, abs=0.2)
    again = logic.mosaic(nodes)
    assert again.verdict == "check" and error_mm(nodes, phantom) > 2
    again.put_back()
    assert error_mm(nodes, phantom) == pytest.approx(start)


def test_a_hardened_view_is_not_moved_twice(logic, scene):
    nodes = view_nodes(scene)
    done = logic.mosaic(nodes)
    nodes[2].HardenTransform()
    with pytest.raises(mmr.InputError, match="hardened"):
        done.apply()
    assert error_mm(nodes) < 1


def test_a_view_hardened_while_it_is_put_back_is_not_moved(logic, scene):
    nodes = view_nodes(scene, tracked=True)
    done = logic.mosaic(nodes)
    done.put_back()
    parent = nodes[2].GetParentTransformNode()
    nodes[2].HardenTransform()
    mrml.under(nodes[2], parent)
    with pytest.raises(mmr.InputError, match="hardened"):
        done.apply()
    assert not any(map(view_poses.is_applied, done.transform_nodes))


@pytest.mark.parametrize("applied", [False, True])
def test_poses_as_version_0_1_stored_them_still_switch(scene, applied):
    nodes, poses = view_nodes(scene, tracked=True)[:2], []
    parents = [node.GetParentTransformNode() for node in nodes]
    for node, parent in zip(nodes, parents, strict=True):
        poses.append(mrml.linear_node(scene, mrml.motion(7, 10, 10)))
        poses[-1].SetNodeReferenceID("MultiModalReg.MosaicView", node.GetID())
        poses[-1].SetAttribute("MultiModalReg.MosaicViewHeader", json.dumps(mrml.ijk_to_ras(node).tolist()))
        mrml.under(poses[-1], parent)
        mrml.under(node, poses[-1] if applied else parent)
    for switch, expected in [(view_poses.put_back, parents), (view_poses.apply, poses)] * 2:
        switch(poses)
        assert [node.GetParentTransformNode() for node in nodes] == expected


def test_cancelling_a_second_mosaic_keeps_the_first(logic, scene):
    nodes, texts = view_nodes(scene, tracked=True), []
    done = logic.mosaic(nodes)
    with pytest.raises(mmr.Cancelled):
        logic.mosaic(nodes, progress=lambda _, text: texts.append(text), cancel=lambda: "Judging" in texts)
    assert tuple(node.GetParentTransformNode() for node in nodes) == done.transform_nodes


def test_a_stranger_stays_where_it_was(logic, scene):
    other = views_of(2, seed=5).views[0]
    nodes = [*view_nodes(scene)[:2], mrml.volume_node(scene, other.array, other.ijk_to_ras, "Knee")]
    done = logic.mosaic(nodes)
    assert done.reasons[0].startswith('view 3 ("Knee"): No overlap')
    assert done.transform_nodes[2] is None and nodes[2].GetParentTransformNode() is None
    assert done.views_table_node.GetCellText(2, 2) == "failed" and error_mm(nodes[:2]) < 1


def test_frames_of_a_sequence_with_a_tracker_that_plays_along(logic, scene):
    views = views_of(4).views
    sequence, browser, shown = mrml.sequence_of(scene, [(view.array, np.diag([2.0, 2, 2, 1])) for view in views])
    tracker = scene.AddNewNodeByClass("vtkMRMLSequenceNode", "Tracker")
    for n, view in enumerate(views):
        pose = slicer.vtkMRMLLinearTransformNode()
        pose.SetMatrixTransformToParent(vtk_matrix(view.ijk_to_ras @ np.diag([0.5, 0.5, 0.5, 1])))
        tracker.SetDataNodeAtValue(pose, sequence.GetNthIndexValue(n))
    browser.AddSynchronizedSequenceNodeID(tracker.GetID())
    browser.SetSelectedItemNumber(2)
    mrml.under(shown, browser.GetProxyNode(tracker))
    for given in (sequence, shown):
        done = logic.mosaic(given)
        assert error_mm(done.view_nodes) < 1
        assert np.allclose(mrml.ijk_to_ras(done.view_nodes[3]), views[3].ijk_to_ras)


@pytest.mark.parametrize("from_sequence", [False, True])
def test_cancelling_leaves_the_scene_as_it_was(logic, scene, from_sequence):
    frames = [(view.array, view.ijk_to_ras) for view in views_of(4).views]
    views = mrml.sequence_of(scene, frames)[0] if from_sequence else view_nodes(scene, tracked=True)
    before, texts = mrml.state(scene), []
    with pytest.raises(mmr.Cancelled):
        logic.mosaic(views, progress=lambda _, text: texts.append(text), cancel=lambda: "Judging" in texts)
    assert mrml.state(scene) == before


def test_a_view_that_is_deleted_during_the_run(logic, scene):
    nodes, before = view_nodes(scene), scene.GetNumberOfNodesByClass("vtkMRMLTransformNode")
    with pytest.raises(mmr.InputError, match="deleted"):
        logic.mosaic(nodes, progress=lambda _, text: text == "Judging" and scene.RemoveNode(nodes[1]))
    assert scene.GetNumberOfNodesByClass("vtkMRMLTransformNode") == before


def test_refusals(logic, scene):
    a, b, c, _ = view_nodes(scene)
    mrml.under(c, mrml.warp_node(scene, "grid"))
    cases = {"at least two": [a], "twice": [a, b, a], "non-linear": [a, c], "volume or sequence node": [a, "US 1"]}
    for message, views in cases.items():
        with pytest.raises(mmr.InputError, match=message):
            logic.mosaic(views)
