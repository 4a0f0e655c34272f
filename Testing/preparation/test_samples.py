import numpy as np
import pytest
from Testing.compute import oracles
from Testing.compute.fixtures import awkward_grid, centred, level_of, texture

from MultiModalRegLib.geometry.matrices import map_points
from MultiModalRegLib.preparation.samples import SamplingDensity

SHAPE = (17, 22, 27)


@pytest.mark.parametrize("patch_mm", [0, 5])
def test_samples_hold_the_trilinear_value_at_their_place(workspace, patch_mm):
    voxels = np.rint(texture(SHAPE) * oracles.BRIGHTEST)
    whole = level_of(workspace, voxels, awkward_grid(SHAPE))
    voxels[3:9, 4:12, 5:15] = -1
    level = level_of(workspace, voxels, awkward_grid(SHAPE))
    planes = workspace.download(SamplingDensity(workspace, whole).draw(level, 5120, patch_mm).planes)
    values, valid = oracles.trilinear(voxels, map_points(np.linalg.inv(level.ijk_to_frame), planes[:3].T))
    assert 0.5 < valid.mean() < 0.95
    assert np.array_equal(planes[3] >= 0, valid)
    assert np.abs(planes[3] - values)[valid].max() < 0.1
    if patch_mm:
        widths_mm = np.array([np.ptp(oracles.in_patches(plane), axis=1) for plane in planes[:3]])
        assert 0.85 * patch_mm < widths_mm.min() <= widths_mm.max() < patch_mm


def test_samples_lie_off_the_grid_and_favour_structure(workspace):
    voxels = np.rint(texture((16, 16, 32), sigma=1) * oracles.BRIGHTEST)
    voxels[..., 16:] = 0
    level = level_of(workspace, voxels, centred(voxels.shape, 1))
    x = workspace.download(SamplingDensity(workspace, level).draw(level, 8192).planes)[0]
    assert 0.05 < np.mean(x > 0.5) < 0.2
    assert np.allclose(np.histogram(x % 1, 4, (0, 1))[0], 2048, rtol=0.1)
