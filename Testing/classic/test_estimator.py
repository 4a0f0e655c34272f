"""The kernels of the 2006 method against the thesis's equations, written out as they stand there."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import MultiModalRegLib as mmr
from MultiModalRegLib.classic.greys import Greys
from MultiModalRegLib.classic.nonrigid import NodePass
from MultiModalRegLib.classic.passes import ClassicPair
from MultiModalRegLib.classic.rigid import RigidPass
from MultiModalRegLib.compute import Buffer, run_on
from MultiModalRegLib.compute.progress import Progress
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.phantoms.torso import phantom, phantom_pair
from MultiModalRegLib.preparation.scan import examine

PAIR = phantom_pair("ct", "mr", size=(45, 34, 40), shift_mm=12, degrees=5)
SCANS = examine(PAIR.fixed, "fixed"), examine(PAIR.moving, "moving")


def reader(workspace, level):
    """Equation 5.7, with zero outside."""
    greys, to_ijk = workspace.download(level.voxels) / 128, np.linalg.inv(level.ijk_to_frame)
    return lambda x: ndimage.map_coordinates(greys, map_points(to_ijk, x).T[::-1], order=1, mode="grid-constant")


class Rounding:
    """Rounds to whole greys. Single precision may take a value at a half either way, so there it follows the kernel."""

    def __init__(self, workspace):
        launch = workspace.launch

        def watched(kernel, teams, *rounds, **arguments):
            launch(kernel, teams, *rounds, **arguments)
            if "work" in arguments:
                sites, both = arguments["sites"], 2 * int(arguments["sites"]["count"])
                first = 4 * both * arguments.get("node", arguments.get("site_count", 1) - 1)
                slots, self.u = (
                    workspace.download(Buffer(int(sites[name]) + first, (both,), np.dtype(np.int32)))
                    for name in ("slots", "greys")
                )
                self.v = workspace.download(arguments["work"])[:, 0].view(np.int32)[:, slots]

        workspace.launch = watched

    def at(self, team):
        def rounded(u, v):
            assert max(np.abs(self.u - u).max(), np.abs(self.v[team] - v).max()) < 0.502
            return self.u.astype(float), self.v[team].astype(float)

        return rounded


def double_sums(u, v, slopes, variance):
    """Equations 2.41 and 2.46. The first half of the points is sample A; ``slopes`` is dv/dT."""
    a, b = np.split(np.arange(len(u)), 2)

    def gaussian(difference):
        return np.exp(-(difference**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)

    def mean_log(windows):
        return np.mean([np.log(row.mean()) if row.mean() >= 1e-9 else 0 for row in windows])

    def weights(windows):
        return np.array([row / row.sum() if row.mean() >= 1e-9 else 0 * row for row in windows])

    f_x, f_y = gaussian(u[b, None] - u[a]), gaussian(v[b, None] - v[a])
    value = -mean_log(f_x) - mean_log(f_y) + mean_log(f_x * f_y)
    factors = (weights(f_y) - weights(f_x * f_y)) / variance * (v[b, None] - v[a])
    return value, sum(factors[n] @ (slopes[i] - slopes[a]) for n, i in enumerate(b)) / len(b)


def forward_differences(read, points):
    return np.transpose([read(points + step) - read(points) for step in np.eye(3)])


def equation_4_12(parameters):
    return affine(Rotation.from_euler("xyz", -parameters[3:]).as_matrix()) @ affine(shift=-parameters[:3])


def rigid_sums(u, read, points, start, parameters, variance, rounded):
    mapped = map_points(equation_4_12(parameters) @ start, points)
    gradient = forward_differences(read, mapped)
    changes = [(equation_4_12(parameters + e) - equation_4_12(parameters - e)) / 2e-6 for e in 1e-6 * np.eye(6)]
    slopes = [(gradient * map_points(change @ start, points)).sum(axis=1) for change in changes]
    return double_sums(*rounded(u, read(mapped)), np.transpose(slopes), variance)


@pytest.mark.parametrize(("level", "samples", "variance"), [(0, 2048, 30), (2, 2048, 30), (0, 72, 2), (1, 512, 480)])
def test_rigid_estimate_and_derivative_equal_the_double_sums(device, level, samples, variance):
    constants = mmr.ClassicConstants(rigid_samples=samples, rigid_variance=variance)

    def work(workspace, _):
        pair = ClassicPair(workspace, *SCANS)
        rigid = RigidPass(workspace, pair.fixed, pair.moving, [level], constants)
        u, read = reader(workspace, pair.fixed.levels[level]), reader(workspace, pair.moving.levels[level])
        poses = [equation_4_12(p) for p in np.random.default_rng(0).normal(size=(2, 6)) * [20, 20, 20, 0.2, 0.2, 0.2]]
        points, rounding = rigid.points[0], Rounding(workspace)
        for n, (value, gradient) in enumerate(zip(*rigid.measure(np.array(poses), Progress()), strict=True)):
            expected, slopes = rigid_sums(u(points), read, points, poses[n], np.zeros(6), variance, rounding.at(n))
            assert value == pytest.approx(expected, rel=1e-4, abs=1e-5)
            for part in (slice(3), slice(3, 6)):
                assert np.abs(gradient - slopes)[part].max() < 1e-4 * np.abs(slopes[part]).max()

    run_on(device, work)


def test_rigid_ascent_is_algorithm_5_1(device):
    constants = mmr.ClassicConstants(rigid_samples=256, rigid_steps=2, turn_decay=0.7)

    def work(workspace, _):
        pair = ClassicPair(workspace, *SCANS)
        rigid = RigidPass(workspace, pair.fixed, pair.moving, [2, 1], constants)
        start = equation_4_12(np.array([20, -15, 10, 0.1, -0.15, 0.1]))
        rounding = Rounding(workspace)
        for count, level in enumerate([2, 1], 1):
            (trail,) = rigid.trails(start[None], count, 2)
            u, read = reader(workspace, pair.fixed.levels[level]), reader(workspace, pair.moving.levels[level])
            last, points = trail[-2], rigid.points[count - 1]
            value, slopes = rigid_sums(u(points), read, points, start, last["parameters"], 30, rounding.at(0))
            assert last["value"] == pytest.approx(value, abs=1e-4)
            for part in (slice(3), slice(3, 6)):
                assert np.abs(last["gradient"] - slopes)[part].max() < 1e-3 * np.abs(slopes[part]).max()
        rates = np.repeat([2000.0, 2.0], 3) * np.repeat([0.84, 0.7], 3) ** np.arange(4)[:, None]
        parameters = (rates * trail["gradient"][:4]).sum(axis=0)
        assert np.abs(parameters[3:]).max() > 0.05
        np.testing.assert_allclose(rigid.optimise(start)[0], equation_4_12(parameters) @ start, atol=1e-4)

    run_on(device, work)


def wendland(points, nodes, spacing):
    """Equation 4.75."""
    r = np.linalg.norm(points[:, None] - nodes, axis=2) / (1.5 * spacing)
    return np.where(r <= 1, (1 - r) ** 2, 0)


def test_node_estimates_equal_the_double_sums_and_the_step_is_algorithm_5_2(device):
    def work(workspace, _):
        pair = ClassicPair(workspace, *SCANS, 1)
        nodes, pose = pair.nodes, pair.pose_of(PAIR.truth.matrix) @ equation_4_12(np.array([1, 2, 3, 0.1, 0, -0.1]))
        constants = mmr.ClassicConstants(node_steps=2, node_rate=4000, node_decay=0.5)
        node_pass = NodePass(workspace, pair.fixed, pair.moving, nodes, pose, constants)
        u, read = reader(workspace, pair.fixed.levels[0]), reader(workspace, pair.moving.levels[0])
        inverse = np.linalg.inv(wendland(nodes.points, nodes.points, nodes.spacing_mm))
        assert 0.95 < np.linalg.norm(node_pass.pattern_mm, axis=1).max() / nodes.spacing_mm <= 1

        def sums(displacements, node, rounded):
            points = nodes.points[node] + node_pass.pattern_mm
            shares = wendland(points, nodes.points, nodes.spacing_mm) @ inverse
            mapped = map_points(pose, points + shares @ displacements)
            slopes = forward_differences(read, mapped) @ pose[:3, :3] * shares[:, node, None]
            return double_sums(*rounded(u(points), read(mapped)), slopes, 480)

        bound = 0.2 * 1.5 * nodes.spacing_mm
        start = np.random.default_rng(0).uniform(-bound, bound, (len(nodes), 3))
        history, values = node_pass.optimise(start, Progress())
        assert np.abs(history[-1]).max() == pytest.approx(bound)
        rounding = Rounding(workspace)
        for node in (0, len(nodes) // 2, len(nodes) - 1):
            nudges = np.array([[0, 0, 0], [3.0, -2, 5]])
            for n, (value, gradient) in enumerate(
                zip(*node_pass.measure(start, node, nudges, Progress()), strict=True)
            ):
                expected, slopes = sums(start + np.eye(len(nodes))[:, node, None] * nudges[n], node, rounding.at(n))
                assert value == pytest.approx(expected, rel=1e-4, abs=1e-5)
                assert np.abs(gradient - slopes).max() < 1e-4 * np.abs(slopes).max()
            for step, rate in enumerate((4000, 2000)):
                (value,), (slopes,) = node_pass.measure(history[step], node, np.zeros((1, 3)), Progress())
                assert values[step, node] == pytest.approx(value, abs=1e-3)
                moved = np.clip(history[step, node] + rate * slopes, -bound, bound)
                assert np.abs(history[step + 1, node] - moved).max() < 0.05 * rate * np.abs(slopes).max()

    run_on(device, work)


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_greys_and_binomial_pyramid(device, dtype):
    voxels = phantom("ct", (37, 21, 3), affine(np.diag([9.0, 11, 30]), (-160, -110, 0))).array.astype(dtype)
    voxels[:, :2] = -3024
    kept = np.ones(voxels.shape, bool)
    kept[:, :, :4] = kept[1, 8:12, 15:20] = False
    scan = examine(mmr.Volume(voxels, np.eye(4), padding=-3024), "fixed", mmr.Volume(kept, np.eye(4)))
    kept &= voxels != -3024
    low, high = float(voxels[kept].min()), float(voxels[kept].max())
    expected = np.pad(np.where(kept, np.floor((voxels - low) / (high - low) * 255 + 0.5), 0), 64)

    def work(workspace, _):
        greys, smooth = Greys(workspace, scan), expected
        assert len(greys.levels) == 5
        for number, level in enumerate(greys.levels):
            found = workspace.download(level.voxels) / 128
            to_voxels = greys.frame_to_ras @ level.ijk_to_frame
            ijk = np.rint(map_points(to_voxels, np.indices(found.shape).reshape(3, -1).T[:, ::-1])).astype(int)
            assert (
                np.abs(
                    found.ravel() - smooth[tuple((ijk.T[::-1] + 64).clip(0, np.array(smooth.shape)[:, None] - 1))]
                ).max()
                < 0.03
            )
            assert found.sum() * 8**number == pytest.approx(expected.sum(), rel=0.01)
            taps = np.zeros(4 * 2**number + 1)
            taps[:: 2**number] = np.array([1, 4, 6, 4, 1]) / 16
            for axis in range(3):
                smooth = ndimage.convolve1d(smooth, taps, axis, mode="constant")

    run_on(device, work)


def test_nodes_follow_the_placement_rule(device):
    volume = phantom("mr", (48, 36, 20), affine(np.diag([9.0, 9, 12]), (-211.5, -157.5, -114)))
    greys = np.floor((volume.array - volume.array.min()) / np.ptp(volume.array) * 255 + 0.5)
    spacing, expected = 48 * 9 / 8, []
    probes = np.array([p for p in np.ndindex(9, 9, 9) if np.linalg.norm(np.subtract(p, 4)) <= 4]) - 4
    assert len(probes) == 257
    for cell in np.ndindex(8, 8, 8):
        node = (np.array(cell) - 3.5) * spacing
        kji = map_points(np.linalg.inv(volume.ijk_to_ras), node + probes * spacing / 4).T[::-1]
        seen = np.floor(ndimage.map_coordinates(greys, kji, order=1, mode="grid-constant") + 0.5)
        if (np.abs(node) <= (216, 162, 120)).all() and np.count_nonzero(seen > 7) > 85:
            expected.append(tuple(node))
    assert 50 < len(expected) < 8 * 6 * 4
    assert sorted(map(tuple, mmr.classic_nodes(volume, device=device).round(6))) == expected


def test_results_repeat_bit_for_bit(device, monkeypatch):
    constants = mmr.ClassicConstants(node_steps=2)
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("MULTIMODALREG_THREADS", threads)
        results.append(mmr.classic_passes(PAIR.fixed, PAIR.moving, "both", constants=constants, device=device))
    assert np.array_equal(results[0].transform.matrix, results[1].transform.matrix)
    assert np.array_equal(results[0].transform.coefficients, results[1].transform.coefficients)


def test_nodes_span_the_whole_field_of_view_also_where_it_is_padded():
    ct = phantom("ct", (40, 30, 36))
    voxels = np.pad(ct.array, ((0, 0), (25, 25), (20, 20)), constant_values=-2000)
    nodes = mmr.classic_nodes(mmr.Volume(voxels, ct.ijk_to_ras, padding=-2000, modality="CT"))
    assert np.diff(np.unique(nodes[:, 0].round(6))) == pytest.approx(80 * ct.spacing_mm[0] / 8)
