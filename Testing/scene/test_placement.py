from itertools import permutations

import numpy as np
import pytest
from Testing.scene import mrml
from vtkmodules.vtkFiltersSources import vtkSphereSource

import MultiModalRegLib as mmr

pytestmark = pytest.mark.usefixtures("oracle")


@pytest.mark.parametrize("parents", mrml.PARENTS[:5])
def test_second_run_starts_from_the_old_parent(logic, scene, twin, oracle, parents):
    fixed, moving = twin(), twin(1)
    mrml.give_parents(scene, fixed, moving, parents)
    old = moving.GetParentTransformNode()
    first, second = logic.register(fixed, moving), logic.register(fixed, moving)
    assert np.allclose(oracle.calls[0].moving.ijk_to_ras, oracle.calls[1].moving.ijk_to_ras)
    assert twin.aligned(fixed, moving) and second.applied and not first.applied
    logic.apply(first.transform_node)
    assert twin.aligned(fixed, moving) and first.applied
    logic.put_back(moving)
    assert moving.GetParentTransformNode() is old


def test_moving_stays_aligned_when_the_fixed_volumes_parent_moves(logic, scene, twin):
    fixed, moving = twin(), twin(1)
    mrml.give_parents(scene, fixed, moving, "shared")
    logic.register(fixed, moving)
    fixed.GetParentTransformNode().Inverse()
    assert twin.aligned(fixed, moving)


def companions(session, twin):
    sphere = vtkSphereSource()
    sphere.Update()
    model = session.scene.AddNewNodeByClass("vtkMRMLModelNode")
    model.SetAndObservePolyData(sphere.GetOutput())
    parts = mrml.segmentation_node(session, np.ones((4, 4, 4)), np.eye(4))
    return [twin(7), parts, mrml.point_list(session.scene, mrml.POINTS), model]


@pytest.mark.parametrize("parents", ["none", "chains", "warped moving"])
def test_followers_keep_their_place_on_the_moving_volume(session, logic, scene, twin, parents):
    fixed, moving, followers = twin(), twin(1), companions(session, twin)
    mrml.give_parents(scene, fixed, moving, parents)
    mrml.under(followers[1], moving.GetParentTransformNode())
    mrml.under(followers[2], mrml.linear_node(scene, mrml.motion(5)))
    mrml.under(followers[3], mrml.warp_node(scene, "plate"))

    def places():
        own = moving.GetParentTransformNode()
        return [mrml.mapped(mrml.POINTS, node.GetParentTransformNode(), own) for node in followers]

    before, start = mrml.state(scene), places()
    for _ in range(2):
        done = logic.register(fixed, moving, followers=followers[:3])
        logic.follow(moving, followers[3:])
        assert np.allclose(places(), start, atol=0.01)
    done.put_back()
    after = mrml.state(scene)
    assert {key: after[key] for key in before} == before
    assert len(after) == len(before) + 2


def test_follower_added_in_a_second_run_and_one_dropped(logic, twin):
    fixed, moving, early, late = twin(), twin(1), twin(1), twin(1)
    logic.register(fixed, moving, followers=early)
    logic.register(fixed, moving, followers=[late])
    assert twin.aligned(fixed, late)
    assert early.GetParentTransformNode() is None


def test_hardened_follower_is_not_moved_twice(logic, twin):
    fixed, moving, follower = twin(), twin(1), twin(1)
    done = logic.register(fixed, moving, followers=[follower])
    follower.HardenTransform()
    done.put_back()
    done.apply()
    assert twin.aligned(fixed, follower)


def test_no_earlier_result_moves_a_hardened_volume(logic, twin):
    fixed, moving = twin(), twin(1)
    earlier = [logic.register(fixed, moving) for _ in range(2)]
    moving.HardenTransform()
    for _ in range(2):
        for done in earlier:
            with pytest.raises(mmr.InputError, match="was hardened"):
                done.apply()
        fresh = logic.register(fixed, moving)
        fresh.put_back()
        fresh.apply()
        assert twin.aligned(fixed, moving)


def test_fixed_volume_and_transforms_cannot_follow(logic, scene, twin):
    fixed, moving = twin(), twin(1)
    for follower, message in ((fixed, "cannot follow"), (mrml.linear_node(scene, np.eye(4)), "must be a volume")):
        with pytest.raises(mmr.InputError, match=message):
            logic.register(fixed, moving, followers=[follower])
    with pytest.raises(mmr.InputError, match="No registration result"):
        logic.put_back(moving)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_results_chain_in_any_order(logic, scene, twin, order):
    volumes = [mrml.under(twin(n), mrml.linear_node(scene, mrml.motion(20 + n))) for n in range(4)]
    anchor = mrml.shown(volumes[0])
    done = {n: logic.register(volumes[n], volumes[n + 1]) for n in order}
    assert all(twin.aligned(volumes[0], other) for other in volumes)
    assert np.array_equal(mrml.shown(volumes[0]), anchor)
    done[0].put_back()
    assert twin.aligned(volumes[1], volumes[3]) and not twin.aligned(volumes[0], volumes[3])
    logic.register(volumes[0], volumes[1])
    assert twin.aligned(volumes[0], volumes[3])


def test_results_chain_through_warped_volumes(logic, scene, twin, oracle):
    oracle.changes["transform"] = mmr.LinearTransform(mrml.motion(9))
    ct, mr, us, probe = (twin(n) for n in range(4))
    mrml.under(mr, mrml.warp_node(scene, "grid", 1))
    mrml.under(us, mrml.warp_node(scene, "bspline", 2))
    logic.register(mr, us)
    logic.register(us, probe)

    def in_mr():
        return [
            mrml.mapped(mrml.POINTS, node.GetParentTransformNode(), mr.GetParentTransformNode()) for node in (us, probe)
        ]

    start, probe_shown = in_mr(), mrml.shown(probe)
    done = logic.register(ct, mr)
    assert np.allclose(in_mr(), start, atol=0.02)
    count = scene.GetNumberOfNodes()
    for _ in range(2):
        done.put_back()
        assert np.allclose(mrml.shown(probe), probe_shown, atol=0.02)
        done.apply()
    assert scene.GetNumberOfNodes() == count


@pytest.mark.parametrize("count", [2, 3])
def test_closing_a_loop_moves_no_fixed_volume(logic, twin, count):
    volumes = [twin(n) for n in range(count)]
    for n in [*range(count), 0]:
        fixed, moving = volumes[n], volumes[(n + 1) % count]
        was = mrml.shown(fixed)
        logic.register(fixed, moving)
        assert np.allclose(mrml.shown(fixed), was)
        assert twin.aligned(fixed, moving)


def test_former_follower_as_the_fixed_volume_stays(logic, twin):
    mr, ct, pet = twin(), twin(1), twin(2)
    logic.register(mr, ct, followers=[pet])
    was = mrml.shown(pet)
    logic.register(pet, ct)
    assert np.allclose(mrml.shown(pet), was) and twin.aligned(pet, ct)


def test_memory_survives_merging_into_another_scene(session, logic, scene, twin, tmp_path):
    fixed, moving = twin(), mrml.under(twin(1), mrml.linear_node(scene, mrml.motion(2)))
    start = mrml.shown(moving)
    logic.register(fixed, moving)
    session.save(tmp_path / "scene.mrb")
    moving.SetName("First")
    assert scene.ReadFromMRB(str(tmp_path / "scene.mrb"), False)
    copy = scene.GetFirstNodeByName("Twin 1")
    logic.put_back(copy)
    assert np.allclose(mrml.shown(copy), start) and twin.aligned(fixed, moving)


@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_runs_and_switches_aligns_and_spares_the_fixed_volume(logic, scene, twin, seed):
    random, results = np.random.default_rng(seed), []
    parents = [None, *(mrml.linear_node(scene, mrml.motion(30 + n)) for n in range(2))]
    volumes = [mrml.under(twin(n), parents[random.integers(3)]) for n in range(4)]
    for _ in range(25):
        fixed, moving, other = (volumes[n] for n in random.permutation(4)[:3])
        earlier = results[random.integers(len(results))] if results and random.random() < 0.5 else None
        fixed = earlier.fixed_node if earlier else fixed
        was = mrml.shown(fixed)
        if earlier is None:
            results.append(logic.register(fixed, moving, followers=[other] if random.random() < 0.3 else []))
            assert twin.aligned(fixed, moving)
        elif earlier.applied:
            earlier.put_back()
        else:
            earlier.apply()
            assert earlier.applied
        assert np.allclose(mrml.shown(fixed), was)
