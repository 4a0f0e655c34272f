"""Results that are corrected by hand, and transform nodes that take a result."""

import numpy as np
import pytest
from Testing.scene import mrml

import MultiModalRegLib as mmr
from MultiModalRegLib.scene.corrections import is_corrected

NUDGE = mrml.motion(4, 5, 8)


def correct(scene, result, moving, way):
    if way == "edited":
        mrml.nudge(result, NUDGE)
    elif way == "above":
        mrml.under(result, mrml.linear_node(scene, NUDGE, result.GetParentTransformNode()))
    else:
        mrml.under(moving, mrml.linear_node(scene, NUDGE, result))


def start_of(call):
    """Where the engine was told to begin with the moving volume's first voxel, in the world."""
    return call.initial.inverse()(call.moving.ijk_to_ras[:3, 3])


@pytest.mark.parametrize("parents", ["none", "chains"])
@pytest.mark.parametrize("way", ["edited", "above", "below"])
def test_a_correction_is_the_start_of_all_later_runs(logic, scene, twin, oracle, way, parents):
    fixed, moving = twin(), twin(1)
    mrml.give_parents(scene, fixed, moving, parents)
    correct(scene, logic.register(fixed, moving).transform_node, moving, way)
    (by_hand,) = mrml.shown(moving, [moving.GetOrigin()])
    for model in ("rigid", "affine"):
        logic.register(fixed, moving, model=model)
        assert np.allclose(start_of(oracle.calls[-1]), by_hand)
        assert twin.aligned(fixed, moving)


def test_a_result_of_release_0_1_may_hold_a_correction(logic, twin, oracle):
    fixed, moving = twin(), twin(1)
    result = logic.register(fixed, moving).transform_node
    result.RemoveAttribute("MultiModalReg.FoundPose")
    mrml.nudge(result, NUDGE)
    (by_hand,) = mrml.shown(moving, [moving.GetOrigin()])
    logic.register(fixed, moving)
    assert np.allclose(start_of(oracle.calls[-1]), by_hand)


def test_put_back_or_with_another_fixed_volume_a_run_starts_afresh(logic, twin, oracle):
    fixed, moving = twin(), twin(1)
    mrml.nudge(logic.register(fixed, moving).transform_node, NUDGE)
    logic.put_back(moving)
    mrml.nudge(logic.register(fixed, moving).transform_node, NUDGE)
    logic.register(twin(2), moving)
    assert [call.initial for call in oracle.calls] == [None] * 3


def test_saving_chaining_and_hardening_the_fixed_volume_are_no_corrections(
    session, logic, scene, twin, oracle, tmp_path
):
    fixed, moving = twin(), twin(1)
    mrml.give_parents(scene, fixed, moving, "fixed")
    result = logic.register(fixed, moving).transform_node
    logic.register(twin(2), fixed)
    assert not is_corrected(result)
    logic.put_back(fixed)
    fixed.HardenTransform()
    name = result.GetName()
    session.save(tmp_path / "scene.mrb")
    session.load(tmp_path / "scene.mrb")
    result = scene.GetFirstNodeByName(name)
    assert not is_corrected(result)
    mrml.nudge(result, NUDGE)
    assert is_corrected(result)


def test_a_corrected_result_is_judged_by_what_is_measured_now(logic, twin, oracle):
    done = logic.register(twin(), twin(1))
    mrml.nudge(done.transform_node, NUDGE)
    assert logic.evaluate(done).evaluation.verdict == "check"
    with pytest.raises(mmr.InputError, match="corrected by hand"):
        logic.error_map(done)


def test_an_output_node_takes_one_result_after_another(session, logic, scene, twin, oracle, tmp_path):
    fixed, moving, follower = twin(), twin(1), twin(1)
    mrml.give_parents(scene, fixed, moving, "fixed")
    first = logic.register(fixed, moving, followers=[follower])
    node, errors = first.transform_node, logic.error_map(first)
    bend = mmr.DeformableTransform(mrml.motion(1), np.ones((8, 8, 8, 3), np.float32), np.diag([40, 40, 40, 1.0]))
    oracle.changes["transform"] = bend
    second = logic.register(fixed, moving, model="deformable", output=node)
    assert second.transform_node is node and node.GetName() == "Twin 1 to Twin None (deformable)"
    assert second.current and not first.current and errors.GetScene() is None
    assert follower.GetParentTransformNode() is None and moving.GetParentTransformNode() is node
    session.save(tmp_path / "scene.mrb")
    session.load(tmp_path / "scene.mrb")
    fixed, moving = map(scene.GetFirstNodeByName, ("Twin None", "Twin 1"))
    node = moving.GetParentTransformNode()
    assert np.allclose(mrml.mapped(mrml.POINTS, None, node), bend(mrml.POINTS), atol=1e-3) and not is_corrected(node)
    del oracle.changes["transform"]
    logic.register(fixed, moving, output=node)
    assert node.IsLinear() and twin.aligned(fixed, moving)
    logic.put_back(moving)
    assert moving.GetParentTransformNode() is None


def test_a_failed_run_leaves_the_output_node_alone(logic, scene, twin, oracle):
    fixed, moving, node = twin(), twin(1), mrml.linear_node(scene, NUDGE)
    node.SetName("Mine")
    oracle.changes["verdict"] = mmr.Verdict.FAILED
    done = logic.register(fixed, moving, output=node)
    assert np.allclose(mrml.mapped(mrml.POINTS, node, None), mmr.LinearTransform(NUDGE)(mrml.POINTS))
    done.apply()
    assert done.transform_node is node and node.GetName() == "Mine" and twin.aligned(fixed, moving)


def test_nodes_that_are_in_use_are_refused_as_output(logic, scene, twin, oracle):
    fixed, moving = twin(), twin(1)
    mrml.give_parents(scene, fixed, moving, "chains")
    cases = {
        "places the fixed volume": fixed.GetParentTransformNode(),
        "its starting place": moving.GetParentTransformNode().GetParentTransformNode(),
        "another volume": logic.register(fixed, twin(2)).transform_node,
        "must be a transform": fixed,
    }
    for message, node in cases.items():
        with pytest.raises(mmr.InputError, match=message):
            logic.register(fixed, moving, output=node)
