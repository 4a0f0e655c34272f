from dataclasses import replace

import numpy as np
import pytest

from MultiModalRegLib.geometry.background import background_value, detect_padding, padding_value
from MultiModalRegLib.phantoms.torso import phantom

SIZE = (64, 48, 56)


def outside_the_bore(volume, value):
    j, i = np.meshgrid(*(np.linspace(-1, 1, count) for count in volume.array.shape[1:]), indexing="ij")
    return replace(volume, array=np.where(i * i + j * j > 1, value, volume.array).astype(volume.array.dtype))


@pytest.mark.parametrize(
    ("contrast", "value", "background"), [("ct", -2000, -1000), ("ct", -3024, -1000), ("ct", 0, -1000), ("mr", 4095, 0)]
)
def test_a_cut_field_of_view_is_padding_and_not_background(contrast, value, background):
    padded = outside_the_bore(phantom(contrast, SIZE), value)
    assert detect_padding(padded.array) == value
    assert background_value(padded) == background


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("contrast", ["ct", "mr", "pet"])
def test_air_is_not_padding(contrast, noise):
    assert detect_padding(phantom(contrast, SIZE, noise=noise).array) is None


def test_clipped_air_and_thresholded_background_are_not_padding():
    assert detect_padding(phantom("ct", SIZE).array.clip(-1000)) is None
    mr = phantom("mr", SIZE).array
    assert detect_padding(mr * (mr > 70)) is None


def test_a_declared_value_comes_first():
    assert padding_value(replace(outside_the_bore(phantom("ct", SIZE), -2000), padding=-1500)) == -1500
