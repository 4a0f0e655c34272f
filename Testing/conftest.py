import os
import sys

import pytest
from hypothesis import settings
from Testing import windows_names

import MultiModalRegLib as mmr

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "linux: needs Linux's signals, limits, permissions or file names")
    if sys.platform == "win32":
        windows_names.install()


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("It needs Linux.")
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
