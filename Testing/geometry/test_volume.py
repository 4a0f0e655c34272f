import numpy as np
import pytest

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((0, 8, 8)), "empty"),
        (np.zeros((8, 8)), "single slice"),
        (np.zeros((5, 8, 8, 8)), "4D"),
        (np.zeros((8, 8, 8, 3), np.uint8), "colour"),
        (np.zeros((8, 8, 8, 3)), "colour"),
        (np.zeros((8, 8, 8), [(name, "u1") for name in "RGB"]), "colour"),
        (np.zeros((8, 8, 8), complex), "real numbers"),
        ("scan.nrrd", "real numbers"),
        (np.broadcast_to(np.uint8(0), (2048, 2048, 1024)), "the limit is"),
    ],
)
def test_unusable_voxels_are_named(array, cause):
    with pytest.raises(mmr.InputError, match=cause):
        mmr.Volume(array, np.eye(4))


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.diag([1, 1, 0, 1]), "singular"),
        (affine([[1, 2, 0], [1, 2, 0], [0, 0, 1]]), "singular"),
        (np.diag([1, np.nan, 1, 1]), "NaN"),
        (np.eye(3), "4x4"),
        (None, "4x4"),
        (affine(shift=(1, 2, 3)).T, "transposed"),
    ],
)
def test_unusable_matrices_are_named(matrix, cause):
    with pytest.raises(mmr.InputError, match=cause):
        mmr.Volume(np.zeros((4, 4, 4)), matrix)
    with pytest.raises(mmr.InputError, match=cause):
        mmr.LinearTransform(matrix)


def test_geometry_of_a_volume():
    matrix = affine([[0, -2, 0], [1, 0, 0], [0, 0, 3]], (10, 20, 30))
    volume = mmr.Volume(np.zeros((3, 5, 7)), matrix)
    matrix[0, 3] = 99
    assert volume.size.tolist() == [7, 5, 3]
    assert volume.spacing_mm.tolist() == [1, 2, 3]
    assert volume.centre_ras.tolist() == [6, 23, 33]
    assert np.ptp(volume.corners_ras, axis=0).tolist() == [10, 7, 9]


def test_masked_voxels_of_a_masked_array_are_missing():
    array = np.ma.masked_equal(np.arange(8, dtype=np.int16).reshape(2, 2, 2), 5)
    assert np.array_equal(np.isnan(mmr.Volume(array, np.eye(4)).array), array.mask)
