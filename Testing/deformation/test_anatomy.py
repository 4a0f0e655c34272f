"""Motion that must be followed, and changes that must not be."""

from dataclasses import replace

import numpy as np
import pytest
from Testing.compute.fixtures import centred
from Testing.deformation import anatomy
from Testing.deformation.anatomy import POINTS, RADII_MM, VOXEL_MM, scan, still, tissue
from Testing.registration.cases import apart_mm
from Testing.registration.test_deformation import deformed, least_jacobian

import MultiModalRegLib as mmr

INNER = POINTS[6:-6, 6:-6, 6:-6].reshape(-1, 3)[::5]


def test_an_organ_slides_along_a_still_wall_without_a_fold(device):
    case = anatomy.sliding()
    transform = deformed(case.fixed, case.moving, device).transform
    assert case.error_mm(transform) < VOXEL_MM / 3
    assert least_jacobian(transform, device) > 0
    assert apart_mm(transform.inverse()(transform(INNER)), INNER).max() < 0.01


@pytest.mark.parametrize("modality", ["PT", ""])
def test_a_lesion_that_shrank_keeps_its_new_volume(device, modality):
    before, after = (replace(anatomy.uptake(mm, seed), modality=modality) for mm, seed in ((18, 0), (13, 1)))
    warped = mmr.resample(after, deformed(before, after, device).transform, before)
    level = 0.4 * after.array.max()
    assert (warped.array > level).sum() == pytest.approx((after.array > level).sum(), rel=0.05)


def thick_slices():
    shape = (anatomy.SHAPE[0] // 7, *anatomy.SHAPE[1:])
    slabs = (1 - still()).reshape(shape[0], 7, *shape[1:]).mean(axis=1)
    return scan(still()), mmr.Volume(slabs, centred(shape, (VOXEL_MM, VOXEL_MM, 7 * VOXEL_MM)), modality="MR")


UNMOVED = {
    "metal": lambda: (anatomy.streaked(0), anatomy.streaked(1)),
    "shading": lambda: (scan(still()), scan(still() * np.exp(POINTS[..., 0] / 60), 1)),
    "shading in another contrast": lambda: (scan(still()), scan((1 - still()) * np.exp(POINTS[..., 0] / 60), 1)),
    "thick slices": thick_slices,
}


@pytest.mark.parametrize("name", UNMOVED)
def test_still_tissue_stays(device, name):
    fixed, moving = UNMOVED[name]()
    points = POINTS[RADII_MM < 50][::5]
    moves_mm, voxel_mm = apart_mm(deformed(fixed, moving, device).transform(points), points), moving.spacing_mm.max()
    assert moves_mm.mean() < voxel_mm / 5 and moves_mm.max() < voxel_mm


def test_landmarks_pull_where_the_images_show_nothing(device):
    hollow = np.linalg.norm(POINTS, axis=-1) < 35
    fixed, moving = (scan(np.where(hollow, 0.5, still()), seed, noise=0.001) for seed in range(2))
    starts = np.array([[0.0, 0, 0], [50, 0, 0], [-50, 0, 0], [0, 45, 0], [0, 0, 50], [0, -45, -50]])
    goals = starts + np.array([[0, 0, 9]] + [[1, 0, 0]] * 5)
    transform = deformed(fixed, moving, device, landmarks=(starts, goals)).transform
    assert apart_mm(transform(starts[0]), goals[0]) < VOXEL_MM
    # The others were clicked 1 mm off, which is within their uncertainty, so the images decide.
    assert apart_mm(transform(starts[1:]), starts[1:]).max() < 0.3


def test_two_subjects_are_named_as_such_unless_they_are_expected(device):
    warp = 40 * np.stack([tissue(POINTS * 0.6, seed) - 0.5 for seed in (2, 4, 6)], axis=-1)
    fixed, moving = scan(0.7 * tissue(POINTS + warp) + 0.3 * tissue(POINTS, 8)), scan(still(), 1)
    same, different = (deformed(fixed, moving, device, subjects=subjects) for subjects in ("same", "different"))
    assert same.verdict == "check" and any('"different"' in reason for reason in same.reasons)
    assert different.verdict == "good"
