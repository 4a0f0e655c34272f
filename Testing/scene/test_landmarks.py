import numpy as np
import pytest
from Testing.scene import mrml

import MultiModalRegLib as mmr

pytestmark = pytest.mark.usefixtures("oracle")


@pytest.mark.parametrize("follow", [False, True])
def test_errors_do_not_depend_on_what_is_displayed(logic, scene, twin, follow):
    fixed, moving = twin(), twin(1)
    mrml.give_parents(scene, fixed, moving, "chains")
    own = twin.anatomy(moving)
    own[0] += (3, 0, 4)
    points = [mrml.point_list(scene, mrml.shown(fixed)), mrml.point_list(scene, mrml.shown(moving, own))]
    start = np.linalg.norm(mrml.shown(fixed) - mrml.shown(moving, own), axis=1)
    done = logic.register(fixed, moving, followers=points[1:] if follow else [])
    for _ in ("after", "before"):
        errors = logic.landmark_errors(done.transform_node, *points)
        assert np.allclose(errors.before_mm, start)
        assert np.allclose(errors.after_mm, [5] + [0] * 11, atol=1e-6)
        done.put_back()
    table = errors.table_node
    assert [table.GetColumnName(n) for n in range(3)] == ["Landmark", "Before (mm)", "After (mm)"]
    assert [(table.GetCellText(n, 0), table.GetCellText(n, 2)) for n in (12, 13)] == [
        ("Mean", "0.417"),
        ("Largest", "5"),
    ]


def test_pairs_by_label_and_skips_unplaced_points(logic, scene, twin):
    fixed, moving, labels = twin(), twin(1), list("abcdefghijkl")
    first = mrml.point_list(scene, twin.anatomy(fixed), labels)
    second = mrml.point_list(scene, twin.anatomy(moving)[::-1], labels[::-1])
    second.UnsetNthControlPointPosition(0)
    logic.register(fixed, moving)
    errors = logic.landmark_errors(moving, first, second)
    assert errors.labels == tuple(labels[:-1])
    assert errors.after_mm.max() < 1e-6


def test_unpaired_lists_are_refused(logic, scene, twin):
    node = logic.register(twin(), twin(1)).transform_node
    full, short, empty, also_empty = (mrml.point_list(scene, mrml.POINTS[:count]) for count in (12, 3, 0, 0))
    for message, lists in {"in pairs": (full, short), "twice": (full, full), "no pair": (empty, also_empty)}.items():
        with pytest.raises(mmr.InputError, match=message):
            logic.landmark_errors(node, *lists)
