"""Everyday scans whose outline, surround or size misleads a search."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from Testing.compute.fixtures import centred, motion, texture
from Testing.registration.cases import apart_mm, moved, part, places, scan, torso

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.preparation.readings import comparable
from MultiModalRegLib.preparation.scan import examine

SHAPE = (64, 72, 64)
GRID = centred(SHAPE, 2.5)
RADII = np.linalg.norm(places(mmr.Volume(np.zeros(SHAPE), GRID)) / (70, 82, 66), axis=-1)
BRAIN = RADII < 0.8
POINTS = places(mmr.Volume(BRAIN, GRID))[BRAIN][::200]


def head(contrast):
    """A faintly textured brain in a dark skull and a bright scalp, which outshines it."""
    brain = 400 + (250 if contrast else -250) * (texture(SHAPE, sigma=2) - 0.5)
    tissue = np.select([BRAIN, RADII < 0.88, RADII < 1], [brain, 40, 1000 if contrast else 500], 0)
    noise = np.random.default_rng(contrast).normal(0, 6, SHAPE)
    return mmr.Volume(np.abs(gaussian_filter(tissue, 0.6) + noise), GRID)


def error_mm(result, truth, points=POINTS):
    return apart_mm(result.transform(points), map_points(truth, points)).mean()


@pytest.mark.parametrize("form", ["mask", "padding", "nan", "extracted"])
def test_a_brain_finds_its_head(device, form):
    whole = head(0)
    extracted = replace(whole, array=whole.array * BRAIN)
    fixed, settings = {
        "mask": (whole, {"fixed_mask": mmr.Volume(BRAIN, GRID)}),
        "padding": (replace(extracted, padding=0), {}),
        "nan": (replace(whole, array=np.where(BRAIN, whole.array, np.nan)), {}),
        "extracted": (extracted, {}),
    }[form]
    for truth in (motion(0, 50, 15), motion(1, 40, 20)):
        result = mmr.register(fixed, moved(head(1), truth), device=device, **settings)
        assert error_mm(result, truth) < 0.5
        assert result.verdict == "good"


def test_the_surround_of_a_brain_counts_only_against_another_extracted_one():
    whole = examine(head(0), "fixed")
    brain = examine(replace(head(1), array=head(1).array * BRAIN), "moving")
    assert [each.padding for each in comparable(whole, brain, True)] == [None, 0]
    assert [each.padding for each in comparable(brain, brain, True)] == [None, None]


def test_constant_slices_beyond_a_cut_were_not_measured():
    voxels = np.where(RADII < 1, head(0).array - 400, -1024)
    voxels[:20] = voxels[50:] = -1024
    voxels[10:20, 34:38, 30:34] = 50
    cut = examine(mmr.Volume(voxels, GRID), "fixed")
    assert (cut.box[0], cut.padding) == (slice(10, 50), None)
    assert cut.mask.array[10:].all()
    assert cut.mask.array[:10].sum() == 10 * 4 * 4


@pytest.mark.parametrize("scale", [0.7, 1.4])
def test_a_head_of_another_size(device, scale):
    truth = motion(2, 40, 12) @ affine(scale * np.eye(3))
    volumes = head(0), moved(head(1), truth)
    same, different = (mmr.register(*volumes, model="affine", subjects=s, device=device) for s in ("same", "different"))
    assert max(error_mm(same, truth), error_mm(different, truth)) < 1
    assert same.verdict == "check"
    assert [any("scales one direction" in reason for reason in each.reasons) for each in (same, different)] == [1, 0]


def test_a_couch_does_not_outvote_the_patient(device):
    like = mmr.Volume(np.zeros((40, 96, 128)), centred((40, 96, 128), 3.5))
    x, y, _ = np.moveaxis(places(like), -1, 0)
    couch = np.where((abs(x) < 210) & (abs(y + 130) < 25), np.where(abs(y + 130) > 20, 300, -900), -1000)
    patient = mmr.Volume(np.where(RADII < 1, head(1).array - 350, -1000), GRID)

    def ct(pose, seed):
        lying = mmr.resample(patient, mmr.LinearTransform(pose).inverse(), like, fill=-1000).array
        noise = np.random.default_rng(seed).normal(0, 8, couch.shape)
        return replace(like, array=np.maximum(lying, gaussian_filter(couch.astype(float), 0.6)) + noise)

    truth = motion(3, 12, 5)
    assert error_mm(mmr.register(ct(np.eye(4), 0), ct(truth, 1), device=device), truth) < 0.3


def test_scans_that_share_a_quarter_are_joined_from_afar(device):
    upper, lower = part("mr", (0, 0, 80), (96, 72, 54), 4), part("mr", (0, 0, -80), (96, 72, 54), 4, seed=6)
    truth, points = motion(4, 900, 8), places(upper)[:14][upper.array[:14] > 100]
    assert error_mm(mmr.register(upper, moved(lower, truth), device=device), truth, points) < 1


@pytest.mark.parametrize(("first", "count"), [(40, 100), (100, 70)])
def test_an_aligned_spine_of_like_vertebrae_stays(device, first, count):
    def spine(first, count, seed):
        z, y, x = np.indices((count, 48, 48)) * 2.0 + np.reshape([2 * first, -48, -48], (3, 1, 1, 1))
        phase = z % 28 / 28
        bone = (np.hypot(x, y + 10) < 17) & (phase < 0.78) | (abs(y - 14) < 4) & (abs(x - 5) < 28) & (phase < 0.3)
        tissue = gaussian_filter(np.where(bone, 400.0, np.where(np.hypot(x, y) < 42, 40, -90)), 0.7)
        noise = np.random.default_rng(seed).normal(0, 15, tissue.shape)
        return mmr.Volume(tissue + noise, affine(2 * np.eye(3), (0, 0, 2 * first)))

    moving = spine(first, count, 1)
    result = mmr.register(spine(0, 130, 0), moving, device=device)
    assert error_mm(result, np.eye(4), places(moving)[::5, ::5, ::5]) < 0.5
    assert result.verdict == "check"


def test_the_affine_step_does_not_scale_a_pet():
    result = mmr.register(scan("ct"), replace(scan("pet"), modality=""), model="deformable")
    assert not result.recipe.affine


def test_a_coarse_scan_may_leave_its_header_by_more_than_a_small_field():
    pair = torso(size=(32, 24, 28), moving_size=(27, 20, 23))
    assert pair.error_mm(mmr.register(pair.fixed, pair.moving).transform) < 4
