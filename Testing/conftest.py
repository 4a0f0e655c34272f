import os

import pytest
from hypothesis import settings

import MultiModalRegLib as mmr

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            mmr.select_device("cuda")
        except mmr.DeviceError as error:
            if os.environ.get("MULTIMODALREG_REQUIRE_GPU"):
                raise
            pytest.skip(str(error))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
