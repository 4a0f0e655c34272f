"""What users can tell a registration: modalities, landmarks, bounds and any transform as the start."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from Testing.compute.fixtures import motion
from Testing.registration.cases import apart_mm, moved, scan, torso, ultrasound_case, warped, warped_result

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points, rotation_degrees
from MultiModalRegLib.preparation.scan import examine

CLICKS = np.array([[-90, -30, -100], [80, 20, -90], [70, -40, 110], [-60, 50, 80], [0, 0, 10.0]])


def said(result, words):
    return any(words in reason for reason in result.reasons)


@pytest.mark.parametrize(("contrast", "code"), [("ct", "CT"), ("mr", "MR"), ("pet", "PT")])
def test_an_undeclared_modality_is_guessed(contrast, code):
    assert examine(replace(scan(contrast), modality=""), "fixed").modality == code


def test_strong_shading_does_not_make_a_pet():
    mr = scan("mr")
    shaded = mmr.Volume(mr.array * np.exp(np.linspace(-2.5, 2.5, mr.size[0])), np.eye(4))
    assert examine(shaded, "fixed").modality == "MR"


@pytest.mark.parametrize("sigma", [0, 0.5, 1])
def test_smoothed_ultrasound_is_recognised(sigma):
    fan = ultrasound_case().moving
    assert examine(replace(fan, array=gaussian_filter(fan.array.astype("f4"), sigma)), "fixed").modality == "US"


def test_a_noisy_extracted_organ_is_not_ultrasound():
    radii = np.linalg.norm((np.indices((80, 80, 80)).T - 39.5) / (36, 30, 26), axis=-1)
    organ = (radii < 1) * np.random.default_rng(0).normal(100, 10, radii.shape)
    assert examine(mmr.Volume(organ, np.eye(4)), "fixed").modality == "MR"


def test_a_given_modality_overrides_the_guess_and_a_guess_is_stated():
    fixed, moving = (replace(scan(contrast), modality="") for contrast in ("ct", "mr"))
    result = mmr.register(fixed, moving, moving_modality="pet", search="local")
    assert (result.recipe.fixed_modality, result.recipe.moving_modality) == ("CT", "PT")
    assert said(result, "the fixed scan was taken for CT.")


@pytest.mark.parametrize("mispaired", [None, 1, 4])
def test_landmarks_give_the_start_and_a_mispaired_one_is_named(device, mispaired):
    pair = torso(shift_mm=200, degrees=150)
    clicked = pair.truth(CLICKS) + np.random.default_rng(0).normal(0, 2, CLICKS.shape)
    if mispaired:
        clicked[mispaired - 1] += (60, -50, 40)
    result = mmr.register(pair.fixed, pair.moving, landmarks=(CLICKS, clicked), device=device)
    assert result.recipe.local
    assert pair.error_mm(result.transform) < 1
    assert said(result, f"Landmark pair {mispaired} disagrees") if mispaired else result.verdict == "good"


def test_landmarks_that_steered_are_no_check():
    result = mmr.register(scan("ct"), scan("mr"), landmarks=(CLICKS[:3], CLICKS[:3]))
    assert mmr.evaluate(result, landmarks=(CLICKS, CLICKS)).landmarks.labels == ("4", "5")
    checked = mmr.evaluate(result, landmarks=(CLICKS[:3], CLICKS[:3]))
    assert checked.landmarks is None
    assert said(checked, "no independent check")


def test_three_landmarks_that_do_not_match_are_not_good():
    clicked = CLICKS[:3] + np.array([[0, 0, 0], [0, 0, 0], [-80, 0, 60]])
    result = mmr.register(scan("ct"), scan("mr"), landmarks=(CLICKS[:3], clicked))
    assert result.verdict != "good"
    assert said(result, "same places in the same order")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"landmarks": (CLICKS[:2], CLICKS[:2])}, "Too few"),
        ({"landmarks": (CLICKS, CLICKS[:4])}, "5 fixed and 4 moving"),
        ({"landmarks": (CLICKS, np.outer(range(5), (10, 20, 5)))}, "moving landmarks are collinear"),
        ({"landmarks": (np.zeros((5, 3)), CLICKS)}, "fixed landmarks are collinear"),
        ({"landmarks": (CLICKS, CLICKS * np.nan)}, "No landmark is placed"),
        ({"landmarks": CLICKS}, "two arrays"),
        ({"max_shift_mm": -1}, "max_shift_mm must be 'none' or a number from 0 on"),
        ({"max_turn_degrees": -1}, "max_turn_degrees must be 'none' or a number from 0 to 180"),
        ({"fixed_modality": "X-ray"}, "fixed_modality must be"),
    ],
)
def test_unusable_steering_names_its_fault(settings, words):
    with pytest.raises(mmr.InputError, match=words):
        mmr.register(scan("ct"), scan("mr"), **settings)


def test_bounds_that_hold_the_answer_change_nothing(device):
    truth = motion(0, 30, 15)
    result = mmr.register(scan("ct"), moved(scan("mr"), truth), max_shift_mm=40, max_turn_degrees=20, device=device)
    assert apart_mm(result.transform(CLICKS), map_points(truth, CLICKS)).max() < 1
    assert result.verdict == "good"


@pytest.mark.parametrize("model", ["rigid", "affine"])
def test_a_result_stops_at_its_bound_and_says_so(device, model):
    moving = moved(scan("mr", 1), affine(shift=(12, 0, 16)))
    result = mmr.register(scan("mr"), moving, model=model, max_shift_mm=15, device=device)
    assert result.motion_mm == pytest.approx(15, abs=0.01)
    assert apart_mm(result.transform(CLICKS), CLICKS + np.array([12, 0, 16])).mean() < 7
    assert result.verdict == "check"
    assert said(result, "ends at the bound of 15 mm")


def test_a_turn_bound_of_zero_leaves_a_pure_shift(device):
    truth = affine(shift=(25, -10, 30))
    result = mmr.register(scan("ct"), moved(scan("mr"), truth), max_turn_degrees=0, device=device)
    assert rotation_degrees(result.transform.matrix) < 1e-6
    assert apart_mm(result.transform(CLICKS), map_points(truth, CLICKS)).max() < 1
    assert result.verdict == "good"


def test_a_bound_of_zero_says_so_if_it_holds_the_result_back():
    result = mmr.register(scan("ct"), moved(scan("mr"), motion(0, 5, 8)), max_turn_degrees=0)
    assert result.motion_degrees < 1e-6
    assert said(result, "ends at the bound of 0 degrees")


def test_a_result_that_a_bound_holds_back_is_not_taken_for_two_subjects():
    result = mmr.register(scan("mr"), moved(scan("mr", 1), motion(0, 20, 12)), max_shift_mm=0, max_turn_degrees=0)
    assert said(result, "ends at the bound") and not said(result, "one subject")


def test_a_deformation_as_the_start_is_kept_and_corrected(device):
    case, bent = warped(), warped_result(device).transform
    nudged = bent @ mmr.LinearTransform(motion(0, 8, 4))
    result = mmr.register(case.fixed, case.moving, initial=nudged, device=device)
    assert case.error_mm(nudged) > 8
    assert case.error_mm(result.transform) < case.error_mm(bent) + 0.3


def test_interpolated_slices_are_mentioned():
    voxels = scan("mr", 1).array.astype("f4")
    voxels[1:-1:2] = (voxels[:-2:2] + voxels[2::2]) / 2
    assert said(mmr.register(scan("ct"), replace(scan("mr", 1), array=voxels)), "moving scan's slices are interpolated")
    assert not said(mmr.register(scan("ct"), scan("mr", 1)), "interpolated")


@pytest.mark.parametrize(("uid", "shared"), [("1.2.3", True), ("1.2.4", False)])
def test_a_shared_frame_of_reference_is_mentioned(uid, shared):
    def series(contrast, uid):
        return replace(scan(contrast), source=SimpleNamespace(tags={"FrameOfReferenceUID": uid}))

    result = mmr.register(series("ct", "1.2.3"), series("pet", uid), search="local")
    assert said(result, "share a frame of reference") == shared
