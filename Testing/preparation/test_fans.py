"""The fan, the beam's origin, the skin and the shadows."""

from dataclasses import replace

import numpy as np
import pytest
from Testing.fan_views import read_level, views_of

import MultiModalRegLib as mmr
from MultiModalRegLib.compute import run_on
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.mosaicing.options import MosaicOptions
from MultiModalRegLib.mosaicing.views import prepare_views, view_resolutions
from MultiModalRegLib.preparation import shadows
from MultiModalRegLib.preparation.ultrasound import examine_ultrasound, stacks_of


def seen(device, volume, points_ijk=None, detector="auto", skin="auto"):
    """The beam's origin in voxels, and what the metric reads at some voxels."""

    def work(workspace, _):
        scan = examine_ultrasound(volume, "view")
        (view,) = prepare_views(workspace, [scan], view_resolutions([scan]), MosaicOptions(shadows=detector, skin=skin))
        origin = view.footprint.origin_ras
        points = map_points(scan.ijk_to_frame, np.zeros((1, 3)) if points_ijk is None else points_ijk)
        origin = None if origin is None else map_points(np.linalg.inv(volume.ijk_to_ras), origin)
        return origin, read_level(workspace, view.levels[0], points)

    return run_on(device, work)


def speckled(inside):
    return mmr.Volume((np.random.default_rng(0).uniform(40, 120, inside.shape) * inside).astype(np.uint8), np.eye(4))


Z, Y, X = np.ogrid[:80, -48:48, -48:48]
DEPTH = np.sqrt(X**2 + Y**2 + (Z + 20) ** 2)
SHAPES = {
    "cone": (np.hypot(X, Y) < 0.5 * (Z + 20)) & (DEPTH < 96),
    "curved array": (abs(X) < 0.5 * (Z + 20)) & (abs(Y) < 0.35 * (Z + 20)) & (DEPTH < 96) & (DEPTH > 30),
    "flat bottom": (np.maximum(abs(X), abs(Y)) < 0.45 * (Z + 20)) & (Z < 70),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_origin_is_the_apex(device, shape, axes):
    origin, _ = seen(device, speckled(SHAPES[shape].transpose(axes)))
    assert np.linalg.norm(origin - np.array([-20, 48, 48])[list(axes)][::-1]) < 6


@pytest.mark.parametrize(
    "inside",
    [
        np.ones((40, 40, 40), bool),
        (abs(X) < 30) & (abs(Y) < 22) & (abs(Z - 40) < 30),
        (abs(X + Y / 2) < 30) & (abs(Y - X / 2) < 22) & (abs(Z - 40) < 30),
        X**2 + Y**2 + (Z - 40) ** 2 < 35**2,
    ],
    ids=["full", "box", "turned box", "ball"],
)
def test_other_outlines_have_no_origin(device, inside):
    assert seen(device, speckled(inside))[0] is None


@pytest.mark.parametrize("number", range(3))
def test_default_detector_finds_the_shadow_and_little_else(device, number):
    phantom = views_of(4)
    volume, shadow = phantom.views[number], phantom.shadows[number]
    inside = volume.array > 0
    points = np.argwhere(inside)[:, ::-1]
    before, after = (~np.isnan(seen(device, volume, points, detector, 0)[1]) for detector in ("none", "auto"))
    assert after[before & shadow[inside]].mean() < 0.02
    assert after[before & ~shadow[inside]].mean() > 0.88


def test_skin_is_cropped_along_the_beams(device):
    axis = np.array([[48, 48, k] for k in (16, 24, 38)])
    assert not np.isnan(seen(device, speckled(SHAPES["curved array"]), axis, "none", 0)[1]).any()
    assert np.isnan(seen(device, speckled(SHAPES["curved array"]), axis, "none", 20)[1]).tolist() == [True, True, False]


def test_a_cyst_is_dark_but_a_gap_is_missing(device):
    cyst = X**2 + Y**2 + (Z - 45) ** 2 < 10**2
    volume = speckled(SHAPES["cone"] & ~cyst)
    centre = np.array([[48, 48, 45]])
    assert seen(device, volume, centre, "none")[1] == 0
    assert np.isnan(seen(device, replace(volume, array=np.where(cyst, np.nan, volume.array)), centre, "none")[1])


def test_a_bright_surround_is_no_tissue(device):
    volume = speckled(SHAPES["cone"])
    bright = mmr.Volume(np.where(SHAPES["cone"], volume.array, 255), affine())
    origin, corner = seen(device, bright, np.array([[5, 5, 10]]))
    assert np.isnan(corner)
    assert np.linalg.norm(origin - [48, 48, -20]) < 5


def test_views_of_one_probe_are_prepared_together_as_they_would_be_alone(device):
    volumes = [*views_of(4).views[:3], speckled(SHAPES["cone"]), speckled(SHAPES["curved array"])]
    scans = []
    for volume in volumes:
        scans.append(examine_ultrasound(volume, "view", scans[-1] if scans else None))
    assert [len(stack) for stack in stacks_of(scans)] == [3, 1, 1]

    def finest(workspace, some):
        views = prepare_views(workspace, some, view_resolutions(scans), MosaicOptions())
        return [workspace.download(view.levels[0].voxels) for view in views]

    together = run_on(device, lambda workspace, _: finest(workspace, scans))
    for volume, voxels in zip(volumes, together, strict=True):
        (alone,) = run_on(
            device, lambda workspace, _, volume=volume: finest(workspace, [examine_ultrasound(volume, "")])
        )
        assert np.mean(alone != voxels) < 1e-4


def test_the_detectors_of_the_thesis_follow_their_definitions():
    rng = np.random.default_rng(0)
    beams = rng.uniform(30, 110, (64, 50))
    bones = rng.integers(15, 50, 50)
    for beam, bone in zip(beams.T, bones, strict=True):
        beam[bone - 1 : bone + 2], beam[bone + 2 :] = (200, 255, 200), 0.05 * beam[bone + 2 :]

    def until(beam, threshold):
        return next((n for n in range(1, 65) if beam[:n].var() >= threshold), 64)

    assert shadows.by_intensity(beams).tolist() == [np.flatnonzero(beam > 170)[-1] + 1 for beam in beams.T]
    assert shadows.by_variance_from_top(beams).tolist() == [until(beam, 775) for beam in beams.T]
    assert shadows.by_variance_from_bottom(beams).tolist() == [65 - until(beam[::-1], 550) for beam in beams.T]
    beams[3] = 256
    assert shadows.by_maximum(beams).tolist() == (bones + 1).tolist()


@pytest.mark.parametrize("detector", ["intensity", "variance-top", "variance-bottom", "maximum"])
def test_every_detector_removes_what_lies_behind_a_bone(device, detector):
    fan = SHAPES["cone"]
    voxels = np.select([~fan, DEPTH < 60, DEPTH < 65], [0, speckled(fan).array.astype(int), 250], 3).astype(np.uint8)
    values = seen(device, mmr.Volume(voxels, np.eye(4)), np.array([[48, 48, 28], [48, 48, 60]]), detector)[1]
    assert np.isnan(values).tolist() == [False, True]
