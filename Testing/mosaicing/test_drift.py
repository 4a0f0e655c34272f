"""Errors that no single pair shows, because they add up from view to view."""

import numpy as np
import pytest
from Testing.fan_views import views_of

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry import motions
from MultiModalRegLib.geometry.matrices import affine
from MultiModalRegLib.mosaicing.drift import drifts_mm
from MultiModalRegLib.mosaicing.graph import relative
from MultiModalRegLib.mosaicing.strategies import Refinement


def test_drift_of_a_chain_of_equal_errors():
    poses, pairs = np.tile(np.eye(4), (5, 1, 1)), np.array([[n, n + 1] for n in range(4)])
    measured = relative(poses, pairs) @ affine(shift=[0.5, 0, 0])
    points = np.tile(np.random.default_rng(0).normal(0, 30, (32, 3)), (5, 1, 1))
    biases, spreads = drifts_mm(poses, pairs, measured, np.ones(4), points[:4], points)
    assert biases == pytest.approx(0.5 * np.arange(5), abs=1e-4)
    assert spreads == pytest.approx(0.5 * np.sqrt(np.arange(5)), abs=1e-4)


def test_a_bias_too_small_for_any_pair_is_not_called_good(device, monkeypatch):
    phantom = views_of(4)
    assert mmr.mosaic(phantom.views, device=device).verdict == "good"
    bias = motions.exp(np.arange(4)[:, None] * [0.9, 0, 0, 0, 0, 0])
    run = Refinement.run
    monkeypatch.setattr(Refinement, "run", lambda self, poses: bias @ run(self, poses))
    stitched = mmr.mosaic(phantom.views, device=device)
    assert phantom.errors_mm(stitched.transforms)[3] > 2
    assert stitched.verdicts[3] == "check"
    assert "Small errors add up" in stitched.views[3].reasons[0]
