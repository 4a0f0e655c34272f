"""The measure with a gain for each patch, against least squares in numpy."""

import numpy as np
import pytest
from scipy import ndimage
from Testing.compute import oracles
from Testing.compute.fixtures import centred, level_of, motion, texture
from Testing.compute.oracles import BRIGHTEST

from MultiModalRegLib.compute.source import constant
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.measures.ascent import Ascent, optimise
from MultiModalRegLib.measures.local_gain import LocalGain
from MultiModalRegLib.preparation.samples import SamplingDensity

MEASURE, CHUNK, PATCH = LocalGain(), constant("CHUNK"), constant("PATCH")


def test_value_and_derivatives(workspace):
    sharp, grid = np.rint(0.8 * BRIGHTEST * texture((24, 28, 32), sigma=2.5)), centred((24, 28, 32), 1.0)
    channels = [sharp, np.rint(ndimage.gaussian_filter(sharp, 0.7))]
    source = level_of(workspace, np.rint(sharp * np.linspace(0.9, 1.2, 32)), grid)
    samples = SamplingDensity(workspace, source).draw(source, 2 * CHUNK, MEASURE.patch_voxels)
    planes, pose = workspace.download(samples.planes).astype(float), motion(1, 0.4, 1)
    valid = oracles.trilinear(sharp, map_points(np.linalg.inv(grid) @ pose, planes[:3].T))[1] & (planes[3] >= 0)

    def oracle(pose):
        places = map_points(np.linalg.inv(grid) @ pose, planes[:3].T)
        level, softer = (oracles.at(channel, places) for channel in channels)
        columns = (
            np.stack([level, softer - level, planes[3] - level, np.full(len(level), BRIGHTEST)]) * valid / BRIGHTEST
        )
        priors, total = np.sqrt(PATCH) * np.array([[MEASURE.dark, 0, 0], [0, MEASURE.noise, 0]]), 0
        for patch in columns.reshape(4, 2, PATCH, -1).transpose(1, 3, 2, 0).reshape(-1, PATCH, 4):
            rows, count = np.vstack([patch[:, :3], priors]), patch[:, 3].sum()
            (misses,) = np.linalg.lstsq(rows[:, :2], rows[:, 2])[1]
            total -= count * np.log(misses / max(count, 1) + MEASURE.noise**2)
        return total / valid.sum()

    target = [level_of(workspace, channel, grid) for channel in channels]
    found = optimise(workspace, samples, target, pose[None], MEASURE, Ascent())
    assert found.values[0] == pytest.approx(oracle(pose), abs=1e-3)
    slopes = [
        (oracle(pose @ affine(shift=step)) - oracle(pose @ affine(shift=-step))) / 2e-3 for step in 1e-3 * np.eye(3)
    ]
    # The kernel leaves out the slope of the blur's term.
    assert np.linalg.norm(found.gradients[0, :3] - slopes) < 0.15 * np.linalg.norm(slopes)
