import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import label
from scipy.spatial.distance import pdist
from Testing.compute.fixtures import motion
from Testing.registration.cases import (
    Case,
    apart_mm,
    moved,
    noise_like,
    places,
    scan,
    textured,
    tissue_points,
    ultrasound_case,
    warped,
    warped_result,
)

import MultiModalRegLib as mmr
from MultiModalRegLib.deformation import ladder
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.phantoms.torso import DEFAULT_SIZE
from MultiModalRegLib.preparation.scan import examine


def deformed(fixed, moving, device, **settings):
    return mmr.register(fixed, moving, model="deformable", device=device, **settings)


def least_jacobian(transform, device):
    """Over the whole lattice, at three points to each of its steps."""
    shape = tuple(3 * count for count in transform.coefficients.shape[:3])
    grid = mmr.Volume(np.broadcast_to(0, shape), transform.grid_to_ras @ affine(np.eye(3) / 3))
    return mmr.jacobian(transform, grid, device=device).array.min()


@pytest.mark.parametrize("metric", ["auto", "mi", "lncc"])
def test_a_known_warp_is_found(device, metric):
    case = textured()
    assert case.error_mm(deformed(case.fixed, case.moving, device, metric=metric).transform) < 0.3


def test_the_torsos_warp_is_found_and_reported(device):
    case, result = warped(), warped_result(device)
    assert case.error_mm(mmr.LinearTransform(result.transform.matrix)) > 5
    assert case.error_mm(result.transform) < 3  # Half a voxel; the organs are flat inside.
    assert least_jacobian(result.transform, device) > 0
    moves_mm = apart_mm(result.transform(case.points), map_points(result.transform.matrix, case.points))
    assert result.deformation.mean_mm == pytest.approx(moves_mm.mean(), rel=0.25)
    assert any("moves tissue" in reason for reason in result.reasons)
    assert apart_mm(result.transform.inverse()(result.transform(case.points)), case.points).max() < 0.01


def test_motion_far_beyond_one_nodes_bound_is_reached(device):
    case, away = textured(9.0), motion(0, 150, 100)
    result = deformed(case.fixed, moved(case.moving, away), device, initial=away)
    assert apart_mm(result.transform(case.points), map_points(away, case.goals)).mean() < 0.3
    assert result.deformation.largest_mm > result.deformation.node_spacing_mm


def test_a_mouse_is_deformed_like_a_human(device):
    case, zoom = warped(), affine(np.eye(3) / 16)
    small = deformed(moved(case.fixed, zoom), moved(case.moving, zoom), device).transform
    assert apart_mm(16 * small(case.points / 16), warped_result(device).transform(case.points)).mean() < 0.01


def test_an_aligned_pair_stays_aligned(device):
    transform, points = (
        deformed(scan("ct", 3, DEFAULT_SIZE), scan("mr", 2, (104, 80, 92)), device).transform,
        tissue_points(),
    )
    assert apart_mm(transform(points), map_points(transform.matrix, points)).mean() < 0.5


def test_stiffness_and_node_spacing_take_effect(device):
    case = textured()
    stiff, coarse = (deformed(case.fixed, case.moving, device, **s) for s in ({"stiffness": 100}, {"node_spacing": 30}))
    assert stiff.deformation.mean_mm < 0.5 * coarse.deformation.mean_mm
    assert coarse.deformation.node_spacing_mm == 30
    assert np.allclose(np.linalg.norm(coarse.transform.grid_to_ras[:3, :3], axis=0), 30)


@pytest.mark.parametrize("moving", ["related", "white noise", "smooth noise"])
def test_nothing_folds_at_the_lowest_stiffness(device, moving):
    fixed = scan("ct", 0, (48, 36, 44))
    volume = {"related": warped().moving, "white noise": noise_like(fixed, 0), "smooth noise": noise_like(fixed, 0, 2)}
    result, points = deformed(fixed, volume[moving], device, stiffness=0.01), tissue_points()
    assert least_jacobian(result.transform, device) > 0
    assert apart_mm(result.transform.inverse()(result.transform(points)), points).max() < 0.1
    assert moving == "related" or result.verdict != "good"


@pytest.mark.parametrize("way", ["free", "mask", "fixed CT", "moving CT"])
def test_bone_stays_rigid(device, way):
    case = warped()
    bone = case.fixed.array > 400
    if way == "free":
        transform = warped_result(device).transform
    elif way == "moving CT":
        transform = deformed(case.moving, case.fixed, device, bone="rigid").transform.inverse()
    else:
        mask = mmr.Volume(bone.transpose(2, 1, 0), case.fixed.ijk_to_ras[:, [2, 1, 0, 3]])
        settings = {"rigidity_mask": mask} if way == "mask" else {"bone": "rigid"}
        transform = deformed(case.fixed, case.moving, device, **settings).transform
    pieces, count = label(bone)
    bones = [places(case.fixed)[pieces == n + 1] for n in range(count) if np.count_nonzero(pieces == n + 1) > 30]
    strain = max(np.abs(pdist(transform(points)) / pdist(points) - 1).max() for points in bones)
    assert strain > 0.05 if way == "free" else strain < 0.01


def test_a_rigid_region_at_the_edge_of_the_scan_stays_rigid(device):
    case = textured()
    edge = np.zeros(case.fixed.array.shape, bool)
    edge[:, :8, :8] = True
    transform = deformed(case.fixed, case.moving, device, rigidity_mask=replace(case.fixed, array=edge)).transform
    points = places(case.fixed)[edge][::3]
    assert np.abs(pdist(transform(points)) / pdist(points) - 1).max() < 0.01


def test_an_excluded_region_does_not_pull(device):
    case = textured(0.0)
    cavity = replace(case.fixed, array=np.linalg.norm(places(case.fixed), axis=-1) < 26)
    changed = replace(case.fixed, array=np.where(cavity.array, np.roll(case.fixed.array, 2, 2), case.fixed.array))
    points = places(cavity)[cavity.array]
    for mask, (least_mm, most_mm) in ((None, (2, 4)), (mmr.excluding(cavity, changed), (0, 0.2))):
        transform = deformed(changed, case.moving, device, fixed_mask=mask, search="local").transform
        assert least_mm <= apart_mm(transform(points), points).mean() < most_mm


@pytest.mark.parametrize(("smaller", "rigid"), [("fixed", False), ("moving", False), ("moving", True)])
def test_too_fine_a_spacing_is_refused_at_once_with_one_that_fits(monkeypatch, smaller, rigid):
    monkeypatch.setattr(ladder, "MAX_NODES", 60_000)
    volumes = (textured().fixed, textured().moving)[:: 1 if smaller == "fixed" else -1]
    mask = {"rigidity_mask": mmr.Volume(np.ones((3, 3, 3)), np.eye(4))} if rigid else {}

    def refused(spacing_mm):
        with pytest.raises(mmr.InputError, match="too much memory") as refusal:
            deformed(*volumes, "cpu", node_spacing=spacing_mm, progress=lambda *_: pytest.fail("Work began."), **mask)
        return float(re.search(r"finest that fits is ([\d.]+) mm", str(refusal.value))[1])

    finest_mm = refused(0.001)
    assert refused(0.9 * finest_mm) == finest_mm
    assert deformed(*volumes, "cpu", node_spacing=finest_mm, **mask).deformation.node_spacing_mm == finest_mm


def test_only_a_fan_of_speckle_passes_for_ultrasound():
    assert examine(ultrasound_case().moving, "fan").ultrasound
    for volume in (
        scan("ct"),
        scan("pet"),
        scan("mr"),
        replace(scan("mr"), array=scan("mr").array * (scan("ct").array > -500)),
    ):
        assert not examine(replace(volume, modality=""), "other").ultrasound


@pytest.mark.parametrize(("model", "fan"), [("rigid", "moving"), ("deformable", "moving"), ("deformable", "fixed")])
def test_a_small_ultrasound_is_placed_in_a_whole_scan(device, model, fan):
    case = ultrasound_case()
    if fan == "fixed":
        case = Case(case.moving, case.fixed, case.goals, case.points)
    result = mmr.register(case.fixed, case.moving, model=model, device=device)
    assert (result.metric, result.verdict) == ("lc2", "good")
    assert case.error_mm(result.transform) < 1.5
