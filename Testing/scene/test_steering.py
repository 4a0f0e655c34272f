"""Bounds of zero keep a result at its start, which shows what the start was."""

import numpy as np
from Testing.compute.fixtures import motion
from Testing.scene import mrml

import MultiModalRegLib as mmr

STAY = {"max_shift_mm": 0, "max_turn_degrees": 0}


def test_markups_give_the_start_also_when_they_follow_an_earlier_result(logic, scene, twin):
    fixed, moving = twin(), twin(1)
    own = twin.anatomy(moving)
    points = mrml.point_list(scene, mrml.shown(fixed)), mrml.point_list(scene, mrml.shown(moving, own))
    for _ in range(2):
        logic.register(fixed, moving, landmarks=points, followers=points[1:], **STAY)
        assert np.allclose(mrml.shown(moving, own), mrml.shown(fixed), atol=1e-3)


def test_a_transform_node_gives_the_start(logic, twin):
    fixed, moving = twin(), twin(1)
    start = mmr.LinearTransform(motion(0, 10, 5))
    done = logic.register(fixed, moving, initial=logic.add_transform(start, "By hand"), **STAY)
    assert np.allclose(done.result.transform.matrix, start.matrix, atol=1e-6)
