"""One grid of nodes: its weights, its derivatives and its composition with the grids before it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import convolve
from Testing.compute import oracles
from Testing.compute.fixtures import awkward_grid, centred, deformation, level_of, motion, texture
from Testing.compute.oracles import BRIGHTEST

from MultiModalRegLib.compute import Buffer
from MultiModalRegLib.compute.source import constant
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.measures.measures import LocalCorrelation, MutualInformation
from MultiModalRegLib.preparation.pyramid import gradient_magnitude
from MultiModalRegLib.registration import grids
from MultiModalRegLib.registration.bending import Bending, Penalty
from MultiModalRegLib.registration.folds import without_folds
from MultiModalRegLib.transforms.fields import Field, jacobians

GRID = grids.Grid(np.array([[-12.0, -11, -10], [12, 11, 10]]), 5.0)
NO_PENALTY = Penalty(smoothness=0, damping=0, anchoring=0, slack_mm=1)
MEASURES = {
    "mi": {MutualInformation(): 1.0},
    "nmi": {MutualInformation(normalised=True): 1.0},
    "lncc": {LocalCorrelation(): 1.0},
    "lncc-rising": {LocalCorrelation(sign=1): 1.0},
    "lc2": {LocalCorrelation(gradient_magnitude=True): 1.0},
}


class Nodes:
    """Takes over the launch of ``Bending.fit``, to evaluate it at any displacement of the nodes."""

    def __init__(self, workspace, monkeypatch, measures, penalty=NO_PENALTY, masked="neither", bent=False):
        target, target_grid = texture((40, 44, 50), sigma=3), awkward_grid((40, 44, 50))
        source_grid = centred((21, 23, 25), 1)
        seen = oracles.at(target, oracles.grid_points((21, 23, 25), np.linalg.inv(target_grid) @ source_grid))
        source, target = np.sin(2.6 * seen) * BRIGHTEST, target * BRIGHTEST
        if masked == "source":
            source[texture(source.shape, 1, 3) > 0.7] = -1
        if masked == "target":
            target[oracles.grid_points(target.shape, target_grid)[..., 0] > 9] = -1
        channels = [level_of(workspace, target, target_grid)]
        channels.append(gradient_magnitude(workspace, channels[0]))
        self.before = deformation(reach_mm=1.0 * bent)
        self.workspace, self.launches = workspace, []
        bending = Bending(workspace, GRID, self.before.field(workspace), level_of(workspace, source, source_grid), 4, 0)
        launch = workspace.launch

        def recorded(*positional, **arguments):
            self.launches.append((positional, arguments))
            launch(*positional, **arguments)

        with monkeypatch.context() as patch:
            patch.setattr(workspace, "launch", recorded)
            bending.fit(channels, motion(1, 1.0, 2), measures, penalty, 1)
        self.used = np.zeros(GRID.size[::-1], bool)
        self.used.flat[bending.nodes] = True
        self.places = oracles.grid_points(self.used.shape, GRID.lattice_to_frame @ affine(2 * np.eye(3), [-4] * 3))

    def evaluate(self, shifts):
        """The measure summed over patches, as the nodes feel it, and its gradient less that of the penalties."""
        positional, arguments = self.launches[-1]
        quads = np.pad(shifts * self.used[..., None], [(0, 0)] * 3 + [(0, 1)]).astype(np.float32)
        self.workspace.write(Buffer(int(arguments["ahead"][0]), quads.shape, quads.dtype), quads)
        for _ in range(2):  # MI's slopes are those of the step before.
            self.workspace.launch(*positional, **arguments)
        read = {name: self.workspace.download(arguments[name]) for name in ("history", "felt", "shares", "tallies")}
        if "local" in arguments:
            patches = read["shares"][:, 1].sum(dtype=float)
        else:
            patches = (read["tallies"] >> constant("COUNT_SHIFT") & 0xFFF).sum() / oracles.PATCH
        gradient = np.zeros_like(shifts)
        gradient[self.used] = read["felt"]["parts"]["v"][:, 0, :3]
        return float(read["history"][0]) * patches, gradient


@pytest.mark.parametrize(("masked", "bent"), [("neither", False), ("source", True), ("target", False)])
@pytest.mark.parametrize("name", MEASURES)
def test_node_derivatives_match_finite_differences(workspace, monkeypatch, name, masked, bent):
    nodes, random = Nodes(workspace, monkeypatch, MEASURES[name], masked=masked, bent=bent), np.random.default_rng(0)
    start = random.normal(0, 0.3, nodes.places.shape)
    gradient = nodes.evaluate(start)[1]
    # The gradient holds the overlap fixed, so no sample may cross the edge of the target's mask.
    free = nodes.places[..., :1] < (-4 if masked == "target" else np.inf)
    for _ in range(4):
        way = np.sign(gradient) * free * (random.random(gradient.shape) < 0.3)
        ahead, behind = (nodes.evaluate(start + h * way)[0] for h in (0.02, -0.02))
        assert (ahead - behind) / 0.04 == pytest.approx((gradient * way).sum(), rel=0.02)


@pytest.mark.parametrize("term", ["smoothness", "damping", "anchoring"])
def test_penalty_derivatives_match_finite_differences(workspace, monkeypatch, term):
    penalty, random = replace(NO_PENALTY, **{term: 0.7}), np.random.default_rng(0)
    free, held = (Nodes(workspace, monkeypatch, MEASURES["lncc"], p, "source", True) for p in (NO_PENALTY, penalty))
    start = random.normal(0, 0.5, held.places.shape)
    gradient = free.evaluate(start)[1] - held.evaluate(start)[1]
    base = oracles.spline(held.before.coefficients, map_points(np.linalg.inv(held.before.grid_to_ras), held.places))

    def energy(shifts):
        whole = np.where(held.used[..., None], base + shifts, np.nan)
        seconds = [np.diff(np.diff(whole, axis=a), axis=b) for a in range(3) for b in range(3)]
        terms = {
            "smoothness": sum(np.nansum(second**2) for second in seconds),
            "damping": np.square(shifts[held.used]).sum(),
            "anchoring": np.nansum(np.log(np.square(whole).sum(axis=-1) + penalty.slack_mm**2)),
        }
        return 0.7 * terms[term] / 2

    for way in random.standard_normal((4, *start.shape)):
        expected = (energy(start + 1e-4 * way) - energy(start - 1e-4 * way)) / 2e-4
        assert (gradient * way).sum() == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_stencil_holds_the_normalised_wendland_weights():
    places = np.argwhere(np.ones((2, 2, 2))) / 2
    weights, nodes = oracles.wendland_weights(places)
    offsets = np.rint(2 * (places[:, None] - nodes)).astype(int) + 4
    assert np.allclose(np.pad(grids.stencil(), 1)[tuple(np.moveaxis(offsets, -1, 0))], weights, atol=1e-7)


def composed(workspace, grid, before, shifts):
    """The field of a grid whose nodes have moved by ``shifts``, followed by ``before``."""
    bending = Bending(workspace, grid, before, level_of(workspace, np.zeros((2, 2, 2)), np.eye(4)), 4, 0)
    workspace.write(bending.reached, np.pad(shifts, [(0, 0)] * 3 + [(0, 1)]).astype(np.float32))
    coefficients = workspace.empty((*grid.lattice_size[::-1], 3), np.float32)
    bending.compose(coefficients)
    return Field(coefficients, grid.lattice_to_frame)


def test_a_grid_is_composed_with_the_ones_before(workspace):
    grid = grids.Grid(np.array([[-40.0] * 3, [40] * 3]), 8.0)
    before, shifts = deformation(step_mm=9), np.random.default_rng(0).uniform(-2, 2, (*grid.size[::-1], 3))
    coefficients = workspace.download(composed(workspace, grid, before.field(workspace), shifts).coefficients)
    ijk = np.random.default_rng(1).integers(8, grid.lattice_size - 8, (200, 3))
    weights, nodes = oracles.wendland_weights(ijk % 2 / 2)
    near = (ijk[:, None] + constant("NODE_PAD")) // 2 + nodes
    points = map_points(grid.lattice_to_frame, ijk)
    moved = points + np.einsum("pn,pnc->pc", weights, shifts[tuple(np.moveaxis(near, -1, 0)[::-1])])
    expected = moved + oracles.spline(before.coefficients, map_points(np.linalg.inv(before.grid_to_ras), moved))
    assert np.allclose(points + oracles.spline(coefficients, ijk), expected, atol=0.005)


def test_steepest_blend_bounds_the_true_slopes():
    random = np.random.default_rng(0)
    places = np.concatenate([np.argwhere(np.ones((3, 3, 3))) / 4, random.uniform(0, 0.5, (200, 3))])
    ways = np.concatenate([np.eye(3), random.standard_normal((100, 3))])
    rises = oracles.slopes(lambda moved: oracles.wendland_weights(moved)[0], places)
    steepest = np.abs(rises @ (ways.T / np.linalg.norm(ways, axis=1))).sum(axis=1).max()
    assert steepest <= grids.STEEPEST_BLEND


@pytest.mark.parametrize("nodes_across", [3, 22, 200])
def test_nodes_that_collide_at_their_bound_do_not_fold(workspace, nodes_across):
    grid = grids.Grid(np.array([[0, 0, 0], [nodes_across, 3, 3]]), 1.0)
    shifts = np.zeros((*grid.size[::-1], 3))
    shifts[..., 0] = grid.bound_mm * np.where(np.arange(grid.size[0]) < grid.size[0] // 2, 1, -1)
    field = composed(workspace, grid, Field(None, np.eye(4)), shifts)
    assert jacobians(workspace, field, field.coefficients.shape[:3], field.lattice_to_mm).min() > 0


def test_a_folded_field_is_shrunk_until_it_folds_nowhere(workspace):
    folded = deformation(reach_mm=12)
    field = Field(workspace.upload(folded.coefficients), folded.grid_to_ras)
    shape, fine = (66, 72, 78), folded.grid_to_ras @ affine(np.eye(3) / 6)
    assert jacobians(workspace, field, shape, fine).min() < 0
    unfolded = without_folds(workspace, field, smoothings=0)
    assert np.allclose(unfolded.coefficients, unfolded.kept_share * folded.coefficients, atol=1e-4)
    assert 0 < jacobians(workspace, field, shape, fine).min() < 0.3


def test_a_fold_in_one_place_leaves_the_rest_of_the_field_alone(workspace):
    coefficients = np.zeros((20, 20, 40, 3), np.float32)
    coefficients[3:-3, 3:-3, 3:-3] = np.random.default_rng(0).normal(0, 0.1, (14, 14, 34, 3))
    coefficients[9:12, 9:12, 9, 0], coefficients[9:12, 9:12, 10, 0] = 2, -2
    field, shape, fine = Field(workspace.upload(coefficients), np.eye(4)), (120, 120, 240), affine(np.eye(3) / 6)
    assert jacobians(workspace, field, shape, fine).min() < 0
    unfolded = without_folds(workspace, field)
    assert jacobians(workspace, field, shape, fine).min() > 0
    assert unfolded.smoothed[10, 10, 9]
    assert np.array_equal(unfolded.coefficients[:, :, 18:], coefficients[:, :, 18:])


def test_nodes_are_used_only_near_tissue():
    tissue = np.zeros(GRID.lattice_size[::-1], bool)
    tissue[8, 9, 10] = True
    near = convolve(np.pad(tissue, 4), np.ones((5, 5, 5)))[::2, ::2, ::2]
    assert np.array_equal(np.argwhere(GRID.nodes_near(tissue)), np.argwhere(near))
