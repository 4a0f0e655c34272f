from dataclasses import replace

import numpy as np
import pytest
from Testing.compute.fixtures import texture

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine

ARRAY = texture((20, 20, 20))
VOLUME = mmr.Volume(ARRAY, np.eye(4))


def on_grid(array, **fields):
    return mmr.Volume(array, np.eye(4), **fields)


def marked(*box):
    array = np.zeros(ARRAY.shape, np.uint8)
    array[box] = 1
    return on_grid(array)


@pytest.mark.parametrize("side", ["fixed", "moving"])
@pytest.mark.parametrize(
    ("volume", "cause"),
    [
        (on_grid(0 * ARRAY + 3), "is constant: every voxel is 3"),
        (on_grid(np.where(ARRAY > 0.5, np.nan, 3)), "is constant"),
        (on_grid(ARRAY * np.nan), "is empty"),
        (on_grid(0 * ARRAY, padding=0), "is empty"),
        (on_grid(ARRAY[:3, :3, :3]), "is empty or too small"),
        (on_grid(ARRAY[:1]), "is a single slice"),
        (on_grid(ARRAY[..., :1]), "is a single slice"),
        (ARRAY, "must be a Volume"),
        ("scan.nrrd", "must be a Volume"),
    ],
)
def test_an_unusable_volume_is_named(side, volume, cause):
    with pytest.raises(mmr.InputError, match=f"{side} volume {cause}"):
        mmr.register(**{"fixed": VOLUME, "moving": VOLUME, side: volume})


@pytest.mark.parametrize("side", ["fixed", "moving"])
@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (on_grid(0 * ARRAY), "mask is empty"),
        (on_grid(ARRAY * np.nan), "mask is empty"),
        (replace(VOLUME, ijk_to_ras=affine(shift=(99, 0, 0))), "mask lies outside"),
        (marked(5), "mask covers a single slice"),
        (marked(*[slice(3)] * 3), "volume is empty or too small: 27 voxels inside its mask"),
        (ARRAY > 0.5, "mask must be a Volume"),
    ],
)
def test_an_unusable_mask_is_named(side, mask, cause):
    with pytest.raises(mmr.InputError, match=f"{side} {cause}"):
        mmr.register(VOLUME, VOLUME, **{f"{side}_mask": mask})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"modle": "rigid"}, "no option 'modle'"),
        ({"model": "bspline"}, "model must be 'rigid' or 'affine' or 'deformable'"),
        ({"device": "gpu"}, "device must be"),
        ({"search": False}, "search must be"),
        ({"stiffness": 0}, "from 0.01 to 100"),
        ({"node_spacing": np.nan}, "node_spacing must be"),
        ({"fixed_padding": "air"}, "fixed_padding must be"),
        ({"initial": np.diag([1, 0, 1, 1])}, "singular"),
        ({"model": "affine", "rigidity_mask": VOLUME}, "cannot keep a region rigid"),
        ({"model": "deformable", "rigidity_mask": on_grid(0 * ARRAY)}, "rigidity mask is empty"),
        ({"model": "deformable", "rigidity_mask": replace(VOLUME, ijk_to_ras=affine(shift=(99, 0, 0)))}, "outside"),
        ({"model": "deformable", "bone": "rigid"}, "only be found in a CT"),
    ],
)
def test_an_unusable_setting_is_refused_before_any_work(settings, cause):
    with pytest.raises(mmr.InputError, match=cause):
        mmr.register(VOLUME, VOLUME, progress=lambda *_: pytest.fail("Work began."), **settings)


def test_padding_can_be_overridden():
    binary = on_grid(ARRAY > 0.5, padding=0)
    with pytest.raises(mmr.InputError, match="constant"):
        mmr.register(binary, VOLUME)
    assert mmr.register(binary, VOLUME, fixed_padding="none").motion_mm < 0.3


def test_inputs_are_not_written_to():
    volume, mask = on_grid(ARRAY.astype(np.float32)), marked(slice(2, 18))
    mmr.register(volume, volume, model="deformable", fixed_mask=mask, moving_mask=mask, device="cpu")
    assert np.array_equal(volume.array, ARRAY.astype(np.float32))
    assert np.array_equal(mask.array, marked(slice(2, 18)).array)
