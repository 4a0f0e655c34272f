import numpy as np
import pytest

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine

LIKE = mmr.Volume(np.zeros((20, 80, 100), np.int16), affine(np.diag([1.0, -2, 3]), (5, 6, 7)))
ELLIPSES = {14: (60, 50, 30.5, 10.5), 4: (40, 30, 10.5, 20.5)}


def moments(plane):
    """The centre and the radii: a filled ellipse's deviation is half its radius."""
    points = np.argwhere(plane)[:, ::-1]
    return [*points.mean(axis=0), *2 * points.std(axis=0)]


def test_ellipses_are_interpolated_and_repeat_or_stop_at_the_ends():
    mask = mmr.ellipse_mask(LIKE, ELLIPSES)
    assert np.array_equal(mask.ijk_to_ras, LIKE.ijk_to_ras)
    for number, expected in {0: ELLIPSES[4], 4: ELLIPSES[4], 6: (44, 34, 14.5, 18.5), 19: ELLIPSES[14]}.items():
        assert moments(mask.array[number]) == pytest.approx(expected, abs=0.2)
    stopped = mmr.ellipse_mask(LIKE, ELLIPSES, ends="stop").array
    assert np.array_equal(stopped[4:15], mask.array[4:15]) and stopped.sum() == mask.array[4:15].sum()
    assert mmr.ellipse_mask(LIKE, {}).array.all()


@pytest.mark.parametrize(("axis", "order"), [("k", (0, 1, 2)), ("j", (1, 0, 2)), ("i", (1, 2, 0))])
def test_any_axis_and_outlines_drawn_on_a_cropped_label_map(axis, order):
    expected = mmr.ellipse_mask(LIKE, ELLIPSES).array
    like = mmr.Volume(LIKE.array.transpose(order), LIKE.ijk_to_ras)
    assert np.array_equal(mmr.ellipse_mask(like, ELLIPSES, axis=axis).array, expected.transpose(order))
    drawing = np.zeros(expected.shape, np.uint8)
    drawing[[4, 14]] = 3 * expected[[4, 14]]
    drawing[4, 25:35, 37:43] = 0
    cropped = mmr.Volume(drawing.transpose(order)[2:, 2:, 2:], like.ijk_to_ras @ affine(shift=(2, 2, 2)))
    assert np.array_equal(mmr.ellipse_mask(like, cropped).array, expected.transpose(order))


def test_clipping_keeps_the_box_around_the_ellipses_in_place():
    volume = mmr.Volume(np.random.default_rng(0).random(LIKE.array.shape), LIKE.ijk_to_ras)
    mask = mmr.ellipse_mask(LIKE, ELLIPSES, ends="stop")
    cut = mmr.clipped(volume, mask)
    assert cut.array.shape == (11, 51, 61)
    back = mmr.resample(cut, like=volume, interpolation="labels", fill=np.nan).array
    np.testing.assert_allclose(back, np.where(mask.array, volume.array, np.nan), rtol=1e-6)


@pytest.mark.parametrize(
    ("ellipses", "settings", "cause"),
    [
        ({20: (1, 1, 1, 1)}, {}, "slices 0 to 19"),
        ({1.5: (1, 1, 1, 1)}, {}, "no slice 1.5"),
        ({1: (1, 1, 1)}, {}, "four numbers"),
        ({1: (1, 1, 0, 1)}, {}, "above zero"),
        ({1: (np.nan, 1, 1, 1)}, {}, "finite"),
        ({1: (-200, 1, 5, 5)}, {}, "cover no voxel"),
        ([(1, 1, 1, 1)], {}, "must map"),
        (LIKE, {}, "marks no voxel"),
        (ELLIPSES, {"axis": "z"}, "axis must be"),
    ],
)
def test_unusable_ellipses_are_refused(ellipses, settings, cause):
    with pytest.raises(mmr.InputError, match=cause):
        mmr.ellipse_mask(LIKE, ellipses, **settings)
