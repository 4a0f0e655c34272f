import numpy as np
import pytest
from Testing.compute import oracles
from Testing.compute.fixtures import awkward_grid, centred, deformation, motion, texture

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.phantoms.torso import phantom

DTYPES = ["u1", "i1", "u2", "i2", ">i2", "u4", "i4", "u8", "i8", "f2", "f4", ">f4", "f8", "?"]
SHAPE = (13, 16, 19)
LIKE = mmr.Volume(np.zeros((15, 14, 21)), centred((15, 14, 21), (1.1, 1.3, 1.4)))
TRANSFORMS = {"linear": mmr.LinearTransform(motion(2, 2) @ np.diag([1.1, 1, 0.9, 1])), "deformable": deformation()}


def volume_of(dtype):
    """Fills the range of a narrow type, so that cubic interpolation overshoots it."""
    dtype, share = np.dtype(dtype), (2 * texture(SHAPE, sigma=1) - 0.5).clip(0, 1)
    if dtype.kind == "b":
        return mmr.Volume(share > 0.5, awkward_grid(SHAPE))
    low, high = (-100, 100) if dtype.kind == "f" else (max(np.iinfo(dtype).min, -1e5), min(np.iinfo(dtype).max, 1e5))
    return mmr.Volume((low + share * (high - low)).astype(dtype), awkward_grid(SHAPE))


@pytest.mark.parametrize("kind", TRANSFORMS)
@pytest.mark.parametrize("interpolation", ["labels", "linear", "cubic"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_pixel_type_matches_the_oracle(device, dtype, interpolation, kind):
    volume, transform = volume_of(dtype), TRANSFORMS[kind]
    found = mmr.resample(volume, transform, LIKE, interpolation=interpolation, fill=1, device=device)
    assert found.array.dtype == volume.array.dtype.newbyteorder("=")
    assert np.array_equal(found.ijk_to_ras, LIKE.ijk_to_ras)
    points = transform(oracles.grid_points(LIKE.array.shape, LIKE.ijk_to_ras))
    ijk = map_points(np.linalg.inv(volume.ijk_to_ras), points)
    if interpolation == "cubic":
        expected = oracles.catmull_rom(volume.array, ijk)
    else:
        expected = oracles.at(volume.array, ijk, int(interpolation == "linear"))
    if found.array.dtype.kind in "iu":
        expected = expected.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    inside = ((ijk >= -0.5) & (ijk < volume.size - 0.5)).all(axis=-1)
    assert 0.3 < inside.mean() < 0.9
    rounding = {"f2": 0.04}.get(dtype, 0.5 * ("f" not in dtype and interpolation != "labels"))
    clear = (np.abs(ijk % 1 - 0.5) > 1e-4).all(axis=-1)
    errors = np.abs(found.array - np.where(inside, expected, 1))[clear]
    assert errors.max() <= rounding + 1e-5 * np.ptp(expected)


@pytest.mark.parametrize("interpolation", ["labels", "linear", "cubic"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "u4", "f4", "f8"])
def test_a_volume_comes_back_unchanged_on_its_own_grid(device, dtype, interpolation):
    random = np.random.default_rng(0)
    array = random.normal(size=SHAPE) if "f" in dtype else random.integers(0, np.iinfo(dtype).max, SHAPE)
    volume = mmr.Volume(array.astype(dtype), awkward_grid(SHAPE))
    assert np.array_equal(mmr.resample(volume, interpolation=interpolation, device=device).array, volume.array)


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8"])
def test_large_labels_stay_exact(device, dtype):
    labels = np.iinfo(dtype).max - np.random.default_rng(0).integers(0, 3, SHAPE).astype(dtype)
    found = mmr.resample(
        mmr.Volume(labels, np.eye(4)), affine(shift=(1.2, 0, 0)), interpolation="labels", device=device
    )
    assert np.array_equal(found.array[..., :-1], labels[..., 1:])
    assert not found.array[..., -1].any()


@pytest.mark.parametrize(("contrast", "background"), [("ct", -1000), ("mr", 0), ("pet", 0)])
def test_outside_is_the_scans_background(device, contrast, background):
    scan = phantom(contrast, 32)
    undeclared = mmr.Volume(scan.array, scan.ijk_to_ras)
    assert (mmr.resample(undeclared, affine(shift=(900, 0, 0)), device=device).array == background).all()


@pytest.mark.parametrize("interpolation", ["linear", "cubic"])
@pytest.mark.parametrize("missing", [np.nan, -2000])
def test_missing_voxels_neither_spread_nor_bleed(device, missing, interpolation):
    array = np.full(SHAPE, 40.0)
    array[4:8, 4:8, 4:8] = missing
    volume = mmr.Volume(array, np.eye(4), padding=-2000)
    found = mmr.resample(volume, affine(shift=(0.3, 0.2, -0.4)), interpolation=interpolation, device=device)
    assert np.array_equal(found.array, array, equal_nan=True)


def test_a_large_grid_is_made_in_parts_with_progress_and_cancel(device):
    ramp = mmr.Volume(np.arange(4, dtype=np.uint8)[:, None, None] * np.full((1, 2, 2), 60, np.uint8), np.eye(4))
    like, seen = mmr.Volume(np.broadcast_to(0, (4, 1200, 1200)), np.diag([1e-3, 1e-3, 1, 1])), []
    found = mmr.resample(ramp, like=like, device=device, progress=lambda fraction, _: seen.append(fraction))
    assert (found.array == ramp.array[:, :1, :1]).all()
    assert seen == [0, 0.5, 1]
    with pytest.raises(mmr.Cancelled):
        mmr.resample(ramp, like=like, device=device, cancel=lambda: True)


def test_arrays_in_any_memory_layout_give_one_result(device):
    volume = volume_of("i2")
    expected = mmr.resample(volume, motion(0), device=device).array
    unaligned = np.frombuffer(b"x" + volume.array.tobytes(), "i2", offset=1).reshape(SHAPE)
    for array in (np.asfortranarray(volume.array), volume.array[::-1].copy()[::-1], unaligned):
        assert np.array_equal(
            mmr.resample(mmr.Volume(array, volume.ijk_to_ras), motion(0), device=device).array, expected
        )


def test_excluding_takes_a_region_on_any_grid():
    region = np.ones((2, 2, 3))
    region[..., 2] = np.nan
    like = mmr.Volume(np.zeros((10, 10, 10)), np.eye(4))
    expected = np.ones((10, 10, 10), bool)
    expected[2:6, 2:6, 4:8] = False
    kept = mmr.excluding(mmr.Volume(region, affine(np.diag([-2, 2, 2]), (6.5, 2.5, 2.5))), like)
    assert np.array_equal(kept.array, expected)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"interpolation": "sinc"}, "linear, cubic, labels"),
        ({"fill": -1}, "does not fit"),
        ({"fill": np.nan}, "does not fit"),
        ({"like": np.zeros(SHAPE)}, "must be a Volume"),
        ({"transform": np.zeros((4, 4))}, "0 0 0 1"),
        ({"transform": "t.h5"}, "4x4"),
        ({"device": "gpu"}, "'cuda'"),
    ],
)
def test_unusable_arguments_are_named(arguments, cause):
    with pytest.raises(mmr.InputError, match=cause):
        mmr.resample(volume_of("u1"), **arguments)


@pytest.mark.parametrize("dtype", ["u2", "f4"])
@pytest.mark.parametrize("shape", [(1, 2, 3), (3, 1, 2), (2, 3, 1)])
def test_a_volume_thinner_than_the_taps_repeats_its_edge(device, shape, dtype):
    volume = mmr.Volume(np.random.default_rng(0).integers(30000, 40000, shape).astype(dtype), np.eye(4))
    like = mmr.Volume(np.zeros((11, 11, 11)), affine(np.diag(volume.size / 11), -0.5 + volume.size / 22))
    ijk = oracles.grid_points(like.array.shape, like.ijk_to_ras)
    for kind, expected in (
        ("linear", oracles.at(volume.array, ijk, 1)),
        ("cubic", oracles.catmull_rom(volume.array, ijk)),
    ):
        assert mmr.resample(volume, like=like, interpolation=kind, device=device).array == pytest.approx(
            expected, abs=0.52
        )
