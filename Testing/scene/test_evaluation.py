import json

import numpy as np
import pytest
from Testing.scene import mrml

import MultiModalRegLib as mmr

PARTS = np.zeros((20, 20, 20), np.uint8)
PARTS[3:9, 4:12, 5:15], PARTS[11:17, 6:15, 4:12] = 1, 2


@pytest.mark.parametrize("applied", [False, True])
@pytest.mark.parametrize("kind", ["segmentation", "label map"])
def test_another_tools_transform_scores_alike_applied_or_not(logic, scene, session, twin, applied, kind):
    fixed, moving, parent = twin(), twin(1), mrml.linear_node(scene, mrml.motion(7))
    node = mrml.linear_node(scene, np.linalg.inv(mrml.motion(1)), parent)
    points = [mrml.point_list(scene, twin.anatomy(volume)) for volume in (fixed, moving)]
    labels = [
        mrml.segmentation_node(session, PARTS, matrix)
        if kind == "segmentation"
        else mrml.volume_node(scene, PARTS, matrix, "Labels", "vtkMRMLLabelMapVolumeNode")
        for matrix in map(mrml.ijk_to_ras, (fixed, moving))
    ]
    for on_fixed, on_moving in ((fixed, moving), points, labels):
        mrml.under(on_fixed, parent)
        mrml.under(on_moving, node if applied else parent)
    done = logic.evaluate(node, fixed, moving, landmarks=points, labels=labels)
    found = done.evaluation
    assert found.verdict == "good" and found.landmarks.max_mm < 1e-6 < 10 < found.landmarks.before_mm.mean()
    assert [each.after.dice for each in found.labels.each] == [1, 1] and found.labels.mean.before.dice < 0.6
    assert (done.label_table.GetColumnName(2), done.label_table.GetCellText(2, 2)) == ("Dice after", "1")
    assert done.landmark_table.GetNumberOfRows() == 14
    if applied:
        with pytest.raises(mmr.InputError, match="not on the fixed side"):
            logic.evaluate(node, landmarks=points[::-1])


@pytest.mark.usefixtures("oracle")
def test_landmarks_lower_a_results_verdict_in_its_report(logic, scene, twin, tmp_path):
    fixed, moving = twin(), twin(1)
    points = mrml.point_list(scene, twin.anatomy(fixed)), mrml.point_list(scene, twin.anatomy(moving) + 4)
    node = logic.register(fixed, moving).transform_node
    assert logic.evaluate(node).evaluation.verdict == "good"
    logic.evaluate(node, landmarks=points).write_report(tmp_path / "r.html")
    data = json.loads((tmp_path / "r.json").read_text())
    assert (data["verdict"], list(data["inputs"])) == ("check", ["fixed", "moving"])


@pytest.mark.usefixtures("oracle")
def test_another_tools_transform_is_checked_while_ours_is_applied(logic, scene, twin):
    fixed, moving = twin(), twin(1)
    points = [mrml.point_list(scene, twin.anatomy(volume)) for volume in (fixed, moving)]
    logic.register(fixed, moving, followers=points[1:])
    theirs = mrml.linear_node(scene, np.linalg.inv(mrml.motion(1)))
    assert logic.evaluate(theirs, fixed, moving, landmarks=points).evaluation.landmarks.max_mm < 1e-6


@pytest.mark.usefixtures("oracle")
@pytest.mark.parametrize("shown", ["forward", "backward", "neither"])
def test_two_exact_results_are_consistent_whichever_is_displayed(logic, twin, shown):
    fixed, moving, runs = twin(), twin(1), {}
    for name, volumes in (("forward", (fixed, moving)), ("backward", (moving, fixed))):
        runs[name] = logic.register(*volumes)
        runs[name].put_back()
    if shown in runs:
        runs[shown].apply()
    found = logic.evaluate(runs["forward"], backward=runs["backward"].transform_node).evaluation
    assert found.inverse_consistency.independent and found.inverse_consistency.max_mm < 1e-6
