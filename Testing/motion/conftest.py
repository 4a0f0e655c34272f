from functools import cache

import pytest
from Testing.moving_series import copies, random_motions

from MultiModalRegLib.phantoms.torso import phantom


@cache
def _torso():
    return phantom("mr", (48, 36, 44), noise=0)


@cache
def _fidgeting():
    return copies(_torso(), random_motions(_torso(), 6, 4, 2))


@pytest.fixture
def torso():
    """Its voxels are about 8 mm wide."""
    return _torso()


@pytest.fixture
def fidgeting():
    return _fidgeting()
