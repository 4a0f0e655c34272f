import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points, rotation_degrees
from MultiModalRegLib.phantoms.torso import centred_grid, pet_ct_pair, phantom, phantom_pair


def values_at(volume, points):
    return map_coordinates(volume.array, map_points(np.linalg.inv(volume.ijk_to_ras), points).T[::-1], float, order=1)


def test_pet_ct_pair_looks_like_pet_and_ct():
    pair = pet_ct_pair(size=48)
    assert (pair.fixed.array.dtype, pair.fixed.modality) == (np.int16, "CT")
    assert (pair.moving.array.dtype, pair.moving.modality) == (np.float32, "PT")
    assert np.median(pair.fixed.array[0]) == pytest.approx(-1000, abs=3)
    assert pair.moving.array.min() >= 0
    assert (pair.moving.spacing_mm > pair.fixed.spacing_mm).all()


@pytest.mark.parametrize("scale", [1, 0.08])
def test_the_truth_joins_equal_tissue(scale):
    pair = phantom_pair("ct", "ct", seed=3, size=80, shift_mm=120, degrees=140, noise=0, scale=scale)
    difference = values_at(pair.fixed, pair.points) - values_at(pair.moving, pair.truth(pair.points))
    assert np.median(np.abs(difference)) < 2
    assert rotation_degrees(pair.truth.matrix) == pytest.approx(140)
    assert np.linalg.norm(pair.truth((0, 0, 0))) == pytest.approx(120 * scale)
    shifted = mmr.LinearTransform(affine(shift=(3, 4, 0))) @ pair.truth
    assert pair.error_mm(shifted) == pytest.approx(5)


def test_the_torso_stays_in_place_on_a_sheared_left_handed_grid():
    def centroid(volume):
        ijk = np.indices(volume.array.shape)[::-1].reshape(3, -1).T
        return map_points(volume.ijk_to_ras, np.average(ijk, axis=0, weights=volume.array.ravel()))

    skew = affine([[0, 1, 0.2], [1, 0, 0], [0, 0.1, 1]]) @ centred_grid(90, 5.5)
    assert centroid(phantom("mr", 90, skew, noise=0)) == pytest.approx(centroid(phantom("mr", 64, noise=0)), abs=0.1)


def test_the_seed_decides_everything():
    first, again, other = (pet_ct_pair(seed, size=20) for seed in (1, 1, 2))
    assert np.array_equal(first.moving.array, again.moving.array)
    assert first.error_mm(again.truth) == 0
    assert first.error_mm(other.truth) > 10


def test_unknown_contrast():
    with pytest.raises(mmr.InputError, match="ct, pet, mr"):
        phantom("xray")
