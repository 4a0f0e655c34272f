"""``preset="classic"`` and the passes behind it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from Testing.compute.fixtures import texture
from Testing.registration.cases import moved, noise_like, scan, torso

import MultiModalRegLib as mmr
from MultiModalRegLib.classic import preset
from MultiModalRegLib.geometry.matrices import affine

STILL = mmr.ClassicConstants(node_samples=8, node_steps=1, node_rate=0)


def test_a_near_start_is_solved_and_called_good(device):
    pair = torso("ct", shift_mm=300, degrees=8)
    result = mmr.register(pair.fixed, pair.moving, preset="classic", device=device)
    assert pair.error_mm(result.transform) < 2.5
    assert (result.verdict, result.metric, result.device, result.rival) == ("good", "classic", device, None)
    assert [len(stage.values) for stage in result.convergence] == [10] * 5
    alone = mmr.classic_passes(pair.fixed, pair.moving, device=device)
    assert np.array_equal(alone.transform.matrix, result.transform.matrix)


@pytest.mark.parametrize(("settings", "degrees"), [({}, 170), ({"search": "local"}, 0), ({"initial": np.eye(4)}, 0)])
def test_a_lost_result_fails_and_offers_the_right_pose(device, settings, degrees):
    pair = torso("ct", shift_mm=900, degrees=degrees)
    result = mmr.register(pair.fixed, pair.moving, preset="classic", device=device, **settings)
    assert pair.error_mm(result.transform) > 50
    assert result.verdict == "failed"
    assert pair.error_mm(result.rival) < 3
    assert not any("strong" in reason for reason in result.reasons)


@pytest.mark.parametrize(("off_mm", "verdict"), [(1, "good"), (9, "check"), (120, "failed")])
def test_the_verdict_follows_the_error(monkeypatch, off_mm, verdict):
    pair, run = torso("ct"), preset.ClassicPair.run
    wrong = mmr.LinearTransform(pair.truth.matrix @ affine(shift=(0, 0, off_mm)))
    monkeypatch.setattr(preset.ClassicPair, "run", lambda *given: replace(run(*given), transform=wrong))
    assert mmr.register(pair.fixed, pair.moving, preset="classic").verdict == verdict


def test_noise_fails():
    assert mmr.register(scan("ct"), noise_like(scan("ct"), 0), preset="classic").verdict == "failed"


def test_both_passes_give_a_verdict_on_the_deformation(device):
    pair = torso(size=(48, 36, 42), degrees=5)
    result = mmr.register(pair.fixed, pair.moving, preset="classic", model="deformable", device=device)
    assert result.deformation.node_spacing_mm == pytest.approx(400 / 8)
    assert len(result.convergence[-1].values) == 50
    assert result.convergence[-1].values[-1] > result.convergence[-1].values[0]
    assert pair.error_mm(result.transform) < 8
    assert "from the optimum" in " ".join(result.reasons)
    assert mmr.jacobian(result.transform, pair.fixed, device=device).array.min() > 0


def test_displaced_nodes_come_back(device):
    ct = mmr.Volume(texture((12, 24, 48), sigma=2.5), affine(6 * np.eye(3)))
    errors = np.square(mmr.classic_passes(ct, ct, "nodes", displacements=7, device=device).displacements).mean(
        axis=(1, 2)
    )
    assert errors[0] == pytest.approx(49)
    assert errors[-1] < 49 / 4


def test_the_spline_follows_the_wendland_field_on_a_turned_grid(device):
    ct = moved(scan("ct"), torso(degrees=40).truth.matrix @ np.diag([-1, 1, 1, 1]))
    nodes, rng = mmr.classic_nodes(ct, device=device), np.random.default_rng(0)
    shifts = rng.uniform(-4, 4, nodes.shape)
    result = mmr.classic_passes(ct, ct, "nodes", displacements=shifts, constants=STILL, device=device)
    np.testing.assert_allclose(result.nodes_ras, nodes)
    np.testing.assert_allclose(result.transform(nodes), nodes + shifts, atol=0.01)

    def basis(points):
        return np.square(np.maximum(1 - cdist(points, nodes) / 75, 0))

    points = ct.centre_ras + rng.uniform(-300, 300, (5000, 3))
    exact = points + basis(points) @ np.linalg.solve(basis(nodes), shifts)
    errors = np.linalg.norm(result.transform(points) - exact, axis=1)
    assert errors.max() < 0.4 and errors.mean() < 0.01


def folding(ct):
    """Neighbours at the bound in opposite directions."""
    cells = np.rint(mmr.classic_nodes(ct) / 50 + 3.5).sum(axis=1, keepdims=True)
    return np.where(cells % 2, 15.0, -15.0)


def test_the_bound_allows_a_fold_which_is_shrunk_away_and_told(device, monkeypatch):
    ct, run = scan("ct"), preset.ClassicPair.run

    def stuck(pair, start, passes, constants, report):
        return run(pair, start, "nodes", STILL, report, folding(ct))

    monkeypatch.setattr(preset.ClassicPair, "run", stuck)
    result = mmr.register(ct, ct, preset="classic", model="deformable", device=device)
    kept, bent = result.deformation.kept_share, result.transform
    unshrunk = mmr.DeformableTransform(bent.matrix, bent.coefficients / kept, bent.grid_to_ras)
    fine = mmr.Volume(np.zeros((90, 90, 90), bool), affine(2.3 * np.eye(3), (-100, -100, -100)))
    assert mmr.jacobian(unshrunk, fine, device=device).array.min() < -0.2
    assert mmr.jacobian(bent, fine, device=device).array.min() > 0
    assert result.verdict != "good"
    assert f"would have folded, so it was shrunk to {kept:.0%}" in " ".join(result.reasons)


def test_masked_voxels_have_no_effect(device):
    pair = torso(degrees=5)
    mask = mmr.ellipse_mask(pair.fixed, {0: (36, 27, 30, 22)})
    spoilt = replace(pair.fixed, array=np.where(mask.array, pair.fixed.array, 30000))
    found = [mmr.classic_passes(each, pair.moving, fixed_mask=mask, device=device) for each in (pair.fixed, spoilt)]
    assert np.array_equal(found[0].transform.matrix, found[1].transform.matrix)
    assert pair.error_mm(found[0].transform) < 6


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "affine"},
        {"search": "global"},
        {"metric": "lncc"},
        {"stiffness": 2},
        {"node_spacing": 30},
        {"bone": "rigid"},
        {"rigidity_mask": scan("ct")},
    ],
)
def test_what_the_method_lacks_is_refused(settings):
    with pytest.raises(mmr.InputError, match=f"classic preset has no {next(iter(settings))[:8]}"):
        mmr.register(scan("ct"), scan("mr"), preset="classic", **settings)


def test_unusable_experiments_are_refused():
    ct = scan("ct")
    with pytest.raises(mmr.InputError, match="no place for a node"):
        mmr.classic_passes(replace(ct, array=ct.array[30:33]), ct, "both")
    with pytest.raises(mmr.InputError, match="one vector for each of"):
        mmr.classic_passes(ct, ct, "nodes", displacements=np.zeros((2, 3)))
    with pytest.raises(mmr.InputError, match="passes must be"):
        mmr.classic_passes(ct, ct, "affine")
    with pytest.raises(mmr.InputError, match="seed must be"):
        mmr.classic_passes(ct, ct, seed=-1)
    for name, value in {"rigid_samples": 100, "node_steps": 0, "node_variance": np.nan, "turn_decay": 2}.items():
        with pytest.raises(mmr.InputError, match=name):
            mmr.ClassicConstants(**{name: value})


def test_progress_rises_and_the_node_pass_can_be_cancelled():
    pair, seen = torso(size=(48, 36, 42), degrees=5), []
    with pytest.raises(mmr.Cancelled):
        mmr.register(
            pair.fixed,
            pair.moving,
            preset="classic",
            model="deformable",
            progress=lambda fraction, _: seen.append(fraction),
            cancel=lambda: bool(seen) and seen[-1] > 0.57,
        )
    assert seen == sorted(seen) and seen[-1] < 0.6
