"""The UNDO format, against files packed by hand from table 5.1."""

import struct
from itertools import permutations, product

import numpy as np
import pytest

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine

FIXED, MOVING = np.arange(24, dtype=np.uint8).reshape(2, 3, 4), np.arange(100, 130, dtype=np.uint8).reshape(5, 2, 3)
LPS = np.diag([-1.0, -1, 1, 1])


def packed(order="<", version=3, size=(4, 3, 2), spacing=(0.5, 1, 2)):
    header = struct.pack(f"{order}4sI3I3f3I3f", b"UNDO", version, *size, *spacing, 3, 2, 5, 4, 4, 3)
    return header + FIXED.tobytes() + MOVING.tobytes()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "pair.undo"


@pytest.mark.parametrize("order", "<>")
def test_either_byte_order_is_read_and_written_back(path, order):
    path.write_bytes(packed(order))
    fixed, moving = mmr.read_undo(path)
    assert np.array_equal(fixed.array, FIXED) and np.array_equal(moving.array, MOVING)
    assert (fixed.spacing_mm.tolist(), moving.spacing_mm.tolist()) == ([0.5, 1, 2], [4, 4, 3])
    assert not fixed.oriented and not fixed.centre_ras.any() and not moving.centre_ras.any()
    assert np.array_equal(mmr.read_volume(path, "moving").array, MOVING)
    mmr.write_undo(fixed, moving, path)
    assert path.read_bytes() == packed()


def test_every_order_of_axes_gives_the_same_file(path):
    moving = mmr.Volume(MOVING, LPS @ np.diag([4, 4, 3, 1]))
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        voxels = np.flip(FIXED.T.transpose(order), tuple(np.flatnonzero(np.less(signs, 0)))).T
        mmr.write_undo(mmr.Volume(voxels, LPS @ affine(np.diag([0.5, 1, 2])[:, order] * signs)), moving, path)
        assert path.read_bytes() == packed()


def test_intensities_are_scaled_and_what_is_missing_is_zero(path):
    voxels = np.array([-1000, -3024, np.nan, 0, 20, 1000, 1550, -990], np.float32).reshape(2, 2, 2)
    mmr.write_undo(mmr.Volume(voxels, LPS, padding=-3024), mmr.Volume(np.ones((2, 2, 2)), LPS), path)
    assert list(path.read_bytes()[56:]) == [0, 0, 0, 100, 102, 200, 255, 1] + [0] * 8


def test_a_file_cut_anywhere_is_refused(path):
    for length in range(len(packed())):
        path.write_bytes(packed()[:length])
        with pytest.raises(mmr.InputError, match=r"pair.undo: The file (ends after|is cut short)"):
            mmr.read_undo(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"NRRD" + packed()[4:], "not an UNDO file"),
        (packed(version=2), "version 2"),
        (packed(">", version=4), "version 4"),
        (packed(size=(0, 3, 2)), "0x3x2 voxels"),
        (packed(size=(2**32 - 1,) * 3), "header is damaged"),
        (packed(size=(1000, 1000, 1000)), "cut short"),
        (packed(spacing=(1, np.nan, 1)), "spacing is 1xnanx1"),
        (packed(spacing=(1, -1, 1)), "spacing"),
        (packed() + b"\0", "too long"),
    ],
)
def test_damage_is_named(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(mmr.InputError, match=cause):
        mmr.read_undo(path)


def test_what_the_format_cannot_hold_is_refused(path):
    square, sheared = mmr.Volume(FIXED, LPS), mmr.Volume(FIXED, affine([[1, 0, 0], [0, 1, 0.3], [0, 0, 1]]))
    with pytest.raises(mmr.InputError, match="moving volume's grid is sheared"):
        mmr.write_undo(square, sheared, path)
    with pytest.raises(mmr.InputError, match=r"must end in \.undo"):
        mmr.write_undo(square, square, path.with_suffix(".nrrd"))
    mmr.write_undo(square, square, path)
    with pytest.raises(mmr.InputError, match="fixed or moving"):
        mmr.read_volume(path)
