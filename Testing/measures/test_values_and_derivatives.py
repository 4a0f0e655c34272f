"""Each measure of a linear pose against its oracle, and its derivatives against the oracle's finite differences."""

import numpy as np
import pytest
from Testing.compute import oracles
from Testing.compute.fixtures import awkward_grid, centred, level_of, motion, texture
from Testing.compute.oracles import BRIGHTEST

from MultiModalRegLib.geometry.matrices import map_points
from MultiModalRegLib.measures.ascent import Ascent, optimise
from MultiModalRegLib.measures.measures import LocalCorrelation, MutualInformation
from MultiModalRegLib.preparation.pyramid import gradient_magnitude
from MultiModalRegLib.preparation.samples import SamplingDensity

MEASURES = {
    "mi": MutualInformation(),
    "mi-16-bins": MutualInformation(bins=16),
    "nmi": MutualInformation(normalised=True),
    "lncc": LocalCorrelation(),
    "lncc-rising": LocalCorrelation(sign=1),
    "lncc-falling": LocalCorrelation(sign=-1),
    "lc2": LocalCorrelation(gradient_magnitude=True),
    "lc2-rising": LocalCorrelation(gradient_magnitude=True, sign=1),
}
POSE = motion(1, 1.0, 3)


class Scene:
    """A source that is a folded function of the target, so that both signs of correlation occur."""

    def __init__(self, workspace, measure, masked="neither", count=5120):
        self.workspace, self.measure = workspace, measure
        target, target_grid = texture((24, 28, 32), sigma=2.5), awkward_grid((24, 28, 32))
        source_grid = centred((22, 24, 26), 1.1)
        seen = oracles.at(target, oracles.grid_points((22, 24, 26), np.linalg.inv(target_grid) @ source_grid))
        source, target = np.rint(np.sin(2.6 * seen) * BRIGHTEST), np.rint(target * BRIGHTEST)
        density = SamplingDensity(workspace, level_of(workspace, source, source_grid))
        if masked in ("source", "both"):
            source[texture(source.shape, 1, 3) > 0.7] = -1
        if masked in ("target", "both"):
            target[texture(target.shape, 2, 3) > 0.7] = -1
        self.samples = density.draw(level_of(workspace, source, source_grid), count, measure.patch_voxels)
        self.target = [level_of(workspace, target, target_grid)]
        if isinstance(measure, LocalCorrelation) and measure.gradient_magnitude:
            self.target.append(gradient_magnitude(workspace, self.target[0]))
        self.planes = workspace.download(self.samples.planes).astype(float)
        self.channels = [workspace.download(level.voxels) for level in self.target]

    def optimise(self, poses, **ascent):
        return optimise(self.workspace, self.samples, self.target, np.array(poses), self.measure, Ascent(**ascent))

    def places(self, pose):
        return map_points(np.linalg.inv(self.target[0].ijk_to_frame) @ pose, self.planes[:3].T)

    def valid(self, pose):
        return oracles.trilinear(self.channels[0], self.places(pose))[1] & (self.planes[3] >= 0)

    def oracle(self, pose, valid):
        own, values = self.planes[3], [oracles.at(channel, self.places(pose)) for channel in self.channels]
        measure = self.measure
        if isinstance(measure, LocalCorrelation):
            return oracles.local_correlation(own, values, valid, measure.noise, measure.sign)
        return oracles.mutual_information(
            own[valid], values[0][valid], measure.bins, measure.window, measure.normalised
        )


@pytest.mark.parametrize("masked", ["neither", "source", "target", "both"])
@pytest.mark.parametrize("parameters", [6, 12], ids=["rigid", "affine"])
@pytest.mark.parametrize("name", MEASURES)
def test_value_and_derivatives(workspace, name, parameters, masked):
    scene = Scene(workspace, MEASURES[name], masked)
    pose = POSE if parameters == 6 else POSE @ np.diag([1.04, 0.97, 1, 1])
    found, valid = scene.optimise([pose], affine=parameters == 12), scene.valid(pose)
    assert found.overlaps[0] == pytest.approx(valid.mean(), abs=5e-4)
    assert found.values[0] == pytest.approx(scene.oracle(pose, valid), abs=1e-3)

    # The ascent holds the overlap fixed.
    def stepped(step):
        return scene.oracle(pose @ oracles.pose_step(step, scene.samples.radius_mm), valid)

    expected = oracles.slopes(stepped, np.zeros(parameters))
    assert np.linalg.norm(found.gradients[0, :parameters] - expected) < 0.005 * np.linalg.norm(expected)


@pytest.mark.parametrize("name", MEASURES)
def test_many_poses_on_few_samples_match_the_oracle(workspace, name):
    scene, poses = Scene(workspace, MEASURES[name], "both", 1024), [motion(seed, seed, 4 * seed) for seed in range(5)]
    assert np.allclose(
        scene.optimise(poses).values, [scene.oracle(pose, scene.valid(pose)) for pose in poses], atol=2e-3
    )


@pytest.mark.parametrize(("count", "affine"), [(2048, False), (8192, False), (8192, True)])
@pytest.mark.parametrize("name", ["mi", "nmi", "lncc", "lc2"])
def test_ascent_reaches_the_true_pose(workspace, name, count, affine):
    scene = Scene(workspace, MEASURES[name], count=count)
    found = scene.optimise([motion(seed, 1.5, 4) for seed in range(3)], steps=48, tolerance_mm=1e-3, affine=affine)
    points = scene.planes[:3].T
    assert max(np.linalg.norm(map_points(pose, points) - points, axis=1).mean() for pose in found.poses) < 0.15


@pytest.mark.parametrize("count", [1024, 4096])
@pytest.mark.parametrize("name", ["mi", "nmi", "lncc", "lc2"])
def test_a_pose_without_overlap_stays_put_and_shares_nothing(workspace, name, count):
    found = Scene(workspace, MEASURES[name], count=count).optimise([motion(0, 1e4)], steps=10)
    assert found.overlaps[0] == 0
    assert found.values[0] == (name == "nmi")
    assert np.allclose(found.poses[0], motion(0, 1e4))
