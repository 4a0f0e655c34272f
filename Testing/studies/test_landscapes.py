from dataclasses import replace

import numpy as np
import pytest
from Testing.fan_views import views_of
from Testing.registration.cases import moved, scan, torso

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import about, affine
from MultiModalRegLib.geometry.rotations import from_vectors
from MultiModalRegLib.mosaicing.options import PAIR_METRICS, VOXEL_METRICS
from MultiModalRegLib.studies import sweeps
from MultiModalRegLib.studies.landscapes import METRICS

TURNED = torso("ct", degrees=70)
# Derivatives hold the overlap fixed, so they match differences only if no sample leaves.
CORE = mmr.ellipse_mask(TURNED.fixed, {6: (36, 27, 32, 23), 58: (36, 27, 32, 23)}, ends="stop")


def assert_derivatives_match(study, tolerance):
    for axis, (name, offsets) in enumerate(study.axes.items()):
        slopes = np.moveaxis(study.derivatives[name], axis, -1)
        rises = np.diff(np.moveaxis(study.values, axis, -1)) / np.diff(offsets)
        assert np.linalg.norm((slopes[..., 1:] + slopes[..., :-1]) / 2 - rises) < tolerance * np.linalg.norm(rises)


@pytest.mark.parametrize("metric", METRICS)
def test_the_peak_undoes_a_known_displacement_and_derivatives_match(device, metric):
    around = TURNED.truth.matrix @ affine(shift=(0, 6, 0))
    axes = {"y": np.arange(-3, 16, 1.5), "rz": np.arange(-4, 4.1, 1)}
    level = 1 if metric == "classic" else 0
    study = mmr.landscape(
        TURNED.fixed, TURNED.moving, axes, metric, around=around, level=level, fixed_mask=CORE, device=device
    )
    assert study.values.shape == (13, 9)
    assert study.peak == pytest.approx({"y": 6, "rz": 0}, abs=1)
    assert_derivatives_match(study, 0.25)


@pytest.mark.parametrize("metric", ["ncc", "classic"])
@pytest.mark.parametrize("swapped", [False, True])
def test_turns_are_right_handed_whichever_volume_is_smaller_and_under_a_stretch(device, metric, swapped):
    whole = scan("ct")
    part = replace(
        whole, array=whole.array[12:-12, 8:-8, 12:-12], ijk_to_ras=whole.ijk_to_ras @ affine(shift=(12, 8, 12))
    )
    fixed, moving = (whole, part) if swapped else (part, whole)
    stretch = np.diag([1.2, 1, 0.85, 1])
    moving = moved(moving, stretch @ about((0, 0, 0), from_vectors(np.radians([[-6.0, 0, 0]]))[0]))
    axes = {"rx": np.arange(-1, 12, 1), "z": [-1, 0, 1]}
    study = mmr.landscape(fixed, moving, axes, metric, around=stretch, level=1, device=device)
    assert study.peak["rx"] == pytest.approx(6, abs=1)
    assert_derivatives_match(replace(study, axes={"rx": study.axes["rx"]}), 0.3)


@pytest.mark.parametrize("metric", ["classic", "mi", "lncc", "ssd"])
def test_around_one_node(device, metric):
    ct = moved(scan("ct"), TURNED.truth.matrix)
    axes, node = {"x": np.arange(-15, 15.1, 1.5), "z": np.arange(-3, 3.1, 1.5)}, TURNED.truth((20, -30, 20))
    settings = {"node": node, "level": 0, "device": device} | ({"variance": 30} if metric == "classic" else {})
    study = mmr.landscape(ct, ct, axes, metric, **settings)
    assert study.peak == pytest.approx({"x": 0, "z": 0}, abs=1.5)
    assert_derivatives_match(study, 0.4)
    assert mmr.landscape(ct, moved(ct, affine(shift=(-3, 0, 0))), axes, metric, **settings).peak["x"] >= 3


def test_launches_do_not_change_the_result_and_no_overlap_is_nan(device, monkeypatch):
    def study():
        return mmr.landscape(scan("ct"), scan("mr"), {"x": np.linspace(-900, 0, 11)}, device=device)

    whole = study()
    monkeypatch.setattr(sweeps, "_CHUNKS_PER_LAUNCH", 24)
    assert np.array_equal(study().values, whole.values, equal_nan=True)
    assert np.isnan(whole.values[:5]).all() and np.isnan(whole.derivatives["x"][:5]).all()
    assert whole.peak == {"x": 0}


@pytest.mark.parametrize("metric", PAIR_METRICS + VOXEL_METRICS)
def test_a_mosaic_peaks_where_the_moved_view_belongs(device, metric):
    phantom = views_of(4, "chain")
    around = [truth.matrix for truth in phantom.truths]
    around[1] = around[1] @ affine(shift=(4, 0, 0))
    axes = {"x": np.arange(-8, 17, 2)}
    study = mmr.mosaic_landscape(phantom.views, 1, axes, metric, around=around, samples=4096, device=device)
    assert study.peak == {"x": 4}
    assert_derivatives_match(study, 0.4)


def test_a_mosaic_over_a_turn_and_out_of_reach(device):
    phantom, axes = views_of(4, "chain"), {"rz": [-6, 0, 6], "y": [0, 500]}
    study = mmr.mosaic_landscape(phantom.views, 2, axes, around=phantom.truths, device=device)
    assert study.peak == {"rz": 0, "y": 0}
    assert np.isnan(study.values[:, 1]).all()
    assert study.derivatives["rz"][0, 0] > 0 > study.derivatives["rz"][2, 0]


@pytest.mark.parametrize(
    ("axes", "settings", "cause"),
    [
        ({}, {}, "one or two"),
        ({"tx": [0, 1]}, {}, "no parameter 'tx'"),
        ({"x": [1, 0]}, {}, "that rise"),
        ({"x": 3}, {}, "two or more"),
        ({"x": range(1000), "y": range(1000)}, {}, "limit"),
        ({"x": [2000, 3000]}, {}, "overlap at none"),
        ({"x": [0, 1]}, {"metric": "auto"}, "metric must be"),
        ({"x": [0, 1]}, {"level": 9}, "level must be"),
        ({"x": [0, 1]}, {"samples": 0}, "samples must be"),
        ({"x": [0, 1]}, {"variance": 30}, "Only the metric classic"),
        ({"rx": [0, 1]}, {"node": (0, 0, 0)}, "cannot turn"),
        ({"x": [0, 1]}, {"node": 5}, "three RAS"),
        ({"x": [0, 1]}, {"node": (900, 0, 0)}, "No node is near"),
    ],
)
def test_unusable_requests_are_refused(axes, settings, cause):
    with pytest.raises(mmr.InputError, match=cause):
        mmr.landscape(scan("ct"), scan("mr"), axes, **settings)
