"""``mosaic`` with its default settings."""

import inspect
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from Testing.fan_views import views_of

import MultiModalRegLib as mmr
from MultiModalRegLib.compute import settings
from MultiModalRegLib.geometry import motions
from MultiModalRegLib.geometry.matrices import affine


@pytest.mark.parametrize(
    ("count", "layout", "tracked"), [(4, "chain", True), (6, "ring", True), (12, "loop", True), (4, "chain", False)]
)
def test_views_are_aligned(device, count, layout, tracked):
    phantom = views_of(count, layout, tracked=tracked)
    stitched = mmr.mosaic(phantom.views, device=device)
    assert phantom.errors_mm(stitched.transforms).max() < 1
    assert stitched.verdicts == ("good",) * count
    assert (stitched.verdict, stitched.device) == ("good", device)
    assert np.array_equal(stitched.transforms[0].matrix, np.eye(4))
    assert {(n, n + 1) for n in range(count - 1)} <= {(pair.first, pair.second) for pair in stitched.pairs}


def test_untracked_views_in_any_order_and_orientation(device):
    phantom = views_of(4, "ring", tracked=False)
    order = [0, 2, 1, 3]
    stitched = mmr.mosaic([phantom.views[n] for n in order], device=device)
    assert phantom.errors_mm([stitched.transforms[n] for n in order]).max() < 1
    assert stitched.verdict == "good"


def test_result_repeats_for_any_thread_count(device, monkeypatch):
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(settings, "_threads", threads)
        stitched = mmr.mosaic(views_of(4).views, device=device)
        results.append(
            np.array([each.matrix for each in stitched.transforms]).tobytes() + stitched.compound().array.tobytes()
        )
    assert results[0] == results[1]


@pytest.mark.parametrize("place", [0, 2])
def test_a_stranger_is_named_and_left_out(device, place):
    phantom = views_of(4)
    views = list(phantom.views[:3])
    views.insert(place, views_of(2, seed=5).views[0])
    stitched = mmr.mosaic(views, names="abcd", device=device)
    assert stitched.verdict == "failed"
    assert stitched.reasons[0] == f"{'abcd'[place]}: No overlap with the mosaic was found, so it is left out."
    assert [view.placed for view in stitched.views] == [n != place for n in range(4)]
    assert np.array_equal(stitched.transforms[place].matrix, np.eye(4))
    placed = [view.transform for view in stitched.views if view.placed]
    assert phantom.errors_mm([*placed, phantom.truths[3]]).max() < 1
    assert stitched.coverage().array.max() == 3


def test_views_that_share_nothing_give_no_mosaic(device):
    stitched = mmr.mosaic([views_of(4).views[0], views_of(2, seed=5).views[0]], device=device)
    assert stitched.verdicts == ("failed", "failed")
    with pytest.raises(mmr.InputError, match="No two views overlap"):
        stitched.compound()


def test_a_wrong_local_optimum_is_not_called_good(device):
    phantom = views_of(4)
    initial = [*phantom.truths[:3], phantom.truths[3].matrix @ affine(shift=[-30, 35, 0])]
    stitched = mmr.mosaic(phantom.views, initial=initial, search="local", device=device)
    assert phantom.errors_mm(stitched.transforms)[3] > 10
    assert stitched.verdicts[3] == "failed"


def test_initial_transforms_stand_in_for_headers(device):
    phantom = views_of(4)
    away = motions.exp(np.random.default_rng(0).normal(size=(4, 6)) * [200, 200, 200, 1, 1, 1])
    views = [
        replace(view, ijk_to_ras=motion @ view.ijk_to_ras) for view, motion in zip(phantom.views, away, strict=True)
    ]
    stitched, plain = mmr.mosaic(views, initial=away, device=device), mmr.mosaic(phantom.views, device=device)
    back = [
        mmr.LinearTransform(np.linalg.inv(motion)) @ each
        for motion, each in zip(away, stitched.transforms, strict=True)
    ]
    assert phantom.errors_mm(back).max() < 1
    assert np.allclose(stitched.compound().centre_ras, plain.compound().centre_ras, atol=2.5)


def test_mean_anchor_moves_the_views_by_nothing_on_average(device):
    views = views_of(4).views
    first, mean = (mmr.mosaic(views, anchor=anchor, device=device).transforms for anchor in ("first", "mean"))
    assert np.allclose(motions.log(np.array([each.matrix for each in mean])).sum(axis=0), 0, atol=1e-3)
    assert np.allclose((mean[3] @ mean[0].inverse()).matrix, first[3].matrix, atol=1e-4)


def test_without_a_beam_origin_the_result_says_so(device):
    phantom = views_of(2, shift_mm=5, degrees=5)
    cut = np.s_[38:60, 20:62, 20:62]
    views = [mmr.Volume(view.array[cut], view.ijk_to_ras @ affine(shift=[20, 20, 38])) for view in phantom.views]
    stitched = mmr.mosaic(views, device=device)
    assert phantom.errors_mm(stitched.transforms).max() < 1.5
    assert stitched.views[0].beam_origin is None
    assert "No beam origin was found" in stitched.reasons[-1]


def test_different_patients_are_noticed():
    views = [replace(view, patient_id=name) for view, name in zip(views_of(4).views, "aa b", strict=True)]
    assert mmr.mosaic(views).verdicts == ("good", "good", "good", "check")


def test_a_doubtful_header_is_named():
    first, second = views_of(2).views
    stitched = mmr.mosaic([first, replace(second, doubts=("Its slice spacing is a guess.",))])
    assert stitched.verdicts == ("good", "check")
    assert stitched.reasons[0] == "view 2: Its slice spacing is a guess."


def test_callbacks():
    fractions, poses = [], []
    stitched = mmr.mosaic(views_of(4).views, progress=lambda done, _: fractions.append(done), on_poses=poses.append)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert len(poses) >= 3
    assert views_of(4).errors_mm(poses[0]).max() < 3
    assert list(poses[-1]) == list(stitched.transforms)
    with pytest.raises(mmr.Cancelled):
        mmr.mosaic(views_of(4).views, on_poses=poses.append, cancel=lambda before=len(poses): len(poses) > before)  # noqa: B008


def test_the_package_is_the_function():
    import MultiModalRegLib.mosaicing.options as options

    assert options.MosaicOptions is mmr.MosaicOptions
    assert "on_poses" in inspect.signature(mmr.mosaic).parameters


@pytest.mark.parametrize(
    ("count", "keywords", "message"),
    [
        (0, {}, "at least two"),
        (1, {}, "at least two"),
        (257, {}, "at most 256"),
        (2, {"initial": [None]}, "2 views but 1 initial"),
        (2, {"stratgy": "lie"}, "no option 'stratgy'"),
        (2, {"metric": "congealing", "strategy": "lie"}, "only pairs"),
        (3, {"metric": "voxel-ncc"}, "compares two views, but there are 3"),
        (2, {"spacing": 0.01}, "too large for memory"),
    ],
)
def test_refusals(count, keywords, message):
    with pytest.raises(mmr.InputError, match=message):
        mmr.mosaic(views_of(4).views[:1] * count, **keywords)


def test_what_is_no_list_of_volumes_is_refused():
    view = views_of(4).views[0]
    with pytest.raises(mmr.InputError, match="list of volumes"):
        mmr.mosaic(view)
    with pytest.raises(mmr.InputError, match="view 2 must be a Volume"):
        mmr.mosaic([view, view.array])
    with pytest.raises(mmr.InputError, match="view 2 volume is empty"):
        mmr.mosaic([view, replace(view, array=0 * view.array)])


def _reordered(view):
    """Left-handed, with i and k swapped."""
    return mmr.Volume(view.array.T, view.ijk_to_ras[:, [2, 1, 0, 3]])


STORED_AS = {
    "other axes": _reordered,
    "thick slices": lambda view: mmr.Volume(view.array[:, ::2], view.ijk_to_ras @ np.diag([1, 2, 1, 1])),
    "NaN outside": lambda view: replace(view, array=np.where(view.array > 0, view.array / 255, np.nan)),
    "decibels": lambda view: replace(view, array=(view.array / 4 - 64).astype(np.float32)),
    "big-endian": lambda view: replace(view, array=(view.array.astype(int) * 200).astype(">u2")),
    "wide margins": lambda view: mmr.Volume(np.pad(view.array, 40), view.ijk_to_ras @ affine(shift=[-40] * 3)),
}


@pytest.mark.parametrize("form", STORED_AS)
def test_views_as_scanners_store_them(device, form):
    phantom = views_of(2)
    views = [STORED_AS[form](view) for view in phantom.views]
    for given in (views, [phantom.views[0], views[1]]):
        stitched = mmr.mosaic(given, device=device)
        assert phantom.errors_mm(stitched.transforms).max() < 1
        assert stitched.verdict == "good"
        assert all(view.beam_origin is not None for view in stitched.views)
    alike = mmr.mosaic(views, device=device)
    measured = alike.compound().array[alike.coverage().array > 0]
    lowest, highest = float(np.nanmin(views[0].array)), float(max(np.nanmax(view.array) for view in views))
    rounding = 1e-6 * (highest - lowest)  # The blend is in float32.
    assert lowest - rounding <= measured.min() < measured.max() <= highest + rounding


def test_repeating_tissue_follows_the_tracker_but_is_not_called_good(device):
    rng = np.random.default_rng(0)
    tissue = np.tile(gaussian_filter(rng.normal(size=(64, 64, 16)), 2, mode="wrap"), 6)
    arrays = [100 + 25 * tissue[..., x : x + 64] / tissue.std() + rng.normal(0, 8, (64, 64, 64)) for x in (0, 24)]
    tracked = mmr.mosaic(
        [mmr.Volume(arrays[0], affine()), mmr.Volume(arrays[1], affine(shift=[26, 1, 0]))], device=device
    )
    assert np.allclose(tracked.transforms[1].matrix, affine(shift=[2, 1, 0]), atol=0.2)
    assert tracked.verdicts[1] == "check"
    assert mmr.mosaic([mmr.Volume(array, affine()) for array in arrays], device=device).verdict == "failed"


@pytest.mark.parametrize("threshold", [30, 50, 80])
def test_views_whose_weak_echoes_are_zero(device, threshold):
    phantom = views_of(2)
    views = [replace(view, array=view.array * (view.array > threshold)) for view in phantom.views]
    stitched = mmr.mosaic(views, device=device)
    assert phantom.errors_mm(stitched.transforms).max() < 1
    back = mmr.resample(stitched.compound("selection"), like=views[0], interpolation="labels").array
    assert np.array_equal(back[views[0].array > 0], views[0].array[views[0].array > 0])
