from dataclasses import astuple, replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation
from Testing.commands import small_pair

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import about, affine
from MultiModalRegLib.geometry.structures import Structure, Structures

IDENTITY = np.eye(4)
POINTS = np.random.default_rng(0).uniform(-60, 60, (20, 3))


def blobs(seed, ijk_to_ras):
    """Four ragged labels, which reach the edge of the grid."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(5, 20, 26, 30)), (0, 3, 3, 3))
    return mmr.Volume(noise.argmax(axis=0).astype(np.uint8), ijk_to_ras)


def balls(*centres, radius=9):
    voxels = np.zeros((40, 40, 160), np.uint8)
    for value, centre in enumerate(centres, 1):
        voxels[radius > np.linalg.norm(np.indices(voxels.shape).T - (20, 20, centre), axis=-1).T] = value
    return mmr.Volume(voxels, IDENTITY)


def bend(peak_mm):
    coefficients = np.zeros((9, 9, 9, 3))
    coefficients[4, 4, 4, 0] = peak_mm
    return mmr.DeformableTransform(np.diag([1.1, 1, 1, 1]), coefficients, affine(20 * np.eye(3), [-80] * 3))


def by_simpleitk(first, second):
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(first, second)
    distances = []
    for start, to in ((first, second), (second, first)):
        away = sitk.Abs(sitk.SignedMaurerDistanceMap(to, squaredDistance=False, useImageSpacing=True))
        distances += [*sitk.GetArrayFromImage(away)[sitk.GetArrayFromImage(sitk.LabelContour(start)) > 0]]
    return overlap.GetDiceCoefficient(), np.mean(distances), np.percentile(distances, 95), np.max(distances)


@pytest.mark.parametrize("transform", [mmr.LinearTransform(affine(shift=(2.2, -1.3, 3.1))), bend(20)])
def test_dice_and_surface_distances_are_those_of_simpleitk(tmp_path, transform):
    turned = Rotation.from_rotvec([0.1, 0.2, -0.1]).as_matrix()
    labels = blobs(0, affine(turned * (0.9, 1.3, 2.5), [-10] * 3)), blobs(0, affine(np.diag([1.1, 1.2, 2.4]), [-9] * 3))
    images = []
    for volume in labels:
        mmr.write_volume(volume, tmp_path / "labels.nrrd")
        images.append(sitk.ReadImage(tmp_path / "labels.nrrd"))
    transform.save(tmp_path / "t.h5")
    found = mmr.evaluate(transform, labels=labels).labels
    assert [each.name for each in found.each] == list("1234")
    for when, itk in (("before", sitk.Transform()), ("after", sitk.ReadTransform(tmp_path / "t.h5"))):
        carried = sitk.Resample(images[1], images[0], itk, sitk.sitkNearestNeighbor)
        for value, each in enumerate(found.each, 1):
            ours = getattr(each, when)
            right = by_simpleitk(images[0] == value, carried == value)
            assert (ours.dice, ours.mean_mm, ours.p95_mm, ours.max_mm) == pytest.approx(right, rel=1e-5)


@pytest.mark.parametrize("values", [np.float32([0, 1, 2]), np.int64([0, -5, 2**40]), np.array([0, 300, 9000], ">u2")])
def test_labels_of_any_type_and_value_score_alike(values):
    labels = balls(20, 50), balls(22, 53)
    coded = tuple(replace(each, array=values[each.array]) for each in labels)
    plain, found = (mmr.evaluate(IDENTITY, labels=pair).labels.each for pair in (labels, coded))
    assert [each.name for each in found] == [str(int(value)) for value in values[1:]]
    assert [each.after for each in found] == [each.after for each in plain]


def test_named_segments_pair_by_name_and_the_rest_are_listed():
    def named(volume, *names):
        fields = [{f"Segment{n}_Name": name, f"Segment{n}_LabelValue": str(n + 1)} for n, name in enumerate(names)]
        return replace(volume, segments=tuple(item for each in fields for item in each.items()))

    labels = named(balls(20, 50, 80), "Liver", "Spleen", "GTV"), named(balls(50, 20), "spleen ", "liver")
    found = mmr.evaluate(IDENTITY, labels=labels).labels
    assert [(each.name, each.after.dice) for each in found.each] == [("Liver", 1), ("Spleen", 1)]
    assert found.unpaired == ("GTV",)


@pytest.mark.parametrize("form", ["voxels", "contours"])
def test_overlapping_structures_score_as_each_does_alone(form):
    def structures(*centres):
        masks = [replace(ball, array=ball.array > 0) for ball in map(balls, centres)]
        members = tuple(Structure(f"Ball {n}", n, mask) for n, mask in enumerate(masks, 1))
        return mmr.carry_structures(Structures(members, grid=masks[0]), like=masks[0], form=form)

    shift = affine(shift=(2, 0, 0))
    found = mmr.evaluate(shift, balls(), labels=(structures(20, 24), structures(22, 29))).labels.each
    for each, centres in zip(found, ((20, 22), (24, 29)), strict=True):
        (alone,) = mmr.evaluate(shift, labels=tuple(map(balls, centres))).labels.each
        assert astuple(each.before) + astuple(each.after) == pytest.approx(
            astuple(alone.before) + astuple(alone.after), abs=0.03
        )


def test_labels_that_were_cropped_score_as_whole_ones():
    whole, moving = balls(20), balls(26)
    cropped = mmr.Volume(whole.array[12:29, 12:29, 12:29], affine(shift=[12] * 3))
    found, right = (mmr.evaluate(IDENTITY, whole, labels=(each, moving)).labels.each for each in (cropped, whole))
    assert found == right


def test_shifts_and_rotations_rebuild_the_motion_of_the_moving_scan():
    fixed = small_pair().fixed
    turn = Rotation.from_euler("xyz", [10, -20, 130], degrees=True).as_matrix()
    moving_to_fixed = about(fixed.centre_ras, turn) @ affine(shift=(1, -2, 3))
    found = mmr.evaluate(np.linalg.inv(moving_to_fixed), fixed)
    assert found.motion.shift_mm == pytest.approx((1, -2, 3))
    assert found.motion.rotation_degrees == pytest.approx((10, -20, 130))
    assert (found.jacobian.min, found.jacobian.max, found.inverse_consistency.max_mm) == pytest.approx(
        (1, 1, 0), abs=1e-6
    )


def test_motion_and_jacobian_include_both_the_matrix_and_the_deformation(device):
    grid = mmr.Volume(np.zeros((21, 21, 21)), affine(4 * np.eye(3), [-40] * 3))
    points = np.indices((21, 21, 21)).reshape(3, -1).T * 4.0 - 40
    transform = bend(30)
    slopes = np.stack([(transform(points + step) - transform(points - step)) / 2e-3 for step in 1e-3 * np.eye(3)], -1)
    moves = np.linalg.norm(transform(points) - points, axis=1)
    found = mmr.evaluate(transform, grid, device=device)
    changes = np.linalg.det(slopes)
    assert (found.jacobian.min, found.jacobian.max) == pytest.approx((changes.min(), changes.max()), abs=1e-3)
    assert (found.motion.mean_mm, found.motion.max_mm) == pytest.approx((moves.mean(), moves.max()))
    assert found.inverse_consistency.max_mm < 0.01


def test_only_the_body_counts_with_its_dark_inside():
    radii = np.linalg.norm(np.indices((41, 41, 41)).T - 20, axis=-1)
    shell = mmr.Volume(np.where((radii > 6) & (radii < 10), 0, -1000), affine(4 * np.eye(3), [-80] * 3))
    assert mmr.evaluate(np.diag([2, 2, 2, 1]), shell).motion.max_mm < 48
    assert mmr.evaluate(bend(150), shell).jacobian.folded_share > 0


def test_a_mask_of_two_far_voxels_is_all_that_counts():
    mask = mmr.Volume(np.zeros((99, 99, 99), bool), IDENTITY)
    mask.array[0, 0, 0] = mask.array[98, 98, 98] = True
    motion = mmr.evaluate(np.diag([2, 1, 1, 1]), fixed_mask=mask).motion
    assert (motion.mean_mm, motion.max_mm) == (49, 98)


@pytest.mark.parametrize(
    ("offsets_mm", "verdict", "words"),
    [
        ([1] * 20, "good", "agree"),
        ([0] * 19 + [30], "good", "30.0 mm at most"),
        ([0] * 18 + [6, 7], "check", "2 of 20 landmarks are more than 5 mm off. Look at landmark 20"),
        ([4] * 20, "check", "tolerance is 3 mm"),
        ([20] * 20, "failed", "not aligned"),
    ],
)
def test_what_landmarks_say(offsets_mm, verdict, words):
    moving = POINTS + np.array([50, 0, 0]) + np.outer(offsets_mm, [0, 1, 0])
    found = mmr.evaluate(affine(shift=(50, 0, 0)), landmarks=(POINTS, moving))
    assert found.landmarks.after_mm == pytest.approx(offsets_mm)
    assert found.landmarks.before_mm == pytest.approx(np.hypot(50, offsets_mm))
    assert found.verdict == verdict and words in found.reasons[0]


@pytest.mark.parametrize(
    ("transform", "given", "verdict", "words"),
    [
        (IDENTITY, {}, "check", "Nothing tells"),
        (IDENTITY, {"labels": (balls(20, 50), balls(21, 50))}, "good", "agree"),
        (IDENTITY, {"labels": (balls(20, 50), balls(21, 56))}, "check", "outline of label 2."),
        (IDENTITY, {"labels": (balls(20, radius=1.5), balls(21, radius=1.5))}, "good", "agree"),
        (affine(shift=(0, 500, 0)), {"labels": (balls(20), balls(20))}, "failed", "not aligned"),
        (affine(shift=(9, 0, 0)), {"landmarks": (POINTS + np.array([9, 0, 0]), POINTS)}, "failed", "inverted"),
        (affine(shift=(2, 0, 0)), {"landmarks": (POINTS, POINTS)}, "check", "better before"),
        (IDENTITY, {"landmarks": (POINTS, POINTS + 1), "tolerance_mm": 1.5}, "check", "tolerance is 1.5"),
        (IDENTITY, {"landmarks": (POINTS, POINTS), "backward": affine(shift=(4, 0, 0))}, "check", "disagree by 4.0"),
        (np.diag([-1, 1, 1, 1]), {}, "check", "mirrors"),
        (bend(150), {}, "check", "folds"),
    ],
)
def test_what_the_other_checks_say(transform, given, verdict, words):
    found = mmr.evaluate(transform, **given)
    assert found.verdict == verdict and words in found.reasons[0]


@pytest.mark.parametrize("own", list(mmr.Verdict))
def test_evidence_lowers_a_results_verdict_and_never_raises_it(own):
    pair = small_pair()
    result = replace(mmr.register(pair.fixed, pair.moving), verdict=own)
    for off_mm, said in ((0, "good"), (6, "check"), (40, "failed")):
        targets = result.transform(pair.points) + np.array([off_mm, 0, 0])
        found = mmr.evaluate(result, pair.fixed, pair.moving, landmarks=(pair.points, targets))
        assert found.verdict == max(own, said, key=list(mmr.Verdict).index)
        assert found.reasons[-1] == result.reasons[-1] or own != "good"
        assert set(result.reasons) <= set(found.reasons)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"landmarks": POINTS}, "two arrays"),
        ({"landmarks": (POINTS, POINTS[1:])}, "pair up"),
        ({"landmarks": (POINTS, POINTS * np.nan)}, "No landmark"),
        ({"labels": balls(20)}, "as a pair"),
        ({"labels": (balls(20), balls())}, "moving labels are empty"),
        ({"labels": (balls(20), balls(-99, 20))}, "share no value"),
        ({"labels": (mmr.Volume(np.full((2, 2, 2), 0.5), IDENTITY), balls(20))}, "as a scan does"),
        ({"tolerance_mm": 0}, "above 0"),
    ],
)
def test_refusals(given, cause):
    with pytest.raises(mmr.InputError, match=cause):
        mmr.evaluate(IDENTITY, **given)
