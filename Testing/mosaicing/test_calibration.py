import numpy as np
import pytest
from Testing.fan_views import views_of

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry import motions
from MultiModalRegLib.geometry.matrices import map_points
from MultiModalRegLib.mosaicing.calibration import hand_eye

CORNERS = mmr.Volume(np.ones((100, 100, 100), bool), np.eye(4)).corners_ras
SENSOR = motions.exp(np.array([40, -90, 120, 2.0, -1.5, 1.0]))
TRACKER = motions.exp(np.array([900, 100, -500, 0.3, 1.0, -2.0]))


def session(turns, noise_mm):
    rng = np.random.default_rng(0)
    imaged = motions.exp(rng.normal(size=(8, 6)) * [30, 30, 30, *turns])
    jitter = motions.exp(rng.normal(0, noise_mm, (8, 6)) / [1, 1, 1, 300, 300, 300])
    return TRACKER @ imaged @ np.linalg.inv(SENSOR) @ jitter, imaged


@pytest.mark.parametrize(("noise_mm", "tolerance_mm"), [(0, 1e-6), (0.3, 1.5)])
def test_the_sensor_is_found(noise_mm, tolerance_mm):
    found = hand_eye(*session([0.4, 0.4, 0.4], noise_mm), CORNERS)
    assert np.linalg.norm(found.image_to_probe(CORNERS) - map_points(SENSOR, CORNERS), axis=1).max() < tolerance_mm
    assert noise_mm <= found.residual_mm < tolerance_mm


@pytest.mark.parametrize("turns", [[0, 0, 0], [0, 0.6, 0]])
@pytest.mark.parametrize("noise_mm", [0, 1])
def test_motion_about_one_axis_is_refused(turns, noise_mm):
    with pytest.raises(mmr.InputError, match="one axis only"):
        hand_eye(*session(turns, noise_mm), CORNERS)


def test_poses_that_do_not_belong_to_the_views_are_refused():
    tracked, imaged = session([0.4, 0.4, 0.4], 0)
    for wrong in (tracked[::-1], np.linalg.inv(tracked)):
        with pytest.raises(mmr.InputError, match="do not fit"):
            hand_eye(wrong, imaged, CORNERS)


def test_a_calibration_from_a_mosaic_places_the_views():
    phantom = views_of(4, tracked=False)
    tracked = [TRACKER @ np.linalg.inv(SENSOR @ truth.matrix) for truth in phantom.truths]
    calibration = mmr.calibrate_probe(mmr.mosaic(phantom.views), tracked)
    initial = calibration.initial(tracked)
    assert phantom.errors_mm([each @ initial[0].inverse() for each in initial]).max() < 1
    assert calibration.residual_mm < 1.5
