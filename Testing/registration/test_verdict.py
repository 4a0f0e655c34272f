import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import zoom
from Testing.compute.fixtures import centred, motion, texture
from Testing.registration.cases import apart_mm, moved, noise_like, part, places, scan, torso

import MultiModalRegLib as mmr
from MultiModalRegLib.deformation.summary import Deformation
from MultiModalRegLib.evaluation.local_findings import deformation_findings
from MultiModalRegLib.evaluation.verdict import judge
from MultiModalRegLib.geometry.matrices import affine, map_points


def says(result, verdict, words):
    return result.verdict == verdict and any(words in reason for reason in result.reasons)


def test_a_good_result_states_its_motion(device):
    truth = motion(0, 40, 25)
    result = mmr.register(scan("mr"), moved(scan("mr", 1), truth), device=device)
    assert says(result, "good", "no rival")
    assert json.dumps(result.verdict) == '"good"'
    assert (result.motion_mm, result.motion_degrees) == pytest.approx((40, 25), abs=0.3)
    assert result.reasons[-1].endswith(f"{result.motion_mm:.1f} mm and {result.motion_degrees:.1f} degrees.")


@pytest.mark.parametrize("sigma", [0, 1.5, 3, 5, 8])
def test_noise_is_never_good(device, sigma):
    grid = mmr.Volume(np.zeros((40, 40, 40)), centred((40, 40, 40), 8))
    for seed in range(8):
        fixed = noise_like(grid, seed + 500, sigma) if seed % 2 else scan("ct")
        search = "local" if seed % 4 > 1 else "global"
        result = mmr.register(fixed, noise_like(grid, seed, sigma), search=search, device=device)
        assert result.verdict != "good" if sigma else says(result, "failed", "by chance")


def test_unrelated_smooth_noise_is_never_good():
    grid = mmr.Volume(np.zeros((32, 32, 32)), centred((32, 32, 32), 10))
    pairs = [[noise_like(grid, seed + side, 2.5 + seed % 4) for side in (0, 500)] for seed in range(20)]
    verdicts = Counter(mmr.register(*pair, device="cpu").verdict for pair in pairs)
    assert verdicts["good"] == 0


def test_a_mirror_image_is_named(device):
    mirror = np.diag([-1, 1, 1, 1])
    flipped = moved(scan("mr", 1), mirror)
    result = mmr.register(scan("mr"), flipped, device=device)
    assert says(result, "check", "mirror image")
    assert np.linalg.det(result.transform.matrix) > 0
    assert mmr.register(scan("mr"), flipped, initial=mirror, device=device).verdict == "good"


def test_two_subjects_that_share_only_a_symmetric_plan_are_not_good(device):
    plan = mmr.Volume(zoom(texture((28, 28, 28)), 4, order=1), np.eye(4))
    both_sides = plan.array + plan.array[:, :, ::-1]
    details = (3 * noise_like(plan, seed, 2.5).array + 0.02 * noise_like(plan, seed).array for seed in (1, 2))
    first, second = (replace(plan, array=both_sides + detail) for detail in details)
    assert mmr.register(first, first, device=device).verdict == "good"
    assert says(mmr.register(first, second, device=device), "check", "set subjects to")


@pytest.mark.parametrize(
    ("fixed", "moving", "verdict", "words"),
    [
        ({"patient_id": "A"}, {"patient_id": "B"}, "check", "patient IDs"),
        ({"patient_id": "A"}, {"patient_id": "A "}, "good", "clearly"),
        ({"patient_id": "A"}, {}, "good", "clearly"),
        ({"oriented": False}, {}, "check", "fixed volume's file gives no orientation"),
        ({}, {"oriented": False}, "check", "moving volume's file gives no orientation"),
    ],
)
def test_doubtful_headers_cap_the_verdict(fixed, moving, verdict, words):
    result = mmr.register(replace(scan("mr"), **fixed), replace(scan("mr", 1), **moving), search="local")
    assert result.verdict == verdict
    assert words in result.reasons[0]


def test_an_implausible_scale_caps_the_verdict_unless_the_user_gave_it(device):
    stretch = np.diag([1, 1.25, 1, 1])
    volumes = scan("mr"), moved(scan("mr", 1), stretch)
    assert says(mmr.register(*volumes, model="affine", device=device), "check", "scales one direction by 1.25")
    assert not says(mmr.register(*volumes, model="affine", initial=stretch, device=device), "check", "scales")


@pytest.mark.parametrize("metric", ["ssd", "sad", "ncc"])
def test_a_metric_that_does_not_suit_the_scans_is_not_good_and_offers_the_right_pose(device, metric):
    fixed = mmr.Volume(texture((48, 48, 48)), np.eye(4))
    result, points = (
        mmr.register(fixed, replace(fixed, array=1 - fixed.array), metric=metric, device=device),
        places(fixed),
    )
    assert apart_mm(result.transform(points), points).mean() > 2
    assert says(result, "check", f"The metric {metric} leads away")
    assert apart_mm(result.rival(points), points).mean() < 0.1


def test_a_stretch_that_the_images_do_not_support_is_left_out(device):
    """Both scans are tubes along k, but for a faint wave that is longer in one of them."""
    k, j, i = np.indices((48, 48, 48)) - 23.5
    tubes = texture((48, 48, 48))[24]
    fixed, moving = (
        mmr.Volume(tubes + 0.1 * np.sin(k / width + i / 9 + j / 7) + 0.1 * texture(k.shape, seed), np.eye(4))
        for width, seed in ((5, 1), (7, 2))
    )
    result = mmr.register(fixed, moving, model="affine", search="local", device=device)
    assert any("do not support a scale" in reason for reason in result.reasons)
    assert np.allclose(np.linalg.svd(result.transform.matrix[:3, :3], compute_uv=False), 1, atol=1e-4)


def test_little_overlap_is_named(device):
    upper, lower = part("mr", (0, 0, 85), (64, 48, 36), 6), part("mr", (0, 0, -85), (64, 48, 36), 6, seed=6)
    assert says(mmr.register(upper, lower, search="local", device=device), "check", "is covered by the other")
    away = moved(lower, affine(shift=(900, 0, 0)))
    assert says(mmr.register(upper, away, search="local", device=device), "failed", "hardly overlap")


def test_a_symmetric_object_is_not_good(device):
    ball = mmr.Volume(1 / (1 + np.exp(np.linalg.norm(np.indices((48,) * 3) - 23.5, axis=0) - 15)), np.eye(4))
    assert says(mmr.register(ball, ball, device=device), "check", "rival")


def test_a_small_field_stays_near_its_header_and_offers_the_better_match_elsewhere(device):
    """The large scan holds the small one twice: at the header's pose, and a little more faithfully far away."""
    content, large = texture((28, 28, 28)), texture((80, 80, 80), 1)
    for start, disturbed in ((6, 0.4), (44, 0.33)):
        large[(slice(start, start + 28),) * 3] = content + disturbed * (texture((28, 28, 28), 2) - 0.5)
    volumes = mmr.Volume(content, affine(shift=(7, 5, 6))), mmr.Volume(large, np.eye(4))
    result, centre = mmr.register(*volumes, device=device), volumes[0].centre_ras
    assert says(result, "check", "too weak to leave the headers' pose")
    assert np.allclose(result.transform(centre), 19.5, atol=0.3)
    assert np.allclose(result.rival(centre), 57.5, atol=0.3)
    assert np.allclose(mmr.register(*volumes, initial=result.rival, device=device).transform(centre), 57.5, atol=0.3)


def outcomes(runs):
    """From each run's result and whether it is right, the counts of right ones, of good ones and of wrong good ones."""
    pairs = [(right, result.verdict == "good") for result, right in runs]
    return sum(right for right, _ in pairs), sum(good for _, good in pairs), pairs.count((False, True))


def test_small_fields_are_refined_from_near_and_never_wrongly_good_from_afar(device):
    def run(seed):
        spine = part("mr", (0, -50, 30 * (seed % 6) - 90), 24, 3, seed=seed)
        truth = motion(seed, 100, 90) if seed % 2 else motion(seed, 3, 1)
        result = mmr.register(scan("ct"), moved(spine, truth), device=device)
        return result, apart_mm(result.transform(places(spine)), map_points(truth, places(spine))).mean() < 3

    right, _, wrong_and_good = outcomes(map(run, range(12)))
    assert right >= 6
    assert wrong_and_good == 0


@pytest.mark.parametrize(("search", "least_right", "most_right"), [("global", 12, 12), ("local", 3, 9)])
def test_right_results_are_good_and_wrong_ones_are_not(device, search, least_right, most_right):
    """The starts are 15 to 180 degrees off, so a local search solves only the first few."""

    def run(seed):
        truth = motion(seed, 15 * seed, 15 * seed)
        result = mmr.register(scan("ct"), moved(scan("mr"), truth), search=search, device=device)
        return result, apart_mm(result.transform(torso().points), map_points(truth, torso().points)).mean() < 1

    right, good, wrong_and_good = outcomes(map(run, range(1, 13)))
    assert least_right <= right <= most_right
    assert good >= 0.9 * right
    assert wrong_and_good == 0


@pytest.mark.parametrize(
    ("change", "verdict", "words"),
    [
        ({}, "good", "up to 6.0 mm"),
        ({"kept_share": 0.85}, "check", "shrunk to 85%"),
    ],
)
def test_the_deformation_is_judged(change, verdict, words):
    found, reasons = judge(list(deformation_findings(replace(Deformation(10, 2, 6, 0.7, 1.4, 1, False), **change))))
    assert found == verdict
    assert words in reasons[0]


@pytest.mark.parametrize("model", ["rigid", "deformable"])
def test_a_failed_result_does_not_say_that_the_tissue_is_aligned(model):
    grid = mmr.Volume(np.zeros((40, 40, 40)), centred((40, 40, 40), 8))
    result = mmr.register(scan("ct"), noise_like(grid, 0), model=model, device="cpu")
    assert result.verdict == "failed" and not says(result, "failed", "is aligned")
