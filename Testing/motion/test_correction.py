import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from Testing.moving_series import PET_SECONDS, copies, dynamic_pet, moved, random_motions, rigid, tissue_points

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry import motions as se3
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.motion import batches
from MultiModalRegLib.phantoms.torso import phantom

PRECISE_MM = 0.2  # A fortieth of a voxel.


def with_array(frame, array):
    return replace(frame, array=array)


@pytest.mark.parametrize("reference", [0, -2])
def test_frames_are_aligned_with_one_of_them(fidgeting, reference, device):
    result = mmr.correct_motion(fidgeting.frames, reference, device=device)
    assert fidgeting.errors_mm(result.transforms, reference).max() < PRECISE_MM
    assert result.verdict == "good" and result.verdicts == ("good",) * 6 and result.reference == reference % 6
    assert np.array_equal(result.corrected()[reference].array, fidgeting.frames[reference].array)


def test_the_mean_favours_no_frame(fidgeting):
    result, backward = (mmr.correct_motion(frames) for frames in (fidgeting.frames, reversed(fidgeting.frames)))
    matrices = np.array([transform.matrix for transform in result.transforms])
    assert np.abs(se3.log(matrices).sum(axis=0)).max() < 1e-6
    assert fidgeting.errors_mm(matrices[n] @ result.transforms[0].inverse() for n in range(6)).max() < PRECISE_MM
    for one, other in zip(result.transforms, backward.transforms[::-1], strict=True):
        assert np.abs(one(fidgeting.points) - other(fidgeting.points)).max() < 0.05


@pytest.mark.parametrize("metric", ["ncc", "lncc", "lc2"])
def test_a_chosen_metric_has_the_last_word(fidgeting, metric):
    chosen, usual = (mmr.correct_motion(fidgeting.frames[:3], 0, metric=each) for each in (metric, "auto"))
    assert not np.array_equal(chosen.parameters, usual.parameters)
    assert np.abs(chosen.parameters - usual.parameters).max() < 0.5


def test_parameters_are_the_subjects_motion(torso, tmp_path):
    motions = np.array([np.eye(4), rigid(torso, (3, -2, 0), (0, 0, 4)), rigid(torso, (3, 0, 1), (-3, 2, 4))])
    result = mmr.correct_motion(copies(torso, motions).frames, 0)
    result.write_table(tmp_path / "motion.tsv")
    header, *rows = (line.split("\t") for line in (tmp_path / "motion.tsv").read_text("utf-8").splitlines())
    assert " ".join(header) == "trans_x trans_y trans_z rot_x rot_y rot_z framewise_displacement verdict"
    assert rows[0] == [*"000000", "n/a", "good"]
    last = np.array(rows[2][:7], float)
    assert np.allclose(last[:3], (3, 0, 1), atol=0.15) and np.allclose(np.degrees(last[3:6]), (-3, 2, 4), atol=0.1)
    assert last[6] == pytest.approx(3 + 50 * np.radians(5), abs=0.3)


def test_jumps_are_found_and_passed_on(torso, device, monkeypatch):
    monkeypatch.setitem(batches._MOST_FRAMES, device, 4)
    away, elsewhere = rigid(torso, (30, -20, 25), (10, 15, 100)), rigid(torso, (-30, 10, 0), (0, 170, 0))
    motions = np.array([np.eye(4), np.eye(4), elsewhere, np.eye(4), np.eye(4), *[away] * 4])
    simulation = copies(torso, motions, order=1)
    result = mmr.correct_motion(simulation.frames, 0, device=device)
    assert simulation.errors_mm(result.transforms).max() < 1 and result.verdict == "good"


def test_frames_that_cannot_be_placed_take_their_neighbours_pose(torso):
    simulation = copies(torso, np.array([rigid(torso, (2 * n, 0, 0), (0, 0, n)) for n in range(7)]), order=1)
    frames, shape = simulation.frames, torso.array.shape
    frames[0] = with_array(frames[0], np.zeros(shape, np.float32))
    frames[3] = with_array(frames[3], np.random.default_rng(0).random(shape))
    frames[4] = with_array(frames[4], np.full(shape, np.nan))
    result = mmr.correct_motion(frames, 1)
    assert [n for n, verdict in enumerate(result.verdicts) if verdict == "failed"] == [0, 3, 4]
    assert result.verdict == "check" and result.reasons[0].startswith("Frames 0, 3 and 4 could not be placed")
    assert np.allclose(result.transforms[0].matrix, np.eye(4))
    assert simulation.errors_mm(result.transforms, 1)[1:].max() < 0.5
    assert mmr.correct_motion(frames[3:6]).verdict == "failed"


def test_a_frame_that_moved_while_it_was_taken_is_doubted(torso, fidgeting):
    frames, torn = list(fidgeting.frames), fidgeting.frames[2].array.copy()
    torn[::2] = moved(torso, rigid(torso, (60, 30, 0), (0, 0, 25)), order=1)[::2]
    frames[2] = with_array(frames[2], torn)
    assert mmr.correct_motion(frames).verdicts == ("good", "good", "check", "good", "good", "good")
    assert mmr.correct_motion(frames[1:3]).verdict == "check"


def test_a_thin_slab_does_not_slide():
    k, j, i = np.indices((6, 64, 64)) - np.reshape((2.5, 32, 32), (3, 1, 1, 1))
    # Only fine stripes, which no coarse level shows, tell one slice of this cylinder from another.
    slab = mmr.Volume((np.hypot(j, 0.8 * i) < 14) * (100 + 20 * np.sin(k + i)), np.diag([3.4, 3.4, 2.4, 1]))
    result = mmr.correct_motion(copies(slab, np.tile(np.eye(4), (4, 1, 1)), order=0, mode="nearest").frames)
    assert np.abs(result.parameters[:, :3]).max() < 0.5 and result.verdict == "good"


def test_dynamic_pet(device):
    ct, pet = (phantom(contrast, (48, 36, 44), noise=0) for contrast in ("ct", "pet"))
    blood, soft = ndimage.gaussian_filter(1.0 * (abs(ct.array - 190) < 40), 0.7), np.clip(pet.array, 0, 1)
    motions = random_motions(pet, len(PET_SECONDS), 6, 3)
    simulation, counts = dynamic_pet(np.array([blood + 0.05 * soft, soft, pet.array]), pet.ijk_to_ras, motions, 5000)
    result = mmr.correct_motion(simulation.frames, -1, device=device)
    assert list(counts[:2]) == [0, 0] and np.array_equal(np.array(result.verdicts) == "failed", counts == 0)
    assert simulation.errors_mm(result.transforms, -1)[counts > 0].max() < pet.spacing_mm.min() / 4


def test_an_activation_is_not_taken_for_motion(torso):
    active, gain = np.arange(16) // 2 % 2 == 1, np.ones(torso.array.shape, np.float32)
    gain[22:34, 8:26, 28:44] = 1.03
    still = copies(torso, np.tile(np.eye(4), (16, 1, 1)), noise=0.01, order=0).frames
    result = mmr.correct_motion(
        [with_array(f, f.array * gain) if on else f for f, on in zip(still, active, strict=True)]
    )
    places = np.array([transform(tissue_points(torso)) for transform in result.transforms])
    assert np.linalg.norm(places[active].mean(axis=0) - places[~active].mean(axis=0), axis=1).mean() < 0.03


def test_a_mask_picks_the_part_that_counts(torso):
    shifted, top = moved(torso, rigid(torso, (9, 0, 0))), np.arange(44)[:, None, None] >= 26
    frames = [torso, torso, with_array(torso, np.where(top, shifted, torso.array))]
    for part, shift_mm in ((np.arange(44) >= 30, 9), (np.arange(44) < 22, 0)):
        mask = with_array(torso, np.broadcast_to(part[:, None, None], torso.array.shape))
        assert np.allclose(mmr.correct_motion(frames, 0, mask=mask).parameters[2, :3], (shift_mm, 0, 0), atol=0.3)


def test_another_scan_as_the_reference(torso, fidgeting):
    ct, apart = phantom("ct", (56, 42, 50)), rigid(torso, (40, -25, 10), (20, 0, -30))
    result = mmr.correct_motion(fidgeting.frames, replace(ct, ijk_to_ras=apart @ ct.ijk_to_ras))
    assert fidgeting.errors_mm(transform @ apart for transform in result.transforms).max() < 2
    assert result.registration.verdict == "good" and result.corrected()[0].array.shape == ct.array.shape
    alike = mmr.correct_motion(fidgeting.frames, torso)
    assert alike.registration is None and fidgeting.errors_mm(alike.transforms).max() < PRECISE_MM


def test_a_reference_that_looks_like_a_frame_keeps_its_doubts_and_bounds(torso, fidgeting):
    doubted = mmr.correct_motion(fidgeting.frames[:3], replace(torso, doubts=("Its header is odd.",)))
    assert doubted.verdict == "check" and doubted.reasons[0].endswith("Its header is odd.")
    far = replace(torso, ijk_to_ras=affine(shift=(30, 0, 0)) @ torso.ijk_to_ras)
    bounded = mmr.correct_motion(fidgeting.frames[:3], far, max_shift_mm=10)
    assert bounded.registration.motion_mm == pytest.approx(10, abs=0.01)


def test_a_further_transform_costs_no_second_interpolation(torso, fidgeting):
    result, further = mmr.correct_motion(fidgeting.frames, 0), rigid(torso, (5, 3, 1), (0, 8, 0))
    like = phantom("ct", (30, 24, 28))
    once = mmr.resample(fidgeting.frames[3], result.transforms[3].matrix @ further, like, interpolation="cubic", fill=0)
    inside = once.array != 0
    assert np.allclose(result.corrected(further, like)[3].array[inside], once.array[inside], atol=1e-3)


@pytest.mark.parametrize("reference", [0, "mean"])
def test_breathing(torso, reference):
    def breath(points, depth):
        return points + np.exp(-np.square(points / 110).sum(axis=-1))[..., None] * (0, 0, 20 * depth)

    depths, grid = [0, 0.5, 1], map_points(torso.ijk_to_ras, np.indices(torso.size).transpose(1, 2, 3, 0))
    to_ijk, rest = np.linalg.inv(torso.ijk_to_ras), np.float32(torso.array.T)
    arrays = (ndimage.map_coordinates(rest, map_points(to_ijk, breath(grid, depth)).T) for depth in depths)
    frames = [with_array(torso, array) for array in arrays] + [with_array(torso, 0 * torso.array)]
    result = mmr.correct_motion(frames, reference, model="deformable")

    points = tissue_points(torso)
    tissue = np.array([breath(result.transforms[n](points), depth) for n, depth in enumerate(depths)])
    assert np.linalg.norm(tissue - tissue[0], axis=-1).mean(axis=1).max() < 1.5
    at_rest = breath(points, 0 if reference == 0 else 0.5)
    assert np.linalg.norm(tissue[0] - at_rest, axis=-1).mean() < 1
    assert result.verdicts[3] == "failed" and np.allclose(result.transforms[3](points), result.transforms[2](points))
    assert np.allclose(pickle.loads(pickle.dumps(result.transforms))[1](points), result.transforms[1](points))


def test_affine_frames(torso):
    motions = np.array(
        [np.eye(4), affine(np.diag([1, 1.06, 1]), (2, 0, 0)), affine([[1, 0.05, 0], [0, 1, 0], [0, 0, 1]])]
    )
    simulation = copies(torso, motions)
    assert simulation.errors_mm(mmr.correct_motion(simulation.frames, 0, model="affine").transforms).max() < 0.5


def test_memory_does_not_grow_with_the_frames(monkeypatch):
    monkeypatch.setitem(batches._MOST_FRAMES, "cpu", 4)
    frame, peaks = phantom("mr", (48, 36, 44)), []
    for count in (12, 60):
        series = mmr.TimeSeries(count, lambda numbers: (with_array(frame, frame.array.copy()) for _ in numbers))
        tracemalloc.start()
        mmr.correct_motion(series, device="cpu")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + frame.array.nbytes


def test_cancelling(fidgeting):
    seen = []
    with pytest.raises(mmr.Cancelled):
        mmr.correct_motion(fidgeting.frames, progress=lambda *told: seen.append(told), cancel=lambda: len(seen) > 1)
    assert seen[-1][1] == "Aligning frame 1 of 6"


def test_bad_input_names_its_cause(torso):
    pair, blank = [torso, torso], with_array(torso, 0 * torso.array)
    cases = {
        "different sizes: frame 1 has 48x36x43": ([torso, with_array(torso, torso.array[1:])], {}),
        "different sizes.* mm": ([torso, replace(torso, ijk_to_ras=np.eye(4))], {}),
        "single frame": ([torso], {}),
        "a single frame": (torso, {}),
        "no frame": ([], {}),
        "read_time_series": ("bold.nii.gz", {}),
        "list of Volumes, not ndarray": (np.zeros((2, 9, 9, 9)), {}),
        "frame 1 must be a Volume": ([torso, torso.array], {}),
        "constant": ([blank, blank], {}),
        "no frame 2": (pair, {"reference": 2}),
        "not 'first'": (pair, {"reference": "first"}),
        "another scan": (pair, {"initial": np.eye(4)}),
        "default preset": (pair, {"preset": "classic"}),
        "no option 'modle'": (pair, {"modle": "rigid"}),
    }
    for cause, (frames, settings) in cases.items():
        with pytest.raises(mmr.InputError, match=cause):
            mmr.correct_motion(frames, **settings)
