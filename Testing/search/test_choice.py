"""The choice among scored poses, from a table. The scan's radius is 100 mm and a coarse cell is 10 mm."""

import numpy as np
import pytest

from MultiModalRegLib.search.choice import Candidates, select_pose


def candidates(*poses, start_overlap=1.0, **more):
    """Each pose is its evidence, its distance from the start along one line, and optionally some traits."""
    poses = [poses[0], *poses]
    places = np.array([pose[1] for pose in poses], float)
    mirrored = np.array(["mirrored" in pose for pose in poses])
    return Candidates(
        scores=np.log([pose[0] for pose in poses]),
        overlaps=np.array([0.5 if "partial" in pose else 1 for pose in poses]),
        upright=np.array(["turned" not in pose for pose in poses]),
        near=(places <= 20) & ~mirrored,
        mirrored=mirrored,
        distances_mm=np.abs(places[:, None] - places),
        start_overlap=start_overlap,
        radius_mm=100,
        cell_mm=10,
        **more,
    )


TABLE = {
    "a clear winner near the start": ([(0.5, 5), (0.2, 150)], {}, 5, None, False),
    "a clear winner far away": ([(0.2, 5), (0.5, 150)], {}, 150, None, False),
    "a tie goes to the start": ([(0.5, 5), (0.505, 150)], {}, 5, 150, True),
    "unless the scans do not overlap there": ([(0.5, 5), (0.505, 150)], {"start_overlap": 0.1}, 150, 5, False),
    "a narrow win leaves a rival": ([(0.5, 5), (0.55, 150)], {}, 150, 5, False),
    "more overlap is no reason to leave": ([(0.5, 5, "partial"), (0.68, 28)], {}, 5, 28, True),
    "a better match is": ([(0.5, 5, "partial"), (0.9, 28)], {}, 28, None, False),
    "upright wins a tie": ([(0.1, 30), (0.5, 90), (0.51, 150, "turned")], {}, 90, 150, False),
    "compromises of bent anatomy are one match": ([(0.5, 5), (0.49, 35)], {"loose": True}, 5, None, False),
    "a masked part stays with the whole": ([(0.5, 5), (0.6, 150)], {"firm": True}, 5, 150, True),
    "a small field needs more to leave": ([(0.5, 5), (0.6, 150)], {"ambiguity": 1}, 5, 150, True),
    "and leaves if it has that": ([(0.3, 5), (0.6, 150)], {"ambiguity": 1}, 150, None, False),
    "but not for one of two chance matches": ([(0.3, 5), (0.6, 150), (0.58, 300)], {"ambiguity": 1}, 5, 150, True),
    "the same optimum is no rival": ([(0.5, 5), (0.499, 8)], {}, 5, None, False),
    "a neighbour on the slope is soon beaten": ([(0.5, 5), (0.45, 23)], {}, 5, None, False),
    "a distant pose with that score is not": ([(0.5, 5), (0.45, 80)], {}, 5, 80, False),
    "weak scores need a gap": ([(0.06, 5), (0.03, 80)], {}, 5, 80, False),
    "a local run stays and names the better pose": ([(0.2, 5), (0.5, 150)], {"local": True}, 5, 150, False),
    "a mirror image is never chosen": ([(0.3, 5), (0.6, 150, "mirrored")], {}, 5, None, False),
}


@pytest.mark.parametrize("name", TABLE)
def test_the_choice(name):
    poses, situation, chosen_mm, rival_mm, held = TABLE[name]
    choice, places = select_pose(candidates(*poses, **situation)), [pose[1] for pose in (poses[0], *poses)]
    assert places[choice.index] == chosen_mm
    assert (None if choice.rival is None else places[choice.rival]) == rival_mm
    assert choice.held == held


@pytest.mark.parametrize(
    ("poses", "situation", "traits"),
    [
        ([(0.5, 5), (0.2, 150)], {}, {"decisive"}),
        ([(0.5, 5), (0.4, 150)], {}, set()),
        ([(0.5, 5), (0.6, 9, "mirrored")], {}, {"decisive", "mirrored"}),
        ([(0.5, 5), (0.51, 9, "mirrored")], {}, {"decisive"}),
        ([(0.2, 5), (0.25, 90, "mirrored")], {"ambiguity": 1}, {"decisive"}),
        ([(0.1, 30), (0.3, 90), (0.3, 200, "turned")], {}, {"guessed"}),
        ([(0.2, 5), (0.3, 200)], {"local": True}, {"guessed"}),
        ([(0.3, 5), (0.3, 200, "turned")], {"ambiguity": 1}, set()),
        ([(0.3, 5), (0.3, 84)], {}, set()),
    ],
)
def test_what_the_choice_says_of_itself(poses, situation, traits):
    choice = select_pose(candidates(*poses, **situation))
    assert {name for name in ("decisive", "mirrored", "guessed") if getattr(choice, name)} == traits
