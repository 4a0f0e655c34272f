"""``mosaic`` with the deformable model."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from Testing.commands import run, summary
from Testing.fan_views import views_of

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry import motions
from MultiModalRegLib.geometry.matrices import map_points
from MultiModalRegLib.mosaicing.nonrigid import PRIOR, outward


def pressed():
    return views_of(3, seed=0, pressure_mm=12, breathing_mm=4)


@cache
def bent_on(device):
    return mmr.mosaic(pressed().views, model="deformable", device=device)


def test_the_first_view_rests_and_the_others_bend_without_folds(device):
    phantom, bent, rigid = pressed(), bent_on(device), mmr.mosaic(pressed().views, device=device)
    assert phantom.errors_mm(bent.transforms).max() < 1.5 < 2.5 < phantom.errors_mm(rigid.transforms).max()
    assert (bent.verdict, rigid.verdict) == ("good", "check")
    assert isinstance(bent.transforms[0], mmr.LinearTransform) and np.array_equal(bent.transforms[0].matrix, np.eye(4))
    assert (bent.views[0].bending_mm, bent.views[0].uncertainty) == (0, None)
    assert all(mmr.jacobian(each, bent.compound(spacing=3)).array.min() > 0.3 for each in bent.transforms[1:])
    bendings_mm = [view.bending_mm for view in bent.views]
    assert bendings_mm == pytest.approx(phantom.errors_mm(rigid.transforms), abs=1)
    assert np.mean([pair.correlation for pair in bent.pairs]) > np.mean([pair.correlation for pair in rigid.pairs])


def test_the_uncertainty_bounds_most_errors(device):
    phantom, covered = pressed(), []
    for view, truth, points in list(zip(bent_on(device).views, phantom.truths, phantom.points, strict=True))[1:]:
        covered += list(np.linalg.norm(view.transform(points) - truth(points), axis=1) < view.uncertainty(points))
        assert view.uncertainty_mm < 6
    assert np.mean(covered) > 0.8


def test_views_that_fit_rigidly_are_hardly_bent(device):
    phantom = views_of(4)
    bent, rigid = (mmr.mosaic(phantom.views, model=model, device=device) for model in ("deformable", "rigid"))
    assert phantom.errors_mm(bent.transforms).max() < phantom.errors_mm(rigid.transforms).max() + 0.2
    assert bent.verdict == "good"


def test_compounding_follows_the_bent_views_and_loses_nothing(device):
    bent = bent_on(device)
    volume, counts = bent.compound("mean"), bent.coverage().array
    kji = np.argwhere(counts == 3)[::7]
    points, values, shares = map_points(volume.ijk_to_ras, kji[:, ::-1]), [], []
    for view, transform in zip(pressed().views, bent.transforms, strict=True):
        own = map_points(np.linalg.inv(view.ijk_to_ras), transform(points)).T[::-1]
        values.append(ndimage.map_coordinates(view.array, own, float, order=1))
        shares.append(ndimage.map_coordinates((view.array > 0).astype(float), own, order=1))
    inside = np.min(shares, axis=0) > 0.9999
    assert np.abs(volume.array[tuple(kji.T)] - np.mean(values, axis=0))[inside].max() < 0.6
    assert not any(np.take(counts, [0, -1], axis).any() for axis in (1, 2))


def test_bending_starts_from_initial_transforms_and_skips_a_stranger(device):
    phantom, away = pressed(), motions.exp(np.array([80, -50, 20, 0.5, 1, 0]))
    moved = mmr.Volume(phantom.views[1].array, away @ phantom.views[1].ijk_to_ras)
    views = [views_of(2, seed=5).views[0], phantom.views[0], moved, phantom.views[2]]
    bent = mmr.mosaic(views, initial=[None, None, away, None], model="deformable", device=device)
    stranger, first, second, third = bent.transforms
    assert not bent.views[0].placed and isinstance(stranger, mmr.LinearTransform)
    assert phantom.errors_mm([first, np.linalg.inv(away) @ second, third]).max() < 2


def test_stiff_views_say_that_they_still_disagree(device):
    stiff = mmr.mosaic(pressed().views, model="deformable", stiffness=100, node_spacing=25, device=device)
    assert stiff.views[1].bending_mm < 0.5 * bent_on(device).views[1].bending_mm
    assert stiff.views[1].deformation.node_spacing_mm == pytest.approx(25)
    assert stiff.verdict == "check" and "Although it was bent" in stiff.reasons[0]
    with pytest.raises(mmr.InputError, match="needs too much memory"):
        mmr.mosaic(pressed().views, model="deformable", node_spacing=0.1)


def test_a_bent_view_far_from_the_first_is_doubted_and_uncertain(device):
    phantom = views_of(5, pressure_mm=12, breathing_mm=4, spacing_mm=2.5)
    last = mmr.mosaic(phantom.views, model="deformable", device=device).views[-1]
    assert last.verdict == "check" and any("The first view sees little of it" in each for each in last.reasons)
    errors_mm = np.linalg.norm(last.transform(phantom.points[-1]) - phantom.truths[-1](phantom.points[-1]), axis=1)
    assert np.mean(errors_mm < last.uncertainty(phantom.points[-1])) > 0.8


def test_as_much_bending_is_kept_as_the_strain_shows():
    assert PRIOR.kept_shares(np.array([0.3, 0.7, np.nan])).tolist() == [0, 0, 0]
    assert PRIOR.kept_shares(np.array([3, 0.3, np.nan])) == pytest.approx(1)
    assert PRIOR.kept_shares(np.array([np.nan, np.nan])).tolist() == [1, 1]
    slight, none = PRIOR.kept_shares(np.array([0.8, 0.3]))
    assert 0 < none < slight < 0.8


def test_views_are_bent_outward_from_the_first():
    shares = np.array([[0, 0, 0.3, 0.1], [0, 0, 0.1, 0.6], [0.3, 0.1, 0, 0.4], [0.1, 0.6, 0.4, 0]])
    assert list(outward(shares)) == [2, 3, 1]


def test_the_command_and_a_manifest_bend(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    phantom = pressed()
    for number, view in enumerate(phantom.views, 1):
        mmr.write_volume(view, f"v{number}.nrrd")
    assert run("mosaic v*.nrrd --model deformable --output m.nrrd --transforms t --report r.html") == 0
    Path("m.csv").write_text("id,views,model\na,v*.nrrd,deformable\n", "utf-8")
    assert run("batch m.csv --output out") == 0
    assert summary()["a"]["verdict"] == "good"
    flip = np.array([-1, -1, 1])
    for folder in ("t", "out/a"):
        saved = sitk.ReadTransform(f"{folder}/02-v2-to-mosaic.h5")
        mapped = [saved.TransformPoint(point) for point in (phantom.points[1] * flip).tolist()] * flip
        assert np.linalg.norm(mapped - phantom.truths[1](phantom.points[1]), axis=1).mean() < 2
    views = json.loads(Path("r.json").read_text("utf-8"))["views"]
    assert views[0]["deformation"] is None and views[1]["deformation"]["least_jacobian"] > 0.3
    assert "Bending (mm)" in Path("r.html").read_text("utf-8")
