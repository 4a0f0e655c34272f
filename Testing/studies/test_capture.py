import numpy as np
import pytest
from Testing.registration.cases import moved, noise_like, torso

import MultiModalRegLib as mmr

PAIR = torso(size=(56, 42, 50))


def test_the_default_captures_every_start_with_a_mask_that_moves_along(device):
    mask = mmr.ellipse_mask(PAIR.moving, {0: (23, 17, 20, 15)})
    study = mmr.capture_range(
        PAIR.fixed, PAIR.moving, starts=3, shift_mm=300, degrees=150, moving_mask=mask, device=device
    )
    assert study.solved.all() and study.range_mm == study.start_mm[-1] > 300
    assert study.shift_mm.tolist() == pytest.approx([100, 200, 300])
    assert study.degrees.tolist() == pytest.approx([50, 100, 150])
    assert study.summary[0].startswith("3 of 3") and study.answer_verdict == "good"


def test_the_classic_method_has_a_limited_range_and_knows_it(device):
    settings = {"starts": 6, "degrees": 180, "preset": "classic", "device": device}
    study = mmr.capture_range(PAIR.fixed, PAIR.moving, truth=PAIR.truth, **settings)
    assert study.solved[0] and not study.solved.all()
    assert study.range_mm == study.start_mm[study.solved.argmin() - 1]
    assert not study.misjudged.any() and study.answer_verdict is None


def test_errors_are_measured_from_the_given_truth():
    off = np.eye(4)
    off[0, 3] = 30
    study = mmr.capture_range(PAIR.fixed, PAIR.moving, truth=off @ PAIR.truth.matrix, starts=2, shift_mm=40, degrees=0)
    assert study.start_mm.tolist() == pytest.approx([20, 40])
    assert study.error_mm.tolist() == pytest.approx([30, 30], abs=1)
    assert study.misjudged.all() and study.range_mm == 0


def test_an_affine_answer_keeps_its_stretch():
    stretch = np.diag([1.1, 1, 0.95, 1])
    moving, truth = moved(PAIR.moving, stretch), stretch @ PAIR.truth.matrix
    errors = [
        mmr.capture_range(PAIR.fixed, moving, truth=truth, starts=1, model=model).error_mm[0]
        for model in ("affine", "rigid")
    ]
    assert errors[0] < 2 and errors[1] > 6


@pytest.mark.parametrize(
    "settings", [{"starts": 0}, {"degrees": 200}, {"shift_mm": np.nan}, {"tolerance_mm": 0}, {"modle": 1}]
)
def test_unusable_settings_are_refused(settings):
    with pytest.raises(mmr.InputError, match=next(iter(settings))):
        mmr.capture_range(PAIR.fixed, PAIR.moving, **settings)


def test_a_pair_without_an_answer_is_refused():
    with pytest.raises(mmr.InputError, match="no answer"):
        mmr.capture_range(PAIR.fixed, noise_like(PAIR.moving, 0))
