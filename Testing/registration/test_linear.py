"""Rigid and affine registration of phantoms, whose voxels are 5 to 8 mm wide."""

from dataclasses import replace

import numpy as np
import pytest
from Testing.compute.fixtures import awkward_grid, motion
from Testing.registration.cases import SIZE, apart_mm, moved, part, places, scan, torso

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.phantoms.torso import DEFAULT_SIZE, centred_grid, phantom

CLOSE_MM = 1.0
POINTS = torso().points


def error_mm(result, truth, points=POINTS):
    return apart_mm(result.transform(points), map_points(truth, points)).mean()


@pytest.mark.parametrize("degrees", [60, 120, 180])
@pytest.mark.parametrize("contrast", ["mr", "pet"])
def test_any_starting_pose(device, contrast, degrees):
    pair = torso(contrast, degrees, 300, degrees, size=DEFAULT_SIZE)
    result = mmr.register(pair.fixed, pair.moving, device=device)
    assert pair.error_mm(result.transform) < CLOSE_MM
    assert (result.verdict, result.rival, result.device) == ("good", None, device)
    assert np.allclose(np.linalg.svd(result.transform.matrix[:3, :3], compute_uv=False), 1, atol=1e-5)


def test_different_starts_end_together(device):
    starts = [motion(seed, 40 * seed, 25 * seed) for seed in range(6)]
    results = [mmr.register(scan("ct"), moved(scan("mr"), start), device=device) for start in starts]
    ends = [map_points(np.linalg.inv(start), r.transform(POINTS)) for start, r in zip(starts, results, strict=True)]
    assert max(apart_mm(np.array(ends), end).mean(axis=1).max() for end in ends) < 0.3


@pytest.mark.parametrize(("metric", "close_mm"), [("mi", 0.1), ("nmi", 0.1), ("lncc", 1), ("lc2", 1.5)])
def test_a_chosen_metric_is_used_and_reported(device, metric, close_mm):
    result = mmr.register(torso().fixed, torso().moving, metric=metric, device=device)
    assert torso().error_mm(result.transform) < close_mm
    assert result.metric == metric
    assert result.score == pytest.approx(result.convergence[-1].values[-1])


def test_affine_recovers_scale_and_shear(device):
    truth = motion(0, 30, 20) @ affine([[1.08, 0.04, 0], [0, 0.94, -0.05], [0, 0, 1.03]])
    assert error_mm(mmr.register(scan("ct"), moved(scan("mr"), truth), model="affine", device=device), truth) < 0.5


@pytest.mark.parametrize("scale", [0.08, 0.001])
def test_a_mouse_is_aligned_like_a_human(device, scale):
    human, small = (torso(shift_mm=100, degrees=90, scale=each) for each in (1, scale))
    large, found = (mmr.register(pair.fixed, pair.moving, device=device) for pair in (human, small))
    assert apart_mm(found.transform(small.points) / scale, large.transform(human.points)).mean() < 0.1
    assert found.verdict == large.verdict


@pytest.mark.parametrize("small", ["fixed", "moving"])
@pytest.mark.parametrize(
    ("size", "spacing_mm", "mm", "degrees"),
    [((48, 48, 48), 4, 200, 120), ((24, 24, 24), 3.5, 4, 3), ((64, 48, 16), (6, 6, 5), 60, 40), ((96, 72, 6), 4, 8, 3)],
    ids=["part", "small-field", "slab", "thin-slab"],
)
def test_either_volume_may_be_the_small_one(device, small, size, spacing_mm, mm, degrees):
    piece, truth = part("mr", (-10, 10, 50), size, spacing_mm), motion(0, mm, degrees)
    volumes, points = [scan("ct"), moved(piece, truth)], places(piece)[piece.array > 100]
    if small == "fixed":
        volumes, points, truth = volumes[::-1], map_points(truth, points), np.linalg.inv(truth)
    result = mmr.register(*volumes, device=device)
    assert error_mm(result, truth, points) < 1.5
    assert result.verdict != "failed"
    assert result.overlap > 0.85


@pytest.mark.parametrize("model", ["rigid", "affine", "deformable"])
@pytest.mark.parametrize("count", [32, 16, 8])
def test_tiny_volumes_end_within_half_a_voxel(device, count, model):
    pair = torso(size=count, moving_size=count)
    result = mmr.register(pair.fixed, pair.moving, model=model, device=device)
    assert pair.error_mm(result.transform) < pair.fixed.spacing_mm.mean() / 2


@pytest.mark.parametrize("model", ["rigid", "affine", "deformable"])
@pytest.mark.parametrize("size", [(4, 4, 4), (2, 8, 8), (40, 2, 2), (32, 32, 2)])
def test_the_smallest_volumes_get_an_answer_that_is_not_called_good(device, size, model):
    piece = part("mr", (20, 0, 40), size, 9)
    for volumes in ((scan("ct"), piece), (piece, piece)):
        result = mmr.register(*volumes, model=model, device=device)
        assert np.isfinite(result.transform(POINTS)).all()
        assert result.verdict != "good"
        assert error_mm(result, np.eye(4), places(piece)) < (CLOSE_MM if volumes[0] is piece else 20)


@pytest.mark.parametrize("model", ["rigid", "affine"])
def test_oblique_sheared_and_left_handed_grids(device, model):
    fixed = phantom("mr", (84, 64, 60), awkward_grid((60, 64, 84), 1, 5), seed=1)
    moving = phantom("mr", (64, 76, 76), centred_grid((64, 76, 76), 5.2)[[2, 1, 0, 3]])
    truth = motion(2, 80, 70)
    assert np.linalg.det(fixed.ijk_to_ras) < 0
    assert error_mm(mmr.register(fixed, moved(moving, truth), model=model, device=device), truth) < CLOSE_MM


def test_an_initial_transform_is_refined_and_not_left(device):
    pair = torso(shift_mm=200, degrees=150)
    volumes, near = (pair.fixed, pair.moving), pair.truth.matrix @ motion(1, 15, 8)
    for initial in (near, mmr.LinearTransform(near)):
        assert pair.error_mm(mmr.register(*volumes, initial=initial, device=device).transform) < CLOSE_MM
    wrong = pair.truth.matrix @ motion(1, 30, 130)
    stayed = mmr.register(*volumes, initial=wrong, device=device)
    assert pair.error_mm(stayed.transform) > 50
    assert stayed.verdict != "good"
    assert pair.error_mm(mmr.register(*volumes, initial=wrong, search="global", device=device).transform) < CLOSE_MM
    assert pair.error_mm(mmr.register(*volumes, search="local", device=device).transform) > 50


@pytest.mark.parametrize("side", ["fixed", "moving"])
@pytest.mark.parametrize("way", ["mask", "excluding", "nan", "declared", "option"])
def test_what_is_left_out_does_not_pull(device, way, side):
    """Most of one volume shows the torso two slices further up; only the rest counts."""
    mr = scan("mr")
    left_out = np.broadcast_to((np.arange(SIZE[2]) < 38)[:, None, None], mr.array.shape)
    misled = replace(mr, array=np.where(left_out, np.roll(mr.array, 2, axis=0), mr.array))
    coarse = mmr.Volume(left_out[::2, ::9, ::9], mr.ijk_to_ras @ affine(np.diag([9, 9, 2]), (4, 4, 0.5)))
    stripes = replace(mr, array=np.where(left_out & (misled.array > 600), 5000, np.where(left_out, np.nan, mr.array)))
    volume, settings = {
        "mask": (misled, {f"{side}_mask": replace(coarse, array=7 * ~coarse.array)}),
        "excluding": (misled, {f"{side}_mask": mmr.excluding(coarse, mr)}),
        "nan": (replace(mr, array=np.where(left_out, np.nan, mr.array)), {}),
        "declared": (replace(stripes, padding=5000), {}),
        "option": (stripes, {f"{side}_padding": 5000}),
    }[way]
    other = "moving" if side == "fixed" else "fixed"

    def missed_mm(volume, **settings):
        result = mmr.register(**{side: volume, other: scan("mr", 1)}, search="local", device=device, **settings)
        return error_mm(result, np.eye(4))

    assert missed_mm(volume, **settings) < 0.3
    if way == "mask":
        assert missed_mm(volume) > 5


def test_scattered_nan_and_infinite_voxels_are_passed_over(device):
    array, chance = scan("mr").array.astype(np.float32), np.random.default_rng(0).random(SIZE[::-1])
    array[chance < 0.02], array[chance > 0.99] = np.nan, np.inf
    assert error_mm(mmr.register(scan("ct"), replace(scan("mr"), array=array), device=device), np.eye(4)) < CLOSE_MM


@pytest.mark.parametrize(("gain", "offset"), [(1e-12, 0), (1e30, 0), (-1, 0), (1, 1e7)])
def test_the_units_of_intensity_do_not_matter(device, gain, offset):
    moving = replace(torso().moving, array=torso().moving.array * float(gain) + offset)
    assert torso().error_mm(mmr.register(torso().fixed, moving, device=device).transform) < CLOSE_MM
