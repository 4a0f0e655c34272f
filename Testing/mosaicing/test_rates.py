"""How often mosaics are right, and how often a wrong one is called good, over unchosen seeds."""

import numpy as np
from Testing.fan_views import views_of

import MultiModalRegLib as mmr

TOLERANCE_MM = 2.0


def outcomes(phantoms, **settings):
    """For each phantom, its views' errors and whether they are called good; and the mosaics."""
    mosaics = [mmr.mosaic(phantom.views, **settings) for phantom in phantoms]
    errors_mm = np.array([phantom.errors_mm(each.transforms) for phantom, each in zip(phantoms, mosaics, strict=True)])
    return errors_mm, np.array([each.verdicts for each in mosaics]) == "good", mosaics


def test_tracked_and_untracked_views(device):
    phantoms = [views_of(3, seed=seed, tracked=seed % 2 == 0, spacing_mm=2.5) for seed in range(12)]
    errors_mm, good, _ = outcomes(phantoms, device=device)
    assert np.count_nonzero((errors_mm < 1).all(axis=1) & good.all(axis=1)) >= 11
    assert not (good & (errors_mm > TOLERANCE_MM)).any()


def test_long_chains_are_trusted_near_their_start_only(device):
    errors_mm, good, mosaics = outcomes([views_of(16, seed=seed, spacing_mm=3) for seed in range(3)], device=device)
    assert good[:, :4].all()
    assert sum("Small errors add up on the way from view 1" in each.views[-1].reasons[0] for each in mosaics) >= 2
    assert not (good & (errors_mm > TOLERANCE_MM)).any()


def test_breathing_is_noticed_and_the_deformable_model_is_suggested(device):
    phantoms = [views_of(3, seed=seed, breathing_mm=4, spacing_mm=2.5) for seed in range(10)]
    errors_mm, good, mosaics = outcomes(phantoms, device=device)
    wrong = (errors_mm > TOLERANCE_MM).any(axis=1)
    assert wrong.sum() >= 8
    assert not (wrong & good.all(axis=1)).any()
    assert sum("Try the model deformable" in " ".join(each.reasons) for each in mosaics) >= 8


def test_pressed_views_are_bent_into_shape(device):
    phantoms = [views_of(3, seed=seed, pressure_mm=12, breathing_mm=4) for seed in range(6)]
    errors_mm, good, _ = outcomes(phantoms, model="deformable", device=device)
    assert np.count_nonzero((errors_mm < TOLERANCE_MM).all(axis=1)) >= 5
    assert not (good & (errors_mm > TOLERANCE_MM)).any()
